"""Runs transformers' models for `main.rs`, whose requests come on standard input."""

import json
import math
import sys
import time
from typing import Any

import torch
import transformers

COMPARED_VALUES = 1000


def load(folder: str, head: str) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder)
    is_bare = head == "Features"
    kind = transformers.AutoModel if is_bare else getattr(transformers, config.architectures[0])
    model = kind.from_pretrained(folder, dtype=torch.float32).eval()
    model.config.use_cache = False
    # The tensors in a mapped file are not aligned for vector loads.
    for param in model.parameters():
        param.data = param.data.clone()
    # Convolutions are fastest in this layout.
    return model.to(memory_format=torch.channels_last)


def inputs_of(shape: list[int]) -> dict[str, Any]:
    numbers = (torch.arange(math.prod(shape)) * 7919 % 1000).reshape(shape)
    if len(shape) == 2:
        return {"input_ids": numbers + 1000, "attention_mask": torch.ones_like(numbers)}
    return {"pixel_values": (numbers / 250 - 2).contiguous(memory_format=torch.channels_last)}


def seconds(model: Any, inputs: dict[str, Any], turn: float) -> float:
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < turn:
        model(**inputs)
        count += 1
    return (time.perf_counter() - start) / count


def main() -> None:
    torch.set_num_threads(int(sys.argv[1]))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model: Any = None
    inputs: dict[str, Any] = {}
    for request in map(json.loads, sys.stdin):
        answer = None
        if "folder" in request:
            model = load(request["folder"], request["head"])
        with torch.inference_mode():
            if "shape" in request:
                inputs = inputs_of(request["shape"])
                answer = model(**inputs)[0].flatten()[:COMPARED_VALUES].tolist()
            if "turn" in request:
                answer = seconds(model, inputs, request["turn"])
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
