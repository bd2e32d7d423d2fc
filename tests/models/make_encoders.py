"""Makes a tiny encoder of each family with all its heads, and records what transformers computes.

It also records the real encoders, which it downloads. It needs what `make_fixtures.py` needs. Only
the outputs at real tokens are recorded.
"""

import json
from typing import Any

import torch
import transformers
from make_fixtures import FIXTURES, GRADIENT_BATCH, TEXTS, Tensors, gradients, sample, write
from tiny_models import BYTE_PIECES, LETTERS, MERGES, WORD_PIECES, numbered, randomized

HEADS = {
    "features": transformers.AutoModel,
    "masked": transformers.AutoModelForMaskedLM,
    "sequence": transformers.AutoModelForSequenceClassification,
    "token": transformers.AutoModelForTokenClassification,
    "answer": transformers.AutoModelForQuestionAnswering,
}
# Each model comes with its heads. The first gives the gradients, and `None` leaves them out.
REAL_MODELS: dict[str, list[str | None]] = {
    "FacebookAI/roberta-base": ["features", "masked"],
    "FacebookAI/xlm-roberta-base": ["features", "masked"],
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": ["sequence", "features"],
    "distilbert/distilbert-base-cased-distilled-squad": [None, "answer"],
    "sentence-transformers/all-mpnet-base-v2": ["features"],
    "answerdotai/ModernBERT-base": ["features", "masked"],
    "dslim/bert-base-NER": [None, "token"],
}
OUTPUT_SAMPLES = {"tiny": 60, "real": 500}
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
SIZES = {
    "hidden_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 12,
    "max_position_embeddings": 66,
}


def tiny_families() -> dict[str, tuple[Any, dict[str, Any]]]:
    """Returns the tokenizer and the settings of each family's tiny model."""
    words = transformers.BertTokenizer(vocab=numbered(WORD_PIECES))
    no_types = transformers.DistilBertTokenizer(vocab=numbered(WORD_PIECES))
    pairs = transformers.RobertaTokenizer(vocab=numbered(SPECIAL + BYTE_PIECES), merges=MERGES)
    pieces = [*SPECIAL, "▁", "▁the", "▁cat", "▁is", "in", *LETTERS]
    scores = [(piece, -1 - number / 16) for number, piece in enumerate(pieces)]
    unigrams = transformers.XLMRobertaTokenizer(vocab=scores)
    permuted = transformers.MPNetTokenizer(vocab=numbered(SPECIAL + WORD_PIECES))
    distilled = {"dim": 8, "n_layers": 2, "n_heads": 2, "hidden_dim": 12}
    modern = {
        "num_hidden_layers": 3,
        "global_attn_every_n_layers": 2,
        "local_attention": 6,
        "attention_bias": True,
        "classifier_pooling": "mean",
        **dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"]),
        "pad_token_id": 0,
    }
    return {
        "bert": (words, SIZES),
        "distilbert": (no_types, distilled | {"max_position_embeddings": 64}),
        "roberta": (pairs, SIZES | {"type_vocab_size": 1, "hidden_act": "relu"}),
        "xlm-roberta": (unigrams, SIZES | {"num_hidden_layers": 1, "tie_word_embeddings": False}),
        # The last bucket of distances starts at 91.
        "mpnet": (permuted, SIZES | {"max_position_embeddings": 142}),
        "modernbert": (no_types, SIZES | modern),
    }


def batches(tokenizer: Any, limit: int) -> list[Any]:
    """The last batch has a text that is cut, and one that holds special tokens."""
    pairs = [tuple(pair) for pair in TEXTS["pairs"]]
    last = [" ".join(TEXTS["batches"][2] * 7), " a  <pad> [PAD] b <mask> [MASK]. "]
    options = {"padding": True, "truncation": True, "max_length": limit, "return_tensors": "pt"}
    return [tokenizer(texts, **options) for texts in [*TEXTS["batches"], pairs, last]]


def output_of(model: Any, inputs: Tensors) -> Any:
    """Both outputs of a head that finds answers become one, and padding becomes zeros."""
    outputs = model(**inputs)
    has_two = "start_logits" in outputs
    output = torch.stack(outputs.to_tuple(), dim=2) if has_two else outputs[0]
    return output * inputs["attention_mask"][..., None] if output.ndim == 3 else output


def record(model: Any, head: str, inputs: list[Any], size: str, has_gradients: bool) -> Tensors:
    model = model.double().eval()
    found: Tensors = {}
    for number, batch in enumerate(inputs):
        wants_gradients = has_gradients and number == GRADIENT_BATCH
        with torch.set_grad_enabled(wants_gradients):
            output = output_of(model, batch)
        found |= {f"{number}/{name}": values for name, values in batch.items()}
        found[f"{head}/{number}/output"] = sample(output, OUTPUT_SAMPLES[size])
        if wants_gradients:
            found |= {f"{head}/{name}": x for name, x in gradients(model, output).items()}
    return found


def write_tiny(family: str, tokenizer: Any, settings: dict[str, Any]) -> None:
    """The folder has the head for masked words. The other heads' tensors lie with the results."""
    torch.manual_seed(0)
    folder = FIXTURES / "encoders" / family
    settings = settings | {"vocab_size": len(tokenizer)}
    config = transformers.AutoConfig.for_model(family, **settings)
    randomized(HEADS["masked"].from_config(config)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    compact = json.dumps(json.loads((folder / "tokenizer.json").read_text()), ensure_ascii=False)
    (folder / "tokenizer.json").write_text(compact + "\n")

    skipped = 2 if tokenizer.pad_token_id == 1 else 0
    inputs = batches(tokenizer, config.max_position_embeddings - skipped)
    found: Tensors = {}
    for head, kind in HEADS.items():
        classes = {"num_labels": 3} if head in ["sequence", "token"] else {}
        model, report = kind.from_pretrained(folder, output_loading_info=True, **classes)
        if classes or head == "answer":
            tensors = model.state_dict()
            for name in sorted(report["missing_keys"]):
                found[f"{head}/weights/{name}"] = tensors[name].normal_(std=0.4).clone()
        found |= record(model, head, inputs, "tiny", has_gradients=head == "masked")
    write(f"tiny-{family}", found)


def write_real(name: str, heads: list[str | None]) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    # sentence-transformers gives this model a shorter length than its tokenizer does.
    inputs = batches(tokenizer, 384 if "mpnet" in name else tokenizer.model_max_length)
    if "distilbert" in name:
        # Its tokenizer gives them, and the model passes them over.
        inputs = [{key: x for key, x in own.items() if key != "token_type_ids"} for own in inputs]
    found: Tensors = {}
    for head in filter(None, heads):
        model = HEADS[head].from_pretrained(name)
        found |= record(model, head, inputs, "real", has_gradients=head == heads[0])
    write(name, found)


def main() -> None:
    for family, (tokenizer, settings) in tiny_families().items():
        write_tiny(family, tokenizer, settings)
    for name, heads in REAL_MODELS.items():
        write_real(name, heads)


if __name__ == "__main__":
    main()
