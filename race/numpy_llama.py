"""Llama in plain NumPy and f32, by which the race judges the tokens that a contender chose."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Importing it teaches NumPy bf16.
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

Floats = NDArray[np.floating[Any]]


def read_weights(folder: Path) -> dict[str, Floats]:
    stored = load_file(folder / "model.safetensors")
    return {name.removeprefix("model."): array.astype(np.float32) for name, array in stored.items()}


class NumpyLlama:
    """A Llama whose head is tied to its table of tokens."""

    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        self.weights = read_weights(folder)
        # Most contenders write the same tokens.
        self.shortfall = cache(self.greatest_shortfall)

    def linear(self, x: Floats, name: str) -> Floats:
        return x @ self.weights[f"{name}.weight"].T

    def norm(self, x: Floats, name: str) -> Floats:
        rms = np.sqrt((x * x).mean(-1, keepdims=True) + self.config["rms_norm_eps"])
        return np.asarray(x / rms * self.weights[f"{name}.weight"])

    def rotate(self, heads: Floats) -> Floats:
        first, second = np.split(heads, 2, axis=-1)
        _, steps, pairs = first.shape
        angles = np.outer(range(steps), self.config["rope_theta"] ** -(np.arange(pairs) / pairs))
        cos, sin = np.cos(angles, dtype=np.float32), np.sin(angles, dtype=np.float32)
        return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)

    def attention(self, x: Floats, name: str) -> Floats:
        steps, heads = len(x), self.config["num_attention_heads"]
        width = x.shape[1] // heads

        def project(part: str) -> Floats:
            own = self.linear(x, f"{name}.{part}_proj").reshape(steps, -1, width).swapaxes(0, 1)
            return own.repeat(heads // len(own), axis=0)

        scores = self.rotate(project("q")) @ self.rotate(project("k")).mT / width**0.5
        scores = np.where(np.tri(steps, dtype=bool), scores, -np.inf)
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = shares @ project("v") / shares.sum(-1, keepdims=True)
        return self.linear(mixed.swapaxes(0, 1).reshape(x.shape), f"{name}.o_proj")

    def feed_forward(self, x: Floats, name: str) -> Floats:
        gate = self.linear(x, f"{name}.gate_proj")
        silu = gate * (1 + np.tanh(gate / 2)) / 2
        return self.linear(silu * self.linear(x, f"{name}.up_proj"), f"{name}.down_proj")

    def last_logits(self, tokens: tuple[int, ...], count: int) -> Floats:
        x = self.weights["embed_tokens.weight"][list(tokens)]
        for index in range(self.config["num_hidden_layers"]):
            layer = f"layers.{index}"
            x += self.attention(self.norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn")
            normed = self.norm(x, f"{layer}.post_attention_layernorm")
            x += self.feed_forward(normed, f"{layer}.mlp")
        return self.linear(self.norm(x[-count:], "norm"), "embed_tokens")

    def greatest_shortfall(self, tokens: tuple[int, ...], count: int) -> float:
        """Returns how far at most the logit of one of the last tokens is below the greatest."""
        logits = self.last_logits(tokens[:-1], count)
        # No contender may end its text early.
        logits[:, self.config["eos_token_id"]] = -np.inf
        return float((logits.max(axis=1) - logits[range(count), tokens[-count:]]).max())
