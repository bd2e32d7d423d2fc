"""Times the contenders in turns, one workload after another."""

import math
import os
import sys
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime

import machine
from contenders import FMA_LOOP, GEMMNET, Contender
from data import Data
from data_kinds import DATA
from limit import BestRounds
from models import Model
from process import ContenderProcess
from programs import Programs
from report import format_threads, format_time
from results import Race, Timing, is_far_behind
from targets import TARGETS
from workload import Workload

# Short bursts, of some tens of milliseconds, have a chance to run undisturbed.
BURST_MULTIPLICATIONS_A_THREAD = 2 * 10**9
BURSTS_A_ROUND = 3

SLOW_KERNELS = """
{bar}
WARNING: OpenBLAS does not know this CPU, and has fallen back to its Prescott kernels (SSE3).
gemmnet runs several times slower than it should. Install a newer OpenBLAS, or name the kernels:
OPENBLAS_CORETYPE=SkylakeX for a CPU with AVX-512, OPENBLAS_CORETYPE=Haswell for one with AVX2.
{bar}
""".format(bar="!" * 96)


def burst_gflops(fma_loop: ContenderProcess) -> float:
    a_batch = fma_loop.workload.multiplications
    batches = math.ceil(BURST_MULTIPLICATIONS_A_THREAD * fma_loop.threads / a_batch)
    return 2e-9 * batches * a_batch / fma_loop.run(batches)


def prepare_data(workload: Workload[Model], contenders: list[Contender]) -> Data[Model]:
    data = DATA[workload.kind](workload)
    for contender in contenders:
        contender.convert_once(data.folder)
    return data


class Measurement:
    """A race in progress. With no rounds, it only warms each contender up and checks it."""

    def __init__(self, programs: Programs, thread_counts: list[int], rounds: int) -> None:
        self.programs = programs
        self.thread_counts = thread_counts
        self.rounds = rounds
        self.versions: dict[str, str] = {}
        self.peak_gflops = dict.fromkeys(thread_counts, 0.0)
        self.timings: list[Timing] = []
        self.best_rounds: BestRounds = {}

    def run(self, workload: Workload[Model], contenders: list[Contender]) -> None:
        started, data = time.monotonic(), prepare_data(workload, contenders)
        with ExitStack() as stack:

            def start(contender: Contender, threads: int) -> ContenderProcess:
                cores = machine.physical_cores()[-threads:]
                command = self.programs.commands[contender.name]
                process = ContenderProcess(contender, command, data, cores)
                return stack.enter_context(closing(process))

            fma_loops = [start(FMA_LOOP, threads) for threads in self.thread_counts]
            processes = [start(each, count) for count in self.thread_counts for each in contenders]
            # All must have started before any is timed, even roughly.
            for process in fma_loops + processes:
                self.versions[process.contender.name] = process.read_reply()
            if not self.timings:
                self.warn_of_slow_kernels()
            for process in processes:
                process.warm_up()
            if self.rounds:
                self.run_rounds(workload.name, fma_loops, processes)
            for process in processes:
                process.check_answer()
        print(f"{workload.name} checked, in {time.monotonic() - started:.0f} s", file=sys.stderr)

    def run_rounds(
        self, workload: str, fma_loops: list[ContenderProcess], processes: list[ContenderProcess]
    ) -> None:
        """Each round holds every thread count, so that a slow minute falls on them all alike."""
        times: dict[int, dict[str, list[float]]] = {count: {} for count in self.thread_counts}
        for process in processes:
            process.reset_peak_memory()
        for _ in range(self.rounds):
            for loop in fma_loops:
                best = max(burst_gflops(loop) for _ in range(BURSTS_A_ROUND))
                self.peak_gflops[loop.threads] = max(self.peak_gflops[loop.threads], best)
            for process in processes:
                name, rounds = process.contender.name, times[process.threads]
                if not is_far_behind(workload, name, rounds):
                    rounds.setdefault(name, []).append(process.take_turn())
        for threads, rounds in times.items():
            self.record(workload, rounds, [each for each in processes if each.threads == threads])

    def record(
        self, workload: str, rounds: dict[str, list[float]], processes: list[ContenderProcess]
    ) -> None:
        threads = processes[0].threads
        timing = Timing.from_rounds(workload, threads, rounds)
        if TARGETS[workload].less_memory_than:
            for process in processes:
                timing.peak_megabytes[process.contender.name] = process.peak_megabytes()
        self.timings.append(timing)
        self.best_rounds |= {(workload, threads, name): min(rounds[name]) for name in rounds}
        medians = ", ".join(f"{name} {format_time(timing.microseconds[name])}" for name in rounds)
        print(f"{workload} on {format_threads(threads)}, µs: {medians}", file=sys.stderr)

    def warn_of_slow_kernels(self) -> None:
        if "prescott" in self.versions.get(GEMMNET, "").lower():
            print(SLOW_KERNELS, file=sys.stderr)

    def result(self, baseline: str | None, left_out: list[str]) -> Race:
        notes = [f"The baseline is gemmnet at commit {baseline[:7]}."] if baseline else []
        if kernels := os.environ.get("OPENBLAS_CORETYPE"):
            notes.append(f"gemmnet ran with `OPENBLAS_CORETYPE={kernels}`.")
        return Race(
            date=f"{datetime.now(UTC):%Y-%m-%d}",
            cpu=machine.cpu_name(),
            revision=self.programs.revision,
            rounds=self.rounds,
            versions=self.versions,
            notes=notes,
            peak_gflops={threads: round(peak, 1) for threads, peak in self.peak_gflops.items()},
            timings=self.timings,
            left_out=left_out,
        )
