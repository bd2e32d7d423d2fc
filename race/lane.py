"""One contender's process, pinned to its cores and stopped between its turns.

The process finds its task as JSON in the variable RACE_ENTRY. It prints its version, and then
replies to each line of its input with a line of JSON:

    a number   it runs that many batches, and replies with the seconds that they took
    answer     it replies with the values that course.py checks
"""

import json
import os
import signal
import subprocess
from dataclasses import asdict
from typing import Any

import numpy as np

from contenders import PEAK, Contender
from course import Course

# A turn repeats a short epoch until it has lasted this long.
SHORTEST_TURN = 0.2
# About how long a contender gets when it may shorten its epoch.
SHORTENED_TURN = 0.5
# Every contender trains on at least this many rows before it is checked.
ROWS_TO_LEARN = 10_000
# The FMA loop runs this long on every workload, so that starting its threads does not count.
PEAK_MULTIPLICATIONS = 2 * 10**10


class ContenderError(Exception):
    """A contender crashed, or computed something else than it should have."""


class Lane:
    def __init__(self, contender: Contender, course: Course, cores: list[int]) -> None:
        self.contender = contender
        self.course = course
        self.batches = course.workload.batches
        self.rows_done = 0
        entry = {
            "contender": contender.name,
            "workload": asdict(course.workload),
            "threads": len(cores),
            "multiplications_a_batch": course.workload.multiplications,
            "folder": str(course.folder),
        }
        self.process = subprocess.Popen(
            ["taskset", "--cpu-list", ",".join(map(str, cores)), *contender.prepare()],
            env={**contender.environment(len(cores)), "RACE_ENTRY": json.dumps(entry)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()

    def error(self, problem: str) -> ContenderError:
        return ContenderError(f"{self.contender.title} on {self.course.workload.name}: {problem}")

    def reply(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise self.error(f"it ended with status {self.process.wait()}")
        # Thread pools spin while they wait for work, which would slow the next contender.
        os.kill(self.process.pid, signal.SIGSTOP)
        return json.loads(line)

    def ask(self, request: str) -> Any:
        assert self.process.stdin
        print(request, file=self.process.stdin, flush=True)
        os.kill(self.process.pid, signal.SIGCONT)
        return self.reply()

    def run(self, batches: int) -> float:
        self.rows_done += batches * self.course.workload.batch
        return float(self.ask(str(batches)))

    def warm_up(self) -> None:
        """Compiles, fills caches and settles the length of a turn."""
        if self.contender.may_shorten and self.course.workload.job == "train":
            trial = max(2, self.batches // 50)
            self.run(trial)
            fitting = int(SHORTENED_TURN * trial / self.run(trial))
            self.batches = min(self.batches, max(2 * trial, fitting))
        if self.contender.name == PEAK:
            self.batches = PEAK_MULTIPLICATIONS // self.course.workload.multiplications
        self.run(self.batches)

    def turn(self) -> float:
        """Microseconds a batch."""
        seconds, batches = 0.0, 0
        while seconds < SHORTEST_TURN:
            seconds += self.run(self.batches)
            batches += self.batches
        return 1e6 * seconds / batches

    def check(self) -> None:
        if self.contender.name == PEAK:
            return
        while self.course.workload.job == "train" and self.rows_done < ROWS_TO_LEARN:
            self.run(self.batches)
        answer = np.array(self.ask("answer"), np.float64)
        fault = self.course.fault(answer) if np.isfinite(answer).all() else "its answer holds NaN"
        if fault:
            raise self.error(fault)
