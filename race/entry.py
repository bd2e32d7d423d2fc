"""A Python contender's side of the protocol that lane.py describes."""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from workload import Job, Workload

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Entry:
    """What the race asks of this process."""

    workload: Workload
    threads: int
    folder: Path

    def read(self, name: str, *shape: int) -> Floats:
        return np.fromfile(self.folder / name, np.float32).reshape(shape)

    def rows(self, name: str) -> Floats:
        return self.read(name, -1, self.workload.widths[0])

    def batches(self) -> Floats:
        return self.read("x", -1, self.workload.batch, self.workload.widths[0])

    def labels(self) -> NDArray[np.int64]:
        return self.read("labels", -1).astype(np.int64)

    def parameters(self) -> list[tuple[Floats, Floats]]:
        """Each layer's weight, as (out, in), and its bias."""
        return [
            (self.read(f"weight{index}", outputs, inputs), self.read(f"bias{index}", outputs))
            for index, (inputs, outputs) in enumerate(self.workload.layers)
        ]


class Contender(Protocol):
    def run(self, batches: int) -> None:
        """Works through the workload's first `batches` batches."""

    def answer(self) -> ArrayLike:
        """The values by which the race checks that work."""


def serve(version: str, jobs: dict[Job, Callable[[Entry], Contender]]) -> None:
    """Replies to the race until it closes our input."""
    fields = json.loads(os.environ["RACE_ENTRY"])
    entry = Entry(Workload(**fields["workload"]), fields["threads"], Path(fields["folder"]))
    contender = jobs[entry.workload.job](entry)
    print(json.dumps(version), flush=True)
    for request in sys.stdin:
        if request == "answer\n":
            print(json.dumps(np.ravel(contender.answer()).tolist()), flush=True)
        else:
            start = time.perf_counter()
            contender.run(int(request))
            print(time.perf_counter() - start, flush=True)
