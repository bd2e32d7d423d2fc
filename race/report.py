"""The results as Markdown, and their place in docs/performance.md."""

import os
import re
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from contenders import CONTENDERS, GEMMNET, PEAK
from heat import TARGETS, Heat
from workload import Job

START, END = "<!-- race: start -->", "<!-- race: end -->"
HEADINGS: dict[Job, str] = {
    "train": "Training, µs a step",
    "predict": "Prediction, µs a batch",
    "matmul": "Batched MatMul with both gradients, µs a batch",
}


def microseconds(time: float) -> str:
    return f"{time:,.0f}" if time >= 100 else f"{time:.1f}"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def times(heats: list[Heat]) -> str:
    names = [name for name in CONTENDERS if name in heats[0].rounds]

    def row(heat: Heat) -> list[str]:
        fastest = min(names, key=heat.time)
        cells = {name: microseconds(heat.time(name)) for name in [PEAK, *names]}
        cells[fastest] = f"**{cells[fastest]}**"
        return [heat.workload.name, str(heat.threads), *cells.values()]

    titles = [CONTENDERS[name].title for name in names]
    return table(["workload", "threads", "at FMA peak", *titles], list(map(row, heats)))


def verdict(goal: str, is_met: bool) -> str:
    return f"{goal}: {'met' if is_met else '**missed**'}"


def standing(heat: Heat) -> list[str]:
    target, peer = TARGETS[heat.workload.name], heat.fastest_peer
    against, verdicts = "", []
    if peer:
        least, most = heat.ratio_range(peer)
        against = f"{heat.ratio(peer):.2f} × {CONTENDERS[peer].title} ({least:.2f} to {most:.2f})"
    rival = target.rival or peer
    if rival and rival in heat.rounds:
        goal = f"{target.ratio:g} × {CONTENDERS[rival].title}"
        verdicts.append(verdict(goal, heat.ratio(rival) >= target.ratio))
    share = heat.ratio(PEAK)
    if target.share_of_peak and heat.threads == 1:
        verdicts.append(
            verdict(f"{target.share_of_peak:.0%} of peak", share >= target.share_of_peak)
        )
    return [heat.workload.name, str(heat.threads), against, f"{share:.0%}", "; ".join(verdicts)]


def conditions(heats: list[Heat], versions: dict[str, str]) -> str:
    cpu = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    model = ", ".join(f"{key} {cpu[key]}" for key in ["cpu family", "model"] if key in cpu)
    peaks = [
        f"{median(heat.peak_gflops for heat in heats if heat.on == on):.0f} GFLOP/s on {on}"
        for on in dict.fromkeys(heat.on for heat in heats)
    ]
    lines = [
        f"Date: {datetime.now(UTC):%Y-%m-%d}; rounds: {len(heats[0].rounds[PEAK])}",
        f"CPU: {cpu.get('model name', os.uname().machine)} ({model})",
        f"FMA peak with {versions[PEAK]}: {', '.join(peaks)}",
        *(
            f"{each.title} {versions[name]}"
            for name, each in CONTENDERS.items()
            if name in versions
        ),
    ]
    if kernels := os.environ.get("OPENBLAS_CORETYPE"):
        lines.append(f"gemmnet ran with `OPENBLAS_CORETYPE={kernels}`")
    return "\n".join(f"- {line}" for line in lines)


def markdown(heats: list[Heat], versions: dict[str, str]) -> str:
    parts = [conditions(heats, versions)]
    for job, heading in HEADINGS.items():
        if of_job := [heat for heat in heats if heat.workload.job == job]:
            parts += [f"### {heading}", times(of_job)]
    if ours := [heat for heat in heats if GEMMNET in heat.rounds]:
        speed = "speed against the fastest peer (range over rounds)"
        header = ["workload", "threads", speed, "share of FMA peak", "target"]
        parts += ["### gemmnet against its targets", table(header, list(map(standing, ours)))]
    return "\n\n".join(parts)


def write_into(page: Path, results: str) -> None:
    before, rest = page.read_text().split(START)
    _, after = rest.split(END)
    chart = "![Batches a second of each library on each workload](race.svg)"
    page.write_text(f"{before}{START}\n{chart}\n\n{results}\n{END}{after}")
