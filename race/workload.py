"""The rows of benches/workloads.json."""

import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal

ROOT = Path(__file__).resolve().parent.parent

Job = Literal["train", "predict", "matmul"]


@dataclass(frozen=True)
class Workload:
    name: str
    job: Job
    widths: list[int]  # of the layers; for matmul, M, K and N
    batch: int
    rows: int
    optimizer: Literal["sgd-momentum-0.9", "adam"] | None = None
    lr: float = 0.0

    @property
    def batches(self) -> int:
        """The whole batches in an epoch. Nobody runs a short last one."""
        return self.rows // self.batch

    @property
    def layers(self) -> list[tuple[int, int]]:
        """The inputs and outputs of each layer."""
        return list(pairwise(self.widths))

    @property
    def multiplications(self) -> int:
        """In the matrix products of one batch."""
        if self.job == "matmul":
            m, k, n = self.widths
            return 3 * self.batch * m * k * n
        weights = [inputs * outputs for inputs, outputs in self.layers]
        if self.job == "predict":
            return self.batch * sum(weights)
        # Three products a layer, but the first layer's input needs no gradient.
        return self.batch * (3 * sum(weights) - weights[0])


def load_workloads() -> dict[str, Workload]:
    rows = json.loads((ROOT / "benches/workloads.json").read_text())
    return {row["name"]: Workload(**row) for row in rows}
