"""Opens folders that `models::save` wrote in transformers, as the class that each names.

Usage: run_saved.py FOLDER...

Each FOLDER also holds request.json, with nested lists by input name under `int64` or `float32`, and
gets outputs.safetensors.
"""

import json
import sys
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file


def run(folder: Path) -> None:
    config = transformers.AutoConfig.from_pretrained(folder)
    kind = getattr(transformers, config.architectures[0])
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    # No output that is compared reads the pooler, or the spare bias of a head that is not tied.
    is_tied = getattr(config, "tie_word_embeddings", False)
    unused = ("pooler.",) if is_tied else ("pooler.", "lm_head.bias")
    missing = [name for name in report["missing_keys"] if not name.startswith(unused)]
    assert not missing and not report["unexpected_keys"], (folder, report)

    request = json.loads((folder / "request.json").read_text())
    inputs = {
        name: torch.tensor(values).to(getattr(torch, dtype))
        for dtype, arrays in request.items()
        for name, values in arrays.items()
    }
    with torch.no_grad():
        outputs = model(**inputs)
    # DINOv2's pooled output is a view of its other one.
    tensors = {name: x.clone() for name, x in outputs.items() if torch.is_tensor(x)}
    save_file(tensors, folder / "outputs.safetensors")


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for argument in sys.argv[1:]:
        run(Path(argument))
