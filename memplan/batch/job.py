"""A job before it runs, and its row in the summary afterwards."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.core.result import BankUse


class Expectation(NamedTuple):
    status: str | None = None
    max_peak: int | None = None

    def missed(self, status: str, peak: int | None) -> str | None:
        """Say how a result falls short, if it does. `optimal` counts as `feasible` too."""
        met = self.status in (None, status) or (self.status, status) == ("feasible", "optimal")
        if not met:
            return f"expected {self.status}, but it is {status}"
        if self.max_peak is not None and (peak is None or peak > self.max_peak):
            found = "there is no plan" if peak is None else f"it is {peak:,}"
            return f"expected a peak of at most {self.max_peak:,}, but {found}"
        return None


class Request(NamedTuple):
    """What a batch asks of a job, beyond the options of a solve."""

    proof: bool = False
    allow_infeasible: bool = False
    shrink: Mapping[str, Any] | None = None  # the options of `shrink`, if it runs instead

    def checked(self, options: Options, place: str) -> Request:
        """Check the options of `shrink`, and fill in its defaults."""
        if self.shrink is None:
            return self
        from memplan.batch.shrink_jobs import checked_request

        if self.proof:
            raise MemplanError("Option", f"{place}: shrink proves nothing, so it takes no proof")
        return self._replace(shrink=checked_request(self.shrink, options, place))


def label_of(value: object) -> str:
    """Spell a value on an axis as it appears in a job's name."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


class Settings:
    """All about a job but its input. Many jobs share one, to take little memory."""

    def __init__(
        self, options: Options, format: str | None, request: Request, axes: Mapping[str, Any]
    ) -> None:
        self.options = options
        self.format = format
        self.request = request
        self.axes = axes  # the job's value on each axis of its scenario's matrix
        self.shown: dict[str, Any] = options.changed()
        if self.shown.get("time_limit", 0) in (None, float("inf")):
            self.shown["time_limit"] = "inf"  # JSON has no such number


@dataclass(slots=True)
class Job:
    input: str
    settings: Settings
    depth: int = 1  # how many parts of the input's path go into the name, at least
    scenario: str | None = None
    variant: str = ""  # its place in the scenario's matrix
    expectation: Expectation | None = None
    name: str = ""


@dataclass(frozen=True, slots=True)
class BatchJob:
    """One row of a batch's summary. Its paths, but for `input`, start at the batch's folder."""

    job: str
    input: str
    options: Mapping[str, Any]
    status: str  # that of a solve, or "error"
    peak: int | None
    lower_bound: int | None
    plan: str | None
    ok: bool  # it meets what is expected of it, which is a plan unless a scenario says otherwise
    code: str | None = None
    message: str | None = None
    warnings: tuple[str, ...] = ()
    axes: Mapping[str, Any] = field(default_factory=dict)
    banks: tuple[BankUse, ...] = ()
    arena: int | None = None  # of a TFLite model: the whole arena with this plan
    arena_before: int | None = None
    arena_bound: int | None = None  # the least arena that a model which does not fit would need
    proof: str | None = None
    model: str | None = None  # the model that `shrink` wrote
    extra_work: float | None = None


@dataclass(frozen=True)
class Batch:
    """The outcome of a batch. `reused` counts the jobs that an earlier run had finished."""

    jobs: tuple[BatchJob, ...]
    reused: int = 0
    interrupted: bool = False

    @property
    def ok(self) -> bool:
        return not self.interrupted and all(job.ok for job in self.jobs)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<Batch: {len(self.jobs)} jobs, {sum(not job.ok for job in self.jobs)} failed>"
