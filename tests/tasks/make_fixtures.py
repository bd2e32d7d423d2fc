"""Writes `fixtures/`: cases for tiny and real models, with the answers of `reference.py`.

It needs PyTorch, transformers, sentence-transformers and timm, and downloads the real models. A
tiny case's `files` change a copy of a model in `tests/models/fixtures`: an object is merged into a
JSON file, a list replaces one, a string names a file in `fixtures/` to copy, and null removes one.
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import reference
import torch
from reference import Case
from safetensors.torch import load_file, save_file

FIXTURES = Path(__file__).parent / "fixtures"
MODELS = Path(__file__).parents[1] / "models/fixtures"
CAT = "tests/models/fixtures/cat.png"

TEXTS = ["Where is my card?", "", "the cat is in my card, and " * 12, "Zoë 🎉 in São Paulo", "no"]
PAIRS = [
    ["where is my cat?", "the cat is in my card"],
    ["how", "the cat is in " * 30],
    ["where is my card, " * 20, "in the cat"],
    ["where is my card, " * 20, "the cat is in " * 30],
    ["", ""],
]
ACCENTS = [
    "Zoë paid 12,50 € for a café crème in São Paulo 🎉; 東京 was next!",
    "👩‍👩‍👧 José Müller met Angela Merkel and Łukasz Żółć at Nestlé in Zürich.",
    "",
    "My name is Wolfgang and I live in Berlin, where I work for the New York Times.",
]
SENTENCES = [*ACCENTS, "A gripping film.", "It was dull, and far too long. " * 80]
QUERY = "How many people live in Berlin?"
PASSAGES = ["Berlin has about 3.7 million inhabitants.", "Cats sleep a lot.", "", SENTENCES[-1]]

SETTINGS = "config_sentence_transformers.json"
PROMPTS = {"query": "where and ", "document": "in the ", "topic": "how "}
LENGTH = {"tokenizer_config.json": {"model_max_length": 64}}
IDENTITY = "torch.nn.modules.linear.Identity"
ONE_SCORE = {"id2label": {"0": "score"}, "label2id": {"score": 0}}
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


def modules(pooling: dict[str, Any], *later: str) -> dict[str, Any]:
    listed = [
        {
            "idx": index,
            "name": str(index),
            "path": f"{index}_{kind}" if index else "",
            "type": f"sentence_transformers.models.{kind}",
        }
        for index, kind in enumerate(["Transformer", "Pooling", *later])
    ]
    settings = {"word_embedding_dimension": 12} | pooling
    return {"modules.json": listed, "1_Pooling/config.json": settings}


def dense(index: int, weights: str, inputs: int, outputs: int, **settings: Any) -> dict[str, Any]:
    return {
        f"{index}_Dense/config.json": {"in_features": inputs, "out_features": outputs} | settings,
        f"{index}_Dense/model.safetensors": weights,
    }


def write_weights() -> None:
    torch.manual_seed(0)
    first = {"linear.weight": torch.randn(7, 12) / 3, "linear.bias": torch.randn(7) / 3}
    save_file(first, FIXTURES / "dense-12-7.safetensors")
    save_file({"linear.weight": torch.randn(9, 7)}, FIXTURES / "dense-7-9.safetensors")
    for name, model, outputs in [("reranker", "bert-classifier", 1), ("tagger", "bert-tagger", 5)]:
        # Rows that add up to 0 do not see what all tokens have in common, so their labels vary.
        weight = torch.randn(outputs, 12)
        head = {"classifier.weight": weight - weight.mean(1, keepdim=True)}
        head["classifier.bias"] = torch.randn(outputs) / 5
        tensors = load_file(MODELS / model / "model.safetensors") | head
        save_file(tensors, FIXTURES / f"{name}.safetensors", metadata={"format": "pt"})


def embedder_cases() -> list[Case]:
    mean = {"pooling_mode": "mean"}
    own_padding = {
        "truncation": {"direction": "Right", "max_length": 5, "strategy": "LongestFirst"}
        | {"stride": 0},
        "padding": {"strategy": {"Fixed": 40}, "direction": "Right", "pad_to_multiple_of": None}
        | {"pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"},
    }
    prompted = {SETTINGS: {"prompts": PROMPTS, "default_prompt_name": "topic"}}
    folders = {
        "no modules": {},
        "first token": modules({"pooling_mode": "cls"}, "Normalize"),
        "largest values": modules(
            {"pooling_mode_max_tokens": True, "pooling_mode_mean_tokens": False}
        ),
        "shorter length": modules(mean)
        | {"sentence_bert_config.json": {"max_seq_length": 9}, "tokenizer.json": own_padding},
        "dense": modules(mean, "Dense", "Normalize") | dense(2, "dense-12-7.safetensors", 12, 7),
        "two dense": modules(mean, "Normalize", "Dense", "Dense")
        | dense(3, "dense-12-7.safetensors", 12, 7, activation_function="torch.nn.GELU")
        | dense(4, "dense-7-9.safetensors", 7, 9, activation_function=IDENTITY, bias=False)
        | {SETTINGS: {"truncate_dim": 8}},
        "default prompt": modules(mean) | prompted,
        "prompt left out": modules(mean | {"include_prompt": False}) | prompted,
    }
    common = {"model": "bert", "task": "embed", "inputs": TEXTS}
    cases = [{"name": name, **common, "files": files} for name, files in folders.items()]
    named = {"name": "named prompt", **common, "prompt": "query"}
    return [*cases, named | {"files": folders["default prompt"]}]


def decoder_cases() -> list[Case]:
    end = "<|endoftext|>"
    text = {"Sequence": {"id": "A", "type_id": 0}}
    ended = [text, {"SpecialToken": {"id": end, "type_id": 0}}]
    appends_end = {
        "type": "TemplateProcessing",
        "single": ended,
        "pair": [*ended, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {end: {"id": end, "ids": [263], "tokens": [end]}},
    }

    def padded(side: str) -> dict[str, Any]:
        settings = {"pad_token": end, "padding_side": side, "model_max_length": 64}
        return {"tokenizer_config.json": settings, "config.json": {"dtype": "float32"}}

    width = {"word_embedding_dimension": 16}
    flags = {"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False}
    folders = {
        # These are the settings of Qwen3-Embedding.
        "last token, padded left": padded("left")
        | modules(width | flags, "Normalize")
        | {"tokenizer.json": {"post_processor": appends_end}}
        | {SETTINGS: {"prompts": PROMPTS, "default_prompt_name": "query"}},
        "last token, padded right": padded("right")
        | modules(width | {"pooling_mode": "lasttoken"}),
        "decoder without modules": padded("left") | {"chat_template.jinja": None},
    }
    common = {"model": "decoders/qwen3", "task": "embed", "inputs": TEXTS}
    return [{"name": name, **common, "files": files} for name, files in folders.items()]


def head_cases() -> list[Case]:
    def one_score(**config: Any) -> dict[str, Any]:
        return {"model.safetensors": "reranker.safetensors", "config.json": ONE_SCORE | config}

    def problem(kind: str) -> dict[str, Any]:
        return {"config.json": {"problem_type": kind}}

    rows: list[tuple[str, str, list[Any], dict[str, Any]]] = [
        ("sigmoid", "rerank", PAIRS, one_score()),
        ("raw", "rerank", PAIRS, one_score(sbert_ce_default_activation_function=IDENTITY)),
        (
            "tanh",
            "rerank",
            PAIRS,
            one_score(sentence_transformers={"activation_fn": "torch.nn.modules.activation.Tanh"}),
        ),
        ("one label", "classify", TEXTS, {}),
        ("pairs", "classify", PAIRS[:-1], {}),
        ("one output", "classify", TEXTS, one_score()),
        ("several labels", "classify", TEXTS, problem("multi_label_classification")),
        ("regression", "classify", TEXTS, problem("regression")),
    ]
    cases = [
        {"name": name, "model": "bert-classifier", "task": task, "inputs": inputs}
        | {"files": LENGTH | files}
        for name, task, inputs, files in rows
    ]
    labels = {"id2label": dict(enumerate(TAGS)), "label2id": {tag: TAGS.index(tag) for tag in TAGS}}
    files = {"model.safetensors": "tagger.safetensors", "config.json": labels}
    tagger = {"name": "entities", "model": "bert-tagger", "task": "entities", "inputs": ACCENTS}
    return [*cases, tagger | {"files": LENGTH | files}]


def real_cases() -> list[Case]:
    rows: list[tuple[str, str, list[Any]]] = [
        ("sentence-transformers/all-MiniLM-L6-v2", "embed", SENTENCES),
        ("sentence-transformers/all-mpnet-base-v2", "embed", SENTENCES),
        ("intfloat/e5-small-v2", "embed", SENTENCES),
        ("cross-encoder/ms-marco-MiniLM-L6-v2", "rerank", [[QUERY, own] for own in PASSAGES]),
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "classify", SENTENCES),
        ("dslim/bert-base-NER", "entities", ACCENTS),
        ("google/vit-base-patch16-224", "pictures", [CAT]),
        ("microsoft/resnet-50", "pictures", [CAT]),
    ]
    return [{"name": model, "model": model, "task": task, "inputs": x} for model, task, x in rows]


def change(folder: Path, files: dict[str, Any]) -> None:
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        if content is None:
            path.unlink()
        elif isinstance(content, str):
            shutil.copy(FIXTURES / content, path)
        elif isinstance(content, dict) and path.exists():
            path.write_text(json.dumps(json.loads(path.read_text()) | content))
        else:
            path.write_text(json.dumps(content))


def answered(case: Case) -> Case:
    task = reference.TASKS[case["task"]]
    if "files" not in case:
        return case | {"expected": task(case["model"], case)}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(MODELS / case["model"], folder, dirs_exist_ok=True)
        change(Path(folder), case["files"])
        return case | {"expected": task(folder, case)}


def main() -> None:
    write_weights()
    tiny_cases = embedder_cases() + head_cases() + decoder_cases()
    for name, cases in [("tiny", tiny_cases), ("real", real_cases())]:
        reference.write(FIXTURES / f"{name}.json", [answered(case) for case in cases])


if __name__ == "__main__":
    main()
