"""What the peers share. Each takes the number of passes or steps in a round as its argument."""

import os
import sys
import time
from collections.abc import Callable

REPEATS = int(sys.argv[1])
THREADS = len(os.sched_getaffinity(0))

# The sizes of examples/vae/model.rs.
PIXELS = 784
HIDDEN = 400
CODE = 20
BATCH = 128


def serve(run_round: Callable[[], None]) -> None:
    """Answers each line of the input with the seconds of one pass or step of a round."""
    for _ in sys.stdin:
        start = time.perf_counter()
        run_round()
        print((time.perf_counter() - start) / REPEATS, flush=True)
