"""Makes the tiny models, and records what transformers and timm compute for them and for real ones.

It needs PyTorch, transformers, timm and Pillow, and downloads the real models. The numbers are
computed in f64. Of a large result it keeps evenly spaced values, as `expected.rs` does.
"""

import json
from pathlib import Path
from typing import Any

import timm
import tiny_models
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from torchvision.transforms.functional import pil_to_tensor
from transformers.pytorch_utils import Conv1D

FIXTURES = Path(__file__).parent / "fixtures"
TEXTS = json.loads((FIXTURES / "texts.json").read_text())
CAT = Image.open(FIXTURES / "cat.png")

ENCODER = transformers.AutoModel
CLASSIFIER = transformers.AutoModelForSequenceClassification
LANGUAGE_MODEL = transformers.AutoModelForCausalLM
# Each model comes with its class, and with whether its gradients are recorded.
TEXT_MODELS = [
    ("bert", ENCODER, False),
    ("bert-old", ENCODER, False),
    ("bert-classifier", CLASSIFIER, True),
    ("bert-tagger", transformers.AutoModelForTokenClassification, False),
    ("gpt2", LANGUAGE_MODEL, True),
    ("sentence-transformers/all-MiniLM-L6-v2", ENCODER, True),
    ("cross-encoder/ms-marco-MiniLM-L6-v2", CLASSIFIER, False),
    ("google-bert/bert-base-uncased", ENCODER, False),
    ("distilbert/distilgpt2", LANGUAGE_MODEL, True),
]
PICTURE_MODELS = [
    ("resnet-basic", True),
    ("resnet-bottleneck", True),
    ("timm/resnet18.a1_in1k", True),
    ("timm/resnet50.a1_in1k", False),
]
# The batches of pictures are parts of the cat, each given as top, left, height and width.
SMALL_CROPS = [[[60, 70, 33, 47]], [[50, 60, 40, 64], [100, 120, 40, 64], [0, 0, 40, 64]]]
# A gradient jumps where a ReLU's input is zero or a max pool has a tie, and most crops come within
# f32 rounding of such a point. In ResNet-18, the second batch stays 25 rounding errors from all.
LARGE_CROPS = [[[0, 0, 170, 256]], [[47, 29, 64, 80], [4, 155, 64, 80]], [[30, 50, 97, 131]]]
OUTPUT_SAMPLES, GRADIENT_SAMPLES = 500, 24
# This batch has several examples, and gives the gradients.
GRADIENT_BATCH = 1

Tensors = dict[str, Any]


def sample(tensor: Any, count: int) -> Any:
    return tensor.detach().flatten()[:: tensor.numel() // count | 1]


def gradients(model: Any, output: Any) -> Tensors:
    """Differentiates the sum of the outputs, each weighted by the sine of its place."""
    (output.flatten() * torch.arange(output.numel()).double().sin()).sum().backward()
    found = {}
    for name, param in model.named_parameters():
        if param.grad is not None:
            is_transposed = isinstance(model.get_submodule(name.rpartition(".")[0]), Conv1D)
            gradient = param.grad.t() if is_transposed else param.grad
            # The sample of a table may miss all rows that were used, but the norm cannot.
            summary = [gradient.norm(), gradient.abs().max(), *sample(gradient, GRADIENT_SAMPLES)]
            own = name.removeprefix(getattr(model, "base_model_prefix", "") + ".")
            found[f"gradient/{own}"] = torch.stack(summary)
    return found


def text_results(source: str, kind: Any, has_gradients: bool) -> Tensors:
    model = kind.from_pretrained(source, attn_implementation="eager").double().eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    batches, found = list(TEXTS["batches"]), {}
    if kind is LANGUAGE_MODEL:
        tokenizer.pad_token_id, limit = 0, model.config.n_positions
        prompt = tokenizer(TEXTS["prompt"], return_tensors="pt")
        count = min(50, limit - prompt.input_ids.shape[1])
        tokens = model.generate(**prompt, max_new_tokens=count, do_sample=False, eos_token_id=None)
        found["prompt"], found["continuation"] = tokens[0, :-count], tokens[0, -count:]
        # A padding token is never split, and this one is an ordinary character.
        tokenizer.split_special_tokens = True
    else:
        limit = model.config.max_position_embeddings
        batches.append([tuple(pair) for pair in TEXTS["pairs"]])
    for number, batch in enumerate(batches):
        are_pairs = isinstance(batch[0], tuple)
        options = {"padding": True, "truncation": True, "max_length": limit}
        inputs = tokenizer(batch, return_token_type_ids=are_pairs, return_tensors="pt", **options)
        output = model(**inputs)[0]
        found |= {f"{number}/{name}": values for name, values in inputs.items()}
        found[f"{number}/output"] = sample(output, OUTPUT_SAMPLES)
        if has_gradients and number == GRADIENT_BATCH:
            found |= gradients(model, output)
    return found


def picture_results(source: str, is_tiny: bool, has_gradients: bool) -> Tensors:
    place = "local-dir" if is_tiny else "hf-hub"
    model = timm.create_model(f"{place}:{source}", pretrained=True).double().eval()
    cat = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(CAT)
    found = {"cat/pixel_values": sample(cat, OUTPUT_SAMPLES)}
    found["cat/classes"] = model(cat[None].double())[0].topk(5).indices
    whole, batches = pil_to_tensor(CAT), []
    for number, crops in enumerate(SMALL_CROPS if is_tiny else LARGE_CROPS):
        pixels = torch.stack([whole[:, y : y + h, x : x + w] for y, x, h, w in crops])
        batches.append(pixels.double() / 64 - 2)
        found |= (
            {f"{number}/bytes": pixels} if is_tiny else {f"{number}/crops": torch.tensor(crops)}
        )
        found[f"{number}/output"] = sample(model(batches[-1]), OUTPUT_SAMPLES)
    # BatchNorm uses the batch's statistics, as it does in fine-tuning.
    return found | (
        gradients(model, model.train()(batches[GRADIENT_BATCH])) if has_gradients else {}
    )


def source_of(name: str) -> str:
    return name if "/" in name else str(FIXTURES / name)


def write(name: str, results: Tensors) -> None:
    narrow = {torch.float64: torch.float32, torch.int64: torch.int32}
    tensors = {key: x.to(narrow.get(x.dtype, x.dtype)).contiguous() for key, x in results.items()}
    (FIXTURES / "expected").mkdir(exist_ok=True)
    save_file(tensors, FIXTURES / "expected" / f"{name.rpartition('/')[2]}.safetensors")


def main() -> None:
    tiny_models.write_all(FIXTURES)
    for name, kind, has_gradients in TEXT_MODELS:
        write(name, text_results(source_of(name), kind, has_gradients))
    for name, has_gradients in PICTURE_MODELS:
        write(name, picture_results(source_of(name), "/" not in name, has_gradients))


if __name__ == "__main__":
    main()
