"""Writes pytorch.json beside it: seeded inputs, and what PyTorch makes of them in f64.

micromamba create -n gemmnet -c conda-forge pytorch-cpu
micromamba run -n gemmnet python tests/sequences/make_fixtures.py
"""

import json
import runpy
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

Arrays = dict[str, Tensor]

HERE = Path(__file__).parent
CASES = runpy.run_path(str(HERE / "modules.py"))["CASES"]


def draw(*shape: int, scale: float = 1.0) -> Tensor:
    """Multiples of 1/64, which are short in the file and exact in f32."""
    return (torch.randn(*shape) * scale * 64).round() / 64


def redraw(module: nn.Module) -> Arrays:
    with torch.no_grad():
        for param in module.parameters():
            param.copy_(draw(*param.shape, scale=0.4))
    return {f"start {name}": value.clone() for name, value in module.state_dict().items()}


def inputs() -> Arrays:
    return {
        "x": draw(4, 4, 12),
        "memory": draw(4, 6, 12),
        # These are padding at the end, a hole with padding in front, none, and nothing but padding.
        "mask": torch.tensor([[1.0, 1, 1, 0], [0, 1, 0, 1], [1, 1, 1, 1], [0, 0, 0, 0]]),
        "memory_mask": (torch.arange(6) < torch.tensor([[6], [3], [1], [5]])).double(),
        "tokens": torch.randint(7, (4, 4)).double(),
        "state": draw(4, 2, 6),
    }


def network(
    build: Callable[[], nn.Module], forward: Callable[[nn.Module, Arrays], Arrays]
) -> Arrays:
    module, arrays = build().eval(), inputs()
    case = redraw(module) | {f"input {name}": x for name, x in arrays.items()}
    leaves = {name: arrays[name].requires_grad_() for name in ("x", "memory", "state")}
    leaves |= dict(module.named_parameters())
    for name, y in forward(module, arrays).items():
        seed = torch.arange(y.numel()).double().cos().reshape(y.shape)
        found = torch.autograd.grad(y, leaves.values(), seed, retain_graph=True, allow_unused=True)
        case[f"output {name}"] = y
        gradients = zip(leaves, found, strict=True)
        case |= {f"d {name} / d {leaf}": g for leaf, g in gradients if g is not None}
    return case


def lazy_adam() -> Arrays:
    """Three steps on a table, with rows that repeat in a batch and rows that rest for a step."""
    table = nn.Embedding(6, 3, sparse=True)
    module = nn.ModuleDict({"0": table})
    rows = torch.tensor([[0, 1], [1, 1], [2, 0], [3, 3], [1, 4], [4, 2]])
    case = redraw(module) | {"rows": rows, "targets": draw(6, 2, 3)}
    optimizer = torch.optim.SparseAdam(table.parameters(), lr=0.1, eps=0.01)
    for batch, targets in zip(rows.split(2), case["targets"].split(2), strict=True):
        optimizer.zero_grad()
        nn.functional.mse_loss(table(batch), targets).backward()
        optimizer.step()
    return case | {"end 0.weight": table.weight}


def loss(function: nn.Module, targets: Tensor) -> Arrays:
    logits = draw(6, 3, scale=3).requires_grad_()
    value = function(logits, targets)
    value.backward()
    return {"logits": logits, "targets": targets, "loss": value, "gradient": logits.grad}


def encode(tensor: Tensor) -> list[list[float]]:
    return [list(tensor.shape), [float(f"{value:.8g}") for value in tensor.flatten().tolist()]]


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(7)
    weights = torch.tensor([0.5, 2.0, 3.0])
    # A new case is drawn last, so that the others keep their numbers.
    last = CASES.pop("biased")
    cases = {name: network(*case) for name, case in CASES.items()} | {
        "lazy adam": lazy_adam(),
        "ignore index": loss(
            nn.CrossEntropyLoss(weights, label_smoothing=0.125),
            torch.tensor([2, -100, 0, 1, -100, 2]),
        ),
        "pos weight": loss(nn.BCEWithLogitsLoss(pos_weight=weights), draw(6, 3).clamp(0, 1)),
        "biased": network(*last),
    }
    lines = [
        f'"{name}":' + json.dumps({k: encode(x) for k, x in case.items()}, separators=(",", ":"))
        for name, case in cases.items()
    ]
    (HERE / "pytorch.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
