"""Compare memplan with heuristics, and with the user's own plans and allocators."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from memplan.analysis.compare.methods import (
    INPUT_METHOD,
    RESERVED_METHODS,
    GivenPlan,
    compare_input,
)
from memplan.analysis.compare.picture import comparison_chart, plans_side_by_side
from memplan.analysis.compare.result import OWN_METHOD, Comparison, ComparisonRow, summarise
from memplan.analysis.compare.text import comparison_csv, comparison_markdown, short_names
from memplan.analysis.documents import to_json
from memplan.core.budget import Budget
from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.options import Options, SolveOptions, as_flags
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.units import quote
from memplan.graph import Graph
from memplan.io.option_files import read_options
from memplan.io.output import check_outputs, checked_outputs, write_all
from memplan.io.text import FilePath, place_of
from memplan.loading import Source, option_files, read_source
from memplan.stored_plans import PlanSource, as_plan, own_options, prepare_with_plan

Method = Callable[[Problem], PlanSource | Sequence[int] | None]
_Input = tuple[Problem | Graph, Options, dict[str, GivenPlan]]

_PLAN_ENDINGS = (".json", ".csv", ".plan.json", ".plan.csv")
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
    methods: Mapping[str, Method] | None = None,
    output: FilePath | Sequence[FilePath] = (),
    format: str | None = None,
    pictures: FilePath | None = None,
    **options: Unpack[SolveOptions],
) -> Comparison:
    """Set common heuristics beside memplan's plan, for one input or a list of them.

    Args:
        sources: Anything that `solve` takes, or a list of such inputs.
        plans: More rows, by name: a plan, or a folder with one for each input, named after it.
        methods: More rows, by name: a function that takes a `Problem`, and returns a list of
            offsets, any plan that `verify` takes, or `None` if it finds none.
        output: The `.json`, `.csv`, `.md` or `.svg` files to write.
        format: What the inputs are, if their names and keys do not say.
        pictures: A folder that gets a picture for each input, with its plans side by side.
        **options: Those of `solve`. The time limit is for each input, and the work limit for all.

    Returns:
        A row for each input and method, and a summary of each method. A model that cannot load, or
        a plan that is invalid, or is in a folder and cannot be read, is a row that says why.
        Ctrl-C returns the rows so far.

    Raises:
        MemplanError: If an input, an option or an output is bad.
    """
    named = _named(sources)
    added = [*(plans or ()), *(methods or ())]
    for name in added:
        if name in RESERVED_METHODS or added.count(name) > 1:
            raise MemplanError("Option", f"there is already a row named {quote(name)}")
    given = {label: _plans_by_input(plan, list(named)) for label, plan in (plans or {}).items()}
    folders = {label for label, plan in (plans or {}).items() if _is_folder(plan)}
    allocators = {name: partial(_allocate, name, each) for name, each in (methods or {}).items()}
    read = [
        *named.values(),
        *option_files(options),
        *(p for by in given.values() for p in by.values()),
    ]
    paths = checked_outputs(output, _WRITERS, read)

    # Every file is read before any input is solved, so that a bad one costs no waiting.
    settings = read_options(**options)
    loaded: dict[str, _Input | MemplanError] = {}
    for name, source in named.items():
        own = {label: by_input.get(name) for label, by_input in given.items()}
        try:
            loaded[name] = _read(source, own, folders, settings, format)
        except MemplanError as error:
            if error.code != "CannotRun":
                raise
            loaded[name] = error
    drawings = {} if pictures is None else _picture_paths(pictures, list(named))
    check_outputs([*paths, *drawings.values()], read)

    rows: list[ComparisonRow] = []
    budget = Budget(None, settings.work_limit)
    for done, (name, inputs) in enumerate(loaded.items()):
        share = budget.share(1 / (len(loaded) - done))
        try:
            if isinstance(inputs, MemplanError):
                raise inputs
            rows += compare_input(name, *inputs, allocators, share, bool(drawings))
        except KeyboardInterrupt:
            if not rows:
                raise
            budget.interrupt()
        except MemplanError as error:
            reason = error.message.removeprefix(f"{place_of(name)}: ")
            if error.code != "CannotRun":
                raise MemplanError(error.code, f"{name}: {reason}") from None
            rows.append(ComparisonRow(name, OWN_METHOD, "infeasible", None, 0, None, reason=reason))
        if budget.interrupted:
            break
    unasked = (row.method for row in rows if row.method not in RESERVED_METHODS - {INPUT_METHOD})
    added = list(dict.fromkeys([*added, *unasked]))
    comparison = Comparison(tuple(rows), summarise(rows), budget.interrupted, tuple(added))
    texts = {path: _WRITERS[suffix](comparison) for path, suffix in paths.items()}
    if drawings:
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
        if isinstance(source, str | os.PathLike) and _is_folder(source):
            raise MemplanError(
                "Read", f"{place_of(source)}: this is a folder; name its files, as in FOLDER/*.csv"
            )
    return {
        os.fspath(source) if isinstance(source, str | os.PathLike) else f"#{number}": source
        for number, source in enumerate(listed, start=1)
    }


def _is_folder(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and os.path.isdir(given)  # noqa: PTH112 (never raises)


def _plans_by_input(plan: PlanSource, inputs: list[str]) -> Mapping[str, PlanSource]:
    if isinstance(plan, str | os.PathLike) and _is_folder(plan):
        return _plans_in(plan, inputs)
    if len(inputs) > 1:
        raise MemplanError(
            "Option",
            f"a plan belongs to one input, but {len(inputs)} are given; "
            "give a folder that holds a plan for each",
        )
    return {inputs[0]: plan}


def _plans_in(folder: FilePath, inputs: Sequence[str]) -> dict[str, Path]:
    """Map each input to its plan, which has the input's name with another ending.

    The folder may repeat the inputs' subfolders, and may hold the inputs themselves.
    """
    paths = [Path(os.path.abspath(each)) for each in inputs]  # noqa: PTH100 (links keep their names)
    root = Path(os.path.commonpath([path.parent for path in paths]))
    taken = {path.resolve() for path in paths}
    found: dict[str, Path] = {}
    for name, path in zip(inputs, paths, strict=True):
        nested = _named_after(path, Path(folder, path.parent.relative_to(root)), taken)
        matches = nested or _named_after(path, Path(folder), taken)
        if len(matches) > 1:
            listed = " and ".join(map(place_of, matches))
            raise MemplanError("Option", f"{listed} could each be the plan for {place_of(name)}")
        if matches and matches[0] in found.values():
            raise MemplanError(
                "Option",
                f"{place_of(matches[0])} could be the plan for several inputs; give each plan its "
                f"input's subfolder and whole name, such as {place_of(path.name + '.json')}",
            )
        if matches:
            found[name] = matches[0]
    if not found:
        raise MemplanError(
            "Option",
            f"{place_of(folder)}: holds no plan for any input; the plan for "
            f"{place_of(paths[0].name)} would be {place_of(paths[0].stem)}.json or .csv in it",
        )
    return found


def _named_after(source: Path, folder: Path, inputs: set[Path]) -> list[Path]:
    names = [
        stem + ending
        for stem in dict.fromkeys([source.stem, source.name])
        for ending in _PLAN_ENDINGS
    ]
    paths = (folder / name for name in names)
    return [path for path in paths if path.is_file() and path.resolve() not in inputs]


def _read(
    source: Source,
    plans: Mapping[str, PlanSource | None],
    from_folders: Collection[str],
    options: Options,
    format: str | None,
) -> _Input:
    """Read an input and its plans. The options that a plan recorded apply to every row.

    A folder's plan that cannot be used costs only its own row.
    """
    given: dict[str, GivenPlan] = dict.fromkeys(plans)
    loaded: Problem | Graph | None = None
    for label, plan in plans.items():
        if plan is None:
            continue
        try:
            stated = as_plan(plan)
            joined = options.over(stated.options)
            again = loaded
            if again is None or joined != options:
                again = read_source(source, joined.given(), format)[0]
            prepared, given[label] = prepare_with_plan(again, stated, joined.given())
            if stated.options:
                _ = prepared.shaped  # raises if they do not suit the input
            if own := own_options(stated, options.given()):
                message = f"every row is under {as_flags(own)}, as the plan {label} records"
                warnings.warn(message, MemplanWarning, stacklevel=3)
            loaded, options = again, joined
        except MemplanError as error:
            if label not in from_folders:
                raise
            given[label] = error
    if loaded is None:
        loaded = read_source(source, options.given(), format)[0]
    return loaded, options, given


def _picture_paths(folder: FilePath, inputs: list[str]) -> dict[str, Path]:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = f"cannot be made a folder: {error.strerror}"
        raise MemplanError("Write", f"{place_of(folder)}: {reason}") from None
    names = short_names(inputs).items()
    return {name: Path(folder, f"{short.replace('/', '_')}.svg") for name, short in names}


def _allocate(name: str, allocator: Method, problem: Problem) -> Plan | None:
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
