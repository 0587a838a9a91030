"""A job before it runs, and its row in the summary afterwards."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from memplan.core.options import Options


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


class Settings:
    """A job's options and input format. Many jobs share one, to take little memory."""

    def __init__(self, options: Options, format: str | None) -> None:
        self.options = options
        self.format = format
        self.shown: dict[str, Any] = options.model_dump(mode="json", exclude_defaults=True)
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
    """One row of a batch's summary. `plan` is a path relative to the batch's folder."""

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
