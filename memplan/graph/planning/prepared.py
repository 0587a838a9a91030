"""An input under its options: what solving, verifying, explaining and writing all start from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from memplan.core.errors import MemplanError
from memplan.core.objective import Objective
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Problem, check_pins
from memplan.core.result import Report
from memplan.core.shaping import shape_problem
from memplan.core.verifier import check_plan
from memplan.graph import Graph, has_model_aliases, sized_graph, topological_order
from memplan.graph.aliases.copies import with_copies
from memplan.graph.aliases.grouping import Grouping
from memplan.graph.aliases.rules import links_taken
from memplan.graph.aliases.storages import storages_of
from memplan.graph.flow import Flow
from memplan.graph.layout import Layout
from memplan.graph.planning.checking import check_graph_plan, completed, lifetimes_in
from memplan.graph.planning.shaping import shape_graph
from memplan.graph.runtime import Description, Runtime
from memplan.graph.updates import state_of, with_updates_guarded


@dataclass(frozen=True, eq=False)
class Prepared:
    """Each form of the input is worked out when it is first needed, and only once."""

    source: Problem | Graph
    options: Options
    _passed: list[Plan] = field(default_factory=list, init=False)  # the latest valid plan

    @cached_property
    def sized(self) -> Graph:
        """A graph with a size for every tensor, and no other option applied."""
        assert isinstance(self.source, Graph)
        return sized_graph(self.source, self.options)

    @cached_property
    def shaped(self) -> Problem | Graph:
        """The input with the options applied: checked, and with a size for every tensor."""
        if isinstance(self.source, Problem):
            return shape_problem(self.source, self.options)
        guarded = with_updates_guarded(self.sized, reorder=self.options.reorder)
        if (shaped := shape_graph(guarded, self.options)) is not guarded:
            shaped.state = state_of(guarded)
        return shaped

    @cached_property
    def flow(self) -> Flow | None:
        """The numbered form of a graph; None for a problem."""
        if isinstance(self.shaped, Problem):
            return None
        return flow_of(self.shaped, self.options, unshaped=self.sized)

    @cached_property
    def objective(self) -> Objective:
        """The objective, for plans with one row for each buffer or planned tensor."""
        rows = self.shaped if self.flow is None else self.flow.timeless
        assert isinstance(rows, Problem)
        return Objective(self.options.objective, rows)

    @property
    def runtime(self) -> Runtime | None:
        return self.sized.runtime if isinstance(self.source, Graph) else None

    @property
    def is_model(self) -> bool:
        return isinstance(self.source, Graph) and has_model_aliases(self.source)

    def under(self, **changes: Any) -> Prepared:
        """The same input, with these options changed."""
        return Prepared(self.source, replace(self.options, **changes))

    def in_order_of(self, plan: Plan) -> Prepared:
        """The same input, with `reorder` turned on if the plan moves any step."""
        if self.options.reorder or plan.order is None or isinstance(self.source, Problem):
            return self
        return self if plan.order == tuple(self.sized.steps) else self.under(reorder=True)

    def allows(self, plan: Plan) -> bool:
        """Whether the plan is valid and among those that a solve under these options covers."""
        return self.in_order_of(plan) is self and self._check(plan).valid

    def verify(self, plan: Plan) -> Report:
        """Check anyone's plan. It may have any legal order, and need not take a model's views."""
        return self._judged(plan)[2]

    def completed(self, plan: Plan) -> Plan:
        """Give a valid plan the input's rows and sizes, and any scratch that it leaves out."""
        graph = self.shaped
        if isinstance(graph, Graph) and graph.runtime is not None:
            plan = graph.runtime.completed(graph, plan)
        return completed(self.objective.problem, plan)

    def layout(self, plan: Plan) -> Layout:
        """Join a plan to what it places. One that is not valid raises `MemplanError`."""
        prepared, plan, report = self._judged(plan)
        if report.findings:
            more = " `memplan verify` lists the other faults." * (len(report.findings) > 1)
            first = report.findings[0].message
            raise MemplanError(
                "InvalidPlan", f"the plan is not valid for this input: {first}.{more}"
            )
        if (flow := prepared.flow) is None:
            problem = self.objective.problem
            notes = () if problem.recording is None else problem.recording.notes
            rows = np.arange(len(problem))
            return Layout(problem, completed(problem, plan), None, problem, rows, notes)
        lifetimes = lifetimes_in(flow, plan)
        plan = replace(completed(lifetimes.tensors, plan), order=lifetimes.step_ids)
        aliases = Grouping(lifetimes)
        aliases.take(links_taken(flow, plan))
        storages = storages_of(aliases)
        graph = flow.graph.copy(order=lifetimes.step_ids)
        said = Description() if graph.runtime is None else graph.runtime.describe(graph, plan)
        return Layout(
            lifetimes.tensors,
            plan,
            graph,
            storages.problem,
            storages.storage,
            self.sized.notes + said.notes,
            said.verdict,
        )

    def _judged(self, plan: Plan) -> tuple[Prepared, Plan, Report]:
        """Judge a plan, and return the forms of the input and of the plan that were checked."""
        prepared = self.in_order_of(plan)
        graph = prepared.shaped
        if isinstance(graph, Graph) and not prepared._has_passed(plan):
            if graph.runtime is not None:
                plan = graph.runtime.completed(graph, plan)
            if self.is_model:
                assert isinstance(self.source, Graph)
                own = self.source.steps if self.source.model is None else {}
                if (copying := with_copies(graph, plan, own)) is not graph:
                    prepared = Prepared(copying, prepared.options.after_shaping())
        return prepared, plan, prepared._check(plan)

    def _has_passed(self, plan: Plan) -> bool:
        return any(plan is each for each in self._passed)

    def _check(self, plan: Plan) -> Report:
        if self._has_passed(plan):
            return Report()
        if self.flow is None:
            report = check_plan(self.objective.problem, plan)
        else:
            report = check_graph_plan(self.flow, plan, self.options)
        if report:
            self._passed[:] = [plan]
        return report


def flow_of(
    graph: Graph,
    options: Options,
    order: Sequence[str] | None = None,
    *,
    unshaped: Graph | None = None,
) -> Flow:
    """Number a shaped graph along a legal order. `unshaped` still has the pins that are hints."""
    if order is None:
        order = topological_order(graph) if options.reorder else list(graph.steps)
    hints = unshaped if options.offsets == "hint" else None
    constants, traffic = options.weights is not None, options.objective == "traffic"
    flow = Flow(graph, order, constants=constants, hints=hints, traffic=traffic)
    check_pins(flow.timeless, "graph")
    return flow
