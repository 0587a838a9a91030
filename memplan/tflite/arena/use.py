"""The whole arena that firmware must give the runtime: head, tail, and what set-up borrows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from memplan.tflite.arena.allocator import VARIABLES, Allocator, variable_table
from memplan.tflite.arena.sizes import rounded
from memplan.tflite.file.records import ARENA_ALIGNMENT, ModelFile
from memplan.tflite.targets.target import Target


@dataclass(frozen=True)
class ArenaUse:
    """Where an arena's bytes go. Only `head` depends on where tensors and scratch are placed."""

    head: int
    tail_parts: Mapping[str, int]  # bytes by purpose, in words for the user
    set_up: int  # the most that is in use at once before the head is laid out
    without_rule: tuple[str, ...]  # the ids of the operators whose share is left out
    notes: tuple[str, ...] = ()  # what the figure leaves out, in sentences for the user

    @property
    def tail(self) -> int:
        return sum(self.tail_parts.values())

    @property
    def variables(self) -> int:
        """The part of the tail that holds the model's state."""
        return self.tail_parts.get(VARIABLES, 0)

    @property
    def arena(self) -> int:
        """The least size, aligned to 16, at which `AllocateTensors` succeeds."""
        return rounded(max(self.head + self.tail, self.set_up))

    def with_head(self, head: int) -> ArenaUse:
        return replace(self, head=head)

    def largest_head(self, capacity: int) -> int | None:
        """The largest head with which the arena is within the capacity; `None` if none is."""
        room = capacity // ARENA_ALIGNMENT * ARENA_ALIGNMENT
        return room - rounded(self.tail) if self.with_head(0).arena <= room else None


class Tenant(NamedTuple):
    """A model in an arena, with the arguments of `arena_use`."""

    model: ModelFile
    head: int = 0
    scratch: Mapping[str, Sequence[int]] | None = None
    order: Sequence[str] = ()
    plan: Sequence[int] | None = None


def arena_use(
    model: ModelFile,
    target: Target,
    head: int = 0,
    scratch: Mapping[str, Sequence[int]] | None = None,
    order: Sequence[str] = (),
    plan: Sequence[int] | None = None,
) -> ArenaUse:
    """The arena of a model that has its prepared shapes, around a head of this size.

    `scratch` replaces the requests of some operators, `order` is a new order of the operators'
    ids, and `plan` is an offline plan, which matters only if it places variables.
    """
    return shared_arena_use([Tenant(model, head, scratch, order, plan)], target)


def shared_arena_use(tenants: Sequence[Tenant], target: Target) -> ArenaUse:
    """The arena of models that are loaded in this order, and take turns in one head."""
    allocator = Allocator(target)
    for tenant in tenants:
        allocator.load(tenant.model, tenant.scratch or {}, tenant.order, tenant.plan)
    return ArenaUse(
        max(tenant.head for tenant in tenants),
        dict(allocator.tail_parts.most_common()),
        allocator.set_up,
        tuple(allocator.without_rule),
        tuple(note for tenant in tenants for note in _left_out(tenant.model, target)),
    )


def _left_out(model: ModelFile, target: Target) -> Iterator[str]:
    if not target.python and (table := variable_table(model, target.pointer)):
        yield (
            f"The table of resource variables is left out. Add {sum(map(rounded, table))} bytes"
            " if you create it with this arena's allocator."
        )
    if b"COMPRESSION_METADATA" in model.metadata:
        yield (
            "The model has compressed weights. The memory that the runtime needs to expand them"
            " is left out."
        )
