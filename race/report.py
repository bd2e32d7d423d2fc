"""The results for one kind of CPU as Markdown."""

from collections.abc import Iterable, Iterator

from contenders import BASELINE, CONTENDERS, FMA_LOOP, GEMMNET, PUBLISHED, SEQUENCES, title
from models import Rated
from results import Race, Timing, in_workload_order
from targets import TARGETS, Target
from workload import (
    EMBED,
    GENERATE_GPT2,
    GENERATE_LLAMA,
    MATMUL,
    PREDICT_MLP,
    TRAIN_CONVNET,
    TRAIN_MLP,
    TRANSCRIBE,
    Kind,
    load_workloads,
)

TABLES: dict[str, tuple[Kind, ...]] = {
    "Training dense networks, µs a step": (TRAIN_MLP,),
    "Training convolutional networks, µs a step": (TRAIN_CONVNET,),
    "Training on sequences and with large tables, µs a step": SEQUENCES,
    "Prediction, µs a batch": (PREDICT_MLP,),
    "Prediction with published models, µs a batch": PUBLISHED,
    "Embedding, texts a second": (EMBED,),
    "Generation, tokens a second": (GENERATE_GPT2, GENERATE_LLAMA),
    "Transcription, seconds of speech a second": (TRANSCRIBE,),
    "Batched MatMul with both gradients, µs a batch": (MATMUL,),
}
SAT_OUT = "A figure in brackets is from fewer rounds, because that peer was far behind."
COLUMNS = [*CONTENDERS, BASELINE]

# A row of a table maps the heading of each column to its cell.
Row = dict[str, str]


def format_time(microseconds: float) -> str:
    return f"{microseconds:,.0f}" if microseconds >= 100 else f"{microseconds:.1f}"


def format_figure(workload: str, microseconds: float) -> str:
    """Gives the time of a batch, or the rate of a model that has one."""
    row = load_workloads()[workload]
    if isinstance(row.model, Rated):
        return f"{1e6 * row.batch * row.model.units / microseconds:,.1f}"
    return format_time(microseconds)


def format_threads(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def format_outcome(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def titles(names: Iterable[str]) -> str:
    return "; ".join(map(title, names))


def table(rows: list[Row]) -> str:
    """Leaves out the columns that are empty in every row."""
    header = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    lines = [header, ["---"] * len(header), *([row[heading] for heading in header] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def row_heading(timing: Timing) -> Row:
    return {"workload": timing.workload, "threads": str(timing.threads)}


def times_row(race: Race, timing: Timing) -> Row:
    times = timing.microseconds
    least = min((time for name, time in times.items() if name != BASELINE), default=None)
    cells = {title(name): "" for name in COLUMNS}
    for name, time in times.items():
        figure = format_figure(timing.workload, time)
        figure = f"({figure})" if name in timing.sat_out else figure
        cells[title(name)] = f"**{figure}**" if time == least and name != BASELINE else figure
    limit = format_figure(timing.workload, race.limit(timing.workload, timing.threads))
    return {**row_heading(timing), "limit": limit, **cells}


def against(timing: Timing, rival: str) -> str:
    return f"{timing.ratio(rival):.2f} × {title(rival)}"


def against_with_range(timing: Timing, rival: str | None) -> str:
    if rival is None or rival not in timing.microseconds:
        return ""
    least, greatest = timing.ratio_ranges[rival]
    return f"{against(timing, rival)} ({least:.2f} to {greatest:.2f})"


def verdict(goal: float, rival: str, ratio: float) -> str:
    return f"{goal:g} × {rival}: {format_outcome(ratio >= goal)} with {ratio:.2f}"


def verdicts(race: Race, timing: Timing, target: Target, cpu_kind: str | None) -> Iterator[str]:
    """Judges each part of the target whose contenders were in the race."""
    goal, ours = target.ratio(cpu_kind), timing.microseconds[GEMMNET]
    if target.own_workload:
        if other := race.own_time(target.own_workload, timing.threads):
            workloads = load_workloads()
            examples = workloads[timing.workload].batch / workloads[target.own_workload].batch
            yield verdict(goal, target.own_workload, examples * other / ours)
    elif rival := timing.fastest_of(target.rivals):
        yield verdict(goal, title(rival), timing.ratio(rival))
    elif not target.rivals and timing.fastest_peer:
        yield f"{goal:g}: {format_outcome(timing.ratio(timing.fastest_peer) >= goal)}"
    for peer in target.ahead_of:
        if peer in timing.microseconds:
            yield verdict(1, title(peer), timing.ratio(peer))
    if target.at_most_times:
        most, smaller = target.at_most_times
        if other := race.own_time(smaller, timing.threads):
            outcome = f"{format_outcome(ours / other <= most)} with {ours / other:.2f}"
            yield f"at most {most:g} × the time of {smaller}: {outcome}"
    if target.also:
        yield from verdicts(race, timing, target.also, cpu_kind)


def standing_row(race: Race, timing: Timing, cpu_kind: str | None) -> Row:
    share = race.limit(timing.workload, timing.threads) / timing.microseconds[GEMMNET]
    return {
        **row_heading(timing),
        "against the fastest peer": against_with_range(timing, timing.fastest_peer),
        "target": "; ".join(verdicts(race, timing, TARGETS[timing.workload], cpu_kind)),
        "share of FMA peak": f"{share:.0%}",
        "against the baseline": against_with_range(timing, BASELINE),
    }


def memory_row(timing: Timing) -> Row:
    peaks = timing.peak_megabytes
    cells = {title(name): f"{peaks[name]:,.0f}" if name in peaks else "" for name in COLUMNS}
    rivals = [peaks[name] for name in TARGETS[timing.workload].less_memory_than if name in peaks]
    outcome = format_outcome(peaks[GEMMNET] < min(rivals)) if rivals and GEMMNET in peaks else ""
    return {**row_heading(timing), **cells, "below PyTorch's": outcome}


def conditions(race: Race, names_workloads: bool) -> str:
    peaks = [f"{peak:.0f} GFLOP/s on {format_threads(n)}" for n, peak in race.peak_gflops.items()]
    versions = [f"{title(n)} {race.versions[n]}" for n in CONTENDERS if n in race.versions]
    subject = f"For {', '.join(race.workloads)}: " if names_workloads else ""
    lines = [
        f"CPU: {race.cpu}",
        f"Best FMA peak, with {race.versions[FMA_LOOP.name]}: {', '.join(peaks)}",
        f"Versions: {'; '.join(versions)}",
        *([f"Left out: {titles(race.left_out)}"] if race.left_out else []),
        *race.notes,
        *([SAT_OUT] if any(timing.sat_out for timing in race.timings) else []),
    ]
    heading = f"{subject}gemmnet {race.revision}, raced on {race.date} (rounds: {race.rounds})."
    return f"{heading}\n\n" + "\n".join(f"- {line}" for line in lines)


def markdown(races: list[Race], cpu_kind: str | None) -> str:
    parts = [conditions(race, names_workloads=len(races) > 1) for race in races]
    pairs, workloads = in_workload_order(races), load_workloads()
    for heading, kinds in TABLES.items():
        if rows := [
            times_row(*pair) for pair in pairs if workloads[pair[1].workload].kind in kinds
        ]:
            parts += [f"### {heading}", table(rows)]
    if rows := [memory_row(timing) for _, timing in pairs if timing.peak_megabytes]:
        parts += ["### Peak memory in training, MB", table(rows)]
    if rows := [standing_row(*pair, cpu_kind) for pair in pairs if GEMMNET in pair[1].microseconds]:
        parts += ["### gemmnet's speed, with its range over the rounds", table(rows)]
    return "\n\n".join(parts)
