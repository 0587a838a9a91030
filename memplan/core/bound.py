"""What is proved about every plan of an input, and the status that this gives one plan."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from memplan.core.errors import InternalError
from memplan.core.objective import Value

Status = Literal["optimal", "feasible", "infeasible", "unknown"]


@dataclass(frozen=True)
class Bound:
    """No plan has an objective below `value`, or peaks that add up to less than `bytes`."""

    value: Value
    bytes: int
    proved_by: str = "bound"  # the engine that proved `value`, or that no plan exists
    infeasible: str | None = None  # why no plan exists, if that is proved

    def join(self, other: Bound) -> Bound:
        """The bound that two proofs about the same plans give together."""
        return replace(max(self, other, key=_strength), bytes=max(self.bytes, other.bytes))

    def either(self, other: Bound) -> Bound:
        """Return the weaker of two bounds, which holds for the plans that either one covers."""
        return replace(min(self, other, key=_strength), bytes=min(self.bytes, other.bytes))

    def status(self, value: Value | None, peak: int | None = None) -> Status:
        """The status of a verified plan with this value and sum of peaks, or of having no plan."""
        if value is None:
            return "unknown" if self.infeasible is None else "infeasible"
        if self.infeasible or value < self.value or (peak is not None and peak < self.bytes):
            raise InternalError(f"{self} contradicts a verified plan of value {value}, peak {peak}")
        return "optimal" if value == self.value else "feasible"


def _strength(bound: Bound) -> tuple[bool, Value]:
    return bound.infeasible is not None, bound.value
