"""The results as an SVG chart: a row of panels for each workload, one for each thread count."""

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from contenders import CONTENDERS, GEMMNET, PEAK
from heat import Heat
from report import microseconds

OURS, PEERS, INK = "#d9541e", "#9aa7b4", "#24292f"
STYLE = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9,
    "text.color": INK,
    "svg.fonttype": "none",
    "svg.hashsalt": "race",
}


def draw_panel(axes: Axes, heat: Heat, least_time: float) -> None:
    names = sorted(heat.rounds.keys() - {PEAK}, key=heat.time)
    bars = axes.barh(
        [CONTENDERS[name].title for name in names],
        [least_time / heat.time(name) for name in names],
        height=0.75,
        color=[OURS if name == GEMMNET else PEERS for name in names],
    )
    axes.bar_label(bars, [f"{microseconds(heat.time(name))} µs" for name in names], padding=3)
    axes.set_title(f"{heat.workload.name}, {heat.on}", loc="left", size=9, weight="bold", pad=3)
    axes.set(xlim=(0, 1.25), ylim=(len(names) - 0.5, -0.5), xticks=[])
    axes.tick_params(length=0, labelcolor=INK)
    axes.spines[:].set_visible(False)


def draw(heats: list[Heat], path: Path) -> None:
    rows: dict[str, list[Heat]] = {}
    for heat in heats:
        rows.setdefault(heat.workload.name, []).append(heat)
    bars = [len(row[0].rounds) - 1 for row in rows.values()]
    columns = len(heats) // len(rows)
    with matplotlib.rc_context(STYLE):
        height = 0.5 + sum(0.35 + 0.18 * count for count in bars)
        figure = Figure(figsize=(4.5 * columns, height), layout="constrained")
        figure.suptitle("Bars: speed, on one scale a row (longer is faster). Labels: time a batch.")
        grid = figure.subplots(len(rows), columns, height_ratios=bars, squeeze=False)
        for panels, row in zip(grid, rows.values(), strict=True):
            least = min(heat.time(name) for heat in row for name in heat.rounds.keys() - {PEAK})
            for axes, heat in zip(panels, row, strict=True):
                draw_panel(axes, heat, least)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
