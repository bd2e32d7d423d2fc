"""Exports PyTorch's models with both of its exporters, and records what ONNX Runtime computes.

Usage: peers.py FOLDER GROUP, where GROUP is a key of GROUPS. Each model gets a folder with
`model.onnx` and `cases.safetensors`, unless it has one already. The group `small` is committed in
`fixtures/`, and `minilm` downloads a published model.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx
import timm
import torch
from huggingface_hub import hf_hub_download
from recording import Arrays, run, save
from torch import Tensor, nn
from torch.nn import functional

Inputs = dict[str, Tensor]


@dataclass
class Peer:
    """A model, with inputs of three sizes and the names of their free axes."""

    module: nn.Module
    cases: list[Inputs]
    free_axes: dict[int, str]
    trains: bool = False


class UNet(nn.Module):  # type: ignore[misc]
    """One level goes up by a transposed convolution, and one is resized to fit any picture."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([block(3, 4), block(4, 8), block(8, 8)])
        self.enlarge = nn.ConvTranspose2d(8, 8, 2, stride=2)
        self.up = nn.ModuleList([block(16, 4), block(8, 4)])
        self.head = nn.Conv2d(4, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        first = self.down[0](x)
        second = self.down[1](functional.max_pool2d(first, 2))
        y = self.enlarge(self.down[2](functional.max_pool2d(second, 2)))
        rows = second.shape[2] - y.shape[2]
        columns = second.shape[3] - y.shape[3]
        y = functional.pad(y, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])
        y = self.up[0](torch.cat([second, y], 1))
        y = functional.interpolate(y, size=first.shape[2:], mode="bilinear")
        logits: Tensor = self.head(self.up[1](torch.cat([first, y], 1)))
        return logits


def block(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Tagger(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(50, 6)
        self.lstm = nn.LSTM(6, 5, num_layers=2, batch_first=True, bidirectional=True)
        self.tags = nn.Linear(10, 4)

    def forward(self, x: Tensor) -> Tensor:
        return functional.log_softmax(self.tags(self.lstm(self.words(x))[0]), -1)


class Encoder(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(12, 3, 16, 0.0, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, x: Tensor, padding: Tensor) -> Tensor:
        states: Tensor = self.encoder(x, src_key_padding_mask=padding)
        return states


def pictures(sizes: Sequence[Sequence[int]]) -> list[Inputs]:
    return [{"x": torch.randn(rows, 3, height, width)} for rows, height, width in sizes]


def from_timm(name: str) -> Peer:
    sizes = [(2, 64, 96), (1, 128, 64), (3, 96, 96)]
    module = timm.create_model(name, num_classes=10)
    return Peer(module, pictures(sizes), {0: "batch", 2: "height", 3: "width"})


def from_timm_at(side: int, name: str, **settings: object) -> Peer:
    """Fixes the size of the pictures, which some models need, and which keeps the export short."""
    module = timm.create_model(name, num_classes=10, **settings)
    return Peer(module, pictures([(rows, side, side) for rows in (2, 1, 3)]), {0: "batch"})


def unet() -> Peer:
    cases = pictures([(2, 22, 27), (1, 16, 12), (3, 9, 14)])
    return Peer(UNet(), cases, {0: "batch", 2: "height", 3: "width"}, trains=True)


# Three batches have one length, because each exporter fixes the length of one of these two models.
SEQUENCES = [(2, 7), (1, 7), (4, 7), (1, 12), (5, 3)]


def tagger() -> Peer:
    cases = [{"x": torch.randint(50, size)} for size in SEQUENCES]
    return Peer(Tagger(), cases, {0: "batch", 1: "steps"})


def encoder() -> Peer:
    cases = []
    for rows, steps in SEQUENCES:
        lengths = torch.randint(1, steps, (rows, 1))
        cases.append({"x": torch.randn(rows, steps, 12), "padding": torch.arange(steps) >= lengths})
    return Peer(Encoder(), cases, {0: "batch", 1: "steps"}, trains=True)


GROUPS: dict[str, dict[str, Callable[[], Peer]]] = {
    "small": {"unet": unet, "tagger": tagger, "encoder": encoder},
    "timm": {
        "resnet18": partial(from_timm, "resnet18"),
        "mobilenetv3": partial(from_timm, "mobilenetv3_large_100"),
        "efficientnet": partial(from_timm, "efficientnet_b0"),
        "convnext": partial(from_timm, "convnext_atto"),
        "vit": partial(from_timm_at, 64, "vit_tiny_patch16_224", img_size=64, depth=3),
    },
    "more": {
        "densenet": partial(from_timm, "densenet121"),
        "regnet": partial(from_timm, "regnety_002"),
        "ghostnet": partial(from_timm, "ghostnet_050"),
        "tf_efficientnet": partial(from_timm, "tf_efficientnet_lite0"),
        "resnest": partial(from_timm_at, 64, "resnest14d"),
        "poolformer": partial(from_timm_at, 64, "poolformer_s12"),
        "edgenext": partial(from_timm_at, 64, "edgenext_xx_small"),
        "mixer": partial(from_timm_at, 64, "mixer_s16_224", img_size=64),
        "levit": partial(from_timm_at, 224, "levit_128s"),
        "swin": partial(
            from_timm_at, 112, "swin_tiny_patch4_window7_224", img_size=112, depths=(2, 2)
        ),
    },
}


def with_biases(peer: Peer) -> Peer:
    for layer in peer.module.modules():
        if isinstance(layer, nn.Conv2d) and layer.bias is None:
            layer.bias = nn.Parameter(torch.zeros(layer.out_channels))
    return peer


# PyTorch 2.10's newer exporter gives a bias of the wrong length to some convolutions of the first
# two that have none. It takes very long over the third's padding if a picture's size is free.
FOR_DYNAMO: dict[str, Callable[[], Peer]] = {
    "ghostnet": lambda: with_biases(from_timm_at(64, "ghostnet_050")),
    "resnest": lambda: with_biases(from_timm_at(64, "resnest14d")),
    "tf_efficientnet": partial(from_timm_at, 64, "tf_efficientnet_lite0"),
}


def randomize(module: nn.Module) -> None:
    """Moves every weight off its first value, since a gain of 0 would hide a whole branch."""
    for name, tensor in module.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.8, 1.25)
        elif tensor.is_floating_point() and (tensor.dim() == 1 or not tensor.any()):
            tensor.add_(0.1 * torch.randn_like(tensor))


def export(peer: Peer, file: Path, dynamo: bool) -> None:
    inputs = peer.cases[0]
    settings: dict[str, object]
    if dynamo:
        axes = dict.fromkeys(peer.free_axes, torch.export.Dim.AUTO)
        settings = {"dynamic_shapes": [axes for _ in inputs], "verbose": False}
    else:
        settings = {
            "dynamic_axes": dict.fromkeys(inputs, peer.free_axes),
            "opset_version": 14,
            "do_constant_folding": not peer.trains,
        }
    torch.onnx.export(
        peer.module,
        tuple(inputs.values()),
        file,
        input_names=list(inputs),
        output_names=["y"],
        dynamo=dynamo,
        **settings,
    )


def record(folder: Path, cases: list[Inputs], extra: Inputs) -> None:
    def arrays(tensors: Inputs) -> Arrays:
        return {name: tensor.numpy() for name, tensor in tensors.items()}

    save(folder, {**run(folder, [arrays(case) for case in cases]), **arrays(extra)})


def strip_notes(file: Path) -> None:
    """Removes the exporter's stack traces, and puts the weights into the file."""
    model = onnx.load(file)
    del model.graph.value_info[:]
    for part in [model.graph, *model.graph.node, *model.graph.input, *model.graph.output]:
        del part.metadata_props[:]
    onnx.save(model, file)
    file.with_suffix(".onnx.data").unlink(missing_ok=True)


def gradients(peer: Peer) -> Inputs:
    """Returns a target for the first case, and the gradients of the squared error in training."""
    y = peer.module.train()(*peer.cases[0].values())
    target = torch.randn_like(y)
    functional.mse_loss(y, target).backward()
    found = {f"gradient/{name}": weight.grad for name, weight in peer.module.named_parameters()}
    return {"target": target} | {name: grad for name, grad in found.items() if grad is not None}


def minilm(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    file = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    (folder / "model.onnx").write_bytes(file.read_bytes())
    cases = []
    for rows, steps in [(1, 5), (3, 40), (2, 150)]:
        mask = torch.arange(steps) < torch.randint(2, steps + 1, (rows, 1))
        ids = torch.randint(30_000, (rows, steps))
        cases.append({"input_ids": ids, "attention_mask": mask.long(), "token_type_ids": ids % 2})
    record(folder, cases, {})


def main() -> None:
    root = Path(sys.argv[1])
    torch.set_num_threads(1)
    torch.manual_seed(0)
    if sys.argv[2] == "minilm":
        minilm(root / "minilm")
        return
    for name, make in GROUPS[sys.argv[2]].items():
        for exporter in ["script", "dynamo"]:
            folder = root / f"{name}-{exporter}"
            if (folder / "cases.safetensors").exists():
                continue
            folder.mkdir(parents=True, exist_ok=True)
            torch.manual_seed(0)
            peer = FOR_DYNAMO.get(name, make)() if exporter == "dynamo" else make()
            randomize(peer.module.eval())
            export(peer, folder / "model.onnx", exporter == "dynamo")
            if sys.argv[2] == "small":
                strip_notes(folder / "model.onnx")
            # The newer exporter folds weights, so that they are no longer PyTorch's.
            trains = peer.trains and exporter == "script"
            record(folder, peer.cases, gradients(peer) if trains else {})


if __name__ == "__main__":
    main()
