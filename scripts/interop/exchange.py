"""Runs gemmnet's files in PyTorch and ONNX Runtime, and writes PyTorch's files for gemmnet.

Usage: exchange.py FOLDER

FOLDER/CASE holds model.safetensors, model.onnx and inputs-ROWS.safetensors. This adds the outputs
of each, and tests/files/interop.rs compares them with its own.
"""

import json
import sys
from pathlib import Path

import onnx
import onnxruntime
import torch
from modules import CASES, Forward, Tensors
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

DTYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
}

Scalings = dict[str, dict[str, list[float]]]


def save(tensors: Tensors, path: Path) -> None:
    save_file({name: x.detach().contiguous().clone() for name, x in tensors.items()}, path)


def rescaled(tensors: Tensors, scalings: Scalings, undo: bool) -> Tensors:
    result = dict(tensors)
    for name, scaling in scalings.items():
        mean = torch.tensor(scaling["mean"], dtype=torch.float64)
        deviation = torch.tensor(scaling["deviation"], dtype=torch.float64)
        x = tensors[name].double()
        result[name] = (x * deviation + mean if undo else (x - mean) / deviation).float()
    return result


def train_a_little(module: nn.Module, forward: Forward, inputs: Tensors) -> None:
    """Moves the biases, running statistics and counters away from their first values."""
    optimizer = torch.optim.Adam(module.parameters(), lr=1e-3)
    module.train()
    for _ in range(3):
        optimizer.zero_grad()
        outputs = forward(module, inputs).values()
        torch.stack([y.square().mean() for y in outputs]).sum().backward()
        optimizer.step()
    module.eval()


def exchange(folder: Path) -> None:
    build, forward = CASES[folder.name]
    with safe_open(folder / "model.safetensors", framework="pt") as file:
        network = json.loads(file.metadata()["gemmnet.network"])

    def predict(module: nn.Module, inputs: Tensors) -> Tensors:
        outputs = forward(module, rescaled(inputs, network["input_scaling"], undo=False))
        return rescaled(outputs, network["output_scaling"], undo=True)

    ours = build().eval()
    ours.load_state_dict(load_file(folder / "model.safetensors"), strict=True)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    names = [output.name for output in session.get_outputs()]
    whole = {port.name for port in session.get_inputs() if port.type == "tensor(int64)"}

    batches = {p.stem.removeprefix("inputs-"): load_file(p) for p in folder.glob("inputs-*")}
    for rows, inputs in batches.items():
        save(predict(ours, inputs), folder / f"pytorch-{rows}.safetensors")
        typed = {name: x.long() if name in whole else x for name, x in inputs.items()}
        arrays = session.run(names, {name: x.numpy() for name, x in typed.items()})
        outputs = {name: torch.from_numpy(y) for name, y in zip(names, arrays, strict=True)}
        save(outputs, folder / f"onnxruntime-{rows}.safetensors")

    largest = batches[max(batches, key=int)]
    for name, dtype in DTYPES.items():
        theirs = build()
        train_a_little(theirs, forward, rescaled(largest, network["input_scaling"], undo=False))
        save_file(theirs.to(dtype).state_dict(), folder / f"weights-{name}.safetensors")
        for rows, inputs in batches.items():
            save(predict(theirs.float(), inputs), folder / f"{name}-{rows}.safetensors")


def main() -> None:
    print(f"PyTorch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    for folder in sorted(Path(sys.argv[1]).iterdir()):
        exchange(folder)


if __name__ == "__main__":
    main()
