"""Runs one exported model in ONNX Runtime.

Usage: run_export.py FOLDER

FOLDER holds model.onnx and request.json, and gets outputs.safetensors. The request names a
`tokenizer` and its `texts`, or has nested lists by input name under `int64` and `float32`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import save_file
from tokenizers import Tokenizer


def tokenize(path: str, texts: list[list[str]]) -> dict[str, list[list[int]]]:
    tokenizer = Tokenizer.from_file(path)
    tokenizer.enable_padding()
    encodings = tokenizer.encode_batch([tuple(pair) for pair in texts])
    return {
        "input_ids": [encoding.ids for encoding in encodings],
        "attention_mask": [encoding.attention_mask for encoding in encodings],
        "token_type_ids": [encoding.type_ids for encoding in encodings],
    }


def main() -> None:
    folder = Path(sys.argv[1])
    request: dict[str, Any] = json.loads((folder / "request.json").read_text())
    if "tokenizer" in request:
        request["int64"] = tokenize(request["tokenizer"], request["texts"])
    inputs = {
        name: np.array(values, dtype=dtype)
        for dtype in ("int64", "float32")
        for name, values in request.get(dtype, {}).items()
    }
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(names, inputs), strict=True))
    save_file(outputs, folder / "outputs.safetensors")


if __name__ == "__main__":
    main()
