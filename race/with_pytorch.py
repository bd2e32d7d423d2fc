"""PyTorch, eager or under `torch.compile`."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

import pytorch_published
import pytorch_training
import workload
from models import MatrixProduct, Mlp
from protocol import Assignment, Contender, mlp_parameters, serve
from pytorch_training import COMPILED, build_mlp

Function = Callable[[torch.Tensor], torch.Tensor]


class Prediction:
    def __init__(self, predict: Function, batches: torch.Tensor) -> None:
        self.predict, self.batches = predict, batches.unbind()

    def run(self, batches: int) -> None:
        with torch.inference_mode():
            for x in self.batches[:batches]:
                self.output = self.predict(x)

    def answer(self) -> ArrayLike:
        return np.asarray(self.output)


def eager_mlp(assignment: Assignment[Mlp]) -> Function:
    """Bare `addmm` calls on weights stored as (in, out), which spares the cost of `nn.Module`."""
    layers = [(torch.tensor(w.T.copy()), torch.tensor(b)) for w, b in mlp_parameters(assignment)]
    *hidden, (last_weight, last_bias) = layers

    def predict(a: torch.Tensor) -> torch.Tensor:
        for weight, bias in hidden:
            a = torch.addmm(bias, a, weight).relu_()
        return torch.addmm(last_bias, a, last_weight)

    return predict


def compiled_mlp(assignment: Assignment[Mlp]) -> Function:
    """The weights are frozen into the compiled network, so that they are packed only once."""
    net = build_mlp(assignment.workload.model).eval()
    for linear, (weight, bias) in zip(net[::2], mlp_parameters(assignment), strict=True):
        linear.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    compiled: Function = torch.compile(
        net, fullgraph=True, dynamic=False, options={"freezing": True}
    )
    return compiled


def predict_mlp(assignment: Assignment[Mlp]) -> Contender:
    build = compiled_mlp if assignment.contender == COMPILED else eager_mlp
    prediction = Prediction(build(assignment), torch.tensor(assignment.batches("x")))
    # The first call compiles, which it can do while the other contenders start.
    prediction.run(1)
    return prediction


def predict_resnet(assignment: Assignment[Any]) -> Contender:
    images = torch.tensor(assignment.batches("pixel_values"))
    return Prediction(pytorch_published.resnet18(assignment), images)


def predict_from_tokens(
    build: Callable[[Assignment[Any]], Function],
) -> Callable[[Assignment[Any]], Contender]:
    return lambda assignment: Prediction(
        build(assignment), torch.tensor(assignment.batches("input_ids")).long()
    )


class MatMul:
    """The three `bmm` calls of a forward and a backward pass, without autograd or allocation."""

    def __init__(self, assignment: Assignment[MatrixProduct]) -> None:
        shapes = assignment.workload.model.operand_shapes
        x, y, dz = (torch.tensor(assignment.read(name, -1, *shapes[name])) for name in shapes)
        self.products = [(a, b, a @ b) for a, b in [(x, y), (dz, y.mT), (x.mT, dz)]]

    def run(self, batches: int) -> None:
        for _ in range(batches):
            for a, b, c in self.products:
                torch.bmm(a, b, out=c)

    def answer(self) -> ArrayLike:
        return np.concatenate([c.numpy() for _, _, c in self.products], axis=None)


if __name__ == "__main__":
    # Compiled kernels expect SLEEF inside PyTorch's library, but conda-forge keeps it apart.
    ctypes.CDLL(f"{sys.prefix}/lib/libsleef.so", ctypes.RTLD_GLOBAL)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    blas = "MKL" if torch.backends.mkl.is_available() else "no MKL"
    version = f"{torch.__version__} ({blas})"
    serve(
        version,
        {
            workload.TRAIN_MLP: pytorch_training.mlp,
            workload.TRAIN_CONVNET: pytorch_training.convnet,
            workload.TRAIN_GPT: pytorch_training.gpt,
            workload.TRAIN_LSTM: pytorch_training.lstm,
            workload.TRAIN_RECOMMENDER: pytorch_training.recommender,
            workload.PREDICT_MLP: predict_mlp,
            workload.PREDICT_RESNET: predict_resnet,
            workload.PREDICT_BERT: predict_from_tokens(pytorch_published.bert),
            workload.GENERATE_GPT2: predict_from_tokens(pytorch_published.gpt2),
            workload.MATMUL: MatMul,
        },
    )
