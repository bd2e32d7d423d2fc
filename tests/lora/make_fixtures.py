"""Writes PEFT's adapters with random weights for the tiny models, and PEFT's results with them."""

import json
from pathlib import Path
from typing import Any

import peft
import torch
from reference import load_base, write_expected

ROOT = Path(__file__).parent / "fixtures"
# Each folder names its base from where it lies itself.
MODELS = "../../../models/fixtures"

ADAPTERS: dict[str, tuple[str, dict[str, Any]]] = {
    "gpt2-patterns": (
        "gpt2",
        {
            "task_type": "CAUSAL_LM",
            "r": 2,
            "lora_alpha": 3,
            "lora_dropout": 0.1,
            "use_rslora": True,
            "fan_in_fan_out": True,
            "target_modules": ["c_attn", "c_proj", "c_fc"],
            "rank_pattern": {"c_fc": 3, "^transformer.h.1.attn.c_attn": 4},
            "alpha_pattern": {r"h\.0\..*c_proj": 1.5, "mlp.c_proj": 5},
        },
    ),
    "gpt2-own-head": (
        "gpt2",
        {
            "task_type": "CAUSAL_LM",
            "r": 2,
            "fan_in_fan_out": True,
            "modules_to_save": ["lm_head"],
        },
    ),
    "bert-classifier": (
        "bert",
        {
            "task_type": "SEQ_CLS",
            "r": 3,
            "bias": "all",
            "target_modules": r"(?!.*layer\.0\.attention).*\.(query|dense)",
        },
    ),
    "bert-one-block": (
        "bert",
        {
            "task_type": "FEATURE_EXTRACTION",
            "r": 2,
            "target_modules": ["value", "output.dense"],
            "exclude_modules": ["attention.output.dense"],
            "layers_to_transform": [1],
            "layers_pattern": "layer",
        },
    ),
}


def write(name: str, base: str, settings: dict[str, Any]) -> None:
    folder = ROOT / name
    folder.mkdir(parents=True, exist_ok=True)
    model = load_base((folder / MODELS / base).resolve(), settings["task_type"])
    model = peft.get_peft_model(model, peft.LoraConfig(**settings))
    # A new adapter adds nothing, and a module that is saved whole would still be the base's.
    for param in model.parameters():
        if param.requires_grad:
            param.data += 0.1 * torch.randn_like(param)
    model.save_pretrained(folder)
    (folder / "README.md").unlink()

    path = folder / "adapter_config.json"
    config = json.loads(path.read_text()) | {"base_model_name_or_path": f"{MODELS}/{base}"}
    path.write_text(json.dumps(config, indent=2) + "\n")
    write_expected(folder)


if __name__ == "__main__":
    for name, (base, settings) in ADAPTERS.items():
        torch.manual_seed(0)
        write(name, base, settings)
