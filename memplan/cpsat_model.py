"""`memplan.CpSatModel`, for constraints and objectives that memplan's own keys cannot state."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Unpack

from ortools.sat.python import cp_model, cp_model_helper

from memplan.core.bound import Bound
from memplan.core.budget import Budget
from memplan.core.checked import suggestion
from memplan.core.errors import MemplanError
from memplan.core.options import BudgetOptions, ShapingOptions, check_options
from memplan.core.result import Result
from memplan.core.solve import verified, with_stats
from memplan.core.solvers.cpsat.open_model import OpenModel
from memplan.core.solvers.cpsat.open_search import OpenSearch
from memplan.core.units import quote
from memplan.exporting import notebook_picture
from memplan.graph.planning.baseline import as_buffers
from memplan.graph.planning.notes import with_model_notes
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared
from memplan.loading import Source, read_source

_SHARE_FOR_ALL_CHOICES = 0.2  # of the budget, as for the first plan; most graphs need far less


class CpSatModel:
    """The CP-SAT model of a problem or a graph, to add constraints or an objective to.

    A graph is modelled in one order, which `reorder` chooses beforehand, and with every alias that
    is safe in it.

    Args:
        source: A `Problem`, a `Graph`, or anything that `load` takes.
        format: What the input is, if its name and keys do not say.
        **options: The keywords of `solve` that shape the problem, such as `capacity="256KiB"`.

    Attributes:
        model: OR-Tools' own `CpModel`. An objective set on it comes first, and memplan's own then
            breaks ties.

    Raises:
        MemplanError: If the input or an option is bad.
    """

    def __init__(
        self, source: Source, *, format: str | None = None, **options: Unpack[ShapingOptions]
    ) -> None:
        _refuse(options, BudgetOptions.__optional_keys__, "its solve()")
        self._prepared = Prepared(*read_source(source, options, format))
        self._buffers = as_buffers(self._prepared, best_order=self._prepared.options.reorder)
        self._rows = {name: row for row, name in enumerate(self._buffers.tensors.ids)}
        self._open = OpenModel(self._buffers.problem)
        self._values: list[int] | None = None
        self.model: cp_model.CpModel = self._open.model

    def offset(self, id: str) -> cp_model.LinearExpr:
        """Give a buffer's or a tensor's offset within its bank, in bytes.

        Args:
            id: The buffer or the tensor.

        Returns:
            A variable or, for a tensor that lies inside another, a variable plus a constant.

        Raises:
            MemplanError: If nothing that is planned has this id.
        """
        row = self._row(id)
        variable = self._open.offset(int(self._buffers.storage[row]))
        return variable + within if (within := int(self._buffers.within[row])) else variable

    def in_bank(self, id: str, bank: str) -> cp_model.IntVar:
        """Give the literal that is true when a buffer or a tensor lies in a bank.

        Args:
            id: The buffer or the tensor.
            bank: The bank's id.

        Returns:
            A Boolean variable, which is constant if there is no choice.

        Raises:
            MemplanError: If either id is unknown.
        """
        return self._open.in_bank(int(self._buffers.storage[self._row(id)]), self._bank(bank))

    def peak(self, bank: str) -> cp_model.IntVar:
        """Give the greatest offset + bytes in a bank.

        Args:
            bank: The bank's id; `"arena"` for an input that lists none.

        Returns:
            A variable that equals the peak exactly.

        Raises:
            MemplanError: If the id is unknown.
        """
        return self._open.peak(self._bank(bank))

    def solve(self, **options: Unpack[BudgetOptions]) -> Result:
        """Find the best plan that meets the additions, and verify it. It may be called again.

        Args:
            **options: The keywords of `memplan.solve` that set the budget, such as `time_limit=5`.

        Returns:
            An ordinary result, whose status and bounds hold under the additions. With an added
            objective, `details["added_objective"]` has its `value` and its `bound`.

        Raises:
            MemplanError: If an option is bad, or CP-SAT refuses the model.
        """
        _refuse(options, ShapingOptions.__optional_keys__, "CpSatModel()")
        prepared, buffers = self._prepared, self._buffers
        settings = replace(prepared.options, **check_options(options, "options").given())
        budget = Budget.of(settings)
        general = None
        if self._has_choices:
            share = budget.share(_SHARE_FOR_ALL_CHOICES)
            general = solve_prepared(Prepared(prepared.source, settings), None, share).bound
        search = OpenSearch(self._open, settings, budget)
        outcome = search.run()
        self._values = search.values
        if (plan := outcome.plan) is not None:
            outcome = replace(outcome, plan=buffers.plan(plan.bank, plan.offset))
        if general is not None:
            why = (
                outcome.bound.infeasible
                and f"in the model's order and aliases, {outcome.bound.infeasible}"
            )
            outcome = replace(outcome, bound=general, shortfall=why or outcome.shortfall)
        result = verified(outcome, prepared.objective, settings, prepared.verify, budget)
        if result.peak is not None:
            result = self._with_added_objective(result, search, general)
            picture = partial(notebook_picture, prepared.source, settings, result.plan)
            result = replace(result, _picture=picture)
        if prepared.flow is not None:
            result = with_model_notes(result, prepared)
        return with_stats(result, budget)

    def value(self, expression: cp_model.LinearExprT) -> int:
        """Read a variable or an expression, one of your own included, in the latest plan.

        Args:
            expression: Any variable of `model`, or a linear expression over them.

        Returns:
            Its value.

        Raises:
            MemplanError: If the latest solve found no plan, or came before one of the variables.
        """
        if (values := self._values) is None:
            raise MemplanError("Model", "there is no value to read until solve() finds a plan")
        flat = cp_model_helper.FlatIntExpr(cp_model.LinearExpr.sum([expression]))
        if any(variable.index >= len(values) for variable in flat.vars):
            raise MemplanError("Model", "a variable is newer than the plan; call solve() again")
        terms = zip(flat.coeffs, flat.vars, strict=True)
        return flat.offset + sum(factor * values[variable.index] for factor, variable in terms)

    @property
    def _has_choices(self) -> bool:
        """Whether some plans have another order or other aliases, so that no proof covers them."""
        flow, options = self._prepared.flow, self._prepared.options
        if flow is None:
            return False
        return bool(flow.optional or options.reorder or options.in_place or not self._buffers.exact)

    def _with_added_objective(
        self, result: Result, search: OpenSearch, general: Bound | None
    ) -> Result:
        if not self.model.has_objective():
            return result
        bound = search.added_bound if general is None else None
        if bound != search.added:
            result = replace(result, status="feasible", proved_by=None)
        stated = self._open.as_stated
        figures = {"value": stated(search.added), "bound": None if bound is None else stated(bound)}
        return replace(result, details={"added_objective": figures})

    def _row(self, id: str) -> int:
        if id not in self._rows:
            hint = suggestion(str(id), self._rows)
            raise MemplanError(
                "BufferId", f"no planned buffer or tensor is named {quote(id)}{hint}"
            )
        return self._rows[id]

    def _bank(self, id: str) -> int:
        ids = [bank.id for bank in self._buffers.problem.banks]
        if id not in ids:
            listed = ", ".join(map(quote, ids))
            raise MemplanError("BankId", f"no bank is named {quote(id)}; there are {listed}")
        return ids.index(id)


def _refuse(options: Collection[str], misplaced: Collection[str], home: str) -> None:
    for name in options:
        if name in misplaced:
            raise MemplanError("Option", f"options: give {quote(name)} to {home} instead")
