"""Expands a scenario into one job for each input and each combination in its matrix."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from memplan.batch.files import absolute, files_in
from memplan.batch.job import Expectation, Job, Settings, label_of
from memplan.batch.scenario_toml import Expect, Scenario
from memplan.core.checked import suggestion
from memplan.core.errors import MemplanError
from memplan.core.options import Options, check_options
from memplan.core.units import quote
from memplan.formats import FORMATS, INPUT_SUFFIXES
from memplan.io.text import place_of

MAX_JOBS = 1_000_000


class _Point(NamedTuple):
    """One value on an axis of the matrix."""

    label: str
    value: object
    options: Options
    shrink: Mapping[str, Any]


def scenario_jobs(scenario: Scenario, path: Path, given: Settings) -> list[Job]:
    """List the jobs. What is `given` overrides the scenario, and its matrix overrides both."""
    place = place_of(path)
    base = given.options.over(_own_options(scenario, place))
    axes = _axes(scenario, place)
    inputs = list(_inputs(scenario, path))
    if len(inputs) * math.prod(map(len, axes.values())) > MAX_JOBS:
        raise MemplanError("Scenario", f"{place}: it makes more than {MAX_JOBS:,} jobs")
    request = given.request._replace(
        proof=given.request.proof or scenario.proof,
        allow_infeasible=given.request.allow_infeasible or scenario.allow_infeasible,
    )
    if scenario.shrink is not False or scenario.matrix.shrink:
        own = scenario.shrink if isinstance(scenario.shrink, dict) else {}
        request = request._replace(shrink={**own, **(request.shrink or {})})
    variants = []
    for points in itertools.product(*axes.values()):
        labels = {axis: point.label for axis, point in zip(axes, points, strict=True)}
        options, asked = base, request
        for point in points:
            options = point.options.over(options.given())
            if asked.shrink is not None:
                asked = asked._replace(shrink={**asked.shrink, **point.shrink})
        if options.capacity is not None and options.bank:
            raise MemplanError("Option", f"{place}: give a capacity or banks, not both")
        values = {axis: point.value for axis, point in zip(axes, points, strict=True)}
        asked = asked.checked(options, place)
        variants.append((labels, Settings(options, given.format or scenario.format, asked, values)))

    rules = [(_selector(each, axes, path), each) for each in scenario.expect]
    unused = dict.fromkeys(range(len(rules)))
    jobs = []
    for (file, depth), (labels, settings) in itertools.product(inputs, variants):
        facts = {**labels, "input": absolute(file)}
        expectation = None
        for index, (selector, expect) in enumerate(rules):
            if all(facts[key] in wanted for key, wanted in selector.items()):
                unused.pop(index, None)
                expectation = _amended(expectation or Expectation(), expect)
        variant = "".join(f",{axis}={label}" for axis, label in labels.items())
        jobs.append(Job(file, settings, depth, str(path), variant, expectation))
    for index in unused:
        raise MemplanError("Scenario", f"{place}: expect[{index}].where selects no job")
    return jobs


def _own_options(scenario: Scenario, place: str) -> dict[str, Any]:
    if scenario.format is not None and scenario.format.lower() not in FORMATS:
        kinds = ", ".join(FORMATS)
        raise MemplanError("Format", f"{place}: format: {quote(scenario.format)} is not in {kinds}")
    options = check_options(scenario.options, f"{place}: options").given()
    if scenario.banks and options.get("bank"):
        raise MemplanError("Scenario", f"{place}: give banks or options.bank, not both")
    return options | ({"bank": scenario.banks} if scenario.banks else {})


def _inputs(scenario: Scenario, path: Path) -> Iterator[tuple[str, int]]:
    for index, text in enumerate(scenario.inputs):
        entry = _beside(path, text)
        where = f"{place_of(path)}: inputs[{index}]: {quote(text)}"
        if os.path.isdir(entry):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
            if not (files := list(files_in(entry, INPUT_SUFFIXES))):
                raise MemplanError("Read", f"{where} is a folder with no input in it")
            yield from files
        elif not os.path.isfile(entry):  # noqa: PTH113
            raise MemplanError("Read", f"{where} does not exist; paths start at the scenario")
        elif entry.suffix.lower() == ".toml":
            raise MemplanError("Scenario", f"{where} is a scenario, which cannot be an input")
        else:
            yield str(entry), 1


def _beside(scenario: Path, text: str) -> Path:
    """Resolve a path in a scenario, shortening `a/../b` to `b` unless a link makes them differ."""
    joined = scenario.parent / text
    short = Path(os.path.normpath(joined))
    same = "\0" not in text and os.path.realpath(short) == os.path.realpath(joined)
    return short if same else joined


def _axes(scenario: Scenario, place: str) -> dict[str, list[_Point]]:
    matrix = scenario.matrix
    found: list[tuple[str, list[tuple[Any, Mapping[str, Any]]]]] = []
    if matrix.board:
        found.append(("board", [(name, {"bank": banks}) for name, banks in matrix.board.items()]))
    for name, values in matrix.dim.items():
        found.append((name, [(value, {"dim": {name: value}}) for value in values]))
    for name, choices in matrix.options.items():
        found.append((name, [(value, {name: value}) for value in choices]))
    for name, choices in matrix.shrink.items():
        found.append((name, [(value, {}) for value in choices]))
    axes: dict[str, list[_Point]] = {}
    for name, points in found:
        where = f"{place}: matrix: {quote(name)}"
        if name in axes or name == "input":
            raise MemplanError("Scenario", f"{where} is the name of another axis")
        if any(isinstance(value, dict | list) for value, _ in points):
            raise MemplanError("Scenario", f"{where} must list numbers, text or Booleans")
        axes[name] = [
            _point(name, value, check_options(options, f"{place}: matrix"), name in matrix.shrink)
            for value, options in points
        ]
        if len({point.label for point in axes[name]}) < len(points):
            raise MemplanError("Scenario", f"{where} lists a value twice")
    return axes


def _point(axis: str, written: object, options: Options, of_shrink: bool) -> _Point:
    """A size that is written as `64KiB` is a number in the summary and in a picture."""
    value = getattr(options, axis) if axis in options.named - {"dim", "bank"} else written
    shrink = {axis: written} if of_shrink else {}
    return _Point(label_of(written), "inf" if value == math.inf else value, options, shrink)


def _selector(expect: Expect, axes: Mapping[str, list[_Point]], path: Path) -> dict[str, set[str]]:
    where = f"{place_of(path)}: expect"
    if expect.status is None and expect.max_peak is None:
        raise MemplanError("Scenario", f"{where} needs a status or a max_peak")
    if expect.status in ("infeasible", "unknown") and expect.max_peak is not None:
        raise MemplanError("Scenario", f"{where}: a job that is {expect.status} has no peak")
    selector = {}
    for key, value in expect.where.items():
        labels = [label_of(each) for each in (value if isinstance(value, list) else [value])]
        if key == "input":
            selector[key] = {absolute(_beside(path, label)) for label in labels}
            continue
        if key not in axes:
            known = ["input", *axes]
            hint = suggestion(key, known) or f"; the keys are {', '.join(known)}"
            raise MemplanError("Scenario", f"{where}.where: unknown key {quote(key)}{hint}")
        selector[key] = set(labels)
        for label in sorted(selector[key] - {point.label for point in axes[key]}):
            raise MemplanError("Scenario", f"{where}.where: the matrix has no {key} {quote(label)}")
    return selector


def _amended(earlier: Expectation, expect: Expect) -> Expectation:
    """Apply a later expectation, which replaces what it states and whatever contradicts that."""
    planless = ("infeasible", "unknown")
    if expect.status in planless:
        return Expectation(expect.status)
    return Expectation(
        expect.status or (None if earlier.status in planless else earlier.status),
        earlier.max_peak if expect.max_peak is None else expect.max_peak,
    )
