"""Writes a Llama for llama.cpp, as its own converter would but without a tokenizer.

Usage: gguf_files.py FOLDER BF16|Q8_0 FILE
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf

from numpy_llama import Floats, read_weights


def write_sizes(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def with_pairs_adjacent(weight: Floats, head_width: int) -> Floats:
    """Rotary positions pair neighbours in llama.cpp, and a head's two halves in transformers."""
    halves = weight.reshape(-1, 2, head_width // 2, weight.shape[1])
    return halves.swapaxes(1, 2).reshape(weight.shape)


def write(folder: Path, kind: gguf.GGMLQuantizationType, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    head_width = config["hidden_size"] // config["num_attention_heads"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    writer = gguf.GGUFWriter(path, "llama")
    write_sizes(writer, config)
    for name, weight in read_weights(folder).items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = with_pairs_adjacent(weight, head_width)
        stored = kind if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        own_name = names.get_name(f"model.{name}", try_suffixes=[".weight"])
        writer.add_tensor(own_name, gguf.quantize(weight, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    write(Path(sys.argv[1]), gguf.GGMLQuantizationType[sys.argv[2]], Path(sys.argv[3]))
