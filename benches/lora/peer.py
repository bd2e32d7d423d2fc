"""Takes LoRA steps with PEFT for `main.rs`, whose requests come on standard input."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import save_file


class Run:
    """A model with the adapter of a folder, and one batch in which every token has a target."""

    def __init__(self, base: str, adapter: str, tokens: list[list[int]]) -> None:
        model = transformers.AutoModelForCausalLM.from_pretrained(
            base, dtype=torch.float32, attn_implementation="sdpa", use_cache=False
        )
        self.model: Any = peft.PeftModel.from_pretrained(model, adapter, is_trainable=True).train()
        self.trainable = {n: p for n, p in self.model.named_parameters() if p.requires_grad}
        self.optimizer = torch.optim.AdamW(self.trainable.values(), lr=1e-4, fused=True)
        self.inputs = torch.tensor(tokens)[:, :-1].contiguous()
        self.targets = torch.tensor(tokens)[:, 1:].flatten()

    def backward(self) -> None:
        self.optimizer.zero_grad()
        # Nothing keeps the logits once the loss has read them.
        torch.nn.functional.cross_entropy(
            self.model(input_ids=self.inputs).logits.flatten(0, 1), self.targets
        ).backward()

    def step(self) -> float:
        start = time.perf_counter()
        self.backward()
        self.optimizer.step()
        return time.perf_counter() - start

    def gradients(self) -> dict[str, Any]:
        self.backward()
        return {
            name.removeprefix("base_model.model.model.").replace(".default", ""): param.grad.float()
            for name, param in self.trainable.items()
        }

    def save_results(self, folder: Path) -> None:
        """Writes PEFT's adapter, the logits of the first row, and the gradients from f64."""
        self.model.save_pretrained(folder, save_embedding_layers=False)
        with torch.no_grad():
            logits = self.model(input_ids=self.inputs[:1]).logits
        rounded = self.gradients()
        self.optimizer.zero_grad()
        self.model.double()
        exact = self.gradients()
        gap = max((rounded[n] - g).abs().max() / g.abs().max() for n, g in exact.items())
        print(f"PEFT's own gradients in f32 are within {gap:.1e} of these", file=sys.stderr)
        save_file(exact | {"logits": logits}, folder / "results.safetensors")


def main() -> None:
    torch.set_num_threads(int(sys.argv[1]))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    run = Run(**json.loads(sys.stdin.readline()))
    print("null", flush=True)
    for request in map(json.loads, sys.stdin):
        answer: float | str | None = None
        if request == "step":
            answer = run.step()
        elif request == "status":
            answer = Path("/proc/self/status").read_text()
        else:
            run.save_results(Path(request["results"]))
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
