"""Does with transformers what `gemmnet tune --pooled-head` does with texts.

It needs PyTorch and transformers. The files have a header, then a text and a label in each row.
"""

import argparse
import csv
import random
import time
from pathlib import Path
from typing import Any

import torch
import transformers

BATCH_SIZE = 32
# Texts are sorted by length within this many batches, as in gemmnet.
BATCHES_PER_POOL = 64
WARM_UP_STEPS = 60


def read(path: Path) -> tuple[list[str], list[str]]:
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    return [text.strip() for text, _ in rows], [label for _, label in rows]


def batches(ids: list[list[int]]) -> list[list[int]]:
    """Returns the rows of each batch of an epoch."""
    order, pool = random.sample(range(len(ids)), len(ids)), BATCH_SIZE * BATCHES_PER_POOL
    for start in range(0, len(order), pool):
        order[start : start + pool] = sorted(order[start : start + pool], key=lambda r: len(ids[r]))
    groups = [order[start : start + BATCH_SIZE] for start in range(0, len(order), BATCH_SIZE)]
    return random.sample(groups, len(groups))


def logits(body: Any, head: Any, ids: list[list[int]]) -> Any:
    longest = max(map(len, ids))
    padded = torch.tensor([row + [0] * (longest - len(row)) for row in ids])
    mask = torch.arange(longest) < torch.tensor([[len(row)] for row in ids])
    states = body(input_ids=padded, attention_mask=mask).last_hidden_state
    return head((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--test", type=Path, required=True)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    random.seed(0)

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    texts, labels = read(options.data)
    ids, classes = tokenizer(texts, truncation=True).input_ids, sorted(set(labels))
    targets = torch.tensor([classes.index(label) for label in labels])
    body = transformers.AutoModel.from_pretrained(options.model, add_pooling_layer=False).train()
    linear = torch.nn.Linear(body.config.hidden_size, len(classes))
    head = torch.nn.Sequential(torch.nn.Dropout(body.config.hidden_dropout_prob), linear)
    groups = [{"params": body.parameters()}, {"params": head.parameters(), "lr": 3e-3}]
    optimizer = torch.optim.AdamW(groups, lr=1e-4, fused=True)
    steps = options.epochs * len(batches(ids))
    warm_up = min(WARM_UP_STEPS, steps // 10)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, warm_up, steps)

    for epoch in range(1, options.epochs + 1):
        start, total = time.perf_counter(), 0.0
        for rows in batches(ids):
            output = logits(body, head, [ids[row] for row in rows])
            loss = torch.nn.functional.cross_entropy(output, targets[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item() * len(rows)
        print(f"epoch {epoch}: loss {total / len(ids):.4f}, {time.perf_counter() - start:.1f} s")

    texts, labels = read(options.test)
    ids, right = tokenizer(texts, truncation=True).input_ids, 0
    with torch.inference_mode():
        for rows in batches(ids):
            found = logits(body.eval(), head.eval(), [ids[row] for row in rows]).argmax(1)
            right += sum(classes[own] == labels[row] for own, row in zip(found, rows, strict=True))
    print(f"held-out accuracy: {100 * right / len(ids):.2f}%")


if __name__ == "__main__":
    main()
