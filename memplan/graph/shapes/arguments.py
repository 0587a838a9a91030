"""Reading a rule's inputs and attributes. What does not fit raises `ValueError`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from memplan.graph.items import Tensor
from memplan.graph.sizes import Shape

Output = tuple[Sequence[int | str], str | None]
"""A shape and a dtype."""


def spelling(name: str) -> str:
    return name.lower().replace("_", "")


def shapes_of(inputs: Sequence[Tensor], least: int, most: int | None = None) -> list[Shape]:
    if len(inputs) < least:
        raise ValueError(f"it needs at least {least} input{'s' * (least > 1)}")
    if most is not None and len(inputs) > most:
        raise ValueError(f"it takes at most {most} input{'s' * (most > 1)}")
    return [tensor.shape or () for tensor in inputs]


def number(dimension: int | str) -> int:
    if isinstance(dimension, str):
        raise ValueError(f"it must compute with the dimension {dimension!r}, so that needs a value")
    return dimension


def same(one: int | str, other: int | str, what: str) -> int | str:
    """Return the dimension if the two are equal. A named one equals only the same name."""
    if one != other:
        raise ValueError(f"{what} differ: {one!r} and {other!r}")
    return one


def axis_in(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"the axis {axis} is outside {rank} dimensions")
    return axis % rank


class Attributes:
    """A step's attributes. Each getter takes the names that one attribute goes by."""

    def __init__(self, attributes: Mapping[str, Any]) -> None:
        self._values = {spelling(key): value for key, value in attributes.items()}
        self._unread = {spelling(key): key for key in attributes}

    def get(self, *names: str) -> Any:
        given = [name for name in names if self._values.get(spelling(name)) is not None]
        for name in names:
            self._unread.pop(spelling(name), None)
        if len(given) > 1:
            raise ValueError(f"the attributes {given[0]!r} and {given[1]!r} say the same thing")
        return self._values[spelling(given[0])] if given else None

    def flag(self, *names: str) -> bool:
        value = self.get(*names)
        if value not in (None, False, True):
            raise ValueError(f"the attribute {names[0]!r} must be true or false, not {value!r}")
        return bool(value)

    def integer(self, *names: str, default: int | None = None) -> int:
        value = self.get(*names)
        value = default if value is None else value
        if type(value) is not int:
            raise ValueError(f"it needs a whole number as the attribute {names[0]!r}")
        return value

    def integers(self, *names: str, repeat: int = 1) -> list[int] | None:
        """Read a list of whole numbers. A lone number stands for `repeat` of them."""
        value = self.get(*names)
        if value is None:
            return None
        values = list(value) if isinstance(value, list | tuple) else [value] * repeat
        if any(type(each) is not int for each in values):
            raise ValueError(f"the attribute {names[0]!r} must be whole numbers, not {value!r}")
        return values

    def choice(self, *names: str, among: Mapping[str, str], default: str) -> str:
        """Read one of several words. `among` maps each spelling, in upper case, to its meaning."""
        value = self.get(*names)
        if value is None:
            return default
        if str(value).upper() not in among:
            raise ValueError(f"the attribute {names[0]!r} must be one of {', '.join(among)}")
        return among[str(value).upper()]

    def refuse_others(self) -> None:
        """Raise for any attribute not read so far, as a misspelt one would give a wrong size."""
        unread = [key for name, key in self._unread.items() if name not in _HARMLESS]
        if unread:
            raise ValueError(f"its rule does not know the attribute {unread[0]!r}")


_HARMLESS = {"dtype", "activation", "countincludepad", "storageorder"}
