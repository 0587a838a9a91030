"""`memplan solve`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memplan.cli import console, options
from memplan.cli.interrupts import watch_interrupts
from memplan.cli.progress import live_progress
from memplan.errors import MemplanError

if TYPE_CHECKING:
    from memplan.core.graph import Graph
    from memplan.core.options import Options
    from memplan.core.problem import Problem
    from memplan.core.result import Result

EXAMPLES = [
    "memplan solve lifetimes.csv -o plan.json",
    "memplan solve lifetimes.csv --capacity 1MiB --fit",
    "memplan solve model.tflite --in-place -o planned.tflite -o report.html",
    "memplan solve model.onnx --dim batch=1 --bank sram=256KiB --bank dram=8MiB -o plan.h",
]
_PLAN_SUFFIXES = (".json", ".csv")


@options.shared(options.BUDGET, options.SHAPING)
def command(
    source: options.Input,
    flags: options.Flags,
    outputs: Annotated[
        list[Path] | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            readable=False,
            help="Write the plan as .json, .csv, .h, .html, .svg or .tflite. May be repeated.",
        ),
    ] = None,
    format: options.Format = None,
    as_json: options.Json = False,
) -> None:
    """Find the plan with the least peak.

    Exits 0 with a verified plan, 1 if none exists, 2 on bad input, and 3 if the budget ends with
    neither a plan nor a proof. Ctrl-C writes the best plan so far and exits 130.
    """
    from memplan import planner
    from memplan.api.inputs import read_source

    loaded, settings = read_source(source, flags, format)
    paths = list(dict.fromkeys(outputs or ()))
    for path in paths:
        _check_output(path, loaded, settings)
    with watch_interrupts() as interrupts:
        with live_progress() as on_progress:
            result = planner.solve(loaded, settings, on_progress)
        plans = [path for path in paths if _is_plan(path)] if result.peak is not None else []
        exports = [path for path in paths if path not in plans] if result.peak is not None else []
        with interrupts.held():
            _write_plans(plans, loaded, result)
        if interrupts.seen:
            result = replace(result, stats=replace(result.stats, interrupted=True))
            settings = settings.model_copy(update={"time_limit": 0.0})  # a report solves again
        _write_exports(exports, loaded, result, settings, Path(source).name)
        _print(result, plans + exports, as_json=as_json)
    console.finish(console.exit_code(result))


def _is_plan(path: Path) -> bool:
    return path.suffix.lower() in _PLAN_SUFFIXES


def _check_output(path: Path, loaded: Problem | Graph, settings: Options) -> None:
    """Refuse now what would otherwise be refused after a long solve."""
    from memplan import formats

    if _is_plan(path):
        formats.check_plan_output(path, loaded)
        return
    from memplan.api import export

    if path.suffix.lower() not in export.EXPORT_SUFFIXES:
        kinds = ", ".join((*_PLAN_SUFFIXES, *export.EXPORT_SUFFIXES))
        raise MemplanError("Option", f"-o {path}: the name must end in one of {kinds}")
    export.check_export(loaded, path, settings)


def _write_plans(paths: list[Path], loaded: Problem | Graph, result: Result) -> None:
    from memplan.api.plans import save

    for path in paths:
        save(result, path, source=loaded)


def _write_exports(
    paths: list[Path], loaded: Problem | Graph, result: Result, settings: Options, name: str
) -> None:
    for path in paths:
        from memplan.api.export import write_export

        write_export(loaded, result, path, settings, name=name)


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
