"""What the planner asks of the runtime that will carry out a model's plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Bank
from memplan.core.result import Report
from memplan.core.verdict import Verdict
from memplan.graph.items import GraphData, Tensor


@dataclass(frozen=True)
class Deployment:
    """What becomes of a plan once the runtime has placed the buffers that it places itself."""

    plan: Plan
    fault: str | None  # why the plan cannot be deployed
    last_resort: bool = False  # any plan that lacks this mark is better, whatever its peak
    has_price: bool = False  # another plan with the same peak may be better


@dataclass(frozen=True)
class Restriction:
    """Tighter terms for some tensors, under which the runtime is more likely to keep to a plan."""

    tensors: Mapping[str, Tensor] = field(default_factory=dict)  # these replace the graph's
    # The tensors that are planned as a part of another, at an offset.
    inside: Mapping[str, tuple[str, int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Description:
    """The verdict on a model with a plan, and other sentences to show beside it."""

    notes: tuple[str, ...] = ()
    verdict: Verdict | None = None
    reason: str | None = None  # why there is no plan, in the runtime's terms


@dataclass(frozen=True)
class GivenModel:
    """A model as it is: where the runtime puts its tensors, and what it costs firmware."""

    plan: Plan
    verdict: Verdict
    operators: tuple[str, ...]  # the distinct kinds
    flash: int  # bytes
    instructions: int | None  # an estimate for one run, if there is a target


class Runtime(Protocol):
    """Each `graph` has the options applied, and each `plan` has a row for each planned tensor."""

    @property
    def options(self) -> Options:
        """The options that the model was read under."""

    def with_room(self, graph: GraphData) -> tuple[Runtime, Sequence[Bank]]:
        """Take the runtime's own share off the capacity, unless that has been done."""

    def as_given(self) -> GivenModel:
        """Judge the model as it is, with any plan that it holds."""

    def check_held(self, graph: GraphData) -> Report:
        """Check the plan that the model holds. If it holds none, raise `MemplanError`."""

    def completed(self, graph: GraphData, plan: Plan) -> Plan:
        """Add the runtime's own buffers to a plan that lacks them, or was made for others."""

    def own_plans(self, graph: GraphData) -> Iterator[Plan]:
        """Yield the plans that the model gets without memplan. They are not verified."""

    def deploy(self, graph: GraphData, plan: Plan) -> Deployment:
        """Replay the runtime's set-up for a valid plan."""

    def restrictions(self, graph: GraphData, plan: Plan) -> Iterator[Restriction]:
        """Yield ways to plan again, mildest first, after the runtime did not keep to `plan`."""

    def describe(self, graph: GraphData, plan: Plan) -> Description:
        """Say what the model needs with this plan and without it."""

    def describe_shortage(self, graph: GraphData, least: int) -> Description:
        """Say what the model needs in all, given that no plan is below `least` bytes."""
