"""transformers' `generate` in f32."""

import torch
import transformers
from numpy.typing import ArrayLike

import workload
from models import Llama
from protocol import Assignment, serve
from pytorch_published import align_parameters


class Generation:
    def __init__(self, assignment: Assignment[Llama]) -> None:
        kind = transformers.AutoModelForCausalLM
        self.model = kind.from_pretrained(assignment.folder, dtype=torch.float32).eval()
        align_parameters(self.model)
        self.prompts = torch.tensor(assignment.examples("input_ids")).long()
        self.new_tokens = assignment.workload.model.new_tokens

    def run(self, batches: int) -> None:
        for _ in range(batches):
            with torch.inference_mode():
                self.tokens = self.model.generate(
                    self.prompts,
                    attention_mask=torch.ones_like(self.prompts),
                    do_sample=False,
                    min_new_tokens=self.new_tokens,
                    max_new_tokens=self.new_tokens,
                )

    def answer(self) -> ArrayLike:
        return list(self.tokens[:, -self.new_tokens :].tolist())


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    transformers.logging.set_verbosity_error()
    version = f"{transformers.__version__} (PyTorch {torch.__version__})"
    serve(version, {workload.GENERATE_LLAMA: Generation})
