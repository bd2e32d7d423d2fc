"""Writes expected.json: seeded inputs, and the scores that scikit-learn gives them.

pip install scikit-learn && python tests/metrics/make_expected.py
"""

import json
from pathlib import Path

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn import metrics

Case = dict[str, object]
Floats = NDArray[np.float64]
AVERAGES = ("macro", "micro", "weighted", "samples")
rng = np.random.default_rng(7)


def class_case(truth: list[int], predicted: list[int], classes: int) -> Case:
    def scores(**settings: object) -> list[float]:
        found = metrics.precision_recall_fscore_support(
            truth, predicted, zero_division=0, **settings
        )
        return [float(score) for score in found[:3]]

    return {
        "truth": truth,
        "predicted": predicted,
        "accuracy": metrics.accuracy_score(truth, predicted),
        "confusion": metrics.confusion_matrix(truth, predicted, labels=range(classes)).tolist(),
        "averages": [scores(average=average) for average in AVERAGES[:3]],
        "each_class": [scores(average="macro", labels=[label]) for label in range(classes)],
    }


def noisy_classes(rows: int, classes: int) -> Case:
    truth = rng.integers(classes, size=rows)
    predicted = np.where(rng.random(rows) < 0.6, truth, rng.integers(classes, size=rows))
    return class_case(truth.tolist(), predicted.tolist(), classes)


def ranking_case(rows: int, classes: int) -> Case:
    """Probabilities in eighths, so that many are tied."""
    truth = rng.integers(classes, size=rows)
    leaning = (np.eye(classes)[truth] * 0.3 + 1) / (classes + 0.3)
    scores = rng.multinomial(8, leaning) / 8
    is_binary = classes == 2
    return {
        "truth": truth.tolist(),
        "scores": scores.tolist(),
        "roc_auc": metrics.roc_auc_score(
            truth, scores[:, 1] if is_binary else scores, multi_class="ovr"
        ),
        "average_precision": [
            metrics.average_precision_score(
                truth, scores[:, 1] if is_binary else scores, average=average
            )
            for average in AVERAGES[:3]
        ],
        "top_k": [
            metrics.top_k_accuracy_score(truth, scores, k=k)
            for k in ([] if is_binary else range(1, classes))
        ],
    }


def regression_case(truth: Floats, noise: list[float]) -> Case:
    truth = truth.round(3)
    predicted = (truth + rng.normal(size=truth.shape) * noise).round(3)
    return {
        "truth": truth.tolist(),
        "predicted": predicted.tolist(),
        "rmse": metrics.root_mean_squared_error(truth, predicted),
        "mae": metrics.mean_absolute_error(truth, predicted),
        "r2": metrics.r2_score(truth, predicted),
    }


def overlap_case(shape: tuple[int, ...], classes: int) -> Case:
    """Pictures with a class for each pixel, which scikit-learn takes flattened."""
    truth = rng.integers(classes, size=shape)
    predicted = np.where(rng.random(shape) < 0.6, truth, rng.integers(classes, size=shape))
    flat = (truth.ravel(), predicted.ravel())
    return {
        "shape": shape,
        "truth": flat[0].tolist(),
        "predicted": flat[1].tolist(),
        "accuracy": metrics.accuracy_score(*flat),
        "averages": [metrics.jaccard_score(*flat, average=average) for average in AVERAGES[:3]],
        "each_class": metrics.jaccard_score(*flat, average=None).tolist(),
    }


def labels_case(rows: int, shares: list[float]) -> Case:
    """Each label has its share of the rows. The scores are in eighths, so that many are tied."""
    truth = (rng.random((rows, len(shares))) < shares).astype(int)
    scores = rng.binomial(8, 0.35 + 0.3 * truth) / 8
    predicted = (scores > 0.5).astype(int)

    def figures(average: str | None) -> Floats:
        counted = (metrics.precision_score, metrics.recall_score, metrics.f1_score)
        found = [
            score(truth, predicted, average=average, zero_division=0)
            for score in (*counted, metrics.jaccard_score)
        ]
        return np.array([*found, metrics.average_precision_score(truth, scores, average=average)])

    return {
        "truth": truth.tolist(),
        "scores": scores.tolist(),
        "accuracy": metrics.accuracy_score(truth, predicted),
        "roc_auc": metrics.roc_auc_score(truth, scores) if min(shares) > 0 else None,
        "averages": [figures(average).tolist() for average in AVERAGES],
        "each_label": figures(None).T.tolist(),
    }


def main() -> None:
    expected = {
        "scikit-learn": sklearn.__version__,
        "classes": [
            noisy_classes(40, 2),
            noisy_classes(90, 5),
            # Class 1 occurs nowhere, 2 is never predicted, and 4 is never true.
            class_case([0, 0, 2, 2, 3, 3, 3], [0, 4, 0, 3, 3, 3, 4], 5),
            class_case([0, 1], [1, 0], 2),
        ],
        "ranking": [ranking_case(40, 2), ranking_case(50, 3), ranking_case(60, 6)],
        "regression": [
            regression_case(rng.normal(size=(30, 1)), [0.3]),
            regression_case(rng.normal(size=(20, 3)) * [1, 10, 100], [2, 1, 30]),
            # Differences that f32 would lose.
            regression_case(rng.normal(size=(20, 1)) + 1e9, [0.5]),
            # Constant columns, one predicted exactly.
            regression_case(np.full((8, 2), 2.0), [0, 1]),
        ],
        "overlap": [overlap_case((3, 4, 5), 2), overlap_case((2, 6, 4), 4)],
        # The second has a label that no row has, and rows without any.
        "labels": [labels_case(40, [0.5, 0.2, 0.7]), labels_case(25, [0.3, 0, 0.1, 0.4])],
    }
    text = json.dumps(expected, separators=(",", ":"))
    Path(__file__).with_name("expected.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
