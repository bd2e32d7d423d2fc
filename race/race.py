"""Races gemmnet against other libraries, and prints the results.

With no options, it also records them in race/results.json and rewrites the pages that show them.
"""

import argparse
import subprocess
import sys

import machine
import pages
import programs
import report
import results
from contenders import CONTENDERS, FMA_LOOP, GEMMNET, Contender, baseline, is_peer
from data import DataError
from install import git
from limit import impossible_times
from measure import Measurement, prepare_data
from models import Model
from process import ContenderError
from workload import PREDICT_MLP, ROOT, TRAIN_MLP, Workload, load_workloads

THREAD_COUNTS = [1, 2]
QUICK_OPTIONS = {
    "workloads": [
        name for name, each in load_workloads().items() if each.kind in (TRAIN_MLP, PREDICT_MLP)
    ],
    "contenders": [GEMMNET, "jax", "onnxruntime"],
    "rounds": 3,
}

# Each workload of a race comes with those who run it.
Schedule = list[tuple[Workload[Model], list[Contender]]]


def commit(revision: str) -> str:
    try:
        return git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    except subprocess.CalledProcessError:
        raise argparse.ArgumentTypeError(f"git knows no commit called {revision}") from None


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="race/run", description=__doc__)
    add = parser.add_argument
    for option, names in [("--workloads", [*load_workloads()]), ("--contenders", [*CONTENDERS])]:
        add(option, nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    peers = [*filter(is_peer, CONTENDERS)]
    add("--without", nargs="+", choices=peers, default=[], metavar="NAME", help="leave these out")
    add("--baseline", type=commit, metavar="REV", help="also race this commit of gemmnet")
    add("--threads", nargs="+", type=int, default=THREAD_COUNTS, help="default: 1 2")
    add("--rounds", type=int, default=5, help="default: 5")
    add("--quick", action="store_true", help="3 rounds of dense networks, JAX and ONNX Runtime")
    add("--no-build", action="store_true", help="race the programs that were built last")
    add_mode = parser.add_mutually_exclusive_group().add_argument
    add_mode("--write", action="store_true", help="record these workloads, and keep the others")
    add_mode("--build", action="store_true", help="install, build and make the data, but run none")
    add_mode("--prepare", action="store_true", help="build, compile and check, but time nothing")
    add_mode("--render", action="store_true", help="only rewrite the pages from the record")
    return parser


def parse_options() -> argparse.Namespace:
    parser = build_parser()
    if parser.parse_args().quick:
        parser.set_defaults(**QUICK_OPTIONS)
    options = parser.parse_args()
    options.write |= len(sys.argv) == 1 and machine.cpu_kind() is not None
    options.contenders = [name for name in options.contenders if name not in options.without]
    options.threads = sorted(set(options.threads))
    cores = len(machine.physical_cores())
    if not options.render and not all(1 <= threads <= cores for threads in options.threads):
        parser.error(f"--threads must be from 1 to {cores}, the number of cores")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.write and (options.threads != THREAD_COUNTS or GEMMNET not in options.contenders):
        parser.error("--write needs gemmnet, on 1 and 2 threads")
    if options.write and machine.cpu_kind() is None:
        parser.error("--write needs a CPU with AVX2 or AVX-512")
    return options


def make_schedule(options: argparse.Namespace) -> Schedule:
    chosen = [each for name, each in CONTENDERS.items() if name in options.contenders]
    if options.baseline:
        # The baseline takes its turn next to gemmnet's, so that both meet the same load.
        chosen.insert(1, baseline(options.baseline))
    schedule = [
        (workload, contenders)
        for name, workload in load_workloads().items()
        if name in options.workloads
        and (contenders := [each for each in chosen if each.runs(workload)])
    ]
    if not schedule:
        sys.exit("None of these contenders runs any of these workloads.")
    return schedule


def left_out(schedule: Schedule) -> list[str]:
    return [
        name
        for name, peer in CONTENDERS.items()
        if is_peer(name)
        and any(peer.runs(each) and peer not in chosen for each, chosen in schedule)
    ]


def run_all(measurement: Measurement, schedule: Schedule) -> dict[str, str]:
    """Returns what went wrong in each workload that failed. The others still run."""
    failures = {}
    for workload, contenders in schedule:
        try:
            measurement.run(workload, contenders)
        except (ContenderError, DataError) as error:
            failures[workload.name] = str(error)
            print(f"{workload.name} failed. {error}", file=sys.stderr)
    return failures


def write_pages() -> None:
    # Only this needs matplotlib, which is slow to import.
    import chart

    recorded = results.load()
    for page, text in pages.render(recorded).items():
        page.write_text(text)
    for kind, races in recorded.items():
        caption = f"{kind}: {pages.provenance(races)}"
        chart.draw(races, caption, ROOT / "race" / pages.chart_name(kind))
    print("Rewrote README.md, and the pages and charts under race/.", file=sys.stderr)


def record(race: results.Race, cpu_kind: str) -> None:
    recorded = results.load()
    results.save({**recorded, cpu_kind: results.merge(recorded.get(cpu_kind, []), race)})
    write_pages()


def main() -> None:
    options = parse_options()
    if options.render:
        write_pages()
        return
    schedule = make_schedule(options)
    entrants = [FMA_LOOP, *(each for _, contenders in schedule for each in contenders)]
    built = programs.last_built(entrants) if options.no_build else programs.build(entrants)
    if options.build:
        for workload, contenders in schedule:
            prepare_data(workload, contenders)
        return
    measurement = Measurement(built, options.threads, 0 if options.prepare else options.rounds)
    failures = run_all(measurement, schedule)
    race = measurement.result(options.baseline, left_out(schedule)).without([*failures])
    if race.timings:
        cpu_kind = machine.cpu_kind()
        print(f"\n{report.markdown([race], cpu_kind)}")
        measurement.warn_of_slow_kernels()
        if faults := impossible_times(race, measurement.best_rounds):
            raise ContenderError("\n".join(faults))
        if options.write and cpu_kind:
            record(race, cpu_kind)
    if failures:
        raise ContenderError("\n".join(failures.values()))


if __name__ == "__main__":
    try:
        main()
    except (ContenderError, DataError, subprocess.CalledProcessError) as error:
        sys.exit(f"The race failed. {error}")
