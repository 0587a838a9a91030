"""Validation by pydantic, with its errors told as one MemplanError.

pydantic takes longer to load than a small solve does, so it is loaded by the first check.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar, cast

from memplan.core.errors import MemplanError
from memplan.core.fields import CONVERTED_BRANCH, PLAIN_BRANCH
from memplan.core.limits import MAX_ID_LENGTH
from memplan.core.units import quote

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError
    from pydantic_core import ErrorDetails

T = TypeVar("T")
Steps = tuple[int | str, ...]

_CHUNK = 4096
_MOST_COMPARED = 10_000  # words, so that an error about a huge input still comes at once
_COMPLAINTS = {
    "dict_type": "must be an object",
    "model_type": "must be an object",
    "list_type": "must be a list",
    "tuple_type": "must be a list",
    "sequence_str": "must be a list",
    "is_instance_of": "must be a list",
    "string_type": "must be text, in quotes",
    "string_too_short": "must not be empty",
    "string_too_long": f"is longer than {MAX_ID_LENGTH:,} characters",
    "bool_type": "must be true or false",
}


def closed(kind: type[T]) -> type[T]:
    """Make an unknown key an error in this TypedDict."""
    kind.__pydantic_config__ = {"extra": "forbid"}  # type: ignore[attr-defined]
    return kind


def checked(
    kind: type[T],
    value: object,
    place: str,
    *,
    codes: Mapping[str, str] | None = None,
    default_code: str = "Schema",
) -> T:
    """Validate `value` as `kind`. `codes` gives the error code for a bad value under each key."""
    from pydantic import ValidationError

    try:
        return cast(T, adapter(cast(Any, kind)).validate_python(value))
    except ValidationError as error:
        raise _explain(error, kind, value, f"{place}: ", codes or {}, default_code) from None


def checked_rows(
    kind: type[T], rows: Sequence[object], place: str, key: str, codes: Mapping[str, str]
) -> Iterator[list[T]]:
    """Validate the list under `key` in chunks, so that no second copy of it is ever whole."""
    from pydantic import ValidationError

    chunks = adapter(list[kind])  # type: ignore[valid-type]
    for start in range(0, len(rows), _CHUNK):
        chunk = rows[start : start + _CHUNK]
        try:
            yield chunks.validate_python(chunk)
        except ValidationError as error:
            index = cast(int, error.errors()[0]["loc"][0])
            try:
                adapter(cast(Any, kind)).validate_python(chunk[index])
            except ValidationError as alone:
                error = alone
            above = (key, start + index)
            raise _explain(
                error, kind, chunk[index], f"{place}: ", codes, "Schema", above
            ) from None


@cache
def adapter(kind: Any) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def suggestion(word: str, known: Iterable[str]) -> str:
    """`; did you mean 'x'?` if a known word is close, and nothing otherwise."""
    import difflib

    by_lower_case = {each.lower(): each for each in islice(known, _MOST_COMPARED)}
    close = difflib.get_close_matches(word.lower()[:MAX_ID_LENGTH], by_lower_case, n=1)
    return f"; did you mean {quote(by_lower_case[close[0]])}?" if close else ""


def _explain(
    error: ValidationError,
    kind: Any,
    value: object,
    prefix: str,
    codes: Mapping[str, str],
    default_code: str,
    above: Steps = (),
) -> MemplanError:
    faults = [each for each in error.errors(include_url=False) if PLAIN_BRANCH not in each["loc"]]
    # A misspelt key also shows as a missing one, and the misspelling is the cause.
    fault = next((each for each in faults if each["type"] == "extra_forbidden"), faults[0])
    steps = _steps_into(value, fault)
    code = default_code
    if fault["type"] == "extra_forbidden":
        *parents, key = steps
        steps = tuple(parents)
        known = _known_keys(adapter(kind).json_schema(), steps)
        hint = suggestion(str(key), known) or f"; the keys are {', '.join(known)}"
        complaint = f"unknown key {quote(key)}{hint}"
    elif fault["type"] == "missing":
        complaint = f"the key {quote(fault['loc'][-1])} is missing"
    else:
        keys = (codes[step] for step in reversed(steps) if isinstance(step, str) and step in codes)
        code = next(keys, default_code)
        complaint = f"{shown(fault['input'])} {_complaint(fault)}"
    where = _json_path(above + steps) + _item_id(value, steps)
    return MemplanError(code, f"{prefix}{where}{': ' if where else ''}{complaint}")


def _steps_into(value: Any, fault: ErrorDetails) -> Steps:
    """The fault's location, less the names that pydantic gives to the branches of a union."""
    steps: list[int | str] = []
    for step in fault["loc"]:
        in_object = isinstance(value, Mapping) and step in value
        in_list = isinstance(value, list | tuple) and isinstance(step, int) and step < len(value)
        if step != CONVERTED_BRANCH and (in_object or in_list):
            steps.append(step)
            value = value[step]
    return tuple(steps)


def _complaint(fault: ErrorDetails) -> str:
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    reworded = fault["msg"].replace("Input should", "must")
    return _COMPLAINTS.get(fault["type"], reworded if reworded != fault["msg"] else f"({reworded})")


def shown(value: object) -> str:
    """A value as a message about a JSON document shows it."""
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, Mapping | list | tuple):
        return "the object" if isinstance(value, Mapping) else "the list"
    return quote(value)


def _json_path(steps: Steps) -> str:
    parts = (
        f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{quote(step)}]"
        for step in steps
    )
    return "".join(parts).removeprefix(".")


def _item_id(value: Any, steps: Steps) -> str:
    """Names the innermost item along the path that has an id, or that is about a buffer."""
    items = [value]
    for step in steps:
        items.append(items[-1][step])
    for item in reversed(items):
        for key in ("id", "buffer"):
            if isinstance(item, Mapping) and isinstance(item.get(key), str) and item[key]:
                return f" ({key} {quote(item[key])})"
    return ""


def _known_keys(schema: dict[str, Any], steps: Steps) -> list[str]:
    def resolve(node: dict[str, Any]) -> dict[str, Any]:
        if "anyOf" in node:
            return resolve(node["anyOf"][0])
        return schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    node = resolve(schema)
    for step in steps:
        listed = node.get("properties", {}).get(step)
        node = resolve(listed or node.get("items") or node.get("additionalProperties") or {})
    return list(node.get("properties", ()))
