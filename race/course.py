"""The data that every contender gets for a workload, and the check of what it made of them."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from workload import Workload

Values = NDArray[np.float64]


class Course(ABC):
    """Writes a workload's arrays into a folder, each as raw row-major f32."""

    def __init__(self, workload: Workload, folder: Path) -> None:
        self.workload = workload
        self.folder = folder
        self.rng = np.random.default_rng(0)
        self.expected = self.lay_out()

    @abstractmethod
    def lay_out(self) -> Values:
        """Writes the arrays, and returns what answers are judged by."""

    def save(self, name: str, values: Values) -> Values:
        values.astype(np.float32).tofile(self.folder / name)
        return values

    def fault(self, answer: Values) -> str | None:
        """What is wrong with a contender's answer, if anything."""
        error = np.abs(answer - self.expected.ravel()).max() / np.abs(self.expected).max()
        return None if error < 1e-4 else f"its answer is {error:.1e} away from NumPy's in f64"


class Training(Course):
    """Gaussian clusters. The answer is the logits of held-out rows."""

    HELD_OUT_ROWS = 1_000
    # Between two centres, in standard deviations.
    DISTANCE = 10
    # These keep the loss off zero, where subnormal gradients would slow some libraries.
    RANDOM_LABELS = 0.1
    LEAST_ACCURACY = 0.8

    def lay_out(self) -> Values:
        width, classes = self.workload.widths[0], self.workload.widths[-1]
        rows = self.workload.batches * self.workload.batch
        centres = self.rng.normal(0, self.DISTANCE / np.sqrt(2 * width), (classes, width))
        truth = self.rng.integers(classes, size=rows + self.HELD_OUT_ROWS)
        x = centres[truth] + self.rng.standard_normal((len(truth), width))
        self.save("x", x[:rows])
        self.save("held_out", x[rows:])
        is_random = self.rng.random(rows) < self.RANDOM_LABELS
        self.save(
            "labels", np.where(is_random, self.rng.integers(classes, size=rows), truth[:rows])
        )
        return truth[rows:].astype(np.float64)

    def fault(self, answer: Values) -> str | None:
        accuracy = np.mean(answer.reshape(self.HELD_OUT_ROWS, -1).argmax(axis=1) == self.expected)
        if accuracy >= self.LEAST_ACCURACY:
            return None
        return f"it classifies only {accuracy:.0%} of the held-out rows"


class Prediction(Course):
    """Given weights, stored as (out, in). The answer is the logits of the epoch's last batch."""

    def lay_out(self) -> Values:
        batch = self.workload.batch
        shape = (self.workload.batches * batch, self.workload.widths[0])
        z = self.save("x", self.rng.standard_normal(shape))[-batch:]
        for index, (inputs, outputs) in enumerate(self.workload.layers):
            weight = self.rng.normal(0, np.sqrt(2 / inputs), (outputs, inputs))
            bias = self.rng.normal(0, 0.1, outputs)
            a = np.maximum(z, 0) if index else z
            z = a @ self.save(f"weight{index}", weight).T + self.save(f"bias{index}", bias)
        return z


class MatMul(Course):
    """X, Y and dZ. The answer is Z, dX and dY, one after another."""

    def lay_out(self) -> Values:
        m, k, n = self.workload.widths
        x, y, dz = (
            self.save(name, self.rng.standard_normal((self.workload.batch, rows, columns)))
            for name, rows, columns in [("x", m, k), ("y", k, n), ("dz", m, n)]
        )
        return np.concatenate([x @ y, dz @ y.mT, x.mT @ dz], axis=None)


def lay_out(workload: Workload, folder: Path) -> Course:
    if workload.job == "train":
        return Training(workload, folder)
    return Prediction(workload, folder) if workload.job == "predict" else MatMul(workload, folder)
