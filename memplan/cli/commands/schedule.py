"""`memplan schedule`."""

from __future__ import annotations

import gc
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memplan.cli import console, options
from memplan.cli.interrupts import watch_interrupts
from memplan.cli.progress import live_line

if TYPE_CHECKING:
    from memplan.scheduling.result import ScheduleProgress, ScheduleResult

EXAMPLES = [
    "memplan schedule graph.json --capacity 256KiB -o schedule.json -o schedule.h",
    "memplan schedule model.onnx --capacity 2MiB --in-place --stream-weights -o report.html",
    "memplan schedule graph.json --capacity 256KiB --reorder --time-limit 60",
]

_BUDGET = ("time_limit", "work_limit", "seed", "workers")
_SHAPING = ("alignment", "offsets", "constraints", "keep_inputs", "dim", "size", "scratch")


@options.shared(
    {name: options.BUDGET[name] for name in _BUDGET},
    {name: options.SHAPING[name] for name in (*_SHAPING, "reorder", "in_place")},
)
def command(
    source: Annotated[
        str, typer.Argument(metavar="GRAPH", help="A graph or a model, or - for standard input.")
    ],
    flags: options.Flags,
    capacity: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="The size of the scratchpad, such as 4096 or 256KiB."),
    ] = None,
    outputs: Annotated[
        list[Path] | None,
        options.output("A .json, .h, .svg or .html file. May be repeated."),
    ] = None,
    stream_weights: Annotated[
        bool,
        typer.Option("--stream-weights", help="Load the constants too, as they are needed."),
    ] = False,
    prefix: options.Prefix = None,
    format: options.Format = None,
    as_json: options.Json = False,
) -> None:
    """Fit a graph into a small scratchpad, with the fewest bytes moved.

    Tensors are stored to a backing memory and loaded again. Exits 0 with a verified schedule, 1 if
    one step alone does not fit, 2 on bad input, and 3 with neither a schedule nor a proof. Ctrl-C
    writes the best schedule so far and exits 130.
    """
    from memplan.core.collector import collector_paused
    from memplan.io.option_files import read_options
    from memplan.scheduling.outputs import ScheduleOutputs
    from memplan.scheduling.result import schedule_chunks
    from memplan.scheduling.scheduling import schedule_terms
    from memplan.scheduling.terms import read_terms

    files = ScheduleOutputs(dict.fromkeys(outputs or ()), source, flags, prefix)
    with collector_paused():
        terms = read_terms(source, read_options(capacity=capacity, **flags), format, stream_weights)
        gc.freeze()  # The input stays to the end, and a large one is slow to search for cycles.
    with watch_interrupts() as interrupts:
        with live_line(_describe, "scheduling") as on_progress:
            result = schedule_terms(terms, on_progress)
        with interrupts.held():
            written = files.write(terms, result)
        if interrupts.seen:
            result = replace(result, stats=replace(result.stats, interrupted=True))
        if as_json:
            console.write(b"".join(schedule_chunks(result, stats=True)))
        else:
            _show(result)
            for path in written:
                console.say(f"wrote {path}")
    console.finish(console.exit_code(result.status, interrupted=result.stats.interrupted))


def _describe(progress: ScheduleProgress) -> str:
    moved = "no schedule yet" if progress.moved is None else f"moved {progress.moved:,}"
    return f"{moved}  bound {progress.lower_bound:,}"


def _show(result: ScheduleResult) -> None:
    from memplan.cli.tables import show_blocks
    from memplan.core.units import counted, format_size
    from memplan.report.blocks import Table, percent

    moved, bound = result.moved, result.lower_bound
    if result.stats.interrupted:
        console.tell("interrupted" + ": the best schedule so far" * (moved is not None))
    if moved is None:
        console.say(f"{result.status}: {result.reason or 'no schedule within the budget'}")
        return
    headline = f"{result.status}: {moved:,} bytes moved"
    headline += f" ({format_size(moved)})" * (moved >= 1024)
    headline += f", gap {percent(moved - bound, bound)}" * (0 < bound < moved)
    rows = [("this schedule", moved), ("lower bound", bound)]
    if result.furthest_next_use is not None:
        rows.append(("furthest next use", result.furthest_next_use))
    kinds = [action["do"] for action in result.actions]
    facts = (
        f"{counted(kinds.count('load'), 'load')} and {counted(kinds.count('store'), 'store')} "
        f"in all. The backing memory needs {result.backing_peak:,} bytes."
    )
    show_blocks([headline, Table(("", "bytes moved"), rows), facts, *result.notes])
