"""Reads a scenario: inputs, banks, options, a sweep over them, and what is expected."""

from __future__ import annotations

import io
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictStr
from typing_extensions import TypedDict

from memplan.core.bound import Status
from memplan.core.checked import checked, closed
from memplan.core.errors import MemplanError
from memplan.core.fields import SCHEMA, Id, Pattern, Schema, Size, TypedSize
from memplan.core.options import OPTION_TYPES
from memplan.core.units import quote
from memplan.io.option_files import read_options
from memplan.io.text import as_utf8, check_schema, place_of, read_bytes

OPTION_FILES = ("constraints", "scratch")

_MAX_BYTES = 2**24
_CODES = {"banks": "Capacity", "board": "Capacity", "capacity": "Capacity"}
_HOMES = {
    "schema": "above the first table",
    "max_peak": "under [expect]",
    **dict.fromkeys(
        ("alignment", "capacity", "seed", "time_limit", "work_limit", "workers"), "under [options]"
    ),
}

Banks = Annotated[dict[Id, TypedSize], Field(min_length=1)]


_OptionsTable = closed(
    TypedDict("Options", OPTION_TYPES, total=False)  # type: ignore[operator]
)


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Matrix(_Table):
    """Each input is solved for every combination of a board, dimensions and options."""

    board: dict[Id, Banks] = {}
    dim: dict[Pattern, Annotated[list[Size], Field(min_length=1)]] = {}
    options: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    shrink: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}


class Expect(_Table):
    """What is expected of the jobs that `where` selects, or of all."""

    where: dict[str, Any] = {}
    status: Status | None = None
    max_peak: TypedSize | None = None


class Scenario(_Table):
    """Jobs for `memplan batch`. Paths are relative to the scenario's own file."""

    version: Schema = Field(SCHEMA, alias="schema")
    description: StrictStr = ""
    inputs: Annotated[list[Pattern], Field(min_length=1)]
    format: Pattern | None = None
    proof: StrictBool = False
    allow_infeasible: StrictBool = False
    shrink: dict[str, Any] | StrictBool = False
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
