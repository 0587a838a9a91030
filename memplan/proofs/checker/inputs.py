"""What an input demands of every plan: where a buffer may go, and which bytes must be apart."""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from memplan.core.problem import NONE, Bank, Problem
from memplan.proofs.certificate import StepName


class Refusal(Exception):
    """The certificate does not prove its claim. The text says why."""


class Buffer(NamedTuple):
    size: int
    alignment: int
    banks: frozenset[int]
    pin: int | None
    traffic: int  # bytes x accesses


class ByteRange(NamedTuple):
    """The bytes of a buffer from `start` up to, but without, `end`."""

    buffer: str
    start: int
    end: int


class AliasChoice(NamedTuple):
    """An alias that a plan may use. `distance` is its offset, or an overlap's lead."""

    kind: str
    output: str
    input: str
    distance: int

    @property
    def overwrites(self) -> bool:
        return self.kind in ("in_place", "overlaps")

    @property
    def shift(self) -> int:
        """How far after the output the input starts; for an overlap, at least."""
        return -self.distance if self.kind == "views" else self.distance


class ByteOrigin(NamedTuple):
    """Bytes of `writer` that a window may hold, if its buffer starts `shift` after the writer."""

    writer: str
    start: int
    end: int
    shift: int


Unused = frozenset[AliasChoice]


class Input(ABC):
    """A problem or a graph. The methods that are not abstract suit an input with no aliases."""

    def __init__(self, ids: Iterable[str], banks: Sequence[Bank]) -> None:
        self.rows = {name: row for row, name in enumerate(ids)}
        self.banks = banks
        self.links: dict[str, list[AliasChoice]] = {}  # by output
        self.work = 0
        self.work_limit = 2**64
        self.buffer = cache(self._read)
        self._apart: dict[tuple[ByteRange, ByteRange, Unused], bool] = {}

    @abstractmethod
    def _read(self, name: str) -> Buffer: ...

    @abstractmethod
    def is_live(self, window: ByteRange, step: StepName) -> bool:
        """Whether every plan must keep these bytes at this step."""

    @abstractmethod
    def steps_of(self, name: str) -> Iterable[StepName]:
        """If two buffers are ever live together, they are so at one of the steps listed here."""

    def root(self, name: str) -> tuple[str, int]:
        """The buffer of which this one is a view in the end, and its offset there."""
        return name, 0

    def views(self, root: str) -> Iterable[str]:
        return ()

    def origins(self, window: ByteRange, unused: Unused) -> Iterable[ByteOrigin]:
        """List every buffer that may have written some of these bytes."""
        return [ByteOrigin(*window, 0)]

    def overwrites(
        self, output: str, name: str, step: StepName, unused: Unused
    ) -> list[AliasChoice]:
        """List the aliases by which `output` may be written over `name` at this step."""
        return []

    def may_coincide(self, one: str, other: str, unused: Unused) -> bool:
        """Whether two inputs of a step can have the same start, size and strides."""
        return one == other

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > self.work_limit:
            raise Refusal("it takes far more work to check than memplan's own proofs do")

    def are_apart(self, windows: Sequence[ByteRange], step: StepName, unused: Unused) -> bool:
        """Whether the windows are live at this step, and no plan lets two of them share a byte."""
        self.spend(len(windows))
        if not all(self.is_live(window, step) for window in windows):
            return False
        found = [
            (origin, owner)
            for owner, window in enumerate(windows)
            for origin in self.origins(window, unused)
        ]
        writer, reach, holder = "", 0, 0
        for origin, owner in sorted(found):
            if origin.writer == writer and origin.start < reach and owner != holder:
                return False
            if origin.writer != writer or origin.end > reach:
                writer, reach, holder = origin.writer, origin.end, owner
        return not self._may_overwrite(windows, step, unused)

    def _may_overwrite(self, windows: Sequence[ByteRange], step: StepName, unused: Unused) -> bool:
        return False

    def conflict(self, one: ByteRange, other: ByteRange, unused: Unused) -> bool:
        """Whether two windows must be apart at some step."""
        key = one, other, unused
        if key not in self._apart:
            steps = (*self.steps_of(one.buffer), *self.steps_of(other.buffer))
            self._apart[key] = any(self.are_apart((one, other), step, unused) for step in steps)
        return self._apart[key]


class ProblemInput(Input):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.ids, problem.banks)
        self.problem = problem

    def _read(self, name: str) -> Buffer:
        problem, row = self.problem, self.rows[name]
        allowed, fixed = int(problem.allowed[row]), int(problem.fixed_bank[row])
        banks = (k for k in range(len(self.banks)) if allowed >> k & 1 and fixed in (NONE, k))
        size, pin = int(problem.size[row]), int(problem.fixed_offset[row])
        traffic = size if problem.traffic is None else int(problem.traffic[row])
        alignment = int(problem.alignment[row])
        return Buffer(size, alignment, frozenset(banks), None if pin == NONE else pin, traffic)

    def is_live(self, window: ByteRange, step: StepName) -> bool:
        return isinstance(step, int) and any(
            lower <= step < upper and offset <= window.start and window.end <= offset + size
            for lower, upper, offset, size in self._pieces(window.buffer)
        )

    def steps_of(self, name: str) -> Iterable[StepName]:
        return [piece[0] for piece in self._pieces(name)]

    def _pieces(self, name: str) -> list[tuple[int, ...]]:
        """Each piece's first step, the step after its last, its offset and its size."""
        problem, row, pieces = self.problem, self.rows[name], self.problem.pieces
        if pieces is None:
            return [(int(problem.lower[row]), int(problem.upper[row]), 0, int(problem.size[row]))]
        own = slice(bisect_left(pieces.buffer, row), bisect_right(pieces.buffer, row))
        self.spend(own.stop - own.start)
        columns = (pieces.lower, pieces.upper, pieces.offset, pieces.size)
        return list(zip(*(column[own].tolist() for column in columns), strict=True))
