"""The HTML report: of a plan, or of why there is none."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from memplan.analysis.explain import text
from memplan.analysis.explain.explaining import explain_failure, explain_plan
from memplan.analysis.explain.result import Explanation
from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.core.result import Result
from memplan.graph.layout import Layout
from memplan.graph.planning.baseline import greedy_by_size
from memplan.graph.planning.prepared import Prepared
from memplan.report.page import listed_rows, placement_data, scene_data
from memplan.report.scene import Scene
from memplan.report.templating import render

# Set by hand, so that a report adds about two seconds at most to a solve.
_WORK = 2000
_SHARE_OF_TIME_LIMIT = 0.5

_FAILURE_MARK = '<meta name="memplan" content="no plan was written">'
_MARK_WITHIN = 512  # bytes from the start of a page


def plan_page(
    prepared: Prepared, layout: Layout, result: Result | None, name: str | None, mark: str = ""
) -> str:
    """Write the report of a plan. `result` is the solve that has just found it, if any."""
    budget = _budget(prepared.options, result)
    greedy = greedy_by_size(prepared, budget)
    explanation = _whole(explain_plan(prepared, layout, result, budget))
    scene, rows = Scene.of(layout, explanation.banks), listed_rows(layout)
    data, beside, traffic = {"plan": scene_data(scene, rows)}, None, None
    if isinstance(greedy, Layout):
        beside, traffic = Scene.of(greedy), prepared.objective.value(greedy.plan)[0]
        same_lifetimes = greedy.plan.order == layout.plan.order
        data["greedy"] = (placement_data if same_lifetimes else scene_data)(beside, rows)
    return render(
        "plan_page.html",
        name=name,
        mark=mark,
        words=text,
        explanation=explanation,
        verdict=explanation.verdict,
        notes=explanation.plan_notes,
        scene=scene,
        shown=len(rows),
        data=data,
        greedy=beside,
        greedy_traffic=traffic,
        no_greedy=greedy,
    )


def failure_pages(
    prepared: Prepared, result: Result, outputs: Iterable[Path], name: str | None
) -> dict[Path, bytes]:
    """Make a page that says why a solve failed, for each `.html` among its outputs.

    Such a page replaces only another of its kind. Where the output holds anything else, as the
    report of an earlier plan, the page goes beside it.
    """
    paths = []
    for path in (each for each in outputs if each.suffix.lower() == ".html"):
        beside = path.with_suffix(f".infeasible{path.suffix}")
        paths += [each for each in (path, beside) if _may_replace(each)][:1]
    if not paths:
        return {}
    if result.peak is None:
        page = _no_plan_page(prepared, result, name)
    else:  # it is the model that does not run
        page = plan_page(prepared, prepared.layout(result.plan), result, name, _FAILURE_MARK)
    return dict.fromkeys(paths, page.encode())


def _may_replace(path: Path) -> bool:
    if not os.path.lexists(path):
        return True
    if not (path.is_file() and os.access(path, os.R_OK | os.W_OK)):
        return False
    with path.open("rb") as stream:
        return _FAILURE_MARK.encode() in stream.read(_MARK_WITHIN)


def _no_plan_page(prepared: Prepared, result: Result, name: str | None) -> str:
    """Show the conflict and, if larger banks would do, the best plan for those."""
    budget = _budget(prepared.options, result)
    failure, capacities = explain_failure(prepared, result, budget)
    scene = explanation = rows = None
    if capacities.nearest is not None:
        roomy, found = capacities.nearest
        layout = roomy.layout(found.plan)
        explanation = _whole(explain_plan(roomy, layout, found, budget, advise=False))
        limits = {bank.id: bank.capacity for bank in prepared.objective.problem.banks}
        banks = tuple(replace(bank, capacity=limits[bank.id]) for bank in explanation.banks)
        explanation = replace(explanation, banks=banks, proof=None)
        scene, rows = Scene.of(layout, banks), listed_rows(layout)
    return render(
        "no_plan_page.html",
        name=name,
        mark=_FAILURE_MARK,
        words=text,
        failure=_whole(failure),
        explanation=explanation,
        verdict=failure.verdict,
        notes=failure.plan_notes,
        scene=scene,
        shown=0 if rows is None else len(rows),
        data=None if scene is None or rows is None else {"plan": scene_data(scene, rows)},
    )


def _budget(options: Options, result: Result | None) -> Budget:
    """The clock counts only if the user set a time limit, so that other reports repeat exactly."""
    seconds, work = options.time_limit, options.work_limit
    if result is None:
        return Budget(seconds, _WORK if seconds is None and work is None else work)
    left = _WORK if work is None else min(_WORK, work - result.stats.work)
    return Budget(
        seconds and seconds * _SHARE_OF_TIME_LIMIT, 0 if result.stats.interrupted else left
    )


def _whole(explanation: Explanation) -> Explanation:
    if explanation.interrupted:
        raise KeyboardInterrupt
    return explanation
