"""Finds the greatest value of one dimension at which a graph still fits its banks.

The search assumes that a larger value never needs less memory. It probes values with solves that
stop at the first plan that fits, and all of them share one budget.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, count

from memplan.core.bound import Status
from memplan.core.budget import Budget, stoppable
from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_SIZE
from memplan.core.options import Options
from memplan.core.problem import with_banks
from memplan.core.result import Largest, ProgressCallback, Result
from memplan.core.units import quote
from memplan.graph import Graph, check_dim_names, open_dimensions
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared

# The errors that one value can cause and another avoid, as when a kernel is wider than its input.
_BAD_VALUE = ("Alias", "BufferSize", "FixedOffset", "Model", "ShapeMismatch")
_FIRST_VALUES = (*(2**power for power in range(21)), *range(3, 1025))
_SHORTEST_SCAN, _LONGEST_SCAN = 16, 256
_FASTEST_GROWTH = 8  # of the value, from one try to the next; set by hand
_PROBE_SHARE, _RETRY_SHARE = 0.2, 0.6


def solve_largest(
    prepared: Prepared, dim: str, on_progress: ProgressCallback | None = None
) -> tuple[Prepared, Result]:
    """Return the input with `dim` at the greatest value that fits, and its result.

    If no value fits, they are those of the least value that the graph accepts.
    """
    began, budget = time.perf_counter(), Budget.of(prepared.options)
    search = _DimensionSearch(prepared, dim, budget)
    search.start()
    with stoppable(budget):
        search.narrow()
    value = search.best or min(search.results)
    chosen, result = search.at(value), search.results[value]
    if result.status == "feasible" and not prepared.options.fit and not budget.spent:
        with stoppable(budget):
            result = solve_prepared(chosen, on_progress, budget, start=result.plan)
    stats = replace(
        result.stats,
        solve_seconds=time.perf_counter() - began,
        work=round(budget.work),
        interrupted=budget.interrupted,
    )
    largest, note = search.verdict()
    return chosen, replace(result, largest=largest, notes=(note, *result.notes), stats=stats)


class _DimensionSearch:
    def __init__(self, prepared: Prepared, dim: str, budget: Budget) -> None:
        source, options = prepared.source, prepared.options
        if not isinstance(source, Graph):
            raise MemplanError("Option", "--largest needs a model or graph with a dimension")
        if not isinstance(dim, str) or not dim:
            raise MemplanError("Option", f"--largest takes a dimension's name, not {quote(dim)}")
        if dim in options.dim:
            raise MemplanError("Option", f"--largest chooses {quote(dim)}, so leave out its --dim")
        capacities = [bank.capacity for bank in with_banks(source.banks, options.bank)]
        if options.capacity is not None:
            capacities = [options.capacity]
        if not any(each is not None for each in capacities):
            raise MemplanError("Option", "--largest needs a limit: give --capacity or --bank")
        self._prepared, self._source, self._dim, self._budget = prepared, source, dim, budget
        self._room = None if None in capacities else sum(filter(None, capacities))
        self._scan = 1  # how far apart the values that the graph accepts may lie
        self.results: dict[int, Result] = {}
        self._errors: dict[int, MemplanError] = {}

    @property
    def best(self) -> int:
        """The greatest value that is known to fit, or 0."""
        return max((v for v, result in self.results.items() if result.peak is not None), default=0)

    @property
    def _stopped(self) -> bool:
        # With the work spent, a probe still has its bound and a greedy plan.
        return self._budget.interrupted or self._budget.seconds_left <= 0

    def at(self, value: int) -> Prepared:
        return self._prepared.under(dim=self._prepared.options.dim | {self._dim: value})

    def start(self) -> None:
        """Find a first value that the graph accepts. If it takes only multiples, this is one."""
        try:
            if self._source.model is None:
                check_dim_names(Options(dim={self._dim: 1}), open_dimensions(self._source), "")
            first = self._first_accepted(_FIRST_VALUES)
        except MemplanError as error:
            message = error.message.replace(
                f"--dim names {quote(self._dim)}", f"--largest names {quote(self._dim)}"
            )
            raise MemplanError(error.code, message) from None
        if first is None:
            raise self._errors[1]
        self._scan = max(_SHORTEST_SCAN, min(first, _LONGEST_SCAN))

    def narrow(self) -> None:
        """Close in on the last value that fits. One that was left undecided gets a second try."""
        low, refused, retried = 0, MAX_SIZE + 1, set()
        for turn in count():
            low = max(low, self.best)
            high = min(value for value in chain(self.results, [refused]) if value > low)
            if self._stopped:
                return
            if high - low > 1:
                value = self._next_value(low, high, by_trend=turn % 3 < 2 and not self._errors)
                if self._first_accepted(range(value, min(value + self._scan, high))) is None:
                    low, refused = (low, value) if self.best else (value, refused)
            elif self._status(high) == "unknown" and high not in retried:
                retried.add(high)
                self._probe(high, _RETRY_SHARE)
            else:
                return

    def _status(self, value: int) -> Status | None:
        return self.results[value].status if value in self.results else None

    def _next_value(self, low: int, high: int, *, by_trend: bool) -> int:
        """Choose where the last two probes point, or else halve the range or double the value."""
        unbounded = high > MAX_SIZE
        points = [(value, each.lower_bound) for value, each in self.results.items()][-2:]
        if by_trend and self._room and len(points) == 2 and all(need for _, need in points):
            (before, needed), (last, needs) = points
            # Memory grows roughly as a power of the dimension.
            power = math.log(needs / needed) / math.log1p((last - before) / before)
            if power > 0:
                growth = min(math.log(self._room / needs) / power, math.log(_FASTEST_GROWTH))
                return max(low + 1, min(int(last * math.exp(growth)), high - 1))
        return min(2 * low, high - 1) if unbounded else (low + high) // 2

    def _first_accepted(self, values: Iterable[int]) -> int | None:
        for value in values:
            if value not in self._errors and self._probe(value, _PROBE_SHARE):
                return value
            if self._stopped:
                break
        return None

    def _probe(self, value: int, share: float) -> bool:
        try:
            probe = self.at(value).under(fit=True)
            self.results[value] = solve_prepared(probe, None, self._budget.share(share))
        except MemplanError as error:
            if error.code not in _BAD_VALUE:
                raise
            self._errors[value] = error
        return value in self.results

    def verdict(self) -> tuple[Largest, str]:
        """Return what was found, as figures and as a sentence."""
        dim, best = self._dim, self.best
        if not best:
            least = min(self.results)
            said = f"No value of {quote(dim)} was found to fit; this result is for {least:,}."
            return Largest(dim, None, self.results[least].status), said
        said = f"The largest {quote(dim)} that fits is {best:,}"
        if best + 1 in self._errors:
            why = "solve with --dim to see why"
            return Largest(dim, best, "error"), f"{said}; the model refuses {best + 1:,} ({why})."
        if self._status(best + 1) == "infeasible":
            return Largest(dim, best, "infeasible"), f"{said}; {best + 1:,} is proved not to fit."
        if best >= MAX_SIZE:
            return Largest(
                dim, best, "error"
            ), f"Every value of {quote(dim)} fits, up to the limit of 2^50."
        said = f"The largest {quote(dim)} found to fit is {best:,}; with more time, more may fit."
        return Largest(dim, best, "unknown"), said
