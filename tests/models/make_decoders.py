"""Makes a tiny Llama, Mistral, Qwen2 and Qwen3, and records what transformers computes and writes.

It also records SmolLM2, which it downloads. It needs what `make_fixtures.py` needs. Logits and
gradients are computed in f64, and tokens are generated in f32.
"""

import json
from typing import Any

import tokenizers
import torch
import transformers
from make_encoders import record
from make_fixtures import FIXTURES, TEXTS, write
from tiny_models import BYTE_PIECES, LETTERS, MERGES, numbered, randomized
from tokenizers import decoders, pre_tokenizers, processors

CHATS = json.loads((FIXTURES / "chats.json").read_text())
SMOL_LM = "HuggingFaceTB/SmolLM2-135M-Instruct"
NEW_TOKENS = 50
SIZES = {
    "hidden_size": 16,
    "intermediate_size": 20,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
STRETCHED = {"original_max_position_embeddings": 64}
SETTINGS: dict[str, dict[str, Any]] = {
    "llama": {
        "head_dim": 8,
        "attention_bias": True,
        "mlp_bias": True,
        "rope_theta": 100.0,
        "rope_scaling": LLAMA3 | STRETCHED,
    },
    "mistral": {"sliding_window": 9, "rope_scaling": {"rope_type": "linear", "factor": 4.0}},
    "qwen2": {
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "use_sliding_window": True,
        "sliding_window": 12,
        "max_window_layers": 1,
        "rope_theta": 50.0,
        "rope_scaling": {"rope_type": "yarn", "factor": 16.0} | STRETCHED,
    },
    "qwen3": {"head_dim": 6, "tie_word_embeddings": True, "rope_theta": 1000.0},
}


def of_bytes(special: list[str]) -> Any:
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(numbered(BYTE_PIECES), MERGES))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(["<|endoftext|>", *special])
    return backend


def of_pieces() -> Any:
    """This is SentencePiece's kind: a word starts with a mark, and rare characters become bytes."""
    merges = [("▁", "t"), ("h", "e"), ("▁t", "he"), ("i", "n"), ("▁", "a"), ("▁", "i")]
    fallback = [f"<0x{byte:02X}>" for byte in range(256)]
    pieces = ["<unk>", "<s>", "</s>", *fallback, "▁", *LETTERS, *map("".join, merges)]
    model = tokenizers.models.BPE(numbered(pieces), merges, unk_token="<unk>", byte_fallback=True)
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    backend.decoder = decoders.Sequence([*steps, decoders.Strip(" ", left=1)])
    backend.add_special_tokens(["<unk>", "<s>", "</s>", "[INST]", "[/INST]"])
    return backend


def tiny_tokenizer(family: str) -> Any:
    if family == "llama":
        roles = {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>"}
        backend = of_bytes([*roles.values(), "<|start_header_id|>", "<|end_header_id|>"])
    elif family == "mistral":
        roles = {"bos_token": "<s>", "eos_token": "</s>"}
        backend = of_pieces()
    else:
        roles = {"eos_token": "<|im_end|>"}
        backend = of_bytes(["<|im_start|>", "<|im_end|>"])
        backend.add_tokens(["<think>", "</think>"])
    if start := roles.get("bos_token"):
        special = [(start, backend.token_to_id(start))]
        backend.post_processor = processors.TemplateProcessing(f"{start} $A", None, special)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **roles)


def write_tiny(family: str) -> str:
    """The weights are in bf16, and Mistral's are in shards. The folder has its template already."""
    torch.manual_seed(0)
    folder = FIXTURES / "decoders" / family
    tokenizer = tiny_tokenizer(family)
    tokenizer.save_pretrained(folder)
    compact = json.dumps(json.loads((folder / "tokenizer.json").read_text()), ensure_ascii=False)
    (folder / "tokenizer.json").write_text(compact + "\n")

    tokens = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    settings = SIZES | SETTINGS[family] | tokens | {"vocab_size": len(tokenizer)}
    config = transformers.AutoConfig.for_model(family, **settings)
    model = randomized(transformers.AutoModelForCausalLM.from_config(config)).bfloat16()
    model.save_pretrained(folder, max_shard_size="16KB" if family == "mistral" else "1MB")
    return str(folder)


def continuation(model: Any, prompt: list[int], **settings: Any) -> list[int]:
    ids = torch.tensor([prompt])
    options = {"max_new_tokens": NEW_TOKENS, "do_sample": False} | settings
    tokens = model.generate(ids, attention_mask=torch.ones_like(ids), **options)
    return list(tokens[0, len(prompt) :].tolist())


def chat_prompt(tokenizer: Any, messages: list[dict[str, str]]) -> dict[str, Any]:
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    return {"text": text, "ids": tokenizer(text, add_special_tokens=False).input_ids}


def texts_of(model: Any, tokenizer: Any) -> dict[str, Any]:
    """Returns the prompts of the chats, the replies in a conversation, and the continuations."""
    prompts = [tokenizer(text).input_ids for text in CHATS["prompts"]]
    messages: list[dict[str, str]] = []
    for question in CHATS["turns"]:
        messages.append({"role": "user", "content": question})
        tokens = continuation(model, chat_prompt(tokenizer, messages)["ids"])
        reply = tokenizer.decode(tokens, skip_special_tokens=True)
        messages.append({"role": "assistant", "content": reply})
    return {
        "chats": [chat_prompt(tokenizer, chat) for chat in CHATS["chats"]],
        "replies": [message["content"] for message in messages[1::2]],
        "continuations": [continuation(model, ids, min_new_tokens=NEW_TOKENS) for ids in prompts],
        "penalized": continuation(model, prompts[0], repetition_penalty=1.3),
    }


def write_results(name: str, source: str) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    texts = json.dumps(texts_of(model, tokenizer), ensure_ascii=False)
    (FIXTURES / "expected" / f"{name}.json").write_text(texts + "\n")

    prompt = tokenizer(TEXTS["prompt"]).input_ids
    tokens = continuation(model, prompt, eos_token_id=None)
    found = {"prompt": torch.tensor(prompt), "continuation": torch.tensor(tokens)}
    tokenizer.pad_token = tokenizer.eos_token
    options = {"padding": True, "return_token_type_ids": False, "return_tensors": "pt"}
    inputs = [tokenizer(batch, **options) for batch in TEXTS["batches"]]
    is_tiny = source != SMOL_LM
    write(name, found | record(model, "features", inputs, "tiny" if is_tiny else "real", is_tiny))


def main() -> None:
    transformers.logging.set_verbosity_error()
    for family in SETTINGS:
        write_results(f"tiny-{family}", write_tiny(family))
    write_results(SMOL_LM.rpartition("/")[2], SMOL_LM)


if __name__ == "__main__":
    main()
