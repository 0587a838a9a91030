"""`memplan solve`."""

from __future__ import annotations

import gc
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memplan.cli import console, options
from memplan.cli.interrupts import watch_interrupts
from memplan.cli.progress import live_progress

if TYPE_CHECKING:
    from memplan.core.result import Result
    from memplan.io.output import Content
    from memplan.io.text import FilePath
    from memplan.loading import Loaded

EXAMPLES = [
    "memplan solve lifetimes.csv -o plan.json",
    "memplan solve lifetimes.csv --capacity 1MiB --fit",
    "memplan solve model.tflite --in-place -o planned.tflite -o report.html",
    "memplan solve model.onnx --dim batch=1 --bank sram=256KiB --bank dram=8MiB -o plan.h",
    "memplan solve model.onnx --dim batch=1 --largest length --capacity 1MiB",
]


@options.shared(options.BUDGET, options.SHAPING)
def command(
    source: options.Input,
    flags: options.Flags,
    outputs: Annotated[
        list[Path] | None,
        options.output("A .json, .csv, .h, .html, .svg, .tflite or .cc file. May be repeated."),
    ] = None,
    largest: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Plan for the greatest value of this dimension that fits."
        ),
    ] = None,
    proof: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a certificate that `verify --proof` can check."),
    ] = None,
    prefix: options.Prefix = None,
    format: options.Format = None,
    as_json: options.Json = False,
) -> None:
    """Find the plan with the least peak.

    Exits 0 with a verified plan, 1 if none exists, 2 on bad input, and 3 if the budget ends with
    neither a plan nor a proof. Ctrl-C writes the best plan so far and exits 130. On exit 1,
    only an .html output is written: a page that says why, which never replaces a plan's.
    """
    from memplan.core.collector import collector_paused
    from memplan.exporting import Planned, check_plan_outputs, write_outputs
    from memplan.io.output import check_outputs
    from memplan.loading import Loaded, name_of, option_files, read_source
    from memplan.solving import solve_loaded

    with collector_paused():
        loaded = Loaded(*read_source(source, flags, format))
        gc.freeze()  # The input stays to the end, and a large one is slow to search for cycles.
    paths = list(dict.fromkeys(outputs or []))
    check_plan_outputs(loaded, paths, prefix, source, option_files(flags))
    if proof is not None:
        check_outputs([*paths, proof])
        check_outputs([proof], [source, *option_files(flags)])
    with watch_interrupts() as interrupts:
        with live_progress() as on_progress:
            loaded, result = solve_loaded(loaded, largest, on_progress)
        code = _exit_code(result, paths)
        others: dict[FilePath, Content] = {}
        if code == console.FAILED and any(path.suffix.lower() == ".html" for path in paths):
            from memplan.analysis.explain.page import failure_pages

            others.update(failure_pages(loaded.prepared, result, paths, name_of(source)).items())
        if result.peak is None or code == console.FAILED:
            paths = []
        if proof is not None:
            from memplan.proofs.proving import proof_file, with_proof

            result = with_proof(loaded.prepared, result)
            others |= proof_file(result, proof)
        with interrupts.held():
            planned = Planned(loaded, result.plan, result, name_of(source), prefix, paths)
            write_outputs(planned, others)
        if interrupts.seen:
            result = replace(result, stats=replace(result.stats, interrupted=True))
        _print(_with_advice(result, loaded), [*paths, *map(Path, others)], as_json=as_json)
    console.finish(console.INTERRUPTED if result.stats.interrupted else code)


def _exit_code(result: Result, paths: list[Path]) -> int:
    """A plan alone is no answer if the user asks whether a model runs, or for its firmware."""
    from memplan.formats import MODEL_SUFFIXES

    verdict = result.verdict
    for_firmware = any(path.suffix.lower() in (".h", *MODEL_SUFFIXES) for path in paths)
    if result.peak is not None and verdict is not None and (verdict.is_asked_for or for_firmware):
        return verdict.exit_code
    return console.exit_code(result.status, interrupted=False)


def _with_advice(result: Result, loaded: Loaded) -> Result:
    """Point a graph that does not fit its one bank to `schedule`."""
    from memplan.core.problem import Problem

    if result.status != "infeasible" or isinstance(loaded.source, Problem):
        return result
    flow = loaded.prepared.flow
    assert flow is not None
    held_back = flow.timeless.rules or (flow.timeless.fixed_offset >= 0).any()
    if held_back or len(result.banks) > 1 or flow.graph.runtime is not None:
        return result
    if (capacity := result.banks[0].capacity) is None:
        return result
    command = f"`memplan schedule --capacity {capacity}`"
    advice = f"With a backing memory to spill to, {command} finds the fewest bytes to move."
    if (needs := flow.step_needs()) > capacity:
        advice = (
            "`memplan schedule` spills to a backing memory, but one step or tensor alone needs "
            f"{needs:,} bytes."
        )
    return replace(result, notes=(*result.notes, advice))


def _print(result: Result, written: list[Path], *, as_json: bool) -> None:
    if as_json:
        from memplan.io.json_writer import result_json

        console.write(result_json(result, stats=True))
        return
    from memplan.cli.summary import show_result

    if result.stats.interrupted:
        console.tell("interrupted" if result.peak is None else "interrupted: the best plan so far")
    show_result(result)
    for path in written:
        console.say(f"wrote {path}")
