"""Runs transformers' `generate` for `main.rs`, whose requests come on standard input."""

import json
import sys
import time

import torch
import transformers


def main() -> None:
    folder = sys.argv[1]
    torch.set_num_threads(int(sys.argv[2]))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    for request in map(json.loads, sys.stdin):
        count = request["new_tokens"]
        start = time.perf_counter()
        with torch.inference_mode():
            inputs = tokenizer(request["prompts"], padding=True, return_tensors="pt")
            tokens = model.generate(**inputs, min_new_tokens=count, max_new_tokens=count)
            tokenizer.batch_decode(tokens[:, -count:])
        answer = {"seconds": time.perf_counter() - start, "tokens": tokens[:, -count:].tolist()}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
