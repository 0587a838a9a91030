"""Explain a peak, and compare memplan with heuristics."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from memplan import formats, study
from memplan.api.inputs import PlanSource, Source, as_plan, prepare_with_plan, read_source
from memplan.core.comparison import Comparison, ComparisonRow
from memplan.core.explanation import Explanation
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.units import quote
from memplan.errors import MemplanError
from memplan.formats.option_files import over_recorded
from memplan.formats.output import checked_outputs, write_whole
from memplan.formats.text import FilePath
from memplan.planner import Prepared
from memplan.study.compare import RESERVED_METHODS
from memplan.study.documents import comparison_csv, to_json

Allocator = Callable[[Problem], PlanSource | Sequence[int] | None]


def explain(
    source: Source, plan: PlanSource | None = None, *, format: str | None = None, **options: Any
) -> Explanation:
    """Say what sets each bank's peak and what would lower it, or why nothing fits.

    With no `plan`, the input is solved first. One that is stale or invalid raises `MemplanError`.
    Options are those of `solve`; `time_limit` and `work_limit` cover all the solves together.
    """
    if plan is None:
        return study.explain(Prepared(*read_source(source, options, format)), None)
    return study.explain(*prepare_with_plan(source, plan, options, format))


def compare(
    sources: Source | Sequence[Source],
    *,
    plans: Mapping[str, PlanSource] | None = None,
    methods: Mapping[str, Allocator] | None = None,
    output: FilePath | Sequence[FilePath] = (),
    format: str | None = None,
    **options: Any,
) -> Comparison:
    """Set common heuristics beside memplan's plan, for one input or a list of them.

    `plans` and `methods` add rows by name. A method takes a `Problem`, and returns a list of
    offsets, any plan that `verify` takes, or `None` if it finds none. `output` names `.json`,
    `.csv` or `.svg` files to write. Options are those of `solve`, with a budget for each input.
    """
    named = _named(sources)
    given = {name: as_plan(plan) for name, plan in (plans or {}).items()}
    allocators = {name: partial(_allocate, name, each) for name, each in (methods or {}).items()}
    _check_rows([*given, *allocators], bool(given), len(named))
    paths = checked_outputs(output, _WRITERS)

    settings = formats.read_options(**options)
    for plan in given.values():
        settings = over_recorded(settings, plan.options)
    keywords = settings.model_dump(exclude_unset=True)
    # Every input is read before any is solved, so that a bad one costs no waiting.
    loaded = {name: read_source(source, keywords, format)[0] for name, source in named.items()}

    rows: list[ComparisonRow] = []
    interrupted = False
    for name, source in loaded.items():
        own = {label: prepare_with_plan(source, plan, keywords)[1] for label, plan in given.items()}
        try:
            more, interrupted = study.compare_input(name, source, settings, own, allocators)
        except KeyboardInterrupt:
            if not rows:
                raise
            more, interrupted = [], True
        except MemplanError as error:
            raise MemplanError(error.code, f"{name}: {error.message}") from None
        rows += more
        if interrupted:
            break
    comparison = Comparison(tuple(rows), study.summarise(rows), interrupted)
    for path, suffix in paths.items():
        write_whole(path, _WRITERS[suffix](comparison).encode(errors="replace"))
    return comparison


def _chart(comparison: Comparison) -> str:
    from memplan.report.comparison import comparison_chart

    return comparison_chart(comparison)


_WRITERS: dict[str, Callable[[Comparison], str]] = {
    ".json": to_json,
    ".csv": comparison_csv,
    ".svg": _chart,
}


def _named(sources: Source | Sequence[Source]) -> dict[str, Source]:
    """A file goes by its path, and anything else by its place in the list."""
    listed = (
        sources if isinstance(sources, Sequence) and not isinstance(sources, str) else [sources]
    )
    if not listed:
        raise MemplanError("Option", "there is no input to compare")
    return {
        os.fspath(source) if isinstance(source, str | os.PathLike) else f"#{number}": source
        for number, source in enumerate(listed, start=1)
    }


def _check_rows(names: list[str], with_plans: bool, inputs: int) -> None:
    if with_plans and inputs > 1:
        raise MemplanError("Option", f"a plan belongs to one input, but {inputs} are given")
    for name in names:
        if name in RESERVED_METHODS or names.count(name) > 1:
            raise MemplanError("Option", f"there is already a row named {quote(name)}")


def _allocate(name: str, allocator: Allocator, problem: Problem) -> Plan | None:
    answer = allocator(problem)
    if answer is None:
        return None
    if isinstance(answer, list | tuple | np.ndarray):
        if len(answer) != len(problem):
            raise MemplanError(
                "BufferCount",
                f"method {quote(name)} gave {len(answer):,} offsets for {len(problem):,} buffers",
            )
        answer = dict(zip(problem.ids, answer, strict=True))
    return prepare_with_plan(problem, answer, {})[1]  # type: ignore[arg-type]
