"""One whole shrink: plan the model as it is, search its rewrites, and keep the best."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictBool

from memplan.core.budget import Budget
from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.options import Options
from memplan.tflite.file.records import ModelFile
from memplan.tflite.model import read_model_file, read_tflite
from memplan.tflite.shrink.account import account
from memplan.tflite.shrink.check import require_interpreter, same_outputs
from memplan.tflite.shrink.designs import Goal
from memplan.tflite.shrink.finals import Finals
from memplan.tflite.shrink.planning import plan, stage
from memplan.tflite.shrink.result import DEFAULT_EXTRA_WORK, OUTPUTS_DIFFER, ShrinkResult
from memplan.tflite.shrink.rewrites.network import Network
from memplan.tflite.shrink.rewrites.simplify import obstacle, simplify, with_operators
from memplan.tflite.shrink.search import Search
from memplan.tflite.targets import target_named
from memplan.tflite.windows import multiply_adds

# A second is granted about half the work that fits in it. So the work ends first, and
# the result is repeatable, unless the machine is slow.
_DEFAULT_SECONDS = 25.0
_WORK_PER_SECOND = 480
_PLAIN_SHARE, _SEARCH_SHARE, _FIT_SHARE = 0.05, 0.45, 0.4  # each of what is then left
_AFTER_INTERRUPT = 2.0, 500  # seconds and work
_ESTIMATE_WORK = 500

OnProgress = Callable[[int], None]


class Request(BaseModel):
    """The options that only `shrink` takes."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    max_extra_work: Annotated[float, Field(ge=0, le=1e6, strict=True)] = DEFAULT_EXTRA_WORK
    overlap: StrictBool = False
    check: StrictBool = False


def shrink(
    data: bytes,
    place: str,
    options: Options,
    request: Request | None = None,
    on_progress: OnProgress | None = None,
) -> ShrinkResult:
    """Return the best model found. `on_progress` is told the best arena after each plan."""
    request = request or Request()
    if request.check:
        require_interpreter()
    job = _Job(data, place, options, request, on_progress)
    try:
        job.run()
        result = job.result(data)
    except KeyboardInterrupt:
        job.budget.interrupt()
        result = job.result(data)
    if result.fits and job.finals.best.planned.overlaps_taken:
        warning = (
            f"outputs overlap inputs, so the new model is bound to the kernels of the target"
            f" {result.target}. With other kernels, such as those of CMSIS-NN or ESP-NN, its"
            " results can be wrong, and no error says so."
        )
        warnings.warn(warning, MemplanWarning, stacklevel=3)
        result = replace(result, notes=(*result.notes, "The plan is safe only on this target."))
    if request.check and result.fits:
        # The interpreter has 64-bit pointers, so it needs more than the target does.
        ample = 4 * (result.arena_before + result.arena_after) + (1 << 20)
        if not same_outputs(job.plain.file.data, result.model, ample, place):
            raise MemplanError(
                OUTPUTS_DIFFER,
                f"{place}: the new model gives other outputs than the given one, so nothing is"
                " written. Unless the model reads memory that it has not set, this is a fault in"
                " memplan.",
            )
        result = replace(result, checked=True)
    return result


def estimate(data: bytes, place: str, options: Options) -> int | None:
    """Estimate the arena that `shrink` reaches, in about a second; `None` if no rewrite helps."""
    model = read_model_file(data, place)
    if obstacle(model):
        return None
    target = target_named(options.target)
    simplified, rewrites = simplify(model, target)
    network = Network(simplified, target, overlap=False, keep_inputs=options.keep_inputs)
    search = Search(network, _goal(model, DEFAULT_EXTRA_WORK, None), Budget(None, _ESTIMATE_WORK))
    search.descend()
    search.close_in()
    return search.arena(search.best) if rewrites or search.best.stripes else None


def _goal(model: ModelFile, max_extra_work: float, capacity: int | None) -> Goal:
    work = sum(multiply_adds(operator, model.tensors) for operator in model.operators)
    return Goal(work, int(work * max_extra_work / 100), capacity)


def _budget(options: Options) -> Budget:
    if options.work_limit is not None:
        return Budget(options.time_limit, options.work_limit)
    seconds = _DEFAULT_SECONDS if options.time_limit is None else options.time_limit
    return Budget(seconds, seconds * _WORK_PER_SECOND)


class _Job:
    def __init__(
        self,
        data: bytes,
        place: str,
        options: Options,
        request: Request,
        on_progress: OnProgress | None,
    ) -> None:
        self._options, self._overlap = options, request.overlap
        self.budget = _budget(options)
        reading = Options(target=options.target, keep_inputs=options.keep_inputs, in_place=True)
        # Loading CP-SAT would take longer than any of these plans gets.
        solving = Options(seed=options.seed, workers=options.workers, solver="search")
        both = replace(solving, **reading.shaping(), reorder=True)
        self.plain = plan(read_tflite(data, place, reading), both, stage(self.budget, _PLAIN_SHARE))
        self.goal = _goal(self.plain.file, request.max_extra_work, options.capacity)
        self.finals = Finals(self.plain, self.goal, reading, solving, on_progress)
        self.searches: list[Search] = []

    def run(self) -> None:
        finals, budget = self.finals, self.budget
        if finals.fits or obstacle(self.plain.file):
            return
        self._search(stage(budget, _SEARCH_SHARE))
        if self.goal.capacity is not None:
            finals.find_a_fit(self.searches, stage(budget, _FIT_SHARE))
        if not (finals.fits or budget.interrupted):
            finals.find_the_least(self.searches, budget)

    def result(self, data: bytes) -> ShrinkResult:
        if self.budget.interrupted and len(self.finals.finalists) == 1:
            # The best design so far is of no use without a plan.
            self.finals.find_the_least(self.searches, Budget(*_AFTER_INTERRUPT))
        return account(data, self.plain, self.finals, self.searches, self.goal, self.budget)

    def _search(self, budget: Budget) -> None:
        for model in self._orders():
            network = Network(
                model,
                self.plain.runtime.flat.target,
                overlap=self._overlap,
                keep_inputs=self._options.keep_inputs,
            )
            self.searches.append(Search(network, self.goal.without_capacity(), budget))
            self.searches[-1].descend()
        search = min(self.searches, key=lambda each: each.rank(each.best))
        search.close_in()
        search.refine()
        if self.goal.capacity is not None:
            search.aim_at(self.goal)

    def _orders(self) -> Iterator[ModelFile]:
        """Yield the simplified model in its own order, and in that of the plain plan."""
        model, _ = simplify(self.plain.file, self.plain.runtime.flat.target)
        yield model
        rank = {id: number for number, id in enumerate(self.plain.plan.order or ())}
        operators = model.subgraphs[0].operators
        reordered = tuple(sorted(operators, key=lambda operator: rank.get(operator.id, 0)))
        if reordered != operators:
            yield with_operators(model, reordered)
