"""The field types that documents and options share. They load pydantic only when it asks."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from memplan.core.limits import (
    MAX_ACCESSES,
    MAX_ALIGNMENT,
    MAX_ID_LENGTH,
    MAX_SIZE,
    MAX_TIME,
    MAX_WEIGHT,
)
from memplan.core.units import parse_bytes, parse_whole, span

_EXACT_FLOATS = 2**53


@dataclass(frozen=True)
class Whole:
    """Marks an int that may also come as text or as `4096.0`, but never as a Boolean."""

    low: int = -(2**62)
    high: int = 2**62
    parse: Callable[[str], int] = parse_whole

    def convert(self, value: Any) -> int:
        """The int, or a ValueError whose text completes a sentence about the value."""
        if isinstance(value, str):
            number = self.parse(value)
        elif isinstance(value, float) and value.is_integer():
            number = int(value)
            if _EXACT_FLOATS <= number <= self.high:
                raise ValueError("may be rounded; write all of its digits")
        elif isinstance(value, bool) or not hasattr(value, "__index__"):
            raise ValueError("is not a whole number")
        else:
            try:
                number = operator.index(value)
            except TypeError:
                raise ValueError("is not a whole number") from None
        if not self.low <= number <= self.high:
            raise ValueError(f"must be {span(self.low, self.high)}")
        return number

    def __get_pydantic_core_schema__(self, *_: Any) -> Any:
        from pydantic_core import core_schema

        # A plain int never leaves pydantic's compiled code, which a million rows need.
        plain = core_schema.int_schema(strict=True, ge=self.low, le=self.high)
        other = core_schema.no_info_plain_validator_function(self.convert)
        return core_schema.union_schema(
            [(plain, PLAIN_BRANCH), (other, CONVERTED_BRANCH)], mode="left_to_right"
        )

    def __get_pydantic_json_schema__(self, *_: Any) -> dict[str, Any]:
        number = {"type": "integer", "minimum": self.low, "maximum": self.high}
        pattern = "^[0-9]" if self.parse is parse_bytes else "^[0-9]+$"
        return {"anyOf": [number, {"type": "string", "pattern": pattern}]}


@dataclass(frozen=True)
class NonEmpty:
    """Marks a text of one character or more."""

    longest: int | None = None

    def __get_pydantic_core_schema__(self, *_: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.str_schema(strict=True, min_length=1, max_length=self.longest)


class Strict:
    """Marks a value that must have its type already: neither 1 nor "yes" is true."""

    def __get_pydantic_core_schema__(self, kind: Any, handler: Any) -> Any:
        return handler(kind) | {"strict": True}


# How the two branches of a Whole show in the location of a pydantic error.
PLAIN_BRANCH = "<plain>"
CONVERTED_BRANCH = "<converted>"

SCHEMA = 1
SIZE = Whole(0, MAX_SIZE)
TIME = Whole(0, MAX_TIME)
ALIGNMENT = Whole(1, MAX_ALIGNMENT)
ACCESSES = Whole(0, MAX_ACCESSES)

Integer = Annotated[int, Whole()]
Schema = Annotated[int, Whole(SCHEMA, SCHEMA)]
Count = Annotated[int, Whole(0)]
Size = Annotated[int, SIZE]
Time = Annotated[int, TIME]
Alignment = Annotated[int, ALIGNMENT]
Weight = Annotated[int, Whole(1, MAX_WEIGHT)]
Cost = Annotated[int, Whole(0, MAX_WEIGHT)]
Accesses = Annotated[int, ACCESSES]
TypedSize = Annotated[int, Whole(0, MAX_SIZE, parse_bytes)]  # may be `256KiB`
TypedAlignment = Annotated[int, Whole(1, MAX_ALIGNMENT, parse_bytes)]
Id = Annotated[str, NonEmpty(MAX_ID_LENGTH)]
Pattern = Annotated[str, NonEmpty()]
Flag = Annotated[bool, Strict()]
