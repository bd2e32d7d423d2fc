"""Transcribes with transformers for `race.rs`, which sends a list of samples on each line.

Usage: peer.py MODEL_FOLDER THREADS
"""

import json
import sys
import time

import numpy as np
import torch
import transformers


def main() -> None:
    folder = sys.argv[1]
    torch.set_num_threads(int(sys.argv[2]))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    processor = transformers.WhisperProcessor.from_pretrained(folder)
    kind = transformers.WhisperForConditionalGeneration
    model = kind.from_pretrained(folder, dtype=torch.float32, attn_implementation="sdpa").eval()
    # The tensors in a mapped file are not aligned for vector loads.
    for param in model.parameters():
        param.data = param.data.clone()
    whole = {"truncation": False, "padding": "longest", "return_attention_mask": True}
    for line in sys.stdin:
        samples = np.array(json.loads(line), np.float32)
        start = time.perf_counter()
        with torch.inference_mode():
            inputs = processor(samples, sampling_rate=16_000, return_tensors="pt", **whole)
            tokens = model.generate(**inputs, return_timestamps=True, num_beams=1)
        text = processor.decode(tokens[0], skip_special_tokens=True)
        print(json.dumps({"text": text, "seconds": time.perf_counter() - start}), flush=True)


if __name__ == "__main__":
    main()
