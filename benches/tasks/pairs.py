"""Does in PyTorch what `pairs.rs` does, with the same pairs, batches, loss and schedule.

It takes PyTorch's fast path: fused AdamW, fused attention, texts that are tokenized once, and both
sides of a batch sorted by length and sent through in a few groups, so that little is padding.
"""

import argparse
import csv
import time
import zlib
from pathlib import Path
from typing import Any

import torch
import transformers

BATCH_SIZE = 32
LEARNING_RATE = 1e-4
WARM_UP_STEPS = 60
SCALE = 20.0

Row = tuple[str, str]


def read(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8") as file:
        rows = [(text.strip(), label) for text, label in list(csv.reader(file))[1:]]
    return sorted(rows, key=lambda row: zlib.crc32(row[0].encode()))


def pairs_of(rows: list[Row]) -> list[Row]:
    latest = {label: text for text, label in rows}
    pairs = []
    for text, label in rows:
        pairs.append((text, latest[label]))
        latest[label] = text
    return pairs


def embed(body: Any, ids: list[list[int]], group_size: int) -> Any:
    order = sorted(range(len(ids)), key=lambda row: len(ids[row]))
    sums = []
    for start in range(0, len(order), group_size):
        group = [ids[row] for row in order[start : start + group_size]]
        longest = len(group[-1])
        padded = torch.tensor([row + [0] * (longest - len(row)) for row in group])
        mask = torch.arange(longest) < torch.tensor([[len(row)] for row in group])
        states = body(input_ids=padded, attention_mask=mask).last_hidden_state
        sums.append((states * mask[..., None]).sum(1))
    return torch.nn.functional.normalize(torch.cat(sums)[torch.tensor(order).argsort()])


def tune(body: Any, tokenizer: Any, pairs: list[Row], group_size: int) -> None:
    firsts = tokenizer([pair[0] for pair in pairs], truncation=True).input_ids
    seconds = tokenizer([pair[1] for pair in pairs], truncation=True).input_ids
    starts = range(0, len(pairs), BATCH_SIZE)
    optimizer = torch.optim.AdamW(body.train().parameters(), lr=LEARNING_RATE, fused=True)
    warm_up = min(WARM_UP_STEPS, len(starts) // 10)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, warm_up, len(starts))
    for start in starts:
        batch = slice(start, start + BATCH_SIZE)
        first, second = embed(body, firsts[batch] + seconds[batch], group_size).chunk(2)
        loss = torch.nn.functional.cross_entropy(SCALE * first @ second.T, torch.arange(len(first)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()


def accuracy(body: Any, tokenizer: Any, train: list[Row], test: list[Row]) -> float:
    def vectors(rows: list[Row]) -> Any:
        ids = tokenizer([text for text, _ in rows], truncation=True).input_ids
        return embed(body.eval(), ids, 64)

    with torch.inference_mode():
        nearest = (vectors(test) @ vectors(train).T).argmax(1).tolist()
    right = [train[at][1] == label for at, (_, label) in zip(nearest, test, strict=True)]
    return 100 * sum(right) / len(test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--group-size", type=int, default=16, help="the texts of one pass")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    train = read(options.train)
    pairs = pairs_of(train)[: options.steps and options.steps * BATCH_SIZE]

    # transformers imports a family's code when it is first loaded, which is not timed.
    transformers.AutoTokenizer.from_pretrained(options.model)
    transformers.AutoModel.from_pretrained(options.model)
    start = time.perf_counter()
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    body = transformers.AutoModel.from_pretrained(options.model, add_pooling_layer=False)
    tune(body, tokenizer, pairs, options.group_size)
    print(f"PyTorch: {len(pairs)} pairs in {time.perf_counter() - start:.2f} s")
    if options.steps is None:
        print(f"PyTorch: accuracy {accuracy(body, tokenizer, train, read(options.test)):.2f}%")


if __name__ == "__main__":
    main()
