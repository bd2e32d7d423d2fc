"""Tunes in PyTorch as `pairs.rs` does, on the pairs that it sends and as many steps as it asks for.

It takes PyTorch's fast path: fused AdamW, fused attention, texts that are tokenized once, and both
sides of a batch sorted by length and sent through in a few groups, so that little is padding.
"""

import json
import sys
import time
from typing import Any

import torch
import transformers

WARM_UP_STEPS = 60
SCALE = 20.0


class Tuning:
    def __init__(self, settings: dict[str, Any]) -> None:
        model = settings["model"]
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        self.body = transformers.AutoModel.from_pretrained(model, add_pooling_layer=False).train()
        self.group_size = settings["group_size"]
        self.batches = [
            self.tokenizer([pair[side] for side in (0, 1) for pair in pairs], truncation=True)
            for pairs in settings["batches"]
        ]
        self.labels = list(settings["labels"])
        steps = len(self.batches)
        warm_up = min(WARM_UP_STEPS, steps // 10)
        rate = settings["learning_rate"]
        self.optimizer = torch.optim.AdamW(self.body.parameters(), lr=rate, fused=True)
        self.schedule = transformers.get_linear_schedule_with_warmup(self.optimizer, warm_up, steps)

    def embed(self, ids: list[list[int]]) -> Any:
        order = sorted(range(len(ids)), key=lambda row: len(ids[row]))
        sums = []
        for start in range(0, len(order), self.group_size):
            group = [ids[row] for row in order[start : start + self.group_size]]
            longest = len(group[-1])
            padded = torch.tensor([row + [0] * (longest - len(row)) for row in group])
            mask = torch.arange(longest) < torch.tensor([[len(row)] for row in group])
            states = self.body(input_ids=padded, attention_mask=mask).last_hidden_state
            sums.append((states * mask[..., None]).sum(1))
        return torch.nn.functional.normalize(torch.cat(sums)[torch.tensor(order).argsort()])

    def step(self) -> None:
        first, second = self.embed(self.batches.pop(0).input_ids).chunk(2)
        labels = self.labels.pop(0)
        alike = torch.tensor([[own == other for other in labels] for own in labels])
        scores = (SCALE * first @ second.T).masked_fill(alike.fill_diagonal_(False), -torch.inf)
        loss = torch.nn.functional.cross_entropy(scores, torch.arange(len(first)))
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.schedule.step()

    def save(self, folder: str) -> None:
        self.body.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


def answer(start: float) -> None:
    print(time.perf_counter() - start, flush=True)


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    settings = json.loads(sys.stdin.readline())
    torch.set_num_threads(settings["threads"])
    # Much of the code is imported when it is first used, which is not timed.
    Tuning(settings | {"batches": settings["batches"][:1]}).step()
    torch.manual_seed(0)

    start = time.perf_counter()
    tuning = Tuning(settings)
    answer(start)
    for request in map(json.loads, sys.stdin):
        start = time.perf_counter()
        if "save" in request:
            tuning.save(request["save"])
        else:
            for _ in range(request["steps"]):
                tuning.step()
        answer(start)


if __name__ == "__main__":
    main()
