"""A workload is a job, a model to do it with, and the sizes of a batch and an epoch."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import models
from models import Model, read_model

ROOT = Path(__file__).resolve().parent.parent
# The crate's own benches run the first file's rows too.
WORKLOAD_FILES = ["benches/workloads.json", "race/workloads.json"]

Job = Literal["train", "predict", "generate", "matmul"]
Optimizer = Literal["sgd-momentum-0.9", "adam", "adamw", "lazy-adam"]
M = TypeVar("M", bound=Model, covariant=True)

# The kind of a workload decides its data, and which contenders can run it.
Kind = tuple[Job, type[Model]]
TRAIN_MLP: Kind = ("train", models.Mlp)
TRAIN_CONVNET: Kind = ("train", models.ConvNet)
TRAIN_GPT: Kind = ("train", models.Gpt)
TRAIN_LSTM: Kind = ("train", models.Lstm)
TRAIN_RECOMMENDER: Kind = ("train", models.Recommender)
PREDICT_MLP: Kind = ("predict", models.Mlp)
PREDICT_RESNET: Kind = ("predict", models.ResNet18)
PREDICT_BERT: Kind = ("predict", models.Bert)
EMBED: Kind = ("predict", models.Embedder)
TRANSCRIBE: Kind = ("predict", models.Whisper)
GENERATE_GPT2: Kind = ("generate", models.Gpt2)
GENERATE_LLAMA: Kind = ("generate", models.Llama)
MATMUL: Kind = ("matmul", models.MatrixProduct)


@dataclass(frozen=True)
class Workload(Generic[M]):
    name: str
    job: Job
    model: M
    batch: int
    rows: int
    optimizer: Optimizer | None
    lr: float
    # All gradients are scaled together, so that their norm is at most this.
    clip_norm: float | None
    # The row as its file has it, which is also how the contenders get it.
    definition: dict[str, Any]

    @property
    def kind(self) -> Kind:
        return self.job, type(self.model)

    @property
    def batches(self) -> int:
        """The number of whole batches in an epoch. Nobody runs a short last one."""
        return self.rows // self.batch

    @property
    def multiplications(self) -> int:
        """The number of multiplications in the matrix products of one batch."""
        with_gradients = self.job in ("train", "matmul")
        return self.batch * self.model.multiplications(with_gradients)


def read_workload(row: dict[str, Any]) -> Workload[Model]:
    return Workload(
        name=row["name"],
        job=row["job"],
        model=read_model(row),
        batch=row["batch"],
        rows=row["rows"],
        optimizer=row.get("optimizer"),
        lr=row.get("lr", 0.0),
        clip_norm=row.get("clip_norm"),
        definition=row,
    )


@cache
def load_workloads() -> dict[str, Workload[Model]]:
    rows = [row for file in WORKLOAD_FILES for row in json.loads((ROOT / file).read_text())]
    return {row["name"]: read_workload(row) for row in rows}
