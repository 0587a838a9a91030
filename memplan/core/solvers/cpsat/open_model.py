"""The whole model of a problem, which a user adds to, and smaller ones with the additions."""

from __future__ import annotations

import copy
from collections.abc import Collection

import numpy as np
from ortools.sat.python import cp_model, cp_model_helper

from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_SIZE
from memplan.core.problem import Problem
from memplan.core.solvers.cpsat.constraints import Constraints, pairs_live_together, rectangles_of
from memplan.core.solvers.cpsat.objective import LinearCost
from memplan.core.solvers.cpsat.variables import Variables
from memplan.core.solvers.cpsat.warm_start import add_hint
from memplan.core.solvers.native import Assignment, Instance

_USUAL_ROOM = 2**34  # in a bank with no capacity; with more, a sum of sizes x offsets can overflow
_LARGEST_SUM = 2**60  # CP-SAT refuses a model whose domains add up to a few times more


class OpenModel:
    """A problem's model, in bytes. It notes which variables it has handed out.

    Attributes:
        named_offsets: The buffers whose offsets the additions may be about.
        named_banks: The same, for their choice of bank.
        named_peaks: The banks whose peaks they may be about.
        room: What a bank with no capacity has.
        is_wide: Whether `widened` made this one.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.model = problem, cp_model.CpModel()
        self.horizon = Instance(problem).horizon
        self.room, self.is_wide = max(_USUAL_ROOM, 2 * self.horizon), False
        self._variables = self._placed(self.model, self.room)
        self._rectangles = rectangles_of(problem)
        self._highest = _highest_values(self.model)
        self._never = self.model.new_constant(0)
        self._tops: list[tuple[int, int]] = []  # the index of each `_top_in` variable, and its bank
        first = len(self.model.proto.constraints)
        Constraints(self._variables).add_no_overlap(self._rectangles)
        self._no_overlap = range(first, len(self.model.proto.constraints))
        self.named_offsets: set[int] = set()
        self.named_banks: set[int] = set()
        self.named_peaks: set[int] = set()

    def _placed(self, model: cp_model.CpModel, room: int) -> Variables:
        banks = self.problem.banks
        capacities = [room if bank.capacity is None else bank.capacity for bank in banks]
        variables = Variables(model, self.problem, [0] * len(banks), capacities)
        constraints = Constraints(variables)
        constraints.add_placement()
        constraints.add_rules()
        return variables

    def widened(self) -> OpenModel:
        """Give each bank with no capacity all the room that CP-SAT's numbers allow.

        A proof in less room would miss the plans that the additions push above it.
        """
        banks = self.problem.banks
        terms = len(self.model.proto.variables) + 2 * len(self._rectangles)
        room = min(MAX_SIZE, _LARGEST_SUM // (terms + sum(bank.weight for bank in banks)))
        while room > self.room and any(bank.capacity is None for bank in banks):
            wide, roomy = copy.copy(self), self._placed(cp_model.CpModel(), room)
            wide.model, wide.room, wide.is_wide = self.model.clone(), room, True
            variables = wide.model.proto.variables
            for index, highest in enumerate(_highest_values(roomy.model)):
                domain = variables[index].domain
                if domain[len(domain) - 1] == self._highest[index]:  # else the user narrowed it
                    domain[len(domain) - 1] = highest
            for index, bank in self._tops:
                variables[index].domain[1] = roomy.peak[bank].domain.max()
            if not wide.model.validate():
                return wide
            room //= 16  # an addition multiplies an offset by much
        return self

    def offset(self, row: int) -> cp_model.IntVar:
        self.named_offsets.add(row)
        return self._variables.offset[row]

    def in_bank(self, row: int, bank: int) -> cp_model.IntVar:
        self.named_banks.add(row)
        return self._variables.in_bank[row].get(bank, self._never)

    def peak(self, bank: int) -> cp_model.IntVar:
        """Give a bank's peak. Until then it was only a ceiling, which is enough to minimise it."""
        variables, model = self._variables, self.model
        if bank not in self.named_peaks:
            self.named_peaks.add(bank)
            tops: list[cp_model.LinearExprT] = [0]
            for row, size in enumerate(self.problem.size.tolist()):
                if bank in variables.in_bank[row]:
                    tops.append(self._top_in(row, bank, size))
            model.add_max_equality(variables.peak[bank], tops)
        return variables.peak[bank]

    def _top_in(self, row: int, bank: int, size: int) -> cp_model.LinearExprT:
        end = self._variables.offset[row] + size
        if not (there := self._variables.when_in(row, bank)):
            return end
        name = f"top[{self.problem.ids[row]},{self.problem.banks[bank].id}]"
        top = self.model.new_int_var(0, self._highest[self._variables.peak[bank].index], name)
        self._tops.append((top.index, bank))
        self.model.add(top == end).only_enforce_if(there)
        self.model.add(top == 0).only_enforce_if(~there[0])
        return top

    def added_cost(self) -> LinearCost | None:
        """Read the user's objective, as one to minimise. Raises if the model is not valid."""
        if fault := self.model.validate():
            raise MemplanError("Model", f"CP-SAT refuses the model: {fault}")
        if self.model.proto.has_floating_point_objective():
            raise MemplanError("Model", "the objective must have whole coefficients; scale it")
        if not self.model.has_objective():
            return None
        objective = self.model.proto.objective
        terms = [self.model.get_int_var_from_proto_index(index) for index in objective.vars]
        return LinearCost(cp_model.LinearExpr.weighted_sum(terms, list(objective.coeffs)), 1)

    def as_stated(self, cost: int) -> int:
        """Turn a value of `added_cost` into one of the objective as the user stated it."""
        objective = self.model.proto.objective
        return (cost + round(objective.offset)) * (-1 if objective.scaling_factor < 0 else 1)

    def values(self, solver: cp_model.CpSolver, plan: Assignment) -> list[int]:
        """Read the model's variables, by index, from the solution of a copy that gave this plan."""
        values = list(solver.response_proto.solution)[: len(self.model.proto.variables)]
        for variable, peak in zip(self._variables.peak, plan.peaks, strict=True):
            values[variable.index] = peak  # one that is not named is only a ceiling
        return values

    def whole(self, hint: Assignment | None = None) -> Variables:
        """Copy the model, with no objective."""
        variables = copy.copy(self._variables)
        variables.model = self.model.clone()
        variables.model.clear_objective()  # type: ignore[no-untyped-call]
        variables.model.clear_hints()  # type: ignore[no-untyped-call]
        if hint is not None:
            add_hint(variables, hint)
        return variables

    def relaxed(self, apart: Collection[int] = (), hint: Assignment | None = None) -> Variables:
        """Copy the model, but let buffers overlap unless both are among those `apart`."""
        variables, empty = self.whole(hint), cp_model_helper.ConstraintProto()
        constraints = variables.model.proto.constraints
        for index in self._no_overlap:
            constraints[index].copy_from(empty)
        kept = [each for each in self._rectangles if each.buffer in apart]
        Constraints(variables, hint).add_orders(pairs_live_together(kept))
        return variables

    def fixed_to(self, plan: Assignment) -> Variables:
        """Copy the model with every buffer placed, to learn if a valid plan meets the additions."""
        variables = self.relaxed()
        for row, offset in enumerate(plan.offset.tolist()):
            variables.model.add(variables.offset[row] == offset)
        self._keep_banks(variables, plan, ())
        return variables

    def in_order_of(self, plan: Assignment, free: Collection[int]) -> Variables:
        """Copy the model, with all but the `free` buffers held to their banks and their order."""
        variables = self.relaxed(hint=plan)
        self._keep_banks(variables, plan, free)
        constraints = Constraints(variables, plan)
        moving = [each for each in self._rectangles if each.buffer in free]
        kept = [each for each in self._rectangles if each.buffer not in free]
        constraints.add_orders(pairs_live_together(moving))
        constraints.add_orders(
            (one, other)
            for one in moving
            for other in kept
            if one.lower < other.upper and other.lower < one.upper
        )
        bank, offset = plan.bank.tolist(), plan.offset.tolist()
        kept.sort(key=lambda each: (bank[each.buffer], offset[each.buffer] + each.start))
        uppermost = np.full(2 * len(self._rectangles), -1)  # at each time, as an index into `kept`
        for index, upper in enumerate(kept):
            times = uppermost[upper.lower : upper.upper]
            for lower in (kept[each] for each in np.unique(times).tolist() if each >= 0):
                if lower.buffer != upper.buffer and bank[lower.buffer] == bank[upper.buffer]:
                    constraints.stack(lower, upper)
            times[:] = index
        return variables

    def _keep_banks(self, variables: Variables, plan: Assignment, free: Collection[int]) -> None:
        for row, bank in enumerate(plan.bank.tolist()):
            if row not in free and variables.in_bank[row].keys() != {bank}:
                variables.model.add_bool_or([variables.in_bank[row].get(bank, False)])


def _highest_values(model: cp_model.CpModel) -> list[int]:
    return [max(variable.domain) for variable in model.proto.variables]
