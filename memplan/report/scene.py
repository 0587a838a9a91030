"""What a picture of a plan shows, in steps and bytes. The SVG and the page both draw it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memplan.core.problem import Ints, Pieces
from memplan.core.verdict import bank_title
from memplan.graph.layout import Layout
from memplan.report.blocks import percent
from memplan.report.labels import Abbreviator
from memplan.report.palette import TONES
from memplan.report.peak import BankPeak, bank_peaks, live_curve

Floats = NDArray[np.float64]

_EXACT_TIME = 2**48  # a double holds every half step below this
_LONG_PAUSE = 1000
_HEADROOM = 1.12


@dataclass(frozen=True, eq=False)
class Timeline:
    """The horizontal axis, which is divided into equal slots from `start` to just before `end`.

    A slot is usually one step. If a long pause would squeeze the buffers into a sliver, `times`
    lists the steps at which something happens, and a slot runs from one of those to the next.
    """

    start: int
    end: int
    times: Ints | None

    @classmethod
    def of(cls, pieces: Pieces) -> Timeline:
        if not len(pieces):
            return cls(0, 1, None)
        times = np.unique(np.concatenate([pieces.lower, pieces.upper]))
        start, end, pause = int(times[0]), int(times[-1]), int(np.diff(times).max())
        if end > _EXACT_TIME or (pause > _LONG_PAUSE and 2 * pause > end - start):
            return cls(0, len(times) - 1, times)
        return cls(start, end, None)

    def slots(self, steps: Ints) -> Ints:
        if self.times is None:
            return steps
        return np.searchsorted(self.times, steps, side="right") - 1

    def step(self, slot: int) -> int:
        return slot if self.times is None else int(self.times[slot])

    @property
    def label(self) -> str:
        return "step" if self.times is None else "step (not to scale)"


class Arrow(NamedTuple):
    """A schedule's load or store of `size` bytes at `offset`, just before the step in `slot`."""

    slot: int
    offset: int
    size: int
    is_load: bool


@dataclass(frozen=True, eq=False)
class Panel:
    """The picture of one bank. Its `boxes` span slots of the timeline and offsets in the bank."""

    bank: BankPeak
    title: str
    boxes: Pieces
    shade: Ints  # for each box, an index into `palette.SHADES`
    peak_slot: int | None
    live_slots: Ints  # from each of these on, `live_bytes` are live
    live_bytes: Ints
    all_traffic: int  # of every bank
    arena: int | None  # if set, the runtime's own bytes are drawn from the peak up to here
    of_model: bool = False  # then the bank's capacity is only the room that the runtime leaves
    arrows: Sequence[Arrow] | None = None  # only a schedule has them

    @property
    def short_caption(self) -> str:
        if self.arena is not None:
            return f"whole arena {self.arena:,} B · head {self.bank.peak:,} B"
        over = self.overflow
        return f"peak {self.bank.peak:,} B" + f" · {over:,} B over the capacity" * (over > 0)

    @property
    def overflow(self) -> int:
        capacity = self.bank.capacity
        return 0 if capacity is None else max(self.bank.peak - capacity, 0)

    @property
    def most_live(self) -> int:
        return int(self.live_bytes.max(initial=0))

    @property
    def caption(self) -> str:
        bank = self.bank
        facts = [f"peak {bank.peak:,} B"]
        facts += [f"most live {self.most_live:,} B"] * (self.arrows is None)
        if bank.capacity is not None:
            scale = "" if self.shows_capacity else " (off the scale)"
            facts += [f"{'room' if self.of_model else 'capacity'} {bank.capacity:,} B{scale}"]
            if self.overflow:
                facts += [f"{self.overflow:,} B over"]
            elif not self.of_model:  # only its verdict can say that a model fits
                facts += [f"{percent(bank.peak, bank.capacity)} full"]
        if bank.traffic is not None:
            facts += [f"{percent(bank.traffic, self.all_traffic)} of the traffic"]
        return " · ".join(facts)

    @property
    def shows_capacity(self) -> bool:
        """A capacity far above the peak would flatten the buffers, so it is only named."""
        capacity, peak = self.bank.capacity, self.bank.peak
        return capacity is not None and (capacity <= 2.5 * peak or not peak)

    @property
    def top(self) -> float:
        """The vertical axis ends at this offset."""
        return max(self.plan_top, (self.arena or 0) * _HEADROOM)

    @property
    def plan_top(self) -> float:
        """An axis that leaves out the runtime's own bytes ends here."""
        capacity = self.bank.capacity if self.shows_capacity else None
        return max(self.bank.peak, capacity or 0, 1) * _HEADROOM


@dataclass(frozen=True, eq=False)
class Scene:
    layout: Layout
    timeline: Timeline
    panels: tuple[Panel, ...]

    @classmethod
    def of(cls, layout: Layout, banks: Sequence[BankPeak] = (), arena: int | None = None) -> Scene:
        """`banks` saves finding the peaks again, if the caller has them."""
        timeline = Timeline.of(layout.problem.rectangles)
        banks = banks or bank_peaks(layout)
        panels = tuple(_panel(layout, timeline, banks, index, arena) for index in range(len(banks)))
        return cls(layout, timeline, panels)

    @cached_property
    def buffer_names(self) -> Abbreviator:
        return Abbreviator(self.layout.plan.ids)

    @cached_property
    def step_names(self) -> Abbreviator:
        return Abbreviator(self.layout.plan.order or ())

    @property
    def peak(self) -> int:
        return sum(panel.bank.peak for panel in self.panels)


def _panel(
    layout: Layout, timeline: Timeline, banks: Sequence[BankPeak], index: int, arena: int | None
) -> Panel:
    pieces, plan, bank = layout.problem.rectangles, layout.plan, banks[index]
    here = np.flatnonzero(plan.bank[pieces.buffer] == index)
    # Large ones are drawn first, so that a view shows on top of the tensor that holds it.
    here = here[np.argsort(-pieces.size[here], kind="stable")]
    buffer, lower, upper = pieces.buffer[here], pieces.lower[here], pieces.upper[here]
    offset = plan.offset[buffer] + pieces.offset[here]
    boxes = Pieces(buffer, timeline.slots(lower), timeline.slots(upper), offset, pieces.size[here])
    step = -1 if bank.step is None else bank.step
    times, live = live_curve(layout, index)
    return Panel(
        bank=bank,
        title=bank_title(bank.id, layout.verdict),
        boxes=boxes,
        shade=((lower <= step) & (step < upper)) * TONES + buffer % TONES,
        peak_slot=None if bank.step is None else int(timeline.slots(np.array([step]))[0]),
        live_slots=timeline.slots(times),
        live_bytes=live,
        all_traffic=sum(each.traffic or 0 for each in banks),
        arena=arena,
        of_model=layout.verdict is not None,
    )
