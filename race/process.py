"""One contender's process, pinned to its cores and suspended between its turns.

The process finds its assignment as JSON in the variable RACE_ENTRY. It prints its version, and
then replies to each line of its input with a line of JSON:

    a number   it runs that many batches, and replies with the seconds that they took
    answer     it replies with the values that data.py checks

A baseline is an earlier commit's program, so the protocol may grow but must not change.
"""

import json
import math
import os
import re
import signal
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from contenders import Contender, is_in_int8
from data import Data
from models import Model

# A turn repeats a short epoch until it has lasted this many seconds.
SHORTEST_TURN = 0.2
# A contender that may shorten its epoch gets about this many seconds a turn.
SHORTENED_TURN = 0.3


class ContenderError(Exception):
    """A contender crashed, or computed something else than it should have."""


class ContenderProcess:
    def __init__(
        self, contender: Contender, command: list[str], data: Data[Model], cores: list[int]
    ) -> None:
        self.contender = contender
        self.data = data
        self.workload = data.workload
        self.threads = len(cores)
        self.batches_a_turn = self.workload.batches
        self.batches_done = 0
        assignment = {
            "contender": contender.name,
            "workload": self.workload.definition,
            "threads": self.threads,
            "multiplications_a_batch": self.workload.multiplications,
            "folder": str(data.folder),
        }
        self.process = subprocess.Popen(
            ["taskset", "--cpu-list", ",".join(map(str, cores)), *command],
            env={**contender.environment(self.threads), "RACE_ENTRY": json.dumps(assignment)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()

    def error(self, problem: str) -> ContenderError:
        return ContenderError(f"{self.contender.title} on {self.workload.name}: {problem}")

    def read_reply(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise self.error(f"it ended with status {self.process.wait()}")
        # Thread pools spin while they wait for work, which would slow the next contender.
        os.kill(self.process.pid, signal.SIGSTOP)
        return json.loads(line)

    def ask(self, request: str) -> Any:
        assert self.process.stdin
        try:
            print(request, file=self.process.stdin, flush=True)
        except BrokenPipeError:
            raise self.error(f"it ended with status {self.process.wait()}") from None
        os.kill(self.process.pid, signal.SIGCONT)
        return self.read_reply()

    def run(self, batches: int) -> float:
        """Returns the seconds that so many batches take."""
        self.batches_done += batches
        return float(self.ask(str(batches)))

    def warm_up(self) -> None:
        """Compiles, fills caches and settles the length of a turn."""
        if self.workload.kind not in self.contender.may_shorten:
            self.run(self.batches_a_turn)
            return
        least = math.ceil(self.data.SHORTEST_EPOCH / self.workload.batch)
        self.run(1)
        fitting = round(SHORTENED_TURN * least / self.run(least))
        self.batches_a_turn = min(self.workload.batches, max(least, fitting))

    def take_turn(self) -> float:
        """Returns the microseconds that a batch takes."""
        seconds, batches = 0.0, 0
        while seconds < SHORTEST_TURN:
            seconds += self.run(self.batches_a_turn)
            batches += self.batches_a_turn
        return 1e6 * seconds / batches

    def reset_peak_memory(self) -> None:
        """Makes Linux forget the peak so far, which may stem from loading or compiling."""
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")

    def peak_megabytes(self) -> float:
        """Returns the most resident memory that the process has had since the last reset."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        [kibibytes] = re.findall(r"^VmHWM:\s*(\d+) kB", status, re.MULTILINE)
        return round(int(kibibytes) * 1024 / 1e6, 1)

    def fault(self) -> str | None:
        answer = np.array(self.ask("answer"), np.float64)
        if not np.isfinite(answer).all():
            return "its answer holds NaN"
        if self.contender.is_narrow or is_in_int8(self.workload):
            return self.data.fault_after_rounding(answer)
        return self.data.fault(answer)

    def check_answer(self) -> None:
        """A network that has not learnt enough in its turns gets more of them, up to a limit."""
        while fault := self.fault():
            if self.batches_done >= self.data.STEPS_TO_LEARN:
                raise self.error(fault)
            self.take_turn()
