"""Compare memplan with heuristics, and with the user's own plans and allocators."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from memplan.analysis.compare.methods import INPUT_METHOD, RESERVED_METHODS, compare_input
from memplan.analysis.compare.picture import comparison_chart
from memplan.analysis.compare.plan_folders import plans_in
from memplan.analysis.compare.result import Comparison, ComparisonRow
from memplan.analysis.compare.summary import summarise
from memplan.analysis.compare.text import comparison_markdown, short_names
from memplan.analysis.documents import comparison_csv, to_json
from memplan.analysis.explain.edits import Source as Loaded
from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.units import quote
from memplan.io.option_files import read_options
from memplan.io.output import check_outputs, checked_outputs, write_all
from memplan.io.text import FilePath, place_of
from memplan.loading import Source, option_files, read_source
from memplan.stored_plans import PlanSource, as_plan, prepare_with_plan

Allocator = Callable[[Problem], PlanSource | Sequence[int] | None]

_WRITERS: dict[str, Callable[[Comparison], str]] = {
    ".json": to_json,
    ".csv": comparison_csv,
    ".md": comparison_markdown,
    ".svg": comparison_chart,
}


def compare(
    sources: Source | Sequence[Source],
    *,
    plans: Mapping[str, PlanSource] | None = None,
    methods: Mapping[str, Allocator] | None = None,
    output: FilePath | Sequence[FilePath] = (),
    format: str | None = None,
    pictures: FilePath | None = None,
    **options: Any,
) -> Comparison:
    """Set common heuristics beside memplan's plan, for one input or a list of them.

    `plans` and `methods` add rows by name. A plan may be a folder that holds one for each input,
    named after it. A method takes a `Problem`, and returns a list of offsets, any plan that
    `verify` takes, or `None` if it finds none.

    `output` names `.json`, `.csv`, `.md` or `.svg` files to write. The folder `pictures` gets a
    picture for each input, with its plans side by side. Options are those of `solve`, with a
    budget for each input.
    """
    named = _named(sources)
    added = [*(plans or ()), *(methods or ())]
    for name in added:
        if name in RESERVED_METHODS or added.count(name) > 1:
            raise MemplanError("Option", f"there is already a row named {quote(name)}")
    given = {label: _plans_by_input(plan, list(named)) for label, plan in (plans or {}).items()}
    allocators = {name: partial(_allocate, name, each) for name, each in (methods or {}).items()}
    read = [
        *named.values(),
        *option_files(options),
        *(p for by in given.values() for p in by.values()),
    ]
    paths = checked_outputs(output, _WRITERS, read)

    # Every file is read before any input is solved, so that a bad one costs no waiting.
    settings = read_options(**options)
    loaded = {
        name: _read(source, {label: by.get(name) for label, by in given.items()}, settings, format)
        for name, source in named.items()
    }
    drawings = {} if pictures is None else _picture_paths(pictures, list(named))
    check_outputs([*paths, *drawings.values()], read)

    rows: list[ComparisonRow] = []
    interrupted = False
    for name, inputs in loaded.items():
        try:
            more, interrupted = compare_input(name, *inputs, allocators, bool(drawings))
        except KeyboardInterrupt:
            if not rows:
                raise
            more, interrupted = [], True
        except MemplanError as error:
            raise MemplanError(error.code, f"{name}: {error.message}") from None
        rows += more
        if interrupted:
            break
    added += [INPUT_METHOD] * any(row.method == INPUT_METHOD for row in rows)
    comparison = Comparison(tuple(rows), summarise(rows), interrupted, tuple(added))
    texts = {path: _WRITERS[suffix](comparison) for path, suffix in paths.items()}
    if drawings:
        from memplan.analysis.compare.picture import plans_side_by_side

        texts |= {drawings[name]: svg for name, svg in plans_side_by_side(comparison)}
    write_all({path: text.encode(errors="replace") for path, text in texts.items()})
    return comparison


def _named(sources: Source | Sequence[Source]) -> dict[str, Source]:
    """A file goes by its path, and anything else by its place in the list."""
    listed = (
        sources if isinstance(sources, Sequence) and not isinstance(sources, str) else [sources]
    )
    if not listed:
        raise MemplanError("Option", "there is no input to compare")
    for source in listed:
        if isinstance(source, str | os.PathLike) and Path(source).is_dir():
            raise MemplanError(
                "Read", f"{place_of(source)}: this is a folder; name its files, as in FOLDER/*.csv"
            )
    return {
        os.fspath(source) if isinstance(source, str | os.PathLike) else f"#{number}": source
        for number, source in enumerate(listed, start=1)
    }


def _plans_by_input(plan: PlanSource, inputs: list[str]) -> Mapping[str, PlanSource]:
    if isinstance(plan, str | os.PathLike) and Path(plan).is_dir():
        return plans_in(plan, inputs)
    if len(inputs) > 1:
        raise MemplanError(
            "Option",
            f"a plan belongs to one input, but {len(inputs)} are given; "
            "give a folder that holds a plan for each",
        )
    return {inputs[0]: plan}


def _read(
    source: Source, plans: Mapping[str, PlanSource | None], options: Options, format: str | None
) -> tuple[Loaded, Options, dict[str, Plan | None]]:
    """Read an input and its plans. The options that a plan recorded apply to every row."""
    given = {label: as_plan(plan) for label, plan in plans.items() if plan is not None}
    for plan in given.values():
        options = options.over(plan.options)
    keywords = options.given()
    loaded = read_source(source, keywords, format)[0]
    own = {label: prepare_with_plan(loaded, plan, keywords)[1] for label, plan in given.items()}
    return loaded, options, {label: own.get(label) for label in plans}


def _picture_paths(folder: FilePath, inputs: list[str]) -> dict[str, Path]:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = f"cannot be made a folder: {error.strerror}"
        raise MemplanError("Write", f"{place_of(folder)}: {reason}") from None
    names = short_names(inputs).items()
    return {name: Path(folder, f"{short.replace('/', '_')}.svg") for name, short in names}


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
