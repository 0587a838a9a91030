"""Reads a scenario, and expands it into a job for each input and each combination of its axes."""

from __future__ import annotations

import io
import itertools
import math
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictStr
from typing_extensions import TypedDict

from memplan.batch.folder import files_in
from memplan.batch.job import LIMITS, Expectation, Job, Settings, absolute, label_of
from memplan.core.bound import Status
from memplan.core.checked import checked, closed, suggestion
from memplan.core.errors import MemplanError
from memplan.core.fields import SCHEMA, Id, Pattern, Schema, Size, TypedSize
from memplan.core.options import OPTION_TYPES, Options, check_options
from memplan.core.units import quote
from memplan.core.verdict import VerdictStatus
from memplan.formats import FORMATS, INPUT_SUFFIXES
from memplan.io.option_files import read_options
from memplan.io.text import as_utf8, check_schema, place_of, read_bytes

MAX_JOBS = 1_000_000
OPTION_FILES = ("constraints", "scratch")

_PLANLESS = ("infeasible", "unknown")
_MAX_BYTES = 2**24
_CODES = {"banks": "Capacity", "board": "Capacity", "capacity": "Capacity"}
_HOMES = {
    "schema": "above the first table",
    **dict.fromkeys(LIMITS, "under [expect]"),
    **dict.fromkeys(
        ("alignment", "capacity", "seed", "time_limit", "work_limit", "workers"), "under [options]"
    ),
}

Banks = Annotated[dict[Id, TypedSize], Field(min_length=1)]


_OptionsTable = closed(
    TypedDict("Options", OPTION_TYPES, total=False)  # type: ignore[operator]
)


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Matrix(_Section):
    """Each input is solved for every combination of a board, dimensions and options."""

    board: dict[Id, Banks] = {}
    dim: dict[Pattern, Annotated[list[Size], Field(min_length=1)]] = {}
    options: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    shrink: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}


class Expect(_Section):
    """What is expected of the jobs that `where` selects, or of all."""

    where: dict[str, Any] = {}
    status: Status | None = None
    verdict: VerdictStatus | None = None
    max_peak: TypedSize | None = None
    max_arena: TypedSize | None = None
    max_moved: TypedSize | None = None


class Scenario(_Section):
    """Jobs for `memplan batch`. Paths are relative to the scenario's own file."""

    version: Schema = Field(SCHEMA, alias="schema")
    description: StrictStr = ""
    inputs: Annotated[list[Pattern], Field(min_length=1)]
    format: Pattern | None = None
    proof: StrictBool = False
    allow_infeasible: StrictBool = False
    shrink: dict[str, Any] | StrictBool = False
    schedule: dict[str, Any] | StrictBool = False
    banks: dict[Id, TypedSize] = {}
    options: _OptionsTable = {}  # type: ignore[valid-type]
    matrix: Matrix = Matrix()
    expect: list[Expect] = []


def read_scenario(path: Path) -> tuple[Scenario, list[Path]]:
    """Read a scenario and the files that its options name. Return it, and their paths."""
    place = place_of(path)
    document = _parse(read_bytes(path, _MAX_BYTES), place)
    check_schema(document, place)
    for key, single in (("inputs", str), ("expect", dict)):
        if isinstance(document.get(key), single):
            document[key] = [document[key]]
    files = []
    options = document.get("options")
    for name in OPTION_FILES if isinstance(options, dict) else ():
        if isinstance(file := document["options"].get(name), str):
            files.append(path.parent / file)
            try:
                document["options"][name] = getattr(read_options(**{name: files[-1]}), name)
            except MemplanError as error:
                raise MemplanError(error.code, f"{place}: {error.message}") from None
    scenario = checked(Scenario, document, place, codes=_CODES)
    _refuse_stray_keys(scenario, place)
    return scenario, files


def scenario_schema() -> dict[str, Any]:
    """Return a scenario's JSON Schema, with the short forms that `read_scenario` also takes."""
    schema = Scenario.model_json_schema()
    keys, options = schema["properties"], schema["$defs"]["Options"]["properties"]
    for key in ("inputs", "expect"):
        keys[key] = {"anyOf": [keys[key], keys[key]["items"]]}
    for name in OPTION_FILES:
        options[name] = {"anyOf": [options[name], {"type": "string"}]}
    return schema


def _refuse_stray_keys(scenario: Scenario, place: str) -> None:
    """Refuse a bank named like an option: in TOML a misplaced key joins the table above it."""
    for banks in (scenario.banks, *scenario.matrix.board.values()):
        for name in banks:
            if home := _HOMES.get(name):
                raise MemplanError(
                    "Schema", f"{place}: {quote(name)} stands among the banks; move it {home}"
                )


def _parse(data: bytes, place: str) -> dict[str, Any]:
    text = io.StringIO(as_utf8(data, place).decode(), newline=None).read()  # any line ends
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise MemplanError("Syntax", f"{place}: not valid TOML: it is nested too deeply") from None
    except ValueError as error:
        reason = str(error).replace("Cannot overwrite a value", "a key is given twice")
        code = "Schema" if "twice" in reason or "Duplicate" in reason else "Syntax"
        if line := re.search(r"at line (\d+)", reason):
            shown = quote(text.split("\n")[int(line[1]) - 1].strip(" \t"))
            reason += f", in {shown}"
        raise MemplanError(code, f"{place}: not valid TOML: {reason}") from None


class _AxisValue(NamedTuple):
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
        request = request.running("shrink", own, place)
    if scenario.schedule is not False:
        own = scenario.schedule if isinstance(scenario.schedule, dict) else {}
        request = request.running("schedule", own, place)
    variants = []
    for points in itertools.product(*axes.values()):
        labels = {axis: point.label for axis, point in zip(axes, points, strict=True)}
        options, asked = base, request
        for point in points:
            options = point.options.over(options.given())
            asked = asked._replace(own={**asked.own, **point.shrink})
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


def _axes(scenario: Scenario, place: str) -> dict[str, list[_AxisValue]]:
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
    axes: dict[str, list[_AxisValue]] = {}
    for name, points in found:
        where = f"{place}: matrix: {quote(name)}"
        if name in axes or name == "input":
            raise MemplanError("Scenario", f"{where} is the name of another axis")
        if any(isinstance(value, dict | list) for value, _ in points):
            raise MemplanError("Scenario", f"{where} must list numbers, text or Booleans")
        axes[name] = [
            _axis_value(
                name, value, check_options(options, f"{place}: matrix"), name in matrix.shrink
            )
            for value, options in points
        ]
        if len({point.label for point in axes[name]}) < len(points):
            raise MemplanError("Scenario", f"{where} lists a value twice")
    return axes


def _axis_value(axis: str, written: object, options: Options, of_shrink: bool) -> _AxisValue:
    """A size that is written as `64KiB` is a number in the summary and in a picture."""
    value = getattr(options, axis) if axis in options.named - {"dim", "bank"} else written
    shrink = {axis: written} if of_shrink else {}
    return _AxisValue(label_of(written), "inf" if value == math.inf else value, options, shrink)


def _selector(
    expect: Expect, axes: Mapping[str, list[_AxisValue]], path: Path
) -> dict[str, set[str]]:
    where = f"{place_of(path)}: expect"
    limited = any(getattr(expect, name) is not None for name in LIMITS)
    if not (expect.status or expect.verdict or limited):
        raise MemplanError("Scenario", f"{where} needs a status, a verdict or a limit")
    if expect.status in _PLANLESS and limited:
        raise MemplanError("Scenario", f"{where}: a job that is {expect.status} has no figures")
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
    if expect.status in _PLANLESS:
        return Expectation(expect.status, verdict=expect.verdict)
    if earlier.status in _PLANLESS or expect.verdict not in (None, "runs"):
        earlier = Expectation()
    return earlier._replace(**expect.model_dump(exclude={"where"}, exclude_none=True))
