"""`memplan convert`."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Annotated, Literal

import typer

from memplan.cli import console, options
from memplan.core.errors import MemplanError, MemplanWarning

EXAMPLES = [
    "memplan convert model.tflite -o lifetimes.csv",
    "memplan convert lifetimes.csv --bank sram=256KiB -o problem.json",
    "memplan convert model.onnx --dim batch=1 --to graph -o graph.json",
]


@options.shared(options.without(options.SHAPING, "objective", "share_repeats"))
def command(
    source: options.Input,
    output: Annotated[
        Path,
        options.output("A .json or .csv file."),
    ],
    flags: options.Flags,
    to: Annotated[
        Literal["problem", "graph"],
        typer.Option(case_sensitive=False, help="Buffers with lifetimes, or tensors and steps."),
    ] = "problem",
    format: options.Format = None,
    as_json: options.Json = False,
) -> None:
    """Write the input as a problem or as a graph.

    The options are worked into the new file. What that kind of file cannot hold is refused.
    """
    from memplan.exporting import save
    from memplan.graph import Graph
    from memplan.graph.planning.baseline import as_buffers
    from memplan.graph.planning.prepared import Prepared
    from memplan.io.output import check_outputs
    from memplan.loading import option_files, read_source

    loaded, settings = read_source(source, flags, format)
    prepared = Prepared(loaded, settings)
    check_outputs([output], [source, *option_files(flags)])
    if to == "problem":
        if settings.reorder:
            raise MemplanError("Option", "a problem cannot hold a new order; add --to graph")
        # A graph counts its accesses only for this objective, and the new file must keep them.
        problem = as_buffers(prepared.under(objective="traffic")).problem
        save(problem, output)
        if prepared.flow is not None and prepared.flow.optional:
            warnings.warn(
                "a problem cannot hold the choice of which tensors share bytes. This file fixes one"
                " choice, so it may need more than the graph does; --to graph keeps the choice.",
                MemplanWarning,
                stacklevel=1,
            )
        counts = {"buffers": len(problem)}
    else:
        if settings.weights is not None:
            raise MemplanError("Option", "a graph file cannot hold --weights; give it to solve")
        graph = prepared.shaped
        if not isinstance(graph, Graph):
            raise MemplanError("Option", f"--to graph: {source} has lifetimes, but no steps")
        if settings.reorder:
            graph = graph.copy(order=as_buffers(prepared, best_order=True).order)
        save(graph, output)
        counts = {"tensors": len(graph.tensors), "steps": len(graph.steps)}
    if as_json:
        console.print_json({"output": str(output), "kind": to, **counts})
    else:
        console.say(f"wrote {output}")
