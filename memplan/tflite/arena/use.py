"""The whole arena that firmware must give the runtime: head, tail, and what set-up borrows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from memplan.tflite.arena.allocator import VARIABLES, Allocator
from memplan.tflite.arena.sizes import rounded
from memplan.tflite.file.records import ARENA_ALIGNMENT, ModelFile
from memplan.tflite.targets.target import Build, Target


@dataclass(frozen=True)
class ArenaUse:
    """Where an arena's bytes go. Only `head` depends on where tensors and scratch are placed."""

    head: int
    tail_parts: Mapping[str, int]  # bytes by purpose, in words for the user
    set_up: int  # the most that is in use at once before the head is laid out
    borrowed: int  # the part of that which is not the tail, at its greatest
    above_head: int  # what a kernel borrows while it runs

    @property
    def tail(self) -> int:
        return sum(self.tail_parts.values())

    @property
    def variables(self) -> int:
        """The part of the tail that holds the model's state."""
        return self.tail_parts.get(VARIABLES, 0)

    @property
    def arena(self) -> int:
        """The least size, aligned to 16, at which `AllocateTensors` and `Invoke` succeed."""
        return rounded(max(self.head + self.above_head + self.tail, self.set_up))

    @property
    def non_persistent(self) -> int:
        """With two arenas, the size of the one that has no tail."""
        return rounded(max(self.head + self.above_head, self.borrowed))

    def with_head(self, head: int) -> ArenaUse:
        return replace(self, head=head)

    def largest_head(self, capacity: int) -> int | None:
        """The largest head with which the arena is within the capacity; `None` if none is."""
        room = capacity // ARENA_ALIGNMENT * ARENA_ALIGNMENT
        beside = rounded(self.above_head + self.tail)
        return room - beside if self.with_head(0).arena <= room else None


class Tenant(NamedTuple):
    """A model in an arena, with the arguments of `arena_use`."""

    model: ModelFile
    head: int = 0
    scratch: Mapping[str, Sequence[int]] | None = None
    order: Sequence[str] = ()
    plan: Sequence[int] | None = None
    state: Mapping[str, int] | None = None  # the lasting bytes of the user's own kernels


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
    """The arena of models that are loaded in this order, and take turns in one head.

    For a chip, it is enough for each build that has this head.
    """
    uses = [_use_in(build, tenants) for build in target.distinct_builds]
    return replace(
        max(uses, key=lambda use: use.tail),
        set_up=max(use.set_up for use in uses),
        borrowed=max(use.borrowed for use in uses),
        above_head=max(use.above_head for use in uses),
    )


def _use_in(build: Build, tenants: Sequence[Tenant]) -> ArenaUse:
    allocator = Allocator(build)
    for each in tenants:
        allocator.load(each.model, each.scratch or {}, each.order, each.plan, each.state or {})
    return ArenaUse(
        max(tenant.head for tenant in tenants),
        dict(allocator.tail_parts.most_common()),
        allocator.set_up,
        allocator.borrowed,
        allocator.above_head,
    )
