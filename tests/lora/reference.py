"""Opens adapters with PEFT, and writes what they compute beside them, as `expected.safetensors`.

Usage: reference.py FOLDER...
"""

import json
import sys
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import save_file

IDS = [[2, 9, 14, 11, 30, 3], [2, 40, 12, 25, 10, 3]]
CLASSES = {
    "CAUSAL_LM": transformers.AutoModelForCausalLM,
    "FEATURE_EXTRACTION": transformers.AutoModel,
    "SEQ_2_SEQ_LM": transformers.AutoModelForSeq2SeqLM,
    "SEQ_CLS": transformers.AutoModelForSequenceClassification,
    "TOKEN_CLS": transformers.AutoModelForTokenClassification,
}
LABELS = 3


def load_base(folder: Path, task: str) -> Any:
    labels = {"num_labels": LABELS} if task.endswith("_CLS") else {}
    return CLASSES[task].from_pretrained(folder, **labels)


def write_expected(folder: Path) -> None:
    """Writes the output in f64, and the gradient of half its squares for each adapter's factors."""
    config = json.loads((folder / "adapter_config.json").read_text())
    base = load_base(folder / config["base_model_name_or_path"], config["task_type"])
    model = peft.PeftModel.from_pretrained(base, folder, is_trainable=True).double().eval()
    ids = torch.tensor(IDS)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    if config["task_type"] == "SEQ_2_SEQ_LM":
        inputs["decoder_input_ids"] = ids
    output = model(**inputs)[0]
    (output.square().sum() / 2).backward()

    tensors = {"input_ids": ids, "output": output.detach().float()}
    prefix = f"{base.base_model_prefix}."
    for name, param in model.named_parameters():
        if ".lora_" in name and param.grad is not None:
            own_name = name.removeprefix("base_model.model.").removeprefix(prefix)
            tensors[own_name.replace(".default", "")] = param.grad.float()
    save_file(tensors, folder / "expected.safetensors")


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    for argument in sys.argv[1:]:
        write_expected(Path(argument))
