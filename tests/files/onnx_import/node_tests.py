"""Writes ONNX's own node tests. Usage: node_tests.py FOLDER

Each test gives every operand as an input, where a real model has weights and settings as
initializers. So a test is also written with only its first input left, and with none.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase
from recording import Arrays, named_case, save


def as_arrays(values: object, ports: list[onnx.ValueInfoProto]) -> Arrays | None:
    """Returns nothing unless all values are tensors of numbers."""
    assert isinstance(values, list | tuple)
    arrays = {}
    for port, value in zip(ports, values, strict=True):
        array = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
        if not isinstance(array, np.ndarray | np.generic) or array.dtype.kind in "OUSc":
            return None
        arrays[port.name] = np.asarray(array)
    return arrays


def write(test: TestCase, root: Path) -> None:
    assert test.model and test.data_sets
    given, expected = test.data_sets[0]
    inputs = as_arrays(given, list(test.model.graph.input))
    outputs = as_arrays(expected, list(test.model.graph.output))
    count = len(given)
    for kept in {count} if inputs is None else {count, min(count, 1), 0}:
        model = onnx.ModelProto()
        model.CopyFrom(test.model)
        named = list((inputs or {}).items())
        for name, array in named[kept:]:
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        fed = dict(named[:kept])
        if kept == 0:
            model.graph.input.append(helper.make_tensor_value_info("unused", 1, [1]))
            fed["unused"] = np.zeros(1)
        folder = root / test.name / f"{kept}-inputs"
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(model, folder / "model.onnx")
        if inputs is not None and outputs is not None:
            save(folder, named_case(0, fed, outputs))


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        for case in collect_testcases(None):
            write(case, Path(sys.argv[1]))
