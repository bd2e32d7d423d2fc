"""Writes the inputs and outputs that a model is checked on, as `cases.rs` reads them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from safetensors.numpy import save_file

Arrays = Mapping[str, NDArray[Any]]


def named_case(number: int, inputs: Arrays, outputs: Arrays) -> dict[str, NDArray[Any]]:
    named = {f"{number}/input/{name}": array for name, array in inputs.items()}
    return named | {f"{number}/output/{name}": array for name, array in outputs.items()}


def save(folder: Path, arrays: Arrays) -> None:
    floats = {name: np.array(array, np.float32, order="C") for name, array in arrays.items()}
    save_file(floats, folder / "cases.safetensors")


def run(folder: Path, cases: Sequence[Arrays]) -> dict[str, NDArray[Any]]:
    """Returns the cases that ONNX Runtime can run on the folder's model, with its outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    names = [output.name for output in session.get_outputs()]
    arrays: dict[str, NDArray[Any]] = {}
    for number, inputs in enumerate(cases):
        try:
            outputs = session.run(None, inputs)
        except Exception:  # An exporter may fix a size that it was told to leave free.
            print(f"{folder.name}: ONNX Runtime refuses case {number}")
            continue
        arrays |= named_case(number, inputs, dict(zip(names, outputs, strict=True)))
    return arrays
