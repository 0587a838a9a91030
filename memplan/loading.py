"""Reads what a caller passes, such as a path or a dict, as a checked input and options."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from memplan.core.errors import MemplanError
from memplan.core.options import Options, Upper
from memplan.core.problem import Problem
from memplan.formats import Proto, read_input
from memplan.io.csv_problem import as_read, in_given_banks
from memplan.io.option_files import read_options
from memplan.io.text import FilePath

if TYPE_CHECKING:
    from memplan.graph import Graph
    from memplan.graph.planning.prepared import Prepared

Source: TypeAlias = "Problem | Graph | FilePath | Mapping[str, Any] | Proto"


@dataclass(frozen=True, eq=False)
class Loaded:
    """An input that has been read, and the options that are still to be applied to it."""

    source: Problem | Graph
    options: Options

    @classmethod
    def of(cls, prepared: Prepared) -> Loaded:
        """Wrap an input that is prepared already, so that it is not shaped again."""
        loaded = cls(prepared.source, prepared.options)
        vars(loaded)["prepared"] = prepared
        return loaded

    @cached_property
    def prepared(self) -> Prepared:
        """The input under its options. A solve of plain lifetimes has no need of this."""
        from memplan.graph.planning.prepared import Prepared

        return Prepared(self.source, self.options)


def load(
    source: Source,
    *,
    format: str | None = None,
    dim: Mapping[str, int] | None = None,
    size: Mapping[str, int | str] | None = None,
    scratch: Mapping[str, Any] | FilePath | None = None,
    target: str | None = None,
    upper: Upper | None = None,
    device: int | None = None,
) -> Problem | Graph:
    """Read lifetimes as a `Problem`, or a graph or a model as a `Graph`.

    `dim`, `size`, `scratch` and `target` supply what a model does not say. They can wait until
    `solve`, unless you edit the graph first.

    Args:
        source: A path, `"-"` for standard input, a dict in one of the JSON formats, or a model.
        format: What the input is, if its name and keys do not say.
        dim: The value of each named dimension.
        size: The most that a tensor can need, by id.
        scratch: From a step's id to its scratch sizes, or such a JSON file.
        target: The chip, or the build, that runs a TFLite model.
        upper: Whether a lifetime in a CSV file includes its `upper`.
        device: Which device of a memory snapshot to read.

    Raises:
        MemplanError: If the input cannot be read, or breaks a rule of its format.
    """
    sizing = {"dim": dim, "size": size, "scratch": scratch, "target": target}
    loaded, options = read_source(source, {**sizing, "upper": upper, "device": device}, format)
    if options.shaping().keys().isdisjoint(sizing):
        return loaded
    if isinstance(loaded, Problem):
        raise MemplanError(
            "Option", "dim, size, scratch and target apply to graphs and models only"
        )
    from memplan.graph import bind_graph

    if loaded.model is None:
        return bind_graph(loaded, options)
    return loaded.model.graph(options) if loaded is source else loaded


def read_source(
    source: Source, keywords: Mapping[str, Any], format: str | None = None
) -> tuple[Problem | Graph, Options]:
    """Read the input and check the options, which are not applied to it yet."""
    loaded, options = read_under(source, read_options(**keywords), format)
    if loaded is source and isinstance(loaded, Problem) and loaded.origin is None:
        _refuse_inclusive(options)
    if options.dim and loaded is source and not isinstance(loaded, Problem) and not loaded.model:
        from memplan.graph import check_dim_names, open_dimensions

        check_dim_names(options, open_dimensions(loaded), "")
    return loaded, options


def read_under(
    source: Source, options: Options, format: str | None
) -> tuple[Problem | Graph, Options]:
    """Read the input. The options gain those that it was loaded with, so a plan records them."""
    if isinstance(source, Problem):
        return in_given_banks(source, options, lambda row: f"buffer {row}"), as_read(
            source, options
        )
    if isinstance(source, str | os.PathLike | Mapping):
        return read_input(source, options, format), options
    from memplan.graph import Graph

    if not isinstance(source, Graph):
        return read_input(source, options, format), options
    if source.runtime is None:
        return source, options
    earlier = source.runtime.options
    # An edited graph has its sizes worked in already.
    kept = Options(target=earlier.target) if source.model is None else earlier
    return source, options.sized_over(kept)


def _refuse_inclusive(options: Options) -> None:
    if options.upper == "inclusive":
        raise MemplanError(
            "Option",
            "upper is for a CSV file; arrays are half-open, so add 1 to an inclusive upper",
        )


def option_files(keywords: Mapping[str, Any]) -> list[object]:
    """The values of the options that may name a file, which no output may replace."""
    return [keywords.get("constraints"), keywords.get("scratch")]


def name_of(source: Source) -> str | None:
    """A file's name without its folder, so that an output is the same on every machine."""
    return Path(source).name if isinstance(source, str | os.PathLike) and source != "-" else None
