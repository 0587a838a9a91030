"""The options of a solve, named as the command line's flags are."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

ObjectiveKind = Literal["spill", "total"]
SolverName = Literal["auto", "greedy", "search", "cpsat"]

DEFAULT_TIME_LIMIT = 10.0


class Constraint(BaseModel):
    """What `--constraints` asks of the buffers that one id or glob matches."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    banks: tuple[str, ...] | None = None
    alignment: int | None = None
    fixed_bank: str | None = None
    fixed_offset: int | None = None
    retain: bool | None = None


class Options(BaseModel):
    """Options that name a file hold that file's contents."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    time_limit: float | None = None
    work_limit: int | None = None
    seed: int = 0
    workers: int | None = None
    solver: SolverName = "auto"
    fit: bool = False

    capacity: int | None = None
    bank: dict[str, int] = {}
    objective: ObjectiveKind = "spill"
    alignment: int | None = None
    offsets: Literal["pin", "hint", "ignore"] = "pin"
    constraints: dict[str, Constraint] = {}
    keep_inputs: bool = False
    weights: str | None = None
    dim: dict[str, int] = {}
    size: dict[str, int] = {}
    scratch: dict[str, tuple[int, ...]] = {}
    reorder: bool = False
    in_place: bool = False
    share_repeats: bool = False

    @property
    def seconds(self) -> float | None:
        """The wall-clock budget, or `None` if only work is counted."""
        if self.time_limit is None and self.work_limit is None:
            return DEFAULT_TIME_LIMIT
        return self.time_limit

    def shaping(self) -> dict[str, Any]:
        """The options that shape the problem, as a plan records them."""
        return self.model_dump(mode="json", exclude=_BUDGET, exclude_defaults=True)


_BUDGET = {"time_limit", "work_limit", "seed", "workers", "solver", "fit"}
