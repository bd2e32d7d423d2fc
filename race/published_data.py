"""Published models and their inputs. All contenders must give the same answer."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import onnx_files
from data import Data, Values
from models import Bert, Gpt2, ResNet18
from workload import M


def download(repository: str, file: str) -> Path:
    return Path(hf_hub_download(repository, file))


class Published(Data[M]):
    """The folder has the model's files, and an array under the name of each of its inputs.

    The answer is the output for the epoch's last batch.
    """

    REFERENCE = "that of the first contender"
    NO_ANSWER_YET: Values = np.empty(0)

    def link_model(self, repository: str, *more_files: str) -> None:
        for file in ["config.json", "model.safetensors", *more_files]:
            link = self.folder / file
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(download(repository, file))

    def write_fused_bert(self, bert: Bert) -> None:
        exported = download(bert.onnx_repository, "onnx/model.onnx")
        (self.folder / "model.onnx").write_bytes(onnx_files.fused_bert(exported, bert))

    @property
    def input_shape(self) -> list[int]:
        return [self.workload.rows, *self.workload.model.example]

    def fault(self, answer: Values) -> str | None:
        if not self.expected.size:
            self.expected = answer
        return super().fault(answer)


class Pictures(Published[ResNet18]):
    def generate(self) -> Values:
        model = self.workload.model
        self.link_model(model.repository)
        self.save("pixel_values", self.rng.standard_normal(self.input_shape))
        weights = load_file(self.folder / "model.safetensors")
        onnx_file = onnx_files.resnet18(weights, [self.workload.batch, *model.example])
        (self.folder / "model.onnx").write_bytes(onnx_file)
        return self.NO_ANSWER_YET


class Sentences(Published[Bert]):
    # The tokens with these numbers are words and parts of words.
    WORDS = (2_000, 30_000)

    def generate(self) -> Values:
        model = self.workload.model
        self.link_model(model.repository)
        self.save("input_ids", np.floor(self.rng.uniform(*self.WORDS, self.input_shape)))
        self.save("attention_mask", np.ones(self.input_shape))
        self.save("token_type_ids", np.zeros(self.input_shape))
        self.write_fused_bert(model)
        return self.NO_ANSWER_YET


class Prompts(Published[Gpt2]):
    """The answer is the new tokens."""

    TOLERANCE = 0

    def generate(self) -> Values:
        model = self.workload.model
        self.link_model(model.repository)
        self.save("input_ids", np.full(self.input_shape, model.prompt))
        return self.NO_ANSWER_YET
