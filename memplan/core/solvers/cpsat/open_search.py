"""Solves a model with a user's additions, which only CP-SAT can read.

The compiled engines first solve the problem without them, which gives a plan and a bound. Then
CP-SAT and the engines take turns. CP-SAT moves the few buffers that the additions are about, while
the others slide. The engines pack all the others afresh around those. The whole model, and one in
which most buffers may overlap, give the proofs.
"""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cached_property

import numpy as np
from ortools.sat.python import cp_model

from memplan.core.bound import Bound
from memplan.core.budget import Budget, stoppable
from memplan.core.objective import Objective, Value
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.solvers import Outcome, solve_problem
from memplan.core.solvers.cpsat.neighbourhood import nearest
from memplan.core.solvers.cpsat.objective import LinearCost, traffic_cost, weighted_peaks
from memplan.core.solvers.cpsat.open_model import OpenModel
from memplan.core.solvers.cpsat.solver import WORK_TO_BUILD, new_solver, run
from memplan.core.solvers.cpsat.subproblem import FEW_RECTANGLES, LARGEST_TRUSTED
from memplan.core.solvers.cpsat.variables import Variables
from memplan.core.solvers.native import Assignment, Effort, Stop

# These were tuned on `benchmarks.cpsat`.
_SHARE_FOR_FIRST_PLAN = 0.2
_FIRST_WORK, _GROWTH = 150.0, 1.15  # of each step, and from one round to the next
_MOST_FREED = 12  # named buffers in one repair; each takes a literal for every buffer that it meets
_MOST_RECTANGLES = 1500  # for a model that keeps all apart; on more, CP-SAT ignores the clock
_POLL_SECONDS = 0.02


class OpenSearch:
    """One solve. It minimises the added objective, if any, and then the problem's own.

    Attributes:
        values: The value of each variable in the best plan, by its index.
        added: The added objective's value in that plan, as one to minimise.
        added_bound: A proved bound on it.
    """

    def __init__(self, model: OpenModel, options: Options, budget: Budget) -> None:
        self._model, self._problem = model, model.problem
        self._options, self._budget = options, budget
        self._objective = Objective(options.objective, model.problem)
        self._added_cost, self._trusted = model.added_cost(), model.horizon <= LARGEST_TRUSTED
        self._rng = random.Random(options.seed)
        self._work = _FIRST_WORK + len(model.problem) / 10
        self._best: Assignment | None = None
        self._rank: Value = ()
        self._found_by: str | None = None
        self._bound = Bound((), 0)
        self._shortfall = "no plan that meets the added constraints was found within the budget"
        self.values: list[int] | None = None
        self.added = 0
        self.added_bound: int | None = None if self._added_cost else 0

    def run(self) -> Outcome:
        with stoppable(self._budget):
            share = self._budget.share(_SHARE_FOR_FIRST_PLAN)
            first = solve_problem(self._problem, self._options, share)
            self._bound = first.bound
            draft = self._check(first)
            if not self._over and self._trusted:
                self._prove(whole=False)
            if not self._over:
                self._search(draft)
        if (best := self._best) is None:
            return Outcome(None, self._bound, shortfall=self._shortfall)
        return Outcome(Plan.of(self._problem, best.bank, best.offset), self._bound, self._found_by)

    @property
    def _over(self) -> bool:
        if self._bound.infeasible or self._budget.spent:
            return True
        least = (self.added_bound, *self._bound.value)
        return self._best is not None and (self._options.fit or self._rank[: len(least)] == least)

    @cached_property
    def _wide(self) -> OpenModel:
        """The model for proofs. Plans come sooner in the usual room, while that has any."""
        return self._model.widened()

    def _search(self, draft: Assignment | None) -> None:
        packable, rectangles = self._within_allowed_peaks(), len(self._problem.rectangles)
        for turn in itertools.count():
            if rectangles <= FEW_RECTANGLES or (rectangles <= _MOST_RECTANGLES and turn % 6 == 5):
                self._prove(whole=True)
            if self._over:
                return
            # Where the named buffers lie decides the peak, so new drafts keep trying new places.
            if turn % 2 and self._best is not None:
                draft = self._best
            elif turn:
                draft = self._new_draft(packable, mirrored=turn % 4 == 2) or draft
            near = self._nearest_allowed(draft)
            # A repair changes little, so an added objective must also get its own way at times.
            repairs = rectangles <= _MOST_RECTANGLES and (turn % 4 < 3 or not self._added_cost)
            if draft is not None and near is not None and repairs:
                near = self._repaired(draft, near) or near
            if near is not None and not self._over:
                self._check(self._pack(self._held_as_in(packable, near)))
            self._work *= _GROWTH

    def _few_named(self) -> set[int]:
        named = self._model.named_offsets
        return named if len(named) <= FEW_RECTANGLES else set()

    def _within_allowed_peaks(self) -> Problem:
        """Lower each capacity to the highest peak that the additions allow, for the engines."""
        banks = list(self._problem.banks)
        for bank in sorted(self._model.named_peaks):
            variables = self._model.relaxed()
            _, bounds = self._minimise(variables, [LinearCost(-variables.peak[bank], 1)])
            if bounds and 0 <= -bounds[0] < self._model.horizon:
                banks[bank] = replace(banks[bank], capacity=-bounds[0])
        return replace(self._problem, banks=tuple(banks))

    def _pack(self, problem: Problem) -> Outcome:
        options = replace(self._options, seed=self._rng.getrandbits(62))
        return solve_problem(problem, options, self._budget.limited(2 * self._work))

    def _new_draft(self, problem: Problem, *, mirrored: bool) -> Assignment | None:
        if (plan := self._pack(problem).plan) is None:
            return None
        flipped = np.take(plan.peaks(), plan.bank) - plan.offset - plan.size
        return Assignment.of(problem, plan.bank, flipped if mirrored else plan.offset)

    def _nearest_allowed(self, draft: Assignment | None) -> Assignment | None:
        """Move the named buffers as little as the additions allow, whatever they then overlap."""
        named = sorted(self._model.named_offsets | self._model.named_banks)
        variables = self._model.relaxed(self._few_named(), draft)
        model, moves = variables.model, list[cp_model.LinearExprT]()
        for row in named:
            if draft is None:
                break
            now, was = variables.offset[row], int(draft.offset[row])
            farthest = max(was, now.domain.max(), self._model.room)
            distance = model.new_int_var(0, farthest, "distance")
            model.add_abs_equality(distance, now - was)
            stays = variables.in_bank[row].get(int(draft.bank[row]), 0)
            moves += [distance, (1 - stays) * (1 + int(self._problem.size[row]))]
        costs = [*filter(None, [self._added_cost]), LinearCost(cp_model.LinearExpr.sum(moves), 1)]
        solver, bounds = self._minimise(variables, costs)
        if bounds is None:
            self._model = self._wide
        if solver is None:
            return None
        near = variables.read(solver)
        if draft is None:
            return near
        bank, offset = draft.bank.copy(), draft.offset.copy()
        bank[named], offset[named] = near.bank[named], near.offset[named]
        return Assignment.of(self._problem, bank, offset)

    def _repaired(self, draft: Assignment, near: Assignment) -> Assignment | None:
        """Place afresh some named buffers, first those that had to move, and a few around one."""
        rng, problem = self._rng, self._problem
        moved = (near.bank != draft.bank) | (near.offset != draft.offset)
        named = sorted(self._model.named_offsets | self._model.named_banks)
        free = set(sorted(named, key=lambda row: rng.random() - moved[row])[:_MOST_FREED])
        if draft is self._best and len(named) > _MOST_FREED:  # the engines then have little freedom
            focus = named[int(rng.random() * len(named))]
            free = set(nearest(problem, draft, focus, 2 * _MOST_FREED, rng).tolist())
        variables = self._model.in_order_of(draft, free)
        self._budget.charge(WORK_TO_BUILD * len(variables.model.proto.constraints))
        solver, _ = self._minimise(variables, self._costs(variables), brief=True)
        return None if solver is None else self._offer(variables, solver, "cpsat")

    def _held_as_in(self, problem: Problem, plan: Assignment) -> Problem:
        """Pin what the additions are about to its value in the plan, and hint at the rest."""
        fixed_bank, fixed_offset = problem.fixed_bank.copy(), problem.fixed_offset.copy()
        offsets, banks = list(self._model.named_offsets), list(self._model.named_banks)
        fixed_bank[offsets + banks] = plan.bank[offsets + banks]
        fixed_offset[offsets] = plan.offset[offsets]
        held = replace(problem, fixed_bank=fixed_bank, fixed_offset=fixed_offset)
        return replace(held, hint_bank=plan.bank, hint_offset=plan.offset)

    def _check(self, outcome: Outcome) -> Assignment | None:
        """Take the engines' plan if it meets the additions, and return it in any case."""
        if outcome.plan is None:
            return None
        plan = Assignment.of(self._problem, outcome.plan.bank, outcome.plan.offset)
        variables = self._model.fixed_to(plan)
        costs = [self._added_cost or LinearCost(0, 1)]
        # A plan that was found is worth a second of checking, even when the budget is spent.
        solver, _ = self._minimise(
            variables, costs, budget=Budget(self._budget.seconds_left + 1, None)
        )
        if solver is not None:
            self._offer(variables, solver, outcome.found_by)
        return plan

    def _offer(
        self, variables: Variables, solver: cp_model.CpSolver, engine: str | None
    ) -> Assignment:
        plan, objective = variables.read(solver), self._objective
        added = solver.value(self._added_cost.expression) if self._added_cost else 0
        traffic = () if objective.by_peaks else objective.of_banks(plan.bank)
        rank = (added, *traffic, *objective.of_peaks(plan.peaks))
        if self._best is None or rank < self._rank:
            self._best, self._rank, self._found_by = plan, rank, engine
            self.values, self.added = self._model.values(solver, plan), added
        return plan

    def _costs(self, variables: Variables) -> list[LinearCost]:
        """List what to minimise, in order. Under `traffic`, the peaks break ties."""
        own = [LinearCost(peak, 1) for peak in reversed(variables.peak)]
        if self._objective.kind == "total":
            own = [weighted_peaks(variables, self._objective.weights)]
        elif self._objective.kind == "traffic":
            own.insert(0, traffic_cost(variables))
        variables.model.add(sum(variables.peak) >= self._bound.bytes)
        own[0].keep_between(variables.model, self._bound.value[0] * (not self._added_cost), None)
        return [*filter(None, [self._added_cost]), *own]

    def _prove(self, *, whole: bool) -> None:
        """Raise the bounds by a model that every plan meets. A plan of the whole model counts."""
        # With one peak to lower and nothing else, no plan is the better for more room.
        model = self._wide if self._added_cost or len(self._problem.banks) > 1 else self._model
        variables = model.whole(self._best) if whole else model.relaxed(self._few_named())
        costs = self._costs(variables)
        solver, bounds = self._minimise(variables, costs, proving=True)
        if bounds is None and model is not self._wide:
            self._model = self._wide
            self._prove(whole=whole)
            return
        if solver is not None and whole:
            self._offer(variables, solver, "cpsat")
        if not self._trusted or not all(cost.exact for cost in costs):
            if bounds is None:
                self._shortfall = (
                    "CP-SAT finds that no plan meets the added constraints, but with numbers "
                    "this large that is no proof"
                )
            return
        if bounds is None:
            why = "no plan meets the added constraints"
            self._bound = replace(self._bound, proved_by="cpsat", infeasible=why)
            return
        if self._added_cost and bounds:
            least, *bounds = bounds
            self.added_bound = least if self.added_bound is None else max(least, self.added_bound)
            if self._best is None or self.added != least:
                return  # the other bounds hold only for plans that reach this one
        value = (*bounds, *[0] * len(costs))[: len(self._bound.value)]
        least_bytes = self._objective.least_bytes(value)
        self._bound = self._bound.join(Bound(value, least_bytes, "cpsat"))

    def _minimise(
        self,
        variables: Variables,
        costs: Sequence[LinearCost],
        *,
        brief: bool = False,
        proving: bool = False,
        budget: Budget | None = None,
    ) -> tuple[cp_model.CpSolver | None, list[int] | None]:
        """Minimise each cost, among the plans that are best by those before it.

        Returns the solver with the last solution, and the costs' bounds as far as it got. Those are
        None if the model is infeasible.
        """
        model, found, bounds = variables.model, None, list[int]()
        # On large domains presolve can overflow, and then calls a feasible model infeasible.
        unsafe = self._model.is_wide or (proving and _has_large_domains(model))
        for cost in costs:
            model.minimize(cost.expression)
            solver = new_solver(self._rng.getrandbits(31), presolve=not brief)
            solver.parameters.cp_model_presolve = not (brief or unsafe)
            status = self._run(solver, model, budget or self._budget)
            if status == cp_model.INFEASIBLE and found is None:
                return None, None
            if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
                break
            found, units = solver, solver.value(cost.expression)
            if status == cp_model.FEASIBLE:
                bounds.append(cost.value(min(units, math.floor(solver.best_objective_bound))))
                break
            bounds.append(cost.value(units))
            model.add(cost.expression <= units)
            model.clear_hints()  # type: ignore[no-untyped-call]
            model.proto.solution_hint.vars.extend(range(len(model.proto.variables)))
            model.proto.solution_hint.values.extend(solver.response_proto.solution)
        return found, bounds

    def _run(
        self, solver: cp_model.CpSolver, model: cp_model.CpModel, budget: Budget
    ) -> cp_model.CpSolverStatus:
        """Solve in a thread, so that Ctrl-C and the clock can stop it from this one."""
        effort = Effort(min(self._work, budget.work_left), Stop(budget.seconds_left))
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(run, solver, model, effort)
            while not future.done():
                with stoppable(self._budget):
                    wait([future], _POLL_SECONDS)
                if budget.spent:
                    solver.stop_search()
        self._budget.charge(effort.used)
        return future.result()


def _has_large_domains(model: cp_model.CpModel) -> bool:
    return any(abs(end) > LARGEST_TRUSTED for each in model.proto.variables for end in each.domain)
