"""What `schedule` returns, and the file that holds it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NotRequired

from typing_extensions import TypedDict

from memplan.core.bound import Status
from memplan.core.checked import checked, closed
from memplan.core.fields import SCHEMA, Id, Integer, Schema, Size, Whole
from memplan.core.result import Stats
from memplan.io.json_writer import document_chunks
from memplan.io.text import check_schema, outline

Total = Annotated[int, Whole(0, 2**160)]


@closed
class Transfer(TypedDict):
    """A load copies a tensor from `backing_offset` to `offset` in the scratchpad; a store, back."""

    do: Literal["load", "store"]
    tensor: Id
    offset: Integer
    backing_offset: Integer


@closed
class StepRun(TypedDict):
    """A step runs, with each of its inputs, outputs and scratch at its offset in the scratchpad."""

    do: Literal["run"]
    step: Id
    offsets: dict[Id, Integer]


Action = Transfer | StepRun


@closed
class ScheduleDocument(TypedDict):
    """A schedule. Beside its graph, it needs only its actions and a capacity."""

    schema: NotRequired[Schema | None]
    status: NotRequired[Status | None]
    capacity: NotRequired[Size | None]
    moved: NotRequired[Total | None]
    lower_bound: NotRequired[Total | None]
    furthest_next_use: NotRequired[Total | None]
    backing_peak: NotRequired[Total | None]
    reason: NotRequired[str | None]
    notes: NotRequired[list[str] | None]
    options: NotRequired[dict[str, Any] | None]
    backing: NotRequired[dict[Id, Integer] | None]
    actions: list[Action]
    stats: NotRequired[dict[str, Any] | None]


@dataclass(frozen=True)
class ScheduleProgress:
    """The fewest bytes moved so far, and the bound."""

    moved: int | None
    lower_bound: int


@dataclass(frozen=True)
class ScheduleResult:
    """A verified schedule, or why there is none.

    Attributes:
        status: `optimal` or `infeasible` if that is proved, and else `feasible` or `unknown`.
        capacity: The size of the scratchpad.
        moved: The bytes of all loads and stores, less those that no schedule avoids. It is `None`
            with no schedule.
        lower_bound: No schedule moves fewer bytes.
        furthest_next_use: The bytes moved by evicting the tensor whose next use is furthest off,
            in the order given. But for very long graphs, it is the best of four such evictors.
        backing_peak: The size that the backing memory needs.
        actions: The loads, runs and stores in their order, as dicts with the keys of the file.
        backing: Where each source starts, and each retained tensor ends, in the backing memory.
        options: Those that shaped the graph.
        reason: Why there is no schedule.
        notes: Sentences to show beside the figures.
        stats: Facts about this run, which no file holds.
    """

    status: Status
    capacity: int
    moved: int | None = None
    lower_bound: int = 0
    furthest_next_use: int | None = None
    backing_peak: int | None = None
    actions: Sequence[Action] = field(default=(), repr=False)
    backing: Mapping[str, int] = field(default_factory=dict, repr=False)
    options: Mapping[str, Any] = field(default_factory=dict)
    reason: str | None = None
    notes: tuple[str, ...] = ()
    stats: Stats = field(default_factory=Stats)

    def document(self) -> ScheduleDocument:
        """The contents of the schedule's JSON file."""
        said: Any = {"reason": self.reason, "notes": list(self.notes)}
        return {
            "schema": SCHEMA,
            "status": self.status,
            "capacity": self.capacity,
            "moved": self.moved,
            "lower_bound": self.lower_bound,
            "furthest_next_use": self.furthest_next_use,
            "backing_peak": self.backing_peak,
            **{key: value for key, value in said.items() if value},  # type: ignore[typeddict-item]
            "options": dict(self.options),
            "backing": dict(self.backing),
            "actions": list(self.actions),
        }


def schedule_chunks(result: ScheduleResult, *, stats: bool = False) -> Iterator[bytes]:
    """Encode the JSON file, with an action on each line."""
    facts = {name: getattr(result.stats, name) for name in ("solve_seconds", "work", "interrupted")}
    return document_chunks({**result.document(), **({"stats": facts} if stats else {})})


def read_schedule(document: Mapping[str, Any], place: str) -> ScheduleDocument:
    """Check the form of a schedule's file. Whether it is a valid schedule is the verifier's job."""
    check_schema(document, place)
    head = checked(ScheduleDocument, outline(document, "actions"), place)
    rows = document["actions"]
    for index, row in enumerate(rows):
        kind: Any = StepRun if isinstance(row, Mapping) and row.get("do") == "run" else Transfer
        head["actions"].append(checked(kind, row, f"{place}: actions[{index}]"))
    return head
