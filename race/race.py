"""Races gemmnet against other libraries, and prints the results.

With no options, it also writes them into docs/performance.md and docs/race.svg.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import chart
import report
from contenders import CONTENDERS, FMA_PEAK, GEMMNET, Contender
from course import Course, lay_out
from heat import Heat
from lane import ContenderError, Lane
from workload import ROOT, load_workloads

SLOW_KERNELS = """
{bar}
WARNING: OpenBLAS does not know this CPU, and has fallen back to its Prescott kernels (SSE3).
gemmnet runs several times slower than it should. Install a newer OpenBLAS, or name the kernels:
OPENBLAS_CORETYPE=SkylakeX for a CPU with AVX-512, OPENBLAS_CORETYPE=Haswell for one with AVX2.
{bar}
""".format(bar="!" * 96)


def physical_cores() -> list[int]:
    """One CPU of each core that this process may use: hyperthreads share their FMA units."""
    first_of_core: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        first_of_core.setdefault(siblings.read_text(), cpu)
    return list(first_of_core.values())


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="race/run", description=__doc__)
    for option, names in [("--workloads", [*load_workloads()]), ("--contenders", [*CONTENDERS])]:
        parser.add_argument(
            option, nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names)
        )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--write", action="store_true", help="write into docs/ despite options")
    options = parser.parse_args()
    options.write |= len(sys.argv) == 1
    cores = len(physical_cores())
    if not all(1 <= threads <= cores for threads in options.threads):
        parser.error(f"--threads must be from 1 to {cores}, the number of cores")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def warn_of_slow_kernels(versions: dict[str, str]) -> None:
    if "prescott" in versions.get(GEMMNET, "").lower():
        print(SLOW_KERNELS, file=sys.stderr)


class Race:
    def __init__(self, rounds: int) -> None:
        self.rounds = rounds
        self.heats: list[Heat] = []
        self.versions: dict[str, str] = {}

    def run_heat(self, course: Course, threads: int, contenders: list[Contender]) -> None:
        cores = physical_cores()[-threads:]
        with ExitStack() as stack:
            lanes = [stack.enter_context(closing(Lane(each, course, cores))) for each in contenders]
            # All must have started before any is timed, even roughly.
            self.versions |= {lane.contender.name: lane.reply() for lane in lanes}
            if not self.heats:
                warn_of_slow_kernels(self.versions)
            for lane in lanes:
                lane.warm_up()
            times = [[lane.turn() for lane in lanes] for _ in range(self.rounds)]
            for lane in lanes:
                lane.check()
        rounds = {each.name: [row[i] for row in times] for i, each in enumerate(contenders)}
        heat = Heat(course.workload, threads, rounds)
        self.heats.append(heat)
        medians = ", ".join(f"{name} {report.microseconds(heat.time(name))}" for name in rounds)
        print(f"{heat.workload.name} on {heat.on}, µs: {medians}", file=sys.stderr)


def main() -> None:
    options, workloads = parse_options(), load_workloads()
    chosen = [each for name, each in CONTENDERS.items() if name in options.contenders]
    fields = {
        name: [FMA_PEAK, *field]
        for name in options.workloads
        if (field := [each for each in chosen if workloads[name].job in each.jobs])
    }
    if not fields:
        sys.exit("None of these contenders runs any of these workloads.")
    for field in fields.values():
        for contender in field:
            contender.prepare()

    race = Race(options.rounds)
    for name, field in fields.items():
        with tempfile.TemporaryDirectory() as folder:
            course = lay_out(workloads[name], Path(folder))
            for threads in options.threads:
                race.run_heat(course, threads, field)

    results = report.markdown(race.heats, race.versions)
    print(f"\n{results}")
    warn_of_slow_kernels(race.versions)
    if options.write:
        report.write_into(ROOT / "docs/performance.md", results)
        chart.draw(race.heats, ROOT / "docs/race.svg")
        print("\nWrote docs/performance.md and docs/race.svg", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (ContenderError, subprocess.CalledProcessError) as error:
        sys.exit(f"The race failed. {error}")
