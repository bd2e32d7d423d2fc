"""Published models in PyTorch, as bare calls on their weights, with no library in between."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from models import Bert, Gpt2, ResNet18
from protocol import Assignment
from pytorch_gpt import Transformer

Function = Callable[[Tensor], Tensor]


def read_weights(assignment: Assignment[Any]) -> dict[str, Tensor]:
    """Copies the tensors out of the file, in which they are not aligned for vector loads."""
    stored = load_file(assignment.folder / "model.safetensors")
    return {name: tensor.clone() for name, tensor in stored.items()}


def align_parameters(module: torch.nn.Module) -> None:
    """Does the same for a model that a library has loaded."""
    for param in module.parameters():
        param.data = param.data.clone()


def along_longer_axis(weight: Tensor) -> Tensor:
    """Stores a matrix with its longer axis contiguous, which measures faster for one row."""
    if weight.ndim == 2 and weight.shape[0] > weight.shape[1]:
        return weight.t().contiguous().t()
    return weight.contiguous()


def resnet18(assignment: Assignment[ResNet18]) -> Function:
    """BatchNorm is folded into the convolutions, which work with channels last."""
    weights = read_weights(assignment)

    def convolution(conv: str, norm: str, stride: int) -> Function:
        mean, variance, scale, shift = (
            weights[f"{norm}.{name}"] for name in ["running_mean", "running_var", "weight", "bias"]
        )
        weight, bias = fuse_conv_bn_weights(
            weights[f"{conv}.weight"], None, mean, variance, 1e-5, scale, shift
        )
        weight = weight.detach().contiguous(memory_format=torch.channels_last)
        padding = weight.shape[-1] // 2
        return partial(functional.conv2d, weight=weight, bias=bias, stride=stride, padding=padding)

    def basic_block(name: str, stride: int) -> Function:
        first = convolution(f"{name}.conv1", f"{name}.bn1", stride)
        second = convolution(f"{name}.conv2", f"{name}.bn2", 1)
        if stride == 1:
            return lambda x: second(first(x).relu_()).add_(x).relu_()
        shortcut = convolution(f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return lambda x: second(first(x).relu_()).add_(shortcut(x)).relu_()

    stem = convolution("conv1", "bn1", 2)
    blocks = [
        basic_block(f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1)
        for stage, index in product(range(1, 5), range(2))
    ]

    def predict(x: Tensor) -> Tensor:
        x = stem(x.contiguous(memory_format=torch.channels_last))
        x = functional.max_pool2d(x, 3, stride=2, padding=1).relu_()
        for block in blocks:
            x = block(x)
        return functional.linear(x.mean(dim=(2, 3)), weights["fc.weight"], weights["fc.bias"])

    return predict


def bert(assignment: Assignment[Bert]) -> Function:
    """One product gives the queries, keys and values. No sentence is padded, so none is masked."""
    model, weights = assignment.workload.model, read_weights(assignment)

    def linear(*names: str) -> Function:
        weight, bias = (
            torch.cat([weights[f"{name}.{array}"] for name in names])
            for array in ["weight", "bias"]
        )
        return partial(functional.linear, weight=weight, bias=bias)

    def norm(x: Tensor, name: str) -> Tensor:
        scale, shift = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return functional.layer_norm(x, [model.width], scale, shift, eps=1e-12)

    def encoder_layer(name: str) -> Function:
        qkv = linear(*(f"{name}.attention.self.{each}" for each in ["query", "key", "value"]))
        mix, widen, narrow = (
            linear(f"{name}.{each}.dense")
            for each in ["attention.output", "intermediate", "output"]
        )

        def forward(x: Tensor) -> Tensor:
            q, k, v = qkv(x).unflatten(2, (3, model.heads, -1)).permute(2, 0, 3, 1, 4)
            y = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
            x = norm(mix(y).add_(x), f"{name}.attention.output")
            return norm(narrow(functional.gelu(widen(x))).add_(x), f"{name}.output")

        return forward

    words, positions, types = (
        weights[f"embeddings.{each}_embeddings.weight"]
        for each in ["word", "position", "token_type"]
    )
    layers = [encoder_layer(f"encoder.layer.{index}") for index in range(model.layers)]

    def predict(tokens: Tensor) -> Tensor:
        x = functional.embedding(tokens, words).add_(positions[: model.tokens] + types[0])
        x = norm(x, "embeddings")
        for layer in layers:
            x = layer(x)
        return x

    return predict


def gpt2(assignment: Assignment[Gpt2]) -> Function:
    model = assignment.workload.model
    weights = {
        # GPT-2 stores the weights of its Linear layers as (in, out).
        name.removeprefix("transformer."): along_longer_axis(
            tensor.t() if ".c_" in name else tensor
        )
        for name, tensor in read_weights(assignment).items()
        if not name.endswith(".attn.bias")
    }
    with torch.device("meta"):
        net = Transformer(model, len(weights["wpe.weight"]), bias=True, approximate_gelu="tanh")
    net.load_state_dict(weights, assign=True)
    return partial(net.generate, count=model.new_tokens)
