"""The times of one workload at one thread count, and the targets that they are held to."""

from dataclasses import dataclass
from statistics import median

from contenders import GEMMNET, PEAK
from workload import Workload


@dataclass(frozen=True)
class Target:
    # gemmnet's speed over the rival's.
    ratio: float
    # The fastest peer, unless one is named.
    rival: str | None = None
    # On one thread.
    share_of_peak: float | None = None


TARGETS = {
    "mnist-b32-sgd": Target(1.25, share_of_peak=0.75),
    "mnist-b128-adam": Target(1.15, share_of_peak=0.8),
    "wide-b256-adam": Target(1.15, share_of_peak=0.8),
    "tiny-b32-adam": Target(2),
    "serve-b1": Target(1.5, "onnxruntime"),
    "serve-b256": Target(0.97, "onnxruntime"),
    "bmm-28": Target(1, "pytorch"),
    "bmm-128": Target(1, "pytorch"),
}


@dataclass(frozen=True)
class Heat:
    workload: Workload
    threads: int
    # For each contender and the FMA loop, the microseconds a batch in each round.
    rounds: dict[str, list[float]]

    @property
    def on(self) -> str:
        return "1 thread" if self.threads == 1 else f"{self.threads} threads"

    def time(self, name: str) -> float:
        return median(self.rounds[name])

    def ratio(self, rival: str) -> float:
        """gemmnet's speed over the rival's."""
        return self.time(rival) / self.time(GEMMNET)

    def ratio_range(self, rival: str) -> tuple[float, float]:
        """The least and the greatest ratio within one round."""
        pairs = zip(self.rounds[rival], self.rounds[GEMMNET], strict=True)
        ratios = [theirs / ours for theirs, ours in pairs]
        return min(ratios), max(ratios)

    @property
    def fastest_peer(self) -> str | None:
        return min(self.rounds.keys() - {GEMMNET, PEAK}, key=self.time, default=None)

    @property
    def peak_gflops(self) -> float:
        return 2e-3 * self.workload.multiplications / self.time(PEAK)
