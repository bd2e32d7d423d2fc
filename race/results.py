"""What a race measured, and the file that keeps the current results for each kind of CPU."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any

from contenders import BASELINE, GEMMNET, is_peer
from targets import TARGETS
from workload import ROOT, load_workloads

RESULTS_FILE = ROOT / "race/results.json"
CPU_KINDS = ["AVX2", "AVX-512"]
# A peer sits out while its best round takes over this many times as long as the fastest peer's.
FAR_BEHIND = 1.75


def is_far_behind(workload: str, contender: str, rounds: dict[str, list[float]]) -> bool:
    """Judges by the rounds so far. A peer whom the target names runs them all."""
    best = {name: min(times) for name, times in rounds.items() if is_peer(name)}
    if contender not in best or TARGETS[workload].is_ratio_to(contender):
        return False
    return best[contender] > FAR_BEHIND * min(best.values())


@dataclass(frozen=True)
class Timing:
    """The times of one workload at one thread count."""

    workload: str
    threads: int
    # Each contender has its median time for a batch.
    microseconds: dict[str, float]
    # The fastest peer and the baseline have the least and greatest of gemmnet's speed over theirs.
    ratio_ranges: dict[str, list[float]]
    # Where memory has a target, each contender has the peak resident size of its process.
    peak_megabytes: dict[str, float] = field(default_factory=dict)
    # These peers were far behind, and have fewer rounds than the others.
    sat_out: list[str] = field(default_factory=list)

    @classmethod
    def from_rounds(cls, workload: str, threads: int, rounds: dict[str, list[float]]) -> "Timing":
        medians = {name: round(median(times), 2) for name, times in rounds.items()}
        most = max(map(len, rounds.values()))
        sat_out = [name for name, times in rounds.items() if len(times) < most]
        timing = cls(workload, threads, medians, {}, sat_out=sat_out)
        for rival in [timing.fastest_peer, BASELINE]:
            if rival and {rival, GEMMNET} <= rounds.keys():
                pairs = zip(rounds[rival], rounds[GEMMNET], strict=False)
                ratios = [round(theirs / ours, 2) for theirs, ours in pairs]
                timing.ratio_ranges[rival] = [min(ratios), max(ratios)]
        return timing

    @property
    def fastest_peer(self) -> str | None:
        return self.fastest_of(filter(is_peer, self.microseconds))

    def fastest_of(self, names: Iterable[str]) -> str | None:
        raced = [name for name in names if name in self.microseconds]
        return min(raced, key=self.microseconds.__getitem__, default=None)

    def ratio(self, rival: str) -> float:
        """Returns gemmnet's speed over the rival's."""
        return self.microseconds[rival] / self.microseconds[GEMMNET]


@dataclass(frozen=True)
class Race:
    """The timings of one run, with the conditions that they hold for."""

    date: str
    cpu: str
    # This says which gemmnet ran: a release or a commit.
    revision: str
    rounds: int
    versions: dict[str, str]
    notes: list[str]
    # Each thread count has the best rate that the FMA loop reached at any time in the race.
    peak_gflops: dict[int, float]
    timings: list[Timing]
    # These peers could have run some of the workloads, but were not chosen.
    left_out: list[str] = field(default_factory=list)

    @property
    def workloads(self) -> list[str]:
        return list(dict.fromkeys(timing.workload for timing in self.timings))

    def limit(self, workload: str, threads: int) -> float:
        """Returns the microseconds that a batch's direct operations take at the FMA peak."""
        return 2e-3 * load_workloads()[workload].multiplications / self.peak_gflops[threads]

    def own_time(self, workload: str, threads: int) -> float | None:
        """Returns gemmnet's microseconds for a batch, if that was raced."""
        for timing in self.timings:
            if (timing.workload, timing.threads) == (workload, threads):
                return timing.microseconds.get(GEMMNET)
        return None

    def without(self, workloads: list[str]) -> "Race":
        kept = [timing for timing in self.timings if timing.workload not in workloads]
        return replace(self, timings=kept)


# Each kind of CPU has the races that its current figures come from. No two share a workload.
Results = dict[str, list[Race]]


def merge(races: list[Race], new: Race) -> list[Race]:
    """Replaces whole workloads, because times from different races cannot be compared."""
    older = [race.without(new.workloads) for race in races]
    return [*(race for race in older if race.timings), new]


def in_workload_order(races: list[Race]) -> list[tuple[Race, Timing]]:
    order = list(load_workloads())
    pairs = [(race, timing) for race in races for timing in race.timings]
    return sorted(pairs, key=lambda pair: (order.index(pair[1].workload), pair[1].threads))


def read_race(fields: dict[str, Any]) -> Race:
    peaks = {int(threads): peak for threads, peak in fields["peak_gflops"].items()}
    timings = [Timing(**timing) for timing in fields["timings"]]
    return Race(**{**fields, "peak_gflops": peaks, "timings": timings})


def load(path: Path = RESULTS_FILE) -> Results:
    stored = json.loads(path.read_text())
    return {kind: list(map(read_race, stored[kind])) for kind in CPU_KINDS if kind in stored}


def save(results: Results, path: Path = RESULTS_FILE) -> None:
    path.write_text(json.dumps(results, default=asdict, indent=1) + "\n")
