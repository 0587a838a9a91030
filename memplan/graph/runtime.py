"""What the planner asks of the runtime that will carry out a model's plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.verdict import Verdict
from memplan.graph.items import GraphData, Tensor


@dataclass(frozen=True)
class Deployment:
    """What becomes of a plan once the runtime has placed the buffers that it places itself."""

    plan: Plan
    fault: str | None  # why the plan cannot be deployed


@dataclass(frozen=True)
class Restriction:
    """Tighter terms for some tensors, under which the runtime is more likely to keep to a plan."""

    tensors: Mapping[str, Tensor]  # these replace the graph's
    inside: Mapping[str, tuple[str, int]]  # tensors planned as a part of another, at an offset


@dataclass(frozen=True)
class Description:
    """The verdict on a model with a plan, and other sentences to show beside it."""

    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    reason: str | None = None  # why there is no plan, in the runtime's terms
    verdict: Verdict | None = None


class Runtime(Protocol):
    """Each `graph` has the options applied, and each `plan` has a row for each planned tensor."""

    @property
    def options(self) -> Options:
        """The options that the model was read under."""

    @property
    def target(self) -> str:
        """The name of the chip and the kernels that the figures are for."""

    def room_for_plan(self, capacity: int) -> int:
        """The bytes that the runtime leaves for a plan in a memory of this size."""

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
