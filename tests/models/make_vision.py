"""Makes transformers' tiny models of pictures, and records what they and real ones compute.

It needs what `make_fixtures.py` does, with transformers 5 and torchvision 0.27 or later.
A picture's pixels are those that a pipeline gives a model.
"""

import json
import struct
import tempfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from make_fixtures import (
    CAT,
    FIXTURES,
    GRADIENT_BATCH,
    GRADIENT_SAMPLES,
    OUTPUT_SAMPLES,
    Tensors,
    sample,
    write,
)
from PIL import Image
from safetensors.torch import load_file
from tiny_models import randomized
from torchvision.transforms.functional import pil_to_tensor
from transformers.image_utils import load_image

VISION = FIXTURES / "vision"
TINY_SAMPLES = 60
LABELS = {"id2label": {0: "cat", 1: "dog", 2: "fox"}}
ENCODER = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
VIT = ENCODER | {"intermediate_size": 12, "image_size": 16, "patch_size": 4}
DINOV2 = ENCODER | {"mlp_ratio": 2, "image_size": 17, "patch_size": 4}
RESNET = {"embedding_size": 4, "depths": [2, 1]}
BASIC = {"layer_type": "basic", "hidden_act": "silu", "downsample_in_first_stage": True}
TINY_MODELS: dict[str, tuple[Any, dict[str, Any]]] = {
    "vit": (transformers.ViTForImageClassification, VIT | LABELS),
    "vit-bare": (transformers.ViTModel, VIT | {"qkv_bias": False, "hidden_act": "relu"}),
    "dinov2": (transformers.Dinov2ForImageClassification, DINOV2 | LABELS),
    "dinov2-gated": (transformers.Dinov2Model, DINOV2 | {"use_swiglu_ffn": True}),
    "resnet": (
        transformers.ResNetForImageClassification,
        RESNET | LABELS | {"hidden_sizes": [8, 12], "downsample_in_bottleneck": True},
    ),
    "resnet-bare": (transformers.ResNetModel, RESNET | BASIC | {"hidden_sizes": [4, 6]}),
}
PROCESSORS = {
    "vit": {"size": 16},
    "dinov2": {"size": {"shortest_edge": 15}, "crop_size": 12},
    "resnet": {"size": 20, "feature_extractor_type": "ConvNextFeatureExtractor"},
}
# Each real model comes with whether its gradients are recorded.
REAL_MODELS = [
    ("google/vit-base-patch16-224", True),
    ("facebook/dinov2-small", True),
    ("microsoft/resnet-50", False),
]
# The batches are parts of the cat, repeated endlessly, each given as top, left, height and width.
# The first has the size that the ViTs were trained on.
TINY_CROPS = [[[60, 70, 16, 16]], [[50, 60, 13, 26], [100, 120, 13, 26]], [[70, 90, 21, 4]]]
REAL_CROPS = [[[0, 0, 224, 224]], [[47, 29, 64, 80], [4, 155, 64, 80]], [[30, 50, 97, 300]]]
EXIF_ORIENTATION = 0x0112


def write_tiny_models() -> None:
    torch.manual_seed(0)
    for name, (kind, settings) in TINY_MODELS.items():
        model = randomized(kind(kind.config_class(**settings)))
        model.save_pretrained(VISION / name)
        processor = json.dumps(PROCESSORS[model.config.model_type])
        (VISION / name / "preprocessor_config.json").write_text(processor + "\n")


def write_16_bits(path: Path, pixels: Any) -> None:
    """Pillow reads a PNG file with 16 bits for each colour, but cannot write one."""
    height, width, _ = pixels.shape
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    header = struct.pack(">2I5B", width, height, 16, 2, 0, 0, 0)
    file = b"\x89PNG\r\n\x1a\n"
    for chunk in [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]:
        file += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    path.write_bytes(file)


def write_pictures(folder: Path) -> None:
    """Noise shows each rounding, and makes a cubic filter overshoot."""
    folder.mkdir(exist_ok=True)
    noise = np.random.default_rng(0).integers(1 << 16, size=(13, 22, 4))
    with_alpha = Image.fromarray(noise.astype(np.uint8))
    with_alpha.save(folder / "alpha.png")
    with_alpha.convert("L").save(folder / "grey.png")
    with_alpha.convert("LA").save(folder / "grey-alpha.png")
    with_alpha.convert("RGB").quantize(16).save(folder / "palette.png", transparency=0)
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = 6
    with_alpha.convert("RGB").save(folder / "turned.png", exif=exif)
    write_16_bits(folder / "16-bits.png", noise[..., :3])


def pixel_values(source: str, picture: Path) -> Any:
    processor = transformers.AutoImageProcessor.from_pretrained(source)
    colours = load_image(str(picture))
    # That drops alpha, but leaves this note of a palette's, from which some processors paint white.
    colours.info.pop("transparency", None)
    return processor(colours, return_tensors="pt").pixel_values


def processor_results() -> Tensors:
    """Gives each picture to a processor with each of the settings in `processors.json`."""
    found = {}
    for number, settings in enumerate(json.loads((VISION / "processors.json").read_text())):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "config.json").write_text((VISION / "vit/config.json").read_text())
            Path(folder, "preprocessor_config.json").write_text(json.dumps(settings))
            pictures = [*sorted((VISION / "pictures").iterdir()), FIXTURES / "cat.png"]
            batch = torch.cat([pixel_values(folder, picture) for picture in pictures]).double()
        found[f"{number}/shape"] = torch.tensor(batch.shape)
        found[f"{number}/pixel_values"] = sample(batch, OUTPUT_SAMPLES)
    return found


def gradients(model: Any, output: Any) -> Tensors:
    """Does what `make_fixtures.py` does. Saving the gradients gives them their names in files."""
    (output.flatten() * torch.arange(output.numel()).double().sin()).sum().backward()
    for param in model.parameters():
        param.data = param.detach() * torch.nan if param.grad is None else param.grad
    for buffer in model.buffers():
        buffer.data = buffer * torch.nan
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        saved = load_file(Path(folder, "model.safetensors"))
    found = {}
    for name, gradient in saved.items():
        if gradient.isfinite().all():
            summary = [gradient.norm(), gradient.abs().max(), *sample(gradient, GRADIENT_SAMPLES)]
            own = name.removeprefix(f"{model.base_model_prefix}.")
            found[f"gradient/{own}"] = torch.stack(summary)
    return found


def output_of(model: Any, pixels: Any) -> Any:
    if model.config.model_type == "vit":
        return model(pixels, interpolate_pos_encoding=True)[0]
    outputs = model(pixels)
    return outputs.pooler_output if isinstance(model, transformers.ResNetModel) else outputs[0]


def results(source: str, is_tiny: bool, has_gradients: bool) -> Tensors:
    kind = getattr(transformers, transformers.AutoConfig.from_pretrained(source).architectures[0])
    model = kind.from_pretrained(source).double().eval()
    samples = TINY_SAMPLES if is_tiny else OUTPUT_SAMPLES
    cat = pixel_values(source, FIXTURES / "cat.png").double()
    found = {"cat/output": sample(output_of(model, cat), samples)}
    found["cat/pooled"] = sample(pooled(model.base_model, cat), samples)
    whole, batches = pil_to_tensor(CAT).repeat(1, 2, 2), []
    for number, crops in enumerate(TINY_CROPS if is_tiny else REAL_CROPS):
        pixels = torch.stack([whole[:, y : y + h, x : x + w] for y, x, h, w in crops])
        batches.append(pixels.double() / 64 - 2)
        found |= (
            {f"{number}/bytes": pixels} if is_tiny else {f"{number}/crops": torch.tensor(crops)}
        )
        found[f"{number}/output"] = sample(output_of(model, batches[-1]), samples)
    if has_gradients:
        found |= gradients(model, output_of(model.train(), batches[GRADIENT_BATCH]))
    return found


def pooled(body: Any, pixels: Any) -> Any:
    """Returns a ResNet's mean, or else the class token."""
    output = output_of(body, pixels)
    return output if isinstance(body, transformers.ResNetModel) else output[:, 0]


def main() -> None:
    write_tiny_models()
    write_pictures(VISION / "pictures")
    write("processors", processor_results())
    for name in TINY_MODELS:
        has_gradients = not name.endswith("-bare")
        write(f"tiny-{name}", results(str(VISION / name), True, has_gradients))
    for name, has_gradients in REAL_MODELS:
        write(name, results(name, False, has_gradients))


if __name__ == "__main__":
    main()
