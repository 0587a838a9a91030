"""A job before it runs: its input, what is asked of it, and what is expected."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.formats import shrink_options

Command = Literal["solve", "shrink", "schedule"]

LIMITS = {"max_peak": "peak", "max_arena": "arena", "max_moved": "moved"}
"""The limits that a scenario can expect, each with the key of a row that it applies to."""


class Expectation(NamedTuple):
    """What a scenario expects of one job."""

    status: str | None = None
    max_peak: int | None = None
    max_arena: int | None = None
    max_moved: int | None = None
    verdict: str | None = None


class Request(NamedTuple):
    """What a batch asks of a job, beyond the options of a solve."""

    proof: bool = False
    allow_infeasible: bool = False
    command: Command = "solve"
    own: Mapping[str, Any] = {}  # the options that only this command takes

    def running(self, command: Command, own: Mapping[str, Any], place: str) -> Request:
        """Ask for a command in place of `solve`. Options that were asked for before win."""
        if self.command not in ("solve", command):
            raise MemplanError(
                "Option", f"{place}: a job can {self.command} or {command}, not both"
            )
        return self._replace(command=command, own={**own, **self.own})

    def checked(self, options: Options, place: str) -> Request:
        """Check the command's own options, and fill in their defaults."""
        if self.command == "solve":
            return self
        if self.proof:
            raise MemplanError("Option", f"{place}: {self.command} writes no certificate")
        if self.command == "shrink":
            return self._replace(own=shrink_options(options, self.own, place))
        own = {"stream_weights": False, **self.own}
        if len(own) > 1 or not isinstance(own["stream_weights"], bool):
            raise MemplanError("Option", f"{place}: schedule takes stream_weights = true or false")
        return self._replace(own=own)


def absolute(path: str | Path) -> str:
    """Make a path absolute without following links, since a job is named after the link."""
    return os.path.abspath(path)  # noqa: PTH100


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
