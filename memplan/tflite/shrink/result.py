"""What `shrink` returns: a rewritten model, and what its smaller arena costs."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from memplan.graph.layout import Layout

DEFAULT_EXTRA_WORK = 10.0  # percent
OUTPUTS_DIFFER = "OutputsDiffer"  # the code of the error when `check` fails


@dataclass(frozen=True)
class Rewrite:
    """One change to the model, with the ids that its operators have in the given model."""

    kind: str  # stripes, fold_pad, drop_unused or overlap
    description: str
    operators: tuple[str, ...] = ()


class TradeOff(NamedTuple):
    """An arena that some rewriting reaches, and the multiply-adds that it adds, in percent."""

    extra_work: float
    arena: int
    planned: bool  # if not, the arena is the search's estimate


@dataclass(frozen=True)
class ShrinkResult:
    """The smallest model that was found. It needs no more arena than the given one."""

    target: str
    arena_before: int
    arena_after: int
    head_before: int
    head_after: int
    extra_work: float  # added multiply-adds, in percent
    added_operators: tuple[str, ...]  # the kinds that the firmware's resolver must now register
    rewrites: tuple[Rewrite, ...]
    operators_before: int
    operators_after: int
    file_bytes_before: int
    model: bytes = field(repr=False)  # the contents of the new .tflite file
    capacity: int | None = None
    checked: bool = False  # whether both models gave the same outputs in the real interpreter
    interrupted: bool = False
    notes: tuple[str, ...] = ()  # sentences to show beside the figures
    trade_offs: tuple[TradeOff, ...] = field(default=(), repr=False)  # by rising extra work
    _layouts: tuple[Layout, Layout] | None = field(default=None, repr=False, compare=False)

    @property
    def fits(self) -> bool:
        """Whether the arena is within the capacity, if one was given."""
        return self.capacity is None or self.arena_after <= self.capacity

    def to_dict(self) -> dict[str, Any]:
        """Return what `memplan shrink --json` prints."""
        hidden = ("model", "_layouts")
        return {name: value for name, value in vars(self).items() if name not in hidden} | {
            "rewrites": [asdict(rewrite) for rewrite in self.rewrites],
            "trade_offs": [point._asdict() for point in self.trade_offs],
            "file_bytes_after": len(self.model),
            "fits": self.fits,
        }
