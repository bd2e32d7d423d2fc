"""sentence-transformers, on PyTorch or on ONNX Runtime."""

import json
from importlib import metadata

import sentence_transformers
import torch
from numpy.typing import ArrayLike
from sentence_transformers import SentenceTransformer

import workload
from models import Embedder
from protocol import Assignment, serve
from pytorch_published import align_parameters


def on_pytorch(assignment: Assignment[Embedder]) -> SentenceTransformer:
    model = SentenceTransformer(str(assignment.folder))
    align_parameters(model)
    return model


def on_onnxruntime(assignment: Assignment[Embedder]) -> SentenceTransformer:
    # Only this back end needs it.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = assignment.threads
    # PyTorch only pools here, and its idle threads would spin on ONNX Runtime's cores.
    torch.set_num_threads(1)
    settings = {"session_options": options, "provider": "CPUExecutionProvider", "export": False}
    return SentenceTransformer(str(assignment.folder), backend="onnx", model_kwargs=settings)


class Embedding:
    def __init__(self, assignment: Assignment[Embedder]) -> None:
        load = on_onnxruntime if assignment.contender.endswith("onnx") else on_pytorch
        self.model = load(assignment)
        self.texts = json.loads((assignment.folder / "texts.json").read_text())

    def run(self, batches: int) -> None:
        for _ in range(batches):
            self.vectors: ArrayLike = self.model.encode(self.texts)

    def answer(self) -> ArrayLike:
        return self.vectors


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    engines = f"PyTorch {torch.__version__}, ONNX Runtime {metadata.version('onnxruntime')}"
    serve(f"{sentence_transformers.__version__} ({engines})", {workload.EMBED: Embedding})
