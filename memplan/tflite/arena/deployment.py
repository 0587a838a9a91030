"""Which placement goes into a written model: the new plan, the one it holds, or the runtime's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from memplan.tflite.arena.replay import Run
from memplan.tflite.arena.use import ArenaUse


class Placement(NamedTuple):
    """One way to lay out the head, with the whole arena that it leads to."""

    run: Run
    use: ArenaUse

    @property
    def cost(self) -> tuple[int, int]:
        return self.use.arena, self.run.head


@dataclass(frozen=True)
class Comparison:
    """The model with a new plan, beside the model as it was given and with no plan at all."""

    planned: Placement
    given: Placement
    unplanned: Placement

    @property
    def written(self) -> Placement:
        """The new plan, unless another placement needs less and also does all that is asked."""
        others = [each for each in (self.given, self.unplanned) if each.run.fault is None]
        return min(self.planned, *others, key=lambda each: each.cost) if others else self.planned

    @property
    def is_surprise(self) -> bool:
        """Whether a written model would not get the new plan, or would need more than before."""
        return self.written is not self.planned or self.planned.cost > self.given.cost
