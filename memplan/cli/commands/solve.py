"""`memplan solve`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from memplan.cli import console, options
from memplan.cli.interrupts import watch_interrupts
from memplan.cli.progress import live_progress

if TYPE_CHECKING:
    from memplan.core.options import Options
    from memplan.core.problem import Problem
    from memplan.core.result import Result
    from memplan.graph import Graph

EXAMPLES = [
    "memplan solve lifetimes.csv -o plan.json",
    "memplan solve lifetimes.csv --capacity 1MiB --fit",
    "memplan solve model.tflite --in-place -o planned.tflite -o report.html",
    "memplan solve model.onnx --dim batch=1 --bank sram=256KiB --bank dram=8MiB -o plan.h",
]
_KEEP_THE_INPUT = (".csv", ".tflite")  # these are the input with offsets added


@options.shared(options.BUDGET, options.SHAPING)
def command(
    source: options.Input,
    flags: options.Flags,
    outputs: Annotated[
        list[Path] | None,
        options.output("A .json, .csv, .h, .html, .svg or .tflite file. May be repeated."),
    ] = None,
    prefix: options.Prefix = None,
    format: options.Format = None,
    as_json: options.Json = False,
) -> None:
    """Find the plan with the least peak.

    Exits 0 with a verified plan, 1 if none exists, 2 on bad input, and 3 if the budget ends with
    neither a plan nor a proof. Ctrl-C writes the best plan so far and exits 130.
    """
    from memplan import formats, planner
    from memplan.api.export import name_of, write_export
    from memplan.api.inputs import read_source
    from memplan.formats.output import write_whole

    loaded, settings = read_source(source, flags, format)
    plans, exports = _check_outputs(outputs or [], source, loaded, settings, prefix)
    with watch_interrupts() as interrupts:
        with live_progress() as on_progress:
            result = planner.solve(loaded, settings, on_progress)
        if result.peak is None:
            plans, exports = [], []
        with interrupts.held():
            # Made first, so that if one file is refused, none is written.
            contents = [formats.plan_content(result, path, loaded) for path in plans]
            for path, content in zip(plans, contents, strict=True):
                write_whole(path, content)
        if interrupts.seen:
            result = replace(result, stats=replace(result.stats, interrupted=True))
        for path in exports:
            write_export(loaded, result, path, settings, prefix=prefix, name=name_of(source))
        _print(result, plans + exports, as_json=as_json)
    console.finish(console.exit_code(result.status, interrupted=result.stats.interrupted))


def _check_outputs(
    paths: list[Path], source: str, loaded: Problem | Graph, settings: Options, prefix: str | None
) -> tuple[list[Path], list[Path]]:
    """Refuse now what would be refused after a long solve. Returns plan files and exports."""
    from memplan.api.export import EXPORT_SUFFIXES, check_export
    from memplan.formats import TEXT_SUFFIXES, check_plan_output
    from memplan.formats.output import suffix_of

    plans, exports = [], []
    for path in dict.fromkeys(paths):
        suffix = suffix_of(path, TEXT_SUFFIXES + EXPORT_SUFFIXES)
        if suffix not in _KEEP_THE_INPUT:
            options.protect_input(source, path)
        if suffix in TEXT_SUFFIXES:
            check_plan_output(path, loaded)
            plans.append(path)
        else:
            check_export(loaded, path, settings, prefix=prefix)
            exports.append(path)
    return plans, exports


def _print(result: Result, written: list[Path], *, as_json: bool) -> None:
    if as_json:
        from memplan.formats import result_json

        console.write(result_json(result, stats=True))
        return
    from memplan.cli.summary import show_result

    if result.stats.interrupted:
        console.tell("interrupted" if result.peak is None else "interrupted: the best plan so far")
    show_result(result)
    for path in written:
        console.say(f"wrote {path}")
