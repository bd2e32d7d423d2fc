"""The variational autoencoder in JAX, with a whole round compiled as one `lax.scan`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from rounds import BATCH, CODE, HIDDEN, PIXELS, REPEATS, serve

# Each layer has its weight, as (in, out), and its bias.
Parameters = list[tuple[jax.Array, jax.Array]]


class State(NamedTuple):
    parameters: Parameters
    first: Parameters
    second: Parameters
    steps: jax.Array


def loss(parameters: Parameters, x: jax.Array, noise: jax.Array) -> jax.Array:
    def linear(layer: int, a: jax.Array) -> jax.Array:
        weight, bias = parameters[layer]
        return a @ weight + bias

    mean, log_var = jnp.split(linear(1, jax.nn.relu(linear(0, x))), 2, axis=1)
    logits = linear(3, jax.nn.relu(linear(2, mean + jnp.exp(0.5 * log_var) * noise)))
    divergence = 0.5 * jnp.sum(mean**2 + jnp.exp(log_var) - log_var - 1, axis=1)
    return jnp.mean(jax.nn.softplus(logits) - x * logits) + jnp.mean(divergence) / PIXELS


def adam(state: State, gradients: Parameters) -> State:
    steps = state.steps + 1
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, state.first, gradients)
    second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, state.second, gradients)
    rate = 1e-3 * jnp.sqrt(1 - 0.999**steps) / (1 - 0.9**steps)
    moved = jax.tree.map(
        lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), state.parameters, first, second
    )
    return State(moved, first, second, steps)


def train(state: State, pixels: jax.Array, order: jax.Array, noise: jax.Array) -> State:
    def step(state: State, batch: tuple[jax.Array, jax.Array]) -> tuple[State, None]:
        rows, own_noise = batch
        return adam(state, jax.grad(loss)(state.parameters, pixels[rows], own_noise)), None

    trained: State = jax.lax.scan(step, state, (order, noise))[0]
    return trained


def main() -> None:
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    rng = np.random.default_rng(0)
    sizes = [(PIXELS, HIDDEN), (HIDDEN, 2 * CODE), (CODE, HIDDEN), (HIDDEN, PIXELS)]
    parameters = [
        (
            rng.standard_normal((inputs, outputs), np.float32) / (3 * inputs) ** 0.5,
            np.zeros(outputs, np.float32),
        )
        for inputs, outputs in sizes
    ]
    first, second = (jax.tree.map(np.zeros_like, parameters) for _ in range(2))
    state = State(*jax.device_put((parameters, first, second, np.float32(0))))
    pixels = jax.device_put(rng.standard_normal((REPEATS * BATCH, PIXELS), np.float32).clip(0, 1))
    compiled = jax.jit(train, donate_argnums=0)

    def run_round() -> None:
        nonlocal state
        # NumPy shuffles and draws faster than `jax.random` does on a CPU.
        order = rng.permutation(len(pixels)).reshape(REPEATS, BATCH)
        noise = rng.standard_normal((REPEATS, BATCH, CODE), np.float32)
        state = jax.block_until_ready(compiled(state, pixels, order, noise))

    serve(run_round)


if __name__ == "__main__":
    main()
