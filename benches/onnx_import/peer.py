"""Exports timm's models and times ONNX Runtime for `main.rs`, which asks on standard input."""

import json
import sys
import time
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download


def export(name: str, pretrained: bool, file: str) -> None:
    # Importing these takes seconds, and most requests do without them.
    import timm
    import torch

    model = timm.create_model(name, pretrained=pretrained).eval()
    torch.onnx.export(
        model,
        (torch.zeros(1, 3, 224, 224),),
        file,
        input_names=["pixel_values"],
        dynamic_axes={"pixel_values": {0: "batch"}},
        dynamo=False,
    )


def race(request: dict[str, Any], session: Any) -> dict[str, Any]:
    """Returns the seconds of one prediction, and its first values."""
    shape = request["shape"]
    pixels = (np.arange(np.prod(shape)) * 7919 % 1000).reshape(shape) / 250 - 2
    inputs = {"pixel_values": pixels.astype(np.float32)}
    values = session.run(None, inputs)[0].flatten()[:1000].tolist()
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < request["turn"]:
        session.run(None, inputs)
        count += 1
    return {"seconds": (time.perf_counter() - start) / count, "values": values}


def main() -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(sys.argv[1])
    session = None
    for request in map(json.loads, sys.stdin):
        answer: object = None
        if "download" in request:
            answer = hf_hub_download(request["download"], "onnx/model.onnx")
        elif "export" in request:
            export(request["export"], request["pretrained"], request["file"])
        elif "open" in request:
            session = onnxruntime.InferenceSession(request["open"], options)
        else:
            answer = race(request, session)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
