"""The check that no time is better than the CPU allows."""

from contenders import CONTENDERS, is_peer, title
from report import format_threads, format_time
from results import Race
from workload import PREDICT_RESNET, TRAIN_CONVNET, load_workloads

# The best round of each contender, in microseconds, by workload, thread count and contender.
BestRounds = dict[tuple[str, int, str], float]


def does_direct_operations(contender: str, workload: str) -> bool:
    """Winograd's method takes gemmnet fewer multiplications, and narrow ones have a higher peak."""
    if is_peer(contender):
        return not CONTENDERS[contender].is_narrow
    return load_workloads()[workload].kind not in (TRAIN_CONVNET, PREDICT_RESNET)


def impossible_times(race: Race, best_rounds: BestRounds) -> list[str]:
    """Lists the rounds that beat the limit. Then either the peak or the contender is wrong."""
    return [
        f"{title(name)} took {format_time(time)} µs for {workload} on {format_threads(threads)}, "
        f"but its operations take {format_time(limit)} µs at the FMA peak."
        for (workload, threads, name), time in best_rounds.items()
        if workload in race.workloads
        and time < (limit := race.limit(workload, threads))
        and does_direct_operations(name, workload)
    ]
