"""llama.cpp, through bare calls of its C interface."""

import json
import logging
import re
import sys

import llama_cpp
import numpy as np
from numpy.typing import ArrayLike

import machine
import workload
from models import Llama
from protocol import Assignment, serve

# The settings that its report of the system must show on each kind of CPU.
INSTRUCTIONS = {"AVX2": "AVX2", "AVX-512": "AVX512"}


class Generation:
    def __init__(self, assignment: Assignment[Llama]) -> None:
        self.model = assignment.workload.model
        self.prompt = assignment.read("input_ids", -1).astype(int).tolist()
        self.end = json.loads((assignment.folder / "config.json").read_text())["eos_token_id"]
        weights = llama_cpp.llama_model_load_from_file(
            bytes(assignment.converted), llama_cpp.llama_model_default_params()
        )
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = self.model.prompt_tokens + self.model.new_tokens
        settings.n_threads = settings.n_threads_batch = assignment.threads
        self.context = weights and llama_cpp.llama_init_from_model(weights, settings)
        if not self.context:
            sys.exit(f"llama.cpp cannot load {assignment.converted}")

    def next_token(self, tokens: list[int]) -> int:
        array = (llama_cpp.llama_token * len(tokens))(*tokens)
        if llama_cpp.llama_decode(self.context, llama_cpp.llama_batch_get_one(array, len(tokens))):
            sys.exit("llama.cpp could not decode")
        pointer = llama_cpp.llama_get_logits_ith(self.context, -1)
        logits = np.ctypeslib.as_array(pointer, (self.model.vocabulary,))
        logits[self.end] = -np.inf
        return int(logits.argmax())

    def run(self, batches: int) -> None:
        for _ in range(batches):
            llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), False)
            self.tokens = [self.next_token(self.prompt)]
            while len(self.tokens) < self.model.new_tokens:
                self.tokens.append(self.next_token(self.tokens[-1:]))

    def answer(self) -> ArrayLike:
        return self.tokens


def version() -> str:
    """Refuses a build that is not for this CPU, which would be several times slower."""
    features = re.findall(r"(\w+) = 1", llama_cpp.llama_print_system_info().decode())
    needed = INSTRUCTIONS.get(machine.cpu_kind() or "")
    if needed and needed not in features:
        sys.exit(f"This llama.cpp lacks {needed}. Uninstall it, and the race compiles another.")
    vectors = [feature for feature in features if feature.startswith(("AVX", "AMX", "NEON"))]
    return f"of llama-cpp-python {llama_cpp.__version__} ({', '.join(vectors)})"


if __name__ == "__main__":
    # This hides the hundreds of lines that it logs on loading a model.
    logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
    llama_cpp.llama_backend_init()
    serve(version(), {workload.GENERATE_LLAMA: Generation})
