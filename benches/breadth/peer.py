"""PyTorch's side of `main.rs`, whose requests come on standard input.

A request is a case, which it answers with the values to compare, or a turn at the last case.
"""

import json
import math
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

COMPARED_VALUES = 1000
# This is sentence-transformers' default. That of `pipeline` is 1, which is much slower.
BATCH = 32

Request = dict[str, Any]


@dataclass(frozen=True)
class Case:
    work: Callable[[], object]
    values: list[float]


def numbers(shape: list[int]) -> Tensor:
    return (torch.arange(math.prod(shape)) * 7919 % 1009 / 504 - 1).reshape(shape)


def attend(x: Tensor, heads: int, causal: bool) -> Tensor:
    q, k, v = (part.transpose(1, 2) for part in x.unflatten(2, (3, heads, -1)).unbind(2))
    y = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)
    return y.transpose(1, 2).flatten(2)


def build(model: Request) -> tuple[nn.Sequential, Callable[[Tensor], Tensor]]:
    """Returns the layers that hold the weights, and the network as a function."""
    match model:
        case {"kind": "gru", "inputs": inputs, "width": width}:
            gru = nn.Sequential(nn.GRU(inputs, width, batch_first=True))
            return gru, lambda x: gru(x)[0]
        case {"kind": "attention", "heads": heads, "causal": causal}:
            return nn.Sequential(), lambda x: attend(x, heads, causal)
    pairs = [(nn.Linear(*sizes), nn.ReLU(inplace=True)) for sizes in pairwise(model["widths"])]
    dense = nn.Sequential(*[layer for pair in pairs for layer in pair][:-1])
    return dense, dense


def network_case(request: Request) -> Case:
    layers, forward = build(request["model"])
    layers.load_state_dict(load_file(request["weights"]))
    x = numbers(request["shape"]).requires_grad_(request["backward"])
    d_output = numbers(list(forward(x).shape))
    leaves = [x, *layers.parameters()]

    def work() -> Tensor:
        if request["backward"]:
            return torch.autograd.grad(forward(x), leaves, d_output)[0]
        with torch.inference_mode():
            return forward(x)

    values = work().flatten()
    return Case(work, values[:: math.ceil(len(values) / COMPARED_VALUES)].tolist())


def load_task(request: Request) -> Callable[[list[str]], Any]:
    # Only the tasks need these, which are slow to import.
    import transformers
    from sentence_transformers import CrossEncoder, SentenceTransformer

    transformers.logging.set_verbosity_error()
    if request["task"] == "Embedder":
        embedder = aligned(SentenceTransformer(request["folder"]))
        return lambda texts: embedder.encode(texts, batch_size=BATCH)
    if request["task"] == "Reranker":
        reranker, query = aligned(CrossEncoder(request["folder"])), request["query"]
        return lambda texts: reranker.predict([(query, text) for text in texts], batch_size=BATCH)
    pipeline = transformers.pipeline("text-classification", request["folder"])
    aligned(pipeline.model)
    return lambda texts: [best["score"] for best in pipeline(texts, batch_size=BATCH)]


def aligned(model: Any) -> Any:
    """Copies the tensors out of their mapped file, where they are not aligned for vector loads."""
    for param in model.parameters():
        param.data = param.data.clone()
    return model


def task_case(request: Request) -> Case:
    run, texts = load_task(request), request["texts"]
    return Case(lambda: run(texts), np.ravel(run(texts[: request["checked"]])).tolist())


def take_turn(case: Case, seconds: float) -> float:
    start, calls = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        case.work()
        calls += 1
    return (time.perf_counter() - start) / calls


def main() -> None:
    torch.set_num_threads(int(sys.argv[1]))
    torch.set_flush_denormal(True)
    # The tokenizers have a pool of their own.
    os.environ["RAYON_NUM_THREADS"] = sys.argv[1]
    for request in map(json.loads, sys.stdin):
        if "turn" not in request:
            case = task_case(request) if "task" in request else network_case(request)
        answer = take_turn(case, request["turn"]) if "turn" in request else case.values
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
