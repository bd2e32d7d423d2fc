"""The models that workloads run. A new kind of model is a class here and an entry in `MODELS`."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Any, ClassVar, Literal, Protocol, runtime_checkable


class Model(Protocol):
    @property
    def description(self) -> str:
        """The model in a few words, for the table of workloads."""

    @property
    def example(self) -> list[int]:
        """The shape of one input."""

    def multiplications(self, with_gradients: bool) -> int:
        """Counts those in the matrix products of one example, done directly."""


@runtime_checkable
class Rated(Protocol):
    """A model whose speed is given as a rate, and not as a time."""

    @property
    def units(self) -> int:
        """The tokens, texts or seconds of speech that one example counts for."""


def count_multiplications(forward: list[int], with_gradients: bool) -> int:
    """Sums the products of a chain of layers, given the size of each forward product."""
    # Training takes three products a layer, but the first layer's input needs no gradient.
    return 3 * sum(forward) - forward[0] if with_gradients else sum(forward)


def transformer_multiplications(tokens: int, width: int, layers: int, is_causal: bool) -> int:
    """Counts the forward products of layers whose feed-forward part is four times as wide."""
    pairs = tokens * (tokens + 1) // 2 if is_causal else tokens**2
    return layers * (12 * tokens * width**2 + 2 * pairs * width)


@dataclass(frozen=True)
class Mlp:
    """Linear layers with ReLU between them."""

    widths: list[int]

    @property
    def layers(self) -> list[tuple[int, int]]:
        """The inputs and outputs of each layer."""
        return list(pairwise(self.widths))

    @property
    def description(self) -> str:
        return "-".join(map(str, self.widths))

    @property
    def example(self) -> list[int]:
        return self.widths[:1]

    def multiplications(self, with_gradients: bool) -> int:
        forward = [inputs * outputs for inputs, outputs in self.layers]
        return count_multiplications(forward, with_gradients)


@dataclass(frozen=True)
class MatrixProduct:
    """An M × K matrix times a K × N one."""

    m: int
    k: int
    n: int

    @property
    def operand_shapes(self) -> dict[str, tuple[int, int]]:
        """The shapes of X, Y and the gradient of their product Z."""
        return {"x": (self.m, self.k), "y": (self.k, self.n), "dz": (self.m, self.n)}

    @property
    def description(self) -> str:
        return f"{self.m}×{self.k} · {self.k}×{self.n}"

    @property
    def example(self) -> list[int]:
        return [self.m, self.k]

    def multiplications(self, with_gradients: bool) -> int:
        return (3 if with_gradients else 1) * self.m * self.k * self.n


@dataclass(frozen=True)
class Layer:
    """A layer of a convolutional network, which sets only the sizes that its type needs."""

    type: Literal["conv", "batch_norm", "relu", "max_pool", "global_mean", "flatten", "linear"]
    inputs: int = 0
    outputs: int = 0
    channels: int = 0
    # A convolution moves its kernel by one pixel, and a pooling layer by the kernel's size.
    kernel: int = 0
    padding: int = 0
    bias: bool = True


@dataclass(frozen=True)
class ConvNet:
    """A chain of layers that classifies images of the shape (channels, height, width)."""

    name: str
    image: list[int]
    layers: list[Layer]

    @property
    def description(self) -> str:
        return f"{self.name}, on {'×'.join(map(str, self.image))}"

    @property
    def example(self) -> list[int]:
        return self.image

    def multiplications(self, with_gradients: bool) -> int:
        forward, sides = [], self.image[1:]
        for layer in self.layers:
            if layer.type == "conv":
                sides = [side + 2 * layer.padding - layer.kernel + 1 for side in sides]
                forward.append(prod(sides) * layer.kernel**2 * layer.inputs * layer.outputs)
            elif layer.type == "max_pool":
                sides = [side // layer.kernel for side in sides]
            elif layer.type == "linear":
                forward.append(layer.inputs * layer.outputs)
        return count_multiplications(forward, with_gradients)


@dataclass(frozen=True)
class Gpt:
    """nanoGPT's model: norms first, the exact GELU, no biases, and a head tied to the table."""

    vocabulary: int
    tokens: int
    width: int
    layers: int
    heads: int

    @property
    def description(self) -> str:
        sizes = f"{self.layers} layers, {self.heads} heads, width {self.width}"
        return f"nanoGPT with {sizes}, on {self.tokens} tokens of {self.vocabulary} kinds"

    @property
    def example(self) -> list[int]:
        return [self.tokens]

    def multiplications(self, with_gradients: bool) -> int:
        body = transformer_multiplications(self.tokens, self.width, self.layers, is_causal=True)
        return (3 if with_gradients else 1) * (body + self.tokens * self.width * self.vocabulary)


@dataclass(frozen=True)
class Lstm:
    """One LSTM layer, and a Linear layer that classifies its last output."""

    steps: int
    inputs: int
    width: int
    classes: int

    @property
    def description(self) -> str:
        return f"an LSTM from {self.inputs} to {self.width} wide, on {self.steps} steps"

    @property
    def example(self) -> list[int]:
        return [self.steps, self.inputs]

    def multiplications(self, with_gradients: bool) -> int:
        gates = 4 * self.width * self.steps
        forward = [gates * self.inputs, gates * self.width, self.width * self.classes]
        return count_multiplications(forward, with_gradients)


@dataclass(frozen=True)
class Recommender:
    """A rating is the dot product of a user's row and an item's, trained on the squared error."""

    users: int
    items: int
    width: int

    @property
    def description(self) -> str:
        return f"dot products from tables of {self.users:,} and {self.items:,} rows of {self.width}"

    @property
    def example(self) -> list[int]:
        return [2]

    def multiplications(self, with_gradients: bool) -> int:
        return (3 if with_gradients else 1) * self.width


@dataclass(frozen=True)
class ResNet18:
    """A published ResNet-18, which gives the logits of ImageNet's classes."""

    repository: str
    side: int

    @property
    def description(self) -> str:
        return f"{self.repository}, on 3×{self.side}×{self.side}"

    @property
    def example(self) -> list[int]:
        return [3, self.side, self.side]

    def multiplications(self, with_gradients: bool) -> int:
        stem, head = (self.side // 2) ** 2 * 7 * 7 * 3 * 64, 512 * 1000
        # Each stage has a quarter of the pixels and twice the channels, so a kernel's tap costs the
        # same in all four. A later stage's first convolution and its shortcut cost half of that.
        tap = (self.side // 4) ** 2 * 64 * 64
        stages = 4 * 9 * tap + 3 * (3 * 9 * tap + (9 + 1) * tap // 2)
        return count_multiplications([stem, stages, head], with_gradients)


@dataclass(frozen=True)
class Bert:
    """A published BERT, which gives the last hidden state of sentences that have no padding."""

    repository: str
    # This repository has the same model as an ONNX file.
    onnx_repository: str
    tokens: int
    width: int
    layers: int
    heads: int

    @property
    def description(self) -> str:
        return f"{self.repository}, on {self.tokens} tokens"

    @property
    def example(self) -> list[int]:
        return [self.tokens]

    def multiplications(self, with_gradients: bool) -> int:
        body = transformer_multiplications(self.tokens, self.width, self.layers, is_causal=False)
        return (3 if with_gradients else 1) * body


@dataclass(frozen=True)
class Embedder(Bert):
    """A BERT of sentence-transformers, from texts to vectors. `tokens` is their mean length."""

    @property
    def description(self) -> str:
        return f"{self.repository}, from texts of about {self.tokens} tokens to vectors"

    @property
    def units(self) -> int:
        return 1


@dataclass(frozen=True)
class Gpt2:
    """A published GPT-2, which continues a prompt with the likeliest token each time."""

    repository: str
    prompt: list[int]
    new_tokens: int
    vocabulary: int
    width: int
    layers: int
    heads: int

    @property
    def description(self) -> str:
        return f"{self.repository}, {self.new_tokens} tokens after a prompt of {len(self.prompt)}"

    @property
    def example(self) -> list[int]:
        return [len(self.prompt)]

    @property
    def units(self) -> int:
        return self.new_tokens

    def multiplications(self, with_gradients: bool) -> int:
        tokens_read = len(self.prompt) + self.new_tokens - 1
        body = transformer_multiplications(tokens_read, self.width, self.layers, is_causal=True)
        return body + self.new_tokens * self.width * self.vocabulary


@dataclass(frozen=True)
class Llama:
    """A published Llama, which continues a prompt with the likeliest token each time."""

    repository: str
    prompt_tokens: int
    new_tokens: int
    vocabulary: int
    width: int
    layers: int
    # The weights in one layer's matrices.
    layer_weights: int
    int8: bool = False

    @property
    def description(self) -> str:
        model = f"{self.repository} in int8" if self.int8 else self.repository
        tokens = "1 token" if self.new_tokens == 1 else f"{self.new_tokens} tokens"
        return f"{model}, {tokens} after a prompt of {self.prompt_tokens}"

    @property
    def example(self) -> list[int]:
        return [self.prompt_tokens]

    @property
    def units(self) -> int:
        """A workload that stops at the first new token measures how fast the prompt is read."""
        return self.prompt_tokens if self.new_tokens == 1 else self.new_tokens

    def multiplications(self, with_gradients: bool) -> int:
        tokens_read = self.prompt_tokens + self.new_tokens - 1
        attention = tokens_read * (tokens_read + 1) * self.width
        body = self.layers * (tokens_read * self.layer_weights + attention)
        return body + self.new_tokens * self.width * self.vocabulary


@dataclass(frozen=True)
class Whisper:
    """A published Whisper, which writes down English speech."""

    RATE: ClassVar = 16_000
    # The encoder hears so many seconds at a time, as so many steps.
    WINDOW: ClassVar = 30
    STEPS: ClassVar = 1_500

    repository: str
    seconds: int
    width: int
    layers: int

    @property
    def description(self) -> str:
        return f"{self.repository}, from {self.seconds} seconds of speech to text"

    @property
    def example(self) -> list[int]:
        return [self.seconds * self.RATE]

    @property
    def units(self) -> int:
        return self.seconds

    def multiplications(self, with_gradients: bool) -> int:
        """Counts the encoder's layers alone, since the decoder's work depends on what it hears."""
        window = transformer_multiplications(self.STEPS, self.width, self.layers, is_causal=False)
        return self.seconds // self.WINDOW * window


# A row holds the fields of each of these models under its key.
MODELS: dict[str, Callable[..., Model]] = {
    "gpt": Gpt,
    "lstm": Lstm,
    "recommender": Recommender,
    "resnet18": ResNet18,
    "bert": Bert,
    "embedder": Embedder,
    "gpt2": Gpt2,
    "llama": Llama,
    "whisper": Whisper,
}


def read_model(row: dict[str, Any]) -> Model:
    """A workload's row has one key that names the kind of its model and holds its sizes."""
    match row:
        case {"job": "matmul", "widths": sizes}:
            return MatrixProduct(*sizes)
        case {"widths": widths}:
            return Mlp(widths)
        case {"convnet": {"description": name, "image": image, "layers": layers}}:
            return ConvNet(name, image, [Layer(**layer) for layer in layers])
    for key in row.keys() & MODELS.keys():
        return MODELS[key](**row[key])
    raise ValueError(f"the workload {row['name']} describes no model")
