"""What `arena` finds: the memory that TFLite Micro needs for models as they are."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class ModelArena:
    """The bytes that one model needs in an arena of its own."""

    input: str
    head: int  # `tensors` + `scratch`
    tail: int  # the sum of `tail_parts`
    arena: int  # the least size at which the runtime can set the model up
    tensors: int
    scratch: int  # what the kernels' scratch adds to the tensors
    tail_parts: Mapping[str, int]  # the runtime's structures and the variables, by purpose
    set_up: int  # the most that is in use while the runtime sets the model up
    flash: int  # the size of the model itself
    planned: bool  # whether the model holds an offline plan
    without_rule: tuple[str, ...]  # the operators whose share is left out
    warnings: tuple[str, ...]  # why the figure may not be enough to run the model


@dataclass(frozen=True)
class Arena:
    """The arena that these models need if they share one, and are set up in this order."""

    target: str
    models: tuple[ModelArena, ...]
    arena: int
    capacity: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def fits(self) -> bool:
        return self.capacity is None or self.arena <= self.capacity
