"""A Python contender's side of the protocol that process.py describes."""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from models import Mlp
from workload import Kind, M, Workload, read_workload

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Assignment(Generic[M]):
    """What the race asks of this process."""

    contender: str
    workload: Workload[M]
    threads: int
    folder: Path

    @property
    def converted(self) -> Path:
        """The model in this contender's own format, if it has one."""
        return self.folder / self.contender

    def read(self, name: str, *shape: int) -> Floats:
        return np.fromfile(self.folder / name, np.float32).reshape(shape)

    def examples(self, name: str) -> Floats:
        """Reads inputs of the model, whose first axis counts the examples."""
        return self.read(name, -1, *self.workload.model.example)

    def batches(self, name: str) -> Floats:
        """Reads inputs of the model, whose first axis counts the batches."""
        return self.read(name, -1, self.workload.batch, *self.workload.model.example)

    def labels(self) -> NDArray[np.int64]:
        """Reads the label of each training row, or of each of its tokens."""
        rows = self.workload.batches * self.workload.batch
        return self.read("labels", rows, -1).squeeze().astype(np.int64)


def mlp_parameters(assignment: Assignment[Mlp]) -> list[tuple[Floats, Floats]]:
    """Reads each layer's weight, as (out, in), and its bias."""
    return [
        (assignment.read(f"weight{index}", outputs, inputs), assignment.read(f"bias{index}", -1))
        for index, (inputs, outputs) in enumerate(assignment.workload.model.layers)
    ]


class Contender(Protocol):
    def run(self, batches: int) -> None:
        """Works through the workload's first `batches` batches."""

    def answer(self) -> ArrayLike:
        """Returns the values by which the race checks that work."""


def serve(version: str, kinds: dict[Kind, Callable[[Assignment[Any]], Contender]]) -> None:
    """Replies to the race until it closes our input."""
    fields = json.loads(os.environ["RACE_ENTRY"])
    workload = read_workload(fields["workload"])
    assignment = Assignment(
        fields["contender"], workload, fields["threads"], Path(fields["folder"])
    )
    contender = kinds[workload.kind](assignment)
    print(json.dumps(version), flush=True)
    for request in sys.stdin:
        if request == "answer\n":
            print(json.dumps(np.ravel(contender.answer()).tolist()), flush=True)
        else:
            start = time.perf_counter()
            contender.run(int(request))
            print(time.perf_counter() - start, flush=True)
