"""Writes the state dicts that tests/files/state_dicts.rs loads, with PyTorch's outputs for each.

Usage: make_fixtures.py tests/files/fixtures/pytorch
"""

import sys
from collections import OrderedDict
from pathlib import Path

import torch
from exchange import DTYPES, save, train_a_little
from modules import run_sequential
from torch import nn


def main() -> None:
    folder = Path(sys.argv[1])
    torch.manual_seed(0)
    expected = {"input": torch.randn(5, 4)}
    for name, dtype in DTYPES.items():
        # The first weight is square, so that only its values can show a transposition.
        body = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh())
        module = nn.Sequential(OrderedDict(body=body, head=nn.Linear(4, 2)))
        train_a_little(module, run_sequential, expected)
        save(module.to(dtype).state_dict(), folder / f"{name}.safetensors")
        expected[name] = module.float()(expected["input"])
    save(expected, folder / "expected.safetensors")


if __name__ == "__main__":
    main()
