"""Prints the accuracy table of docs/tables.md: gemmnet and scikit-learn on the same rows.

pip install --requirement scripts/tables/requirements.txt
cargo build --release --features cli
python scripts/tables/compare.py FOLDER
"""

import argparse
import csv
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import numpy as np
from numpy.typing import NDArray
from public_tables import TABLES, Mask, Table, features, held_out_rows
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

SEEDS = range(5)
MODELS = ["gemmnet", "boosting", "mlp"]
GEMMNET = Path(__file__).parents[2] / "target/release/gemmnet"


def boosting(table: Table, is_category: Mask, seed: int) -> Any:
    model = HistGradientBoostingClassifier if table.classify else HistGradientBoostingRegressor
    return model(categorical_features=is_category, random_state=seed)


def mlp(table: Table, is_category: Mask, seed: int) -> Any:
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = ColumnTransformer([("n", numbers, ~is_category), ("c", categories, is_category)])
    if table.classify:
        is_adult = table is TABLES["adult"]
        network = MLPClassifier((128, 64), early_stopping=is_adult, random_state=seed)
    else:
        regressor = MLPRegressor(hidden_layer_sizes=(128, 64), random_state=seed)
        network = TransformedTargetRegressor(regressor, transformer=StandardScaler())
    return make_pipeline(encoder, network)


def score(table: Table, truth: NDArray[Any], predicted: NDArray[Any]) -> float:
    """Returns the accuracy in percent, or the RMSE."""
    if table.classify:
        return float(100 * np.mean(truth == predicted))
    return float(np.sqrt(np.mean((truth - predicted.astype(float)) ** 2)))


def run_gemmnet(table: Table, files: list[Path], seed: int) -> tuple[NDArray[Any], float]:
    """Returns a prediction for each row of the files, and the score that training printed."""

    def tabular(*words: object) -> list[str]:
        command = [str(word) for word in (GEMMNET, "table", *words)]
        done = subprocess.run(command, check=True, capture_output=True, text=True)
        return done.stdout.splitlines()

    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.safetensors"
        report = tabular("train", files[0], *table.options(), "--seed", seed, "--save", model)
        lines = [line for file in files for line in tabular("predict", model, file)[1:]]
    printed = float(report[-1].split()[-1].removesuffix("%"))
    return np.array([row[0] for row in csv.reader(lines)]), printed


def measure(table: Table, folder: Path, model: str) -> dict[str, list[float]]:
    """Returns a score for each seed, on the rows held out and on the test file if there is one."""
    files = [folder / name for name in (table.file, table.test_file) if name]
    parts = [table.read(file) for file in files]
    columns = {name: [cell for part in parts for cell in part[name]] for name in parts[0]}
    x, is_category = features(table, columns)
    labels = columns[table.target]
    y = np.array(labels if table.classify else [float(label or "nan") for label in labels])
    has_target = np.array([label != "" for label in labels])
    own_rows = len(parts[0][table.target])
    in_test_file = np.arange(len(y)) >= own_rows

    scores = defaultdict(list)
    for seed in SEEDS:
        held_out = np.pad(held_out_rows(own_rows, seed), (0, len(y) - own_rows)) & has_target
        train = has_target & ~held_out & ~in_test_file
        if model == "gemmnet":
            predicted, printed = run_gemmnet(table, files, seed)
            if abs(score(table, y[held_out], predicted[held_out]) - printed) > 1e-3 * printed:
                raise SystemExit(f"{table.file}: gemmnet held out other rows than this script")
        else:
            estimator = {"boosting": boosting, "mlp": mlp}[model](table, is_category, seed)
            predicted = estimator.fit(x[train], y[train]).predict(x)
        for file, rows in zip(files, (held_out, in_test_file), strict=False):
            scores[file.name].append(score(table, y[rows], predicted[rows]))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares gemmnet with scikit-learn on tables.")
    parser.add_argument("folder", type=Path, help="the folder that holds the tables")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    arguments = parser.parse_args()
    print("| file |", " | ".join(arguments.models), "|")
    for name in arguments.tables:
        results = [measure(TABLES[name], arguments.folder, model) for model in arguments.models]
        for file in results[0]:
            cells = [f"{mean(scores[file]):.5g} ± {stdev(scores[file]):.3g}" for scores in results]
            print(f"| {file} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
