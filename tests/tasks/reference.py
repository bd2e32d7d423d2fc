"""Gives sentence-transformers' and transformers' answers to the cases in a JSON file.

A case has a `model`, a `task` and its `inputs`, and gets the key `expected`. `cases.rs` asks
gemmnet the same. Run as a program, it completes the file that it is given.
"""

import json
import sys
from pathlib import Path
from typing import Any

import sentence_transformers
import transformers

# Of a longer vector, about this many evenly spaced values are kept.
VECTOR_SAMPLES = 24

Case = dict[str, Any]


def rounded(values: Any) -> list[float]:
    return [float(f"{value:.7g}") for value in values]


def embed(model: str, case: Case) -> list[Any]:
    embedder = sentence_transformers.SentenceTransformer(model, device="cpu")
    vectors = embedder.encode(case["inputs"], prompt_name=case.get("prompt"))
    return [rounded(vector[:: max(1, len(vector) // VECTOR_SAMPLES)]) for vector in vectors]


def rerank(model: str, case: Case) -> list[Any]:
    return rounded(sentence_transformers.CrossEncoder(model, device="cpu").predict(case["inputs"]))


def by_label(labels: list[dict[str, Any]]) -> list[Any]:
    return [[label["label"], *rounded([label["score"]])] for label in labels]


def classify(model: str, case: Case) -> list[Any]:
    pipeline = transformers.pipeline("text-classification", model, device="cpu")
    inputs = [
        text if isinstance(text, str) else {"text": text[0], "text_pair": text[1]}
        for text in case["inputs"]
    ]
    return [by_label(labels) for labels in pipeline(inputs, top_k=None, truncation=True)]


def pictures(model: str, case: Case) -> list[Any]:
    # This resizes with torchvision in transformers 4 too, as version 5 does by default.
    processor = transformers.AutoImageProcessor.from_pretrained(model, use_fast=True)
    pipeline = transformers.pipeline(
        "image-classification", model, image_processor=processor, device="cpu"
    )
    root = Path(__file__).parents[2]
    return [by_label(pipeline(str(root / path))) for path in case["inputs"]]


def entities(model: str, case: Case) -> list[Any]:
    pipeline = transformers.pipeline("ner", model, aggregation_strategy="first", device="cpu")

    def described(text: str, entity: dict[str, Any]) -> list[Any]:
        start, end = (len(text[: entity[key]].encode()) for key in ["start", "end"])
        return [f"{entity['entity_group']} {start}..{end}", *rounded([entity["score"]])]

    return [[described(text, entity) for entity in pipeline(text)] for text in case["inputs"]]


TASKS = {task.__name__: task for task in [embed, rerank, classify, pictures, entities]}


def write(path: Path, cases: list[Case]) -> None:
    lines = ",\n".join(json.dumps(case, ensure_ascii=False) for case in cases)
    path.write_text(f"[\n{lines}\n]\n", encoding="utf-8")


def main() -> None:
    path = Path(sys.argv[1])
    cases = json.loads(path.read_text(encoding="utf-8"))
    write(path, [case | {"expected": TASKS[case["task"]](case["model"], case)} for case in cases])


if __name__ == "__main__":
    main()
