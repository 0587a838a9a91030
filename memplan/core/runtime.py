"""What the planner asks of the runtime that will carry out a model's plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from memplan.core.graph import GraphData, Tensor
from memplan.core.plan import Plan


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
    """Sentences to show beside a plan, and the figures for its `details`."""

    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)


class Runtime(Protocol):
    """Each `graph` has the options applied, and each `plan` has a row for each planned tensor."""

    def own_plans(self, graph: GraphData) -> Iterator[Plan]:
        """Yield the plans that the model gets without memplan. They are not verified."""

    def deploy(self, graph: GraphData, plan: Plan) -> Deployment:
        """Replay the runtime's set-up for a valid plan."""

    def restrictions(self, graph: GraphData, plan: Plan) -> Iterator[Restriction]:
        """Yield ways to plan again, mildest first, after the runtime did not keep to `plan`."""

    def describe(self, graph: GraphData, plan: Plan) -> Description:
        """Say what the model needs with this plan and without it."""
