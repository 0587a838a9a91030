"""`memplan.schedule`, from the input to a schedule that the verifier has passed."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Unpack

from memplan.core.budget import Budget
from memplan.core.collector import collector_paused
from memplan.core.errors import InternalError
from memplan.core.options import Options, SolveOptions
from memplan.core.result import Stats
from memplan.graph import topological_order
from memplan.graph.flow import Flow
from memplan.graph.updates import state_of
from memplan.io.option_files import read_options
from memplan.io.text import FilePath
from memplan.loading import Source
from memplan.scheduling.actions import script_of
from memplan.scheduling.outputs import ScheduleOutputs
from memplan.scheduling.result import ScheduleProgress, ScheduleResult
from memplan.scheduling.search import ScheduleSearch
from memplan.scheduling.terms import Terms, read_terms
from memplan.scheduling.uses import Workload
from memplan.scheduling.verifier import check_schedule

OnProgress = Callable[[ScheduleProgress], None]

_BACKING_WORK = 100  # the backing memory has no limit, so a near-best plan will do


def schedule(
    source: Source,
    *,
    output: FilePath | Iterable[FilePath] = (),
    stream_weights: bool = False,
    prefix: str | None = None,
    format: str | None = None,
    on_progress: OnProgress | None = None,
    **options: Unpack[SolveOptions],
) -> ScheduleResult:
    """Fit a graph into a scratchpad, moving the fewest bytes to and from a backing memory.

    Args:
        source: A `Graph`, or a graph or a model in any form that `load` takes.
        output: One path or several to write: `.json`, `.h` for a C table of the actions, `.svg` or
            `.html`. With no schedule, none is touched.
        stream_weights: Load the constants too, as if they were sources.
        prefix: Starts every name in a header.
        format: What the input is, if its name and keys do not say.
        on_progress: Is called with the bytes `moved` and the `lower_bound` whenever one improves.
        **options: `capacity` is the size of the scratchpad. The budgets, `reorder`, `in_place`,
            `alignment`, `constraints`, `keep_inputs`, `offsets`, `dim`, `size` and `scratch` are
            those of `solve`.

    Returns:
        The verified schedule. If one step alone does not fit, its status is `infeasible`.

    Raises:
        MemplanError: If the input is bad, or has pins, rules between tensors, several banks or
            steps that may be skipped or repeated.
    """
    outputs = ScheduleOutputs(output, source, options, prefix)
    terms = read_terms(source, read_options(**options), format, stream_weights)
    result = schedule_terms(terms, on_progress)
    outputs.write(terms, result)
    return result


@collector_paused()
def schedule_terms(terms: Terms, on_progress: OnProgress | None = None) -> ScheduleResult:
    """Schedule an input that has been read. Ctrl-C gives the best schedule so far."""
    budget, workload = Budget.of(terms.options), workload_of(terms)
    search = ScheduleSearch(workload, terms.options, on_progress)
    search.run(budget)
    result = budget.despite_ctrl_c(lambda: _verified(terms, search, budget))
    stats = Stats(budget.seconds_used, round(budget.work), interrupted=budget.interrupted)
    return replace(result, options=terms.recorded, notes=terms.graph.notes, stats=stats)


def workload_of(terms: Terms) -> Workload:
    graph = terms.graph
    order = topological_order(graph) if terms.options.reorder else list(graph.steps)
    flow = Flow(graph, order, constants=terms.stream_weights)
    retain = dict(zip(graph.tensors, graph.numbering.retain.tolist(), strict=True))
    updates = defaultdict(list)
    steps, tensors = list(graph.steps), list(graph.tensors)
    time = {step: at for at, step in enumerate(order)} if len(graph.numbering.updates.step) else {}
    for step, tensor in zip(*(each.tolist() for each in graph.numbering.updates), strict=True):
        if tensors[tensor] in flow.number:
            updates[time[steps[step]]].append(flow.number[tensors[tensor]])
    listed = {flow.root[tensor] for own in updates.values() for tensor in own}
    if unlisted := {flow.number[name] for name in state_of(graph)} - listed:
        for step, reads in enumerate(flow.reads):
            updates[step] += [tensor for tensor in reads if flow.root[tensor] in unlisted]
    bank = graph.banks[0].alignment
    alignment = [math.lcm(bank, each) for each in flow.timeless.alignment.tolist()]
    return Workload(flow, terms.capacity, alignment, [retain[name] for name in flow.ids], updates)


def _verified(terms: Terms, search: ScheduleSearch, budget: Budget) -> ScheduleResult:
    found, fault = search.best, search.no_room
    if found is None:
        if fault is None:
            return ScheduleResult("unknown", terms.capacity)
        reason = f"{fault.reason}; the capacity is {terms.capacity:,}"
        return ScheduleResult(
            "infeasible" if fault.proved else "unknown", terms.capacity, reason=reason
        )
    assert found.best is not None
    options = Options(seed=terms.options.seed, workers=terms.options.workers)
    script = script_of(found.uses, found.best, options, budget.part(math.inf, _BACKING_WORK))
    result = ScheduleResult(
        "optimal" if found.moved == search.bound else "feasible",
        terms.capacity,
        found.moved,
        search.bound,
        search.furthest_next_use,
        script.backing_peak,
        script.actions,
        script.backing,
    )
    report = check_schedule(
        terms.graph, result.document(), terms.capacity, stream_weights=terms.stream_weights
    )
    if not report:
        raise InternalError(f"the verifier rejects the schedule: {report.findings[0].message}")
    return result
