"""One whole shrink: plan the model as it is, search its rewrites, and keep the best."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictBool

from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.core.shrunk import DEFAULT_EXTRA_WORK, ShrinkResult
from memplan.errors import InternalError
from memplan.formats.tflite import read_tflite
from memplan.formats.tflite.model import read_model_file
from memplan.runtimes.tflite_micro.model_file import ModelFile
from memplan.runtimes.tflite_micro.rewrites.network import Network
from memplan.runtimes.tflite_micro.rewrites.simplify import obstacle, simplify, with_operators
from memplan.runtimes.tflite_micro.rewrites.windows import multiply_adds
from memplan.runtimes.tflite_micro.targets import target_named
from memplan.shrinking.account import account
from memplan.shrinking.check import require_interpreter, same_outputs
from memplan.shrinking.finalists import Finalist, Finals
from memplan.shrinking.planning import plan
from memplan.shrinking.search import Goal, Search

# By default the work ends first, so that the result is repeatable; the clock is a safety net.
_DEFAULT_WORK = 12_000
_DEFAULT_SECONDS = 25.0
_PLAIN_SHARE, _SEARCH_SHARE, _FINALS_SHARE = 0.05, 0.5, 0.75  # each of what is then left
_WORK_PER_SECOND = 1000
_SECONDS_AFTER_INTERRUPT, _WORK_AFTER_INTERRUPT = 1.5, 400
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
    """Return the best model found. `on_progress` is told each smaller arena that has a plan."""
    request = request or Request()
    if request.check:
        require_interpreter()
    job = _Job(data, place, options, request, on_progress)
    job.run()
    result = account(data, job.plain.planned, job.best, job.finalists, job.searches, job.goal)
    result = replace(result, interrupted=job.budget.interrupted)
    if request.check and result.fits:
        # The interpreter has 64-bit pointers, so it needs more than the target does.
        ample = 4 * (result.arena_before + result.arena_after) + (1 << 20)
        if not same_outputs(job.plain.planned.file.data, result.model, ample, place):
            raise InternalError("the rewritten model gives other outputs, so nothing is written")
        result = replace(result, checked=True)
    return result


def estimate(data: bytes, place: str, options: Options) -> int | None:
    """Estimate the arena that `shrink` reaches, in about a second; `None` if no rewrite helps."""
    model = read_model_file(data, place)
    if obstacle(model):
        return None
    simplified, rewrites = simplify(model)
    network = Network(
        simplified, target_named(options.target), overlap=False, keep_inputs=options.keep_inputs
    )
    search = Search(network, _goal(model, DEFAULT_EXTRA_WORK, None), Budget(None, _ESTIMATE_WORK))
    search.descend()
    return search.arena(search.best) if rewrites or search.best.stripes else None


def _goal(model: ModelFile, max_extra_work: float, capacity: int | None) -> Goal:
    work = sum(multiply_adds(operator, model.tensors) for operator in model.operators)
    return Goal(work, int(work * max_extra_work / 100), capacity)


def _budget(options: Options) -> Budget:
    if options.work_limit is not None:
        return Budget(options.time_limit, options.work_limit)
    if options.time_limit is not None:
        return Budget(options.time_limit, options.time_limit * _WORK_PER_SECOND)
    return Budget(_DEFAULT_SECONDS, _DEFAULT_WORK)


class _Job:
    def __init__(
        self,
        data: bytes,
        place: str,
        options: Options,
        request: Request,
        on_progress: OnProgress | None,
    ) -> None:
        self._request, self._on_progress = request, on_progress
        self.budget = _budget(options)
        self._reading = Options(
            target=options.target, keep_inputs=options.keep_inputs, in_place=True
        )
        # Loading CP-SAT would take longer than any of these plans gets.
        self._solving = Options(seed=options.seed, workers=options.workers, solver="search")
        graph = read_tflite(data, place, self._reading)
        both = self._solving.model_copy(update=self._reading.shaping() | {"reorder": True})
        self.best = self.plain = Finalist(plan(graph, both, self.budget.share(_PLAIN_SHARE)))
        self.goal = _goal(self.plain.planned.file, request.max_extra_work, options.capacity)
        self.finalists: list[Finalist] = []
        self.searches: list[Search] = []
        self._offer(self.plain)

    def run(self) -> None:
        fits = self.best.planned.arena <= (self.goal.capacity or 0)
        if fits or obstacle(self.plain.planned.file):
            return
        try:
            self._search()
            self._plan_finalists(self.budget.share(_FINALS_SHARE))
            self._plan_the_best_longer()
        except KeyboardInterrupt:
            self.budget.interrupt()
        if self.budget.interrupted and len(self.finalists) == 1:
            # The best design so far is of no use without a plan.
            self._plan_finalists(Budget(_SECONDS_AFTER_INTERRUPT, _WORK_AFTER_INTERRUPT))

    def _search(self) -> None:
        models = list(self._orders())
        budget = self.budget.share(_SEARCH_SHARE)
        for done, model in enumerate(models):
            network = Network(
                model,
                self.plain.planned.runtime.flat.target,
                overlap=self._request.overlap,
                keep_inputs=self._reading.keep_inputs,
            )
            self.searches.append(Search(network, self.goal, budget.share(1 / (len(models) - done))))
            self.searches[-1].descend()
            self.searches[-1].refine()

    def _orders(self) -> Iterator[ModelFile]:
        """Yield the simplified model in its own order, and in that of the plain plan."""
        model, _ = simplify(self.plain.planned.file)
        yield model
        rank = {id: number for number, id in enumerate(self.plain.planned.plan.order or ())}
        operators = model.subgraphs[0].operators
        reordered = tuple(sorted(operators, key=lambda operator: rank.get(operator.id, 0)))
        if reordered != operators:
            yield with_operators(model, reordered)

    def _plan_finalists(self, budget: Budget) -> None:
        for search in sorted(self.searches, key=lambda each: each.rank(each.best)):
            if search.rank(search.best) < self._rank(self.best):
                search.budget = budget
                for finalist in Finals(search, self._reading, self._solving, budget).finalists():
                    self._offer(finalist)

    def _plan_the_best_longer(self) -> None:
        best = self.best
        fits = best.planned.arena <= (self.goal.capacity or 0)
        if not (fits or best.planned.proved or self.budget.spent):
            self._offer(best._replace(planned=best.planned.improved(self.budget.share(0.7))))

    def _rank(self, finalist: Finalist) -> tuple[int, ...]:
        return self.goal.rank(finalist.planned.arena, finalist.design)

    def _offer(self, finalist: Finalist) -> None:
        self.finalists.append(finalist)
        if finalist.design.work <= self.goal.most_work:
            self.best = min(self.best, finalist, key=self._rank)
        if self._on_progress is not None:
            self._on_progress(self.best.planned.arena)
