"""Writes single operators with many settings, on free axes, with ONNX Runtime's outputs.

Usage: settings.py FOLDER. ONNX's node tests have fixed shapes, so they never reach the arithmetic
on sizes.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from recording import run, save

RANDOM = np.random.default_rng(0)
SIZES = [(1, 4, 7, 10), (3, 4, 12, 5), (2, 4, 6, 9)]
END = 2**63 - 1


@dataclass
class Call:
    """An operator on images. Its further inputs are constants, of which None is left out."""

    operator: str
    constants: list[Any] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    opset: int = 19


def weight(*shape: int) -> Any:
    return RANDOM.standard_normal(shape, np.float32)


def resizes() -> Iterator[Call]:
    transformations = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    modes = [{"mode": "linear"}, {"mode": "cubic"}]
    modes += [{"nearest_mode": mode} for mode in ["round_prefer_floor", "round_prefer_ceil"]]
    modes += [{"nearest_mode": mode} for mode in ["floor", "ceil"]]
    for transformation, mode in product(transformations, modes):
        attributes = {"coordinate_transformation_mode": transformation, **mode}
        for scales in [[2.0, 3.0], [0.5, 0.75], [1.5, 1.0]]:
            yield Call("Resize", [None, np.array([1, 1, *scales], np.float32)], attributes)
        for sizes in [[3, 4], [1, 14]]:
            yield Call("Resize", [None, None, sizes], {"axes": [2, 3], **attributes})


def windows() -> Iterator[Call]:
    paddings: list[dict[str, Any]] = [{"pads": pads} for pads in [[1] * 4, [0, 1, 2, 0], [0] * 4]]
    paddings += [{"auto_pad": mode} for mode in ["SAME_UPPER", "SAME_LOWER", "VALID"]]
    for padding, strides in product(paddings, [[1, 1], [2, 2], [3, 2]]):
        window = {"strides": strides, "kernel_shape": [3, 2], **padding}
        yield Call("Conv", [weight(6, 2, 3, 2), weight(6)], {"group": 2, **window})
        yield Call("ConvTranspose", [weight(4, 3, 3, 2), weight(3)], window)
        is_even = "pads" in padding and len(set(padding["pads"])) == 1
        for ceil_mode in range(1 + is_even):
            pool = {"ceil_mode": ceil_mode, **window}
            yield Call("MaxPool", [], pool)
            yield Call("AveragePool", [], pool)
            # From opset 19 on, ONNX Runtime 1.24 miscounts uneven padding.
            yield Call("AveragePool", [], {"count_include_pad": 1, **pool}, 19 if is_even else 17)
    yield Call("Conv", [weight(2, 4, 2, 3)], {"dilations": [3, 2], "pads": [2, 0, 1, 3]})


def selections() -> Iterator[Call]:
    for start, end in [(0, END), (1, -1), (-3, END), (2, 6), (-8, 5), (-4, -1), (-END, 100)]:
        for step in [1, 2, 3]:
            yield Call("Slice", [[start, start], [end, end], [-1, 2], [step, 1]])
    for (start, end), step in product([(-1, -END), (END, 0), (3, -100), (-2, 1)], [-1, -2]):
        yield Call("Slice", [[start], [end], [3], [step]])
    for indices, axis in product([-1, 2, [0, -2, 3], [[1, -1], [-4, 0]]], [1, 2, -1]):
        yield Call("Gather", [indices], {"axis": axis})
    for mode in ["constant", "reflect", "edge", "wrap"]:
        for pads in [[0, 0, 1, 2, 0, 0, 3, 0], [0, 1, 0, 0, 0, 2, 0, 1]]:
            yield Call("Pad", [pads, np.float32(1.5)], {"mode": mode})
    yield Call("Pad", [[0, 0, -1, 2, 0, 0, 1, -2]])
    yield Call("Trilu", [-1])
    yield Call("Tile", [[2, 1, 3, 1]])


def along_axes() -> Iterator[Call]:
    for axis in range(-4, 0):
        for opset, operator in product([11, 13], ["Softmax", "LogSoftmax"]):
            yield Call(operator, [], {"axis": axis}, opset)
        for operator in ["ArgMax", "ArgMin", "Flatten"]:
            yield Call(operator, [], {"axis": axis})
        for operator in ["ReduceMean", "ReduceMin", "ReduceL2", "ReduceLogSumExp"]:
            yield Call(operator, [[axis]], {"keepdims": axis % 2})
        yield Call("CumSum", [axis], {"exclusive": 1, "reverse": axis % 2})
    for equation in ["bchw,oc->bohw", "bchw,ck->kwb"]:
        yield Call("Einsum", [weight(4, 4)], {"equation": equation})
    yield Call("InstanceNormalization", [weight(4), weight(4)])
    yield Call("GroupNormalization", [weight(4), weight(4)], {"num_groups": 2}, 21)
    yield Call("DepthToSpace", [], {"blocksize": 2, "mode": "CRD"})


def model_of(call: Call) -> onnx.ModelProto:
    names = ["" if value is None else f"c{place}" for place, value in enumerate(call.constants)]
    named = zip(names, call.constants, strict=True)
    graph = helper.make_graph(
        [helper.make_node(call.operator, ["x", *names], ["y"], **call.attributes)],
        call.operator,
        [
            helper.make_tensor_value_info(
                "x", onnx.TensorProto.FLOAT, ["batch", 4, "rows", "columns"]
            )
        ],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(np.array(value), name) for name, value in named if name],
    )
    opsets = [helper.make_opsetid("", call.opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def main() -> None:
    for number, call in enumerate([*resizes(), *windows(), *selections(), *along_axes()]):
        folder = Path(sys.argv[1]) / f"{number}-{call.operator}"
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(model_of(call), folder / "model.onnx")
        save(folder, run(folder, [{"x": weight(*size)} for size in SIZES]))


if __name__ == "__main__":
    main()
