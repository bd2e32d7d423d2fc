"""The data that every contender gets for a workload, and the check of what it made of them."""

import hashlib
import inspect
import json
import shutil
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Generic

import numpy as np
from numpy.typing import NDArray

import onnx_files
from install import cache_folder
from workload import M, Workload

Values = NDArray[np.float64]
STORY_FILE = Path(__file__).with_name("story.txt")


class DataError(Exception):
    """A workload's data cannot be made."""


class Data(ABC, Generic[M]):
    """A workload's folder in the cache, which holds each array as raw row-major f32."""

    # A shortened epoch keeps at least this many rows, so that there is enough to learn from.
    SHORTEST_EPOCH = 1_000
    # A contender whose answer is wrong may train on, until it has made this many steps.
    STEPS_TO_LEARN = 0
    # An answer may be this far from the expected values, as a share of the largest of them.
    TOLERANCE = 1e-4
    REFERENCE = "NumPy's in f64"

    def __init__(self, workload: Workload[M]) -> None:
        self.workload = workload
        self.folder = cache_folder() / "data" / workload.name
        self.rng = np.random.default_rng(0)
        expected = self.folder / f"expected-{self.fingerprint()}.npy"
        if not expected.exists():
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir(parents=True)
            np.save(expected, self.generate())
        self.expected: Values = np.load(expected)

    def fingerprint(self) -> str:
        """Changes whenever the workload or the code that generates its data does."""
        files = [__file__, inspect.getfile(type(self)), onnx_files.__file__, str(STORY_FILE)]
        sources = [Path(file).read_text() for file in files]
        return hashlib.sha256(json.dumps([self.workload.definition, sources]).encode()).hexdigest()

    @abstractmethod
    def generate(self) -> Values:
        """Writes the arrays, and returns the values that answers are judged by."""

    def save(self, name: str, values: Values) -> Values:
        values.astype(np.float32).tofile(self.folder / name)
        return values

    def fault(self, answer: Values) -> str | None:
        """Says what is wrong with a contender's answer, if anything."""
        error = np.abs(answer - self.expected.ravel()).max() / np.abs(self.expected).max()
        if error <= self.TOLERANCE:
            return None
        return f"its answer is {error:.1e} away from {self.REFERENCE}"

    def fault_after_rounding(self, answer: Values) -> str | None:
        """Judges a contender that computes with fewer bits than f32 has."""
        return self.fault(answer)
