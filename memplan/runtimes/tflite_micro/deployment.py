"""Which placement goes into a written model: the plan's, or the one that the runtime finds."""

from __future__ import annotations

from dataclasses import dataclass

from memplan.runtimes.tflite_micro.replay import Run


@dataclass(frozen=True)
class Comparison:
    """The runtime's set-up for the model as it was given, and with a new plan."""

    given: Run
    planned: Run

    @property
    def falls_back(self) -> bool:
        """Whether the model as given needs less, and also does all that the options ask."""
        return self.given.head < self.planned.head and self.given.fault is None

    @property
    def written(self) -> Run:
        return self.given if self.falls_back else self.planned

    @property
    def verdict(self) -> str:
        before, after = self.given.head, self.planned.head
        if self.falls_back:
            return (
                f"No gain: TFLite Micro's own planner needs an arena head of {before:,} bytes, and"
                f" this plan {after:,}, so a written model leaves the placement to the runtime."
            )
        figures = f"TFLite Micro's arena head: {before:,} bytes with its own planner, {after:,}"
        if after < before:
            return f"{figures} with this plan ({1 - after / before:.1%} less)."
        if after == before:
            return f"{figures} with this plan: no gain."
        return (
            f"{figures} with this plan: no gain, but the price of the options given."
            f" Without a plan, {self.given.fault}."
        )
