"""The public tables of docs/tables.md, read into the rows and columns that gemmnet uses."""

import csv
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

HELD_OUT = 0.2
MISSING = {"", "NA", "?"}


@dataclass(frozen=True)
class Table:
    """A file, its target, and the options that `gemmnet table train` needs for it."""

    file: str
    target: str
    classify: bool
    test_file: str | None = None
    delimiter: str = ","
    has_header: bool = True
    missing: str | None = None
    left_out: tuple[str, ...] = ()
    time_formats: dict[str, str] = field(default_factory=dict)

    def options(self) -> list[str]:
        options = ["--target", self.target]
        options += [] if self.has_header else ["--no-header"]
        return options + (["--missing", self.missing] if self.missing else [])

    def read(self, path: Path) -> dict[str, list[str]]:
        """Returns the cells of each column. A missing value is an empty string."""
        with path.open(newline="") as file:
            rows = [row for row in csv.reader(file, delimiter=self.delimiter) if any(row[1:])]
        names = rows.pop(0) if self.has_header else [str(at + 1) for at in range(len(rows[0]))]
        return {
            name: [self.clean(row[at]) for row in rows]
            for at, name in enumerate(names)
            if name and name not in self.left_out
        }

    def clean(self, cell: str) -> str:
        # The labels of adult.test end with a full stop.
        cell = cell.strip().removesuffix(".")
        cell = cell.replace(",", ".") if self.delimiter == ";" else cell
        return "" if cell in MISSING or cell.removesuffix(".0") == self.missing else cell


TABLES = {
    "adult": Table("adult.data", "15", True, test_file="adult.test", has_header=False),
    "penguins": Table(
        "penguins_raw.csv",
        "Species",
        True,
        left_out=("Individual ID", "Comments"),
        time_formats={"Date Egg": "%Y-%m-%d"},
    ),
    "iris": Table("bezdekIris.data", "5", True, has_header=False),
    "digits": Table("kaggle-digits-500.csv", "label", True),
    "wine": Table("winequality-red.csv", "quality", False, delimiter=";"),
    "housing": Table("housing.csv", "median_house_value", False),
    "air": Table(
        "AirQualityUCI.csv",
        "C6H6(GT)",
        False,
        delimiter=";",
        missing="-200",
        time_formats={"Date": "%d/%m/%Y", "Time": "%H.%M.%S"},
    ),
}


def mix(key: int, counter: int) -> int:
    """Derives a key from another, as `Key::child` in src/random.rs does."""
    bits = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def held_out_rows(rows: int, seed: int) -> Mask:
    """Marks the rows that `Table::split` holds out."""
    split_purpose = 3
    key, wanted = mix(mix(0, seed), split_purpose), int(HELD_OUT * rows + 0.5)
    held_out = np.zeros(rows, dtype=np.bool_)
    for row, left in enumerate(range(rows, 0, -1)):
        held_out[row] = mix(key, left) % left < wanted
        wanted -= int(held_out[row])
    return held_out


def features(table: Table, columns: dict[str, list[str]]) -> tuple[Floats, Mask]:
    """Returns a matrix with NaN for missing values, and which of its columns are categories."""
    parts: list[tuple[list[float], bool]] = []
    for name, cells in columns.items():
        if name == table.target:
            continue
        if name in table.time_formats:
            times = [datetime.strptime(cell, table.time_formats[name]) for cell in cells]
            places = [(t.toordinal(), t.timetuple().tm_yday, t.weekday(), t.hour) for t in times]
            parts += [(list(place), False) for place in zip(*places, strict=True)]
            continue
        try:
            parts.append(([float(cell or "nan") for cell in cells], False))
        except ValueError:
            indices = {text: float(at) for at, text in enumerate(sorted(set(cells) - {""}))}
            parts.append(([indices.get(cell, np.nan) for cell in cells], True))
    parts = [part for part in parts if len(set(part[0])) > 1]
    return np.array([values for values, _ in parts]).T, np.array([kind for _, kind in parts])
