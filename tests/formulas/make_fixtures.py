"""Writes pytorch.json: PyTorch's values and gradients for losses, kinks and indexing."""

import json
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

CASES: dict[str, dict[str, Tensor]] = {}


def normal(*shape: int) -> Tensor:
    return torch.randn(shape).mul(64).round().div(64).double()


def labels(*shape: int, classes: int = 2) -> Tensor:
    return torch.randint(classes, shape).double()


def case(
    name: str, function: Callable[..., Tensor], learned: dict[str, Tensor], **fixed: Tensor
) -> None:
    """Keeps the arguments, the result, and the gradient of its sum by each learned argument."""
    leaves = {key: value.clone().requires_grad_() for key, value in learned.items()}
    result = function(*leaves.values(), *fixed.values())
    gradients = torch.autograd.grad(result.sum(), list(leaves.values()))
    named_gradients = {
        f"gradient {key}": value for key, value in zip(leaves, gradients, strict=True)
    }
    CASES[name] = {**learned, **fixed, "result": result.detach(), **named_gradients}


def focal(y: Tensor, t: Tensor) -> Tensor:
    right = y.sigmoid() * t + (1 - y.sigmoid()) * (1 - t)
    entropy = functional.binary_cross_entropy_with_logits(y, t, reduction="none")
    return ((0.25 * t + 0.75 * (1 - t)) * (1 - right).square() * entropy).mean()


def dice(y: Tensor, t: Tensor) -> Tensor:
    p = y.sigmoid()
    return (1 - (2 * (p * t).sum((2, 3)) + 1) / (p.sum((2, 3)) + t.sum((2, 3)) + 1)).mean()


def pinball(y: Tensor, t: Tensor) -> Tensor:
    level = torch.tensor([0.1, 0.5, 0.9], dtype=torch.float64)
    error = t[:, None] - y
    return torch.maximum(level * error, (level - 1) * error).mean()


def info_nce(queries: Tensor, keys: Tensor) -> Tensor:
    scores = functional.normalize(queries) @ functional.normalize(keys).T / 0.1
    return functional.cross_entropy(scores, torch.arange(len(scores)))


def distillation(student: Tensor, teacher: Tensor) -> Tensor:
    return 4 * functional.kl_div(
        (student / 2).log_softmax(-1), (teacher / 2).softmax(-1), reduction="batchmean"
    )


def ppo(new: Tensor, old: Tensor, advantage: Tensor) -> Tensor:
    ratio = (new - old).exp()
    return -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()


def tweedie(y: Tensor, t: Tensor) -> Tensor:
    power = 1.5
    return (
        -t * ((1 - power) * y).exp() / (1 - power) + ((2 - power) * y).exp() / (2 - power)
    ).mean()


def gaussian(mean: Tensor, log_variance: Tensor, t: Tensor) -> Tensor:
    return functional.gaussian_nll_loss(mean, t, log_variance.exp())


def losses() -> None:
    case("focal", focal, {"y": 3 * normal(5, 4)}, t=labels(5, 4))
    case("dice", dice, {"y": normal(3, 2, 3, 4)}, t=labels(3, 2, 3, 4))
    case("pinball", pinball, {"y": normal(6, 3)}, t=normal(6))
    case("poisson", functional.poisson_nll_loss, {"y": normal(5, 2)}, t=labels(5, 2, classes=6))
    case("gaussian", gaussian, {"a": normal(5, 2), "b": normal(5, 2)}, c=normal(5, 2))
    case("triplet", functional.triplet_margin_loss, {name: normal(8, 4) for name in "abc"})
    case("info_nce", info_nce, {"a": normal(5, 4), "b": normal(5, 4)})
    case("distillation", distillation, {"y": 3 * normal(4, 5)}, t=3 * normal(4, 5))
    case("ppo", ppo, {"a": normal(12, 1) / 4}, b=normal(12, 1) / 4, c=normal(12, 1))
    case("tweedie", tweedie, {"y": normal(6, 2)}, t=normal(6, 2).relu())


def kinks() -> None:
    x = torch.tensor([[-2.0, -1.0, 0.0, 1.0, 2.0, 2.0]], dtype=torch.float64)
    other = torch.tensor([[-2.0, 0.0, 0.0, 0.0, 2.0, 3.0]], dtype=torch.float64)
    case("abs", torch.abs, {"a": x})
    case("relu", torch.relu, {"a": x})
    case("clamp", lambda a: a.clamp(-1.0, 1.0), {"a": x})
    case("clamp between arrays", lambda a, b: a.clamp(b, b + 1), {"a": x, "b": other})
    case("max", torch.maximum, {"a": x, "b": other})
    case("min", torch.minimum, {"a": x, "b": other})
    case("amax", lambda a: a.amax(1, keepdim=True), {"a": x})
    for exponent in range(5):
        case(
            f"power {exponent}",
            lambda a, b: a ** float(b),
            {"a": x},
            exponent=torch.tensor(float(exponent)),
        )
    case("power of arrays", torch.pow, {"a": x.abs(), "b": other})


def graph_convolution(x: Tensor, weight: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """Kipf and Welling's layer, with its adjacency as a dense matrix."""
    adjacency = torch.zeros(x.shape[1], x.shape[1], dtype=torch.float64)
    adjacency.index_put_((target.long(), source.long()), torch.ones_like(source), accumulate=True)
    scale = adjacency.sum(1).rsqrt()
    return ((scale[:, None] * adjacency * scale) @ functional.linear(x, weight)).tanh()


def segment_mean(x: Tensor, index: Tensor) -> Tensor:
    spread = index.long()[:, :, None].expand_as(x)
    return x.new_zeros(2, 4, 3).scatter_reduce(1, spread, x, "mean", include_self=False).sin()


def indexing() -> None:
    x = normal(2, 5, 3)
    shared = torch.tensor([3.0, 0.0, 3.0, 1.0, 0.0], dtype=torch.float64)
    case("gather", lambda a, b: a.gather(2, b.long()).sin(), {"a": x}, b=labels(2, 5, 4, classes=3))
    case("index_select", lambda a, b: a.index_select(1, b.long()).sin(), {"a": x}, b=shared)
    case(
        "index_add",
        lambda a, b: a.new_zeros(2, 4, 3).index_add(1, b.long(), a).sin(),
        {"a": x},
        b=shared,
    )
    case("segment_mean", segment_mean, {"a": x}, b=torch.stack([shared, labels(5, classes=4)]))
    case("cumsum", lambda a: a.cumsum(1).sin(), {"a": x})
    loops = torch.arange(6).double()
    source, target = (torch.cat([loops, labels(9, classes=6)]) for _ in range(2))
    learned = {"x": normal(2, 6, 4), "weight": normal(3, 4) / 2}
    case("graph convolution", graph_convolution, learned, source=source, target=target)


def listed(x: Tensor) -> tuple[list[int], list[float]]:
    return list(x.shape), [float(f"{value:.9g}") for value in x.flatten().tolist()]


def main() -> None:
    torch.manual_seed(24)
    losses()
    kinks()
    indexing()
    lines = []
    for name, arrays in CASES.items():
        text = json.dumps(
            {key: listed(x) for key, x in arrays.items()}, separators=(",", ":"), allow_nan=False
        )
        lines.append(f"{json.dumps(name)}:{text}")
    Path(__file__).with_name("pytorch.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
