"""The parts of README.md and race/*.md that the race writes, between their markers."""

from pathlib import Path

import report
from report import Row, format_threads, table
from results import CPU_KINDS, Race, Results, in_workload_order
from workload import ROOT, Job, Optimizer, load_workloads

README_ROWS = {
    "mnist-b32-sgd": "training 784-256-128-10, batch 32, SGD",
    "wide-b256-adam": "training 784-1024-1024-10, batch 256, Adam",
    "vgg-b64": "training six convolutions with BatchNorm, batch 64",
    "gpt-b12": "training nanoGPT's CPU model, batch 12",
    "serve-b1": "predicting one row",
    "serve-b256": "predicting 256 rows",
    "resnet18-b1": "ResNet-18 on one picture",
    "minilm-1x32": "MiniLM on one sentence of 32 tokens",
    "distilgpt2": "generating with distilgpt2",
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


def chart_link(cpu_kind: str, folder: str = "") -> str:
    return f"![The speed of each library with {cpu_kind}]({folder}{chart_name(cpu_kind)})"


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


def readme_section(results: Results) -> str:
    kinds = [kind for kind in CPU_KINDS if kind in results]
    columns: dict[str, Row] = {"work": README_ROWS}
    for kind in kinds:
        for _, timing in in_workload_order(results[kind]):
            if peer := timing.fastest_peer:
                column = columns.setdefault(f"{kind}, {format_threads(timing.threads)}", {})
                column[timing.workload] = report.against(timing, peer)
    raced = {name for kind in kinds for race in results[kind] for name in race.workloads}
    rows = [
        {heading: column.get(name, "") for heading, column in columns.items()}
        for name in README_ROWS
        if name in raced
    ]
    sources = "\n".join(f"- {kind}: {provenance(results[kind])}" for kind in kinds)
    return "\n\n".join([table(rows), sources, chart_link(kinds[0], "race/")])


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
