"""PyTorch in eager mode, with fused optimizers and no DataLoader."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.nn.functional import cross_entropy

from entry import Entry, serve


class Training:
    def __init__(self, entry: Entry) -> None:
        workload = entry.workload
        self.batch = workload.batch
        self.x, self.labels = torch.tensor(entry.rows("x")), torch.tensor(entry.labels())
        self.held_out = torch.tensor(entry.rows("held_out"))
        layers: list[torch.nn.Module] = []
        for inputs, outputs in workload.layers:
            layers += [torch.nn.Linear(inputs, outputs), torch.nn.ReLU(inplace=True)]
        self.net = torch.nn.Sequential(*layers[:-1])
        self.optimizer = (
            torch.optim.Adam(self.net.parameters(), workload.lr, fused=True)
            if workload.optimizer == "adam"
            else torch.optim.SGD(self.net.parameters(), workload.lr, momentum=0.9, fused=True)
        )

    def run(self, batches: int) -> None:
        for rows in torch.randperm(batches * self.batch).split(self.batch):
            x, labels = self.x.index_select(0, rows), self.labels.index_select(0, rows)
            self.optimizer.zero_grad()
            cross_entropy(self.net(x), labels).backward()
            self.optimizer.step()

    def answer(self) -> ArrayLike:
        return np.asarray(self.net(self.held_out).detach())


class Prediction:
    """Bare `addmm` calls on weights stored as (in, out), which spares the cost of `nn.Module`."""

    def __init__(self, entry: Entry) -> None:
        self.layers = [(torch.tensor(w.T.copy()), torch.tensor(b)) for w, b in entry.parameters()]
        self.batches = torch.tensor(entry.batches()).unbind()

    def run(self, batches: int) -> None:
        *hidden, (last_weight, last_bias) = self.layers
        with torch.inference_mode():
            for a in self.batches[:batches]:
                for weight, bias in hidden:
                    a = torch.addmm(bias, a, weight).relu_()
                self.logits = torch.addmm(last_bias, a, last_weight)

    def answer(self) -> ArrayLike:
        return np.asarray(self.logits)


class MatMul:
    """The three `bmm` calls of a forward and a backward pass, without autograd or allocation."""

    def __init__(self, entry: Entry) -> None:
        m, k, n = entry.workload.widths
        shapes = {"x": (m, k), "y": (k, n), "dz": (m, n)}
        x, y, dz = (torch.tensor(entry.read(name, -1, *shape)) for name, shape in shapes.items())
        self.products = [(a, b, a @ b) for a, b in [(x, y), (dz, y.mT), (x.mT, dz)]]

    def run(self, batches: int) -> None:
        for _ in range(batches):
            for a, b, c in self.products:
                torch.bmm(a, b, out=c)

    def answer(self) -> ArrayLike:
        return np.concatenate([c.numpy() for _, _, c in self.products], axis=None)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    blas = "MKL" if torch.backends.mkl.is_available() else "no MKL"
    version = f"{torch.__version__} ({blas})"
    serve(version, {"train": Training, "predict": Prediction, "matmul": MatMul})
