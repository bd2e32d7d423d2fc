"""The parts of README.md and race/*.md that the race writes, between their markers."""

from pathlib import Path

import report
from report import Row, format_threads, table
from results import CPU_KINDS, Race, Results, in_workload_order
from workload import ROOT, Job, Optimizer, load_workloads

README_ROWS = {
    "mnist-b32-sgd": "training 784-256-128-10, batch 32",
    "vgg-b64": "training six convolutions, batch 64",
    "gpt-b12": "training nanoGPT's CPU model",
    "resnet18-b1": "ResNet-18 on one picture",
    "minilm-1x32": "MiniLM on one sentence",
    "minilm-banking77": "embedding 770 questions",
    "smollm2-decode": "decoding with SmolLM2-135M",
    "smollm2-decode-int8": "decoding with SmolLM2-135M in int8",
    "whisper-tiny": "Whisper-tiny on a minute of speech",
}
JOBS: dict[Job, str] = {
    "train": "training",
    "predict": "prediction",
    "generate": "generation",
    "matmul": "MatMul and both gradients",
}
OPTIMIZERS: dict[Optimizer, str] = {
    "sgd-momentum-0.9": "SGD with momentum",
    "adam": "Adam",
    "adamw": "AdamW",
    "lazy-adam": "lazy Adam",
}


def chart_name(cpu_kind: str) -> str:
    return f"race-{cpu_kind.lower().replace('-', '')}.svg"


def chart_link(cpu_kind: str) -> str:
    return f"![The speed of each library with {cpu_kind}]({chart_name(cpu_kind)})"


def provenance(races: list[Race]) -> str:
    """Says in a few words which gemmnet ran on which CPU."""
    return "; ".join(dict.fromkeys(f"gemmnet {race.revision} on {race.cpu}" for race in races))


def results_section(results: Results) -> str:
    parts = []
    for kind in CPU_KINDS:
        parts.append(f"## With {kind}")
        if kind in results:
            parts += [chart_link(kind), report.markdown(results[kind], kind)]
        else:
            parts.append("No race is recorded for this kind of CPU.")
    return "\n\n".join(parts)


def workloads_section() -> str:
    rows = [
        {
            "workload": workload.name,
            "job": JOBS[workload.job],
            "optimizer": OPTIMIZERS[workload.optimizer] if workload.optimizer else "",
            "model": workload.model.description,
            "batch": f"{workload.batch:,}",
            "rows": f"{workload.rows:,}",
        }
        for workload in load_workloads().values()
    ]
    return table(rows)


def headline_rows(races: list[Race]) -> list[Row]:
    rows: dict[str, Row] = {}
    for _, timing in in_workload_order(races):
        if timing.workload in README_ROWS and (peer := timing.fastest_peer):
            row = rows.setdefault(timing.workload, {"work": README_ROWS[timing.workload]})
            row[format_threads(timing.threads)] = report.against(timing, peer)
    return list(rows.values())


def readme_section(results: Results) -> str:
    """Shows one commit on one CPU: that with the most of the headline's rows, and the newest."""
    groups: dict[str, list[Race]] = {}
    for kind, races in results.items():
        for race in races:
            groups.setdefault(f"{provenance([race])}, with {kind}", []).append(race)

    def rank(source: str) -> tuple[int, str]:
        return len(headline_rows(groups[source])), groups[source][-1].date

    source = max(reversed(groups), key=rank)
    caption = f"Raced with {source}."
    if left_out := dict.fromkeys(name for race in groups[source] for name in race.left_out):
        caption += f" Left out of that race: {report.titles(left_out)}."
    return f"{table(headline_rows(groups[source]))}\n\n{caption}"


def replace_section(page: str, name: str, text: str) -> str:
    start, end = f"<!-- {name}: start -->", f"<!-- {name}: end -->"
    before, rest = page.split(start)
    _, after = rest.split(end)
    return f"{before}{start}\n{text}\n{end}{after}"


def render(results: Results) -> dict[Path, str]:
    """Returns the new text of each page."""
    sections = [
        (ROOT / "README.md", "race", readme_section(results)),
        (ROOT / "race/results.md", "race", results_section(results)),
        (ROOT / "race/README.md", "workloads", workloads_section()),
    ]
    return {page: replace_section(page.read_text(), name, text) for page, name, text in sections}
