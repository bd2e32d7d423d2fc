"""Makes a tiny T5, flan-T5 and Whisper, and records what transformers computes for them.

It also records the real models, which it downloads. It needs what `make_fixtures.py` needs, and
espeak-ng and sox. Outputs and tokens come from f32, and gradients from f64.
"""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from make_fixtures import (
    FIXTURES,
    GRADIENT_BATCH,
    OUTPUT_SAMPLES,
    TEXTS,
    Tensors,
    gradients,
    sample,
    write,
)
from tiny_models import LETTERS, numbered, randomized
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

TINY = FIXTURES / "encoder-decoders"
SPEECH = FIXTURES / "speech.flac"
SENTENCE = "The weather is good today, and we are going to the market."
RATE = 16_000
NEW_TOKENS = 50
# The decoder's steps in each batch. The last reach the furthest bucket of T5's distances.
DECODER_STEPS = [1, 7, 140]
WHISPER_TOKENS = [
    *["<|endoftext|>", "<|startoftranscript|>", "<|en|>", "<|de|>", "<|fr|>", "<|translate|>"],
    *["<|transcribe|>", "<|startoflm|>", "<|startofprev|>", "<|nospeech|>", "<|notimestamps|>"],
]


def save_tokenizer(tokenizer: Any, folder: Path, **settings: Any) -> None:
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    settings |= {"tokenizer_class": "PreTrainedTokenizerFast"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings) + "\n")


def write_tiny_t5(folder: Path, **settings: Any) -> None:
    special = ["<pad>", "</s>", "<unk>"]
    pieces = [*special, "▁", "▁the", "▁cat", "▁is", "in", *LETTERS]
    scores = [(piece, -1 - number / 16) for number, piece in enumerate(pieces)]
    tokenizer = Tokenizer(models.Unigram(scores, unk_id=2))
    tokenizer.add_special_tokens(special)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="$A </s>", pair="$A </s> $B </s>", special_tokens=[("</s>", 1)]
    )
    sizes = {"d_model": 8, "d_kv": 3, "d_ff": 12, "num_heads": 2, "num_layers": 2}
    config = transformers.T5Config(len(pieces), decoder_start_token_id=0, **sizes, **settings)
    randomized(transformers.T5ForConditionalGeneration(config)).save_pretrained(folder)
    save_tokenizer(tokenizer, folder, pad_token="<pad>", eos_token="</s>", model_max_length=512)


def write_tiny_whisper(folder: Path) -> None:
    """It hears two seconds at a time."""
    ids = numbered([*LETTERS, "Ġ", *WHISPER_TOKENS])
    tokenizer = Tokenizer(models.BPE(ids, []))
    tokenizer.add_special_tokens(WHISPER_TOKENS)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    tokenizer.decoder = decoders.ByteLevel()
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 12}
    tokens = {f"{role}_token_id": ids["<|endoftext|>"] for role in ["bos", "eos", "pad"]}
    tokens["decoder_start_token_id"] = ids["<|startoftranscript|>"]
    config = transformers.WhisperConfig(
        vocab_size=len(ids) + 101,
        num_mel_bins=10,
        d_model=8,
        max_source_positions=100,
        max_target_positions=144,
        begin_suppress_tokens=None,
        **{f"{stack}_{key}": n for stack in ["encoder", "decoder"] for key, n in sizes.items()},
        **tokens,
    )
    randomized(transformers.WhisperForConditionalGeneration(config)).save_pretrained(folder)
    transformers.WhisperFeatureExtractor(feature_size=10, chunk_length=2).save_pretrained(folder)
    save_tokenizer(tokenizer, folder)
    generation = tokens | {
        "begin_suppress_tokens": [ids["Ġ"], ids["<|endoftext|>"]],
        "suppress_tokens": [ids["q"], *(ids[token] for token in WHISPER_TOKENS[1:-1])],
        "forced_decoder_ids": [[1, None], [2, ids["<|transcribe|>"]]],
        "is_multilingual": True,
        "lang_to_id": {token: ids[token] for token in WHISPER_TOKENS[2:5]},
        "task_to_id": {task: ids[f"<|{task}|>"] for task in ["transcribe", "translate"]},
        "no_timestamps_token_id": ids["<|notimestamps|>"],
        "max_initial_timestamp_index": 5,
        "max_length": 144,
    }
    (folder / "generation_config.json").write_text(json.dumps(generation) + "\n")


def write_speech() -> None:
    """Eight bits keep the file small."""
    wave = subprocess.check_output(["espeak-ng", "-v", "en-us", "--stdout", SENTENCE])
    subprocess.run(["sox", "-D", "-", "-b", "8", "-r", str(RATE), SPEECH], input=wave, check=True)


def speech() -> Any:
    return np.frombuffer(subprocess.check_output(["sox", SPEECH, "-t", "f32", "-"]), np.float32)


def greedy(model: Any, source: Tensors, prompt: list[int]) -> Any:
    """Continues the prompt for each source without a cache, and never with the end token."""
    encoded = model.get_encoder()(**source)
    tokens = torch.tensor([prompt] * len(encoded[0]))
    mask = source.get("attention_mask")
    for _ in range(NEW_TOKENS):
        logits = model(encoder_outputs=encoded, attention_mask=mask, decoder_input_ids=tokens)[0]
        logits[:, -1, model.config.eos_token_id] = -torch.inf
        tokens = torch.cat([tokens, logits[:, -1:].argmax(2)], dim=1)
    return tokens[:, len(prompt) :]


def record(model: Any, sources: list[Tensors], prompt: list[int]) -> Tensors:
    """The decoder reads the model's own tokens, over and over if there are too few."""
    found: Tensors = {"prompt": torch.tensor(prompt)}
    batches = []
    with torch.no_grad():
        for number, (source, steps) in enumerate(zip(sources, DECODER_STEPS, strict=True)):
            tokens = greedy(model, source, prompt)
            ids = torch.cat([found["prompt"].expand(len(tokens), -1), tokens.repeat(1, 3)], dim=1)
            batches.append(source | {"decoder_input_ids": ids[:, :steps]})
            found[f"{number}/continuation"] = tokens
            found[f"{number}/output"] = sample(model(**batches[-1]).logits, OUTPUT_SAMPLES)
            found |= {f"{number}/{name}": x.clone() for name, x in batches[-1].items()}
    batch = batches[GRADIENT_BATCH]
    wide = {name: x.double() if x.is_floating_point() else x for name, x in batch.items()}
    return found | gradients(model, model.double()(**wide).logits)


def t5_results(source: str) -> Tensors:
    model = transformers.T5ForConditionalGeneration.from_pretrained(source).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    options = {"padding": True, "return_token_type_ids": False, "return_tensors": "pt"}
    prompted = [[f"translate English to German: {x}" for x in own] for own in TEXTS["batches"]]
    sources = [dict(tokenizer(texts, **options)) for texts in prompted]
    with torch.no_grad():
        states = model.encoder(**sources[0]).last_hidden_state
    return record(model, sources, [0]) | {"embedding": states.mean(1)}


def whisper_results(source: str) -> Tensors:
    """The tests make the features again, from the clip, its end, and the clip four times over."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(source).eval()
    model.model.encoder.embed_positions.requires_grad_(False)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(source)
    clip = speech()
    sounds = [[clip], [clip[2 * RATE :], clip], [np.tile(clip, 4), clip[RATE:]]]
    sources = [dict(extractor(own, sampling_rate=RATE, return_tensors="pt")) for own in sounds]
    settings = model.generation_config
    prompt = [
        settings.decoder_start_token_id,
        settings.lang_to_id["<|en|>"],
        settings.task_to_id["transcribe"],
        settings.no_timestamps_token_id,
    ]
    found = record(model, sources, prompt)
    for number in range(len(sources)):
        found[f"{number}/features"] = sample(found.pop(f"{number}/input_features"), OUTPUT_SAMPLES)
    return found


def main() -> None:
    torch.manual_seed(0)
    write_speech()
    write_tiny_t5(TINY / "t5")
    flan = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    write_tiny_t5(TINY / "flan-t5", num_decoder_layers=1, **flan)
    write_tiny_whisper(TINY / "whisper")
    for name in [TINY / "t5", TINY / "flan-t5", "google-t5/t5-small", "google/flan-t5-small"]:
        write(str(name), t5_results(str(name)))
    for name in [TINY / "whisper", "openai/whisper-tiny"]:
        write(str(name), whisper_results(str(name)))


if __name__ == "__main__":
    main()
