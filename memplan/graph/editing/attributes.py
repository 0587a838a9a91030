"""A step's attributes as JSON values, which is how they are saved and compared."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from memplan.graph.editing.item_checks import ItemError
from memplan.graph.items import Step


def _jsonable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not a JSON value")


def _whole_if_possible(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


# JSON has no infinity, so one becomes the text "Infinity".
_ENCODER = json.JSONEncoder(default=_jsonable)
_DECODER = json.JSONDecoder(parse_constant=str)
_KEY_DECODER = json.JSONDecoder(parse_constant=str, parse_float=_whole_if_possible)
_KEY_ENCODER = json.JSONEncoder(sort_keys=True)


def _encoded(step: Step) -> str:
    if not isinstance(step.attributes, Mapping):
        raise ItemError("Schema", step, "needs its attributes as a dict")
    try:
        return _ENCODER.encode(step.attributes)
    except (TypeError, ValueError, RecursionError) as error:
        raise ItemError("Schema", step, f"has attributes that cannot be saved: {error}") from None


def plain_attributes(step: Step) -> dict[str, Any]:
    """A deep copy of the step's attributes, made of JSON's types."""
    return {} if step.attributes == {} else dict(_DECODER.decode(_encoded(step)))


def attributes_key(step: Step) -> str:
    """Text by which to compare attributes. It ignores the order of keys, and takes 2.0 as 2."""
    return (
        "{}" if step.attributes == {} else _KEY_ENCODER.encode(_KEY_DECODER.decode(_encoded(step)))
    )
