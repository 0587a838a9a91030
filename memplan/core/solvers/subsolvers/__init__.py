"""Which subsolvers a problem gets, with shares of the work that were tuned in `benchmarks/`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from memplan.core.options import Options
from memplan.core.solvers.cpsat.subproblem import FEW_RECTANGLES
from memplan.core.solvers.cpsat.subsolvers import Neighbourhoods, WholeProblem
from memplan.core.solvers.cpsat.warm_start import GreedyPasses
from memplan.core.solvers.native import MOST_SEARCHED, BankPrices, BankSearch, Instance
from memplan.core.solvers.portfolio import USUAL_WORKERS, Subsolver
from memplan.core.solvers.state import SearchState, TotalState
from memplan.core.solvers.subsolvers.long import (
    BUFFERS_PER_STITCHING_WORK,
    SharedPlan,
    Stitches,
    Stretches,
)
from memplan.core.solvers.subsolvers.packing import (
    Dives,
    Ejections,
    ExactSearch,
    FreshRepairs,
    Repairs,
    Skylines,
    WindowProofs,
)
from memplan.core.solvers.subsolvers.padding import PeakFirst
from memplan.core.solvers.subsolvers.traffic import Annealing, BankChoices

_LARGE = 500  # buffers in one component: above the hard problems, and below the large traces
_MOST_FOR_STRETCHES = 10_000  # buffers; among more, repair gets round the high ones sooner
_FEWEST_FOR_PEAK_FIRST = 100  # buffers; between the families `aligned50` and `aligned500`
_FEWEST_FOR_WINDOWS = 30  # buffers; a window would hold most of fewer
_WITHOUT_END = 1e12  # as a clock it comes after all the others, and as a share before them
_MOST_FOR_CPSAT = 500  # rectangles; on more it finds nothing in seconds
_SECONDS_FOR_CPSAT = 2.0  # with fewer, loading it would eat the budget


def for_peaks(instance: Instance, state: SearchState, options: Options) -> list[Subsolver]:
    """Make the subsolvers that look for plans within capacities, or prove that there are none."""
    if options.solver == "greedy":
        return []
    if options.solver == "cpsat":
        return _cpsat_alone(
            instance, options, ExactSearch(instance, str(options.seed), state.barely_better)
        )
    return [*_compiled(instance, state, options), *_cpsat_beside(instance, options)]


def for_traffic(instance: Instance, prices: BankPrices, options: Options) -> list[Subsolver]:
    """Make the subsolvers that lower the cost of traffic, once some plan is known."""
    if options.solver == "greedy":
        return []
    seeds = _seeds(options)
    search = BankChoices(instance, next(seeds), 0.4, BankSearch(prices))
    if options.solver == "cpsat":
        return _cpsat_alone(instance, options, search)
    subsolvers: list[Subsolver] = [search] if instance.suits_bank_search else []
    if instance.suits_ejection:
        for pace in (1.0, 1.4, *[1.2] * _extra_workers(options)):
            subsolvers.append(Annealing(instance, next(seeds), prices, pace))
    return [*subsolvers, *_cpsat_beside(instance, options)]


def _seeds(options: Options) -> Iterator[str]:
    return (f"{options.seed}/{subsolver}" for subsolver in itertools.count())


def _extra_workers(options: Options) -> int:
    return max(0, (options.workers or 0) - USUAL_WORKERS)


def _cpsat_alone(instance: Instance, options: Options, prover: Subsolver) -> list[Subsolver]:
    """The prover wakes only once CP-SAT has given up, on numbers too large for its proofs."""
    seeds, rectangles = _seeds(options), len(instance.problem.rectangles)
    if rectangles <= FEW_RECTANGLES:
        hinted = WholeProblem(instance, next(seeds), 1.0, hinted=True)
        hinted.clock, prover.clock = 200, _WITHOUT_END
        return [WholeProblem(instance, next(seeds), 1.0), hinted, prover]
    searches: list[Subsolver] = [
        Neighbourhoods(instance, next(seeds)) for _ in range(2 + _extra_workers(options))
    ]
    if rectangles <= _MOST_FOR_CPSAT:
        searches.append(WholeProblem(instance, next(seeds), 0.2))
    for search in searches:
        search.clock = 1.0
    return [GreedyPasses(instance, next(seeds), _WITHOUT_END), *searches]


def _cpsat_beside(instance: Instance, options: Options) -> list[Subsolver]:
    """CP-SAT wins on small problems, above all with pieces, rules or traffic. See docs/cpsat.md."""
    problem, seconds = instance.problem, options.seconds
    rectangles = len(problem.rectangles)
    suited = options.objective == "traffic" or rectangles > len(problem)
    most = _MOST_FOR_CPSAT if suited else FEW_RECTANGLES
    brief = seconds is not None and seconds < _SECONDS_FOR_CPSAT
    if options.solver != "auto" or rectangles > most or brief:
        return []
    promising = rectangles <= FEW_RECTANGLES and (
        suited or problem.rules or not instance.has_mixed_alignments
    )
    share = 4.0 if promising else 0.25
    whole = WholeProblem(instance, str(options.seed), share)
    whole.clock = 20 + rectangles**2 / 20
    return [whole]


def _compiled(instance: Instance, state: SearchState, options: Options) -> list[Subsolver]:
    seeds, size = _seeds(options), instance.largest_component
    # A bound on a total does not say how it is split among the banks, so aim there less.
    at_bound, from_above = (
        (0.2, 1.0) if isinstance(state, TotalState) and not state.fit else (1.0, 0.5)
    )
    subsolvers: list[Subsolver] = []
    if size <= MOST_SEARCHED:
        subsolvers.append(ExactSearch(instance, next(seeds), state.ideal, 0.6 * at_bound))
        subsolvers.append(Dives(instance, next(seeds), at_bound, at_bound=True))
        if not state.fit:
            # Few buffers with mixed alignments soon get their best plan, but its proof is long.
            proving = 12 if instance.has_mixed_alignments and size <= _FEWEST_FOR_WINDOWS else 0.3
            subsolvers.append(ExactSearch(instance, next(seeds), state.barely_better, proving))
            subsolvers.append(Dives(instance, next(seeds), from_above, at_bound=False))
    for _ in range(1 + _extra_workers(options)):
        subsolvers.append(Repairs(instance, next(seeds), 1.5))
    if size > _FEWEST_FOR_WINDOWS:
        subsolvers.append(WindowProofs(instance, next(seeds), 0.1))
    if size <= _LARGE:
        subsolvers += [
            FreshRepairs(instance, next(seeds), 0.4),
            Skylines(instance, next(seeds), 0.2, 0),
        ]
    else:
        # Most large problems need only a few skyline passes, or one sweep.
        for subsolver in subsolvers:
            subsolver.clock = len(instance.problem) / 250
        skylines = [Skylines(instance, next(seeds), 2, series) for series in (0, 1)]
        subsolvers = [*skylines, FreshRepairs(instance, next(seeds), 1.0), *subsolvers]
    if instance.has_mixed_alignments and size > _FEWEST_FOR_PEAK_FIRST:
        subsolvers.append(PeakFirst(instance, next(seeds), 5))
        subsolvers[-1].clock = 5 + len(instance.problem) / 50
    # In one bank without pins, ejection alone does no better than repair.
    constrained = len(state.banks) > 1 or (instance.problem.fixed_offset >= 0).any()
    if constrained and instance.suits_ejection:
        subsolvers.append(Ejections(instance, next(seeds), 4 if len(state.banks) > 1 else 1))
        subsolvers[-1].clock = 5 + len(instance.problem) / 50
    if size > _LARGE and len(instance.problem) <= _MOST_FOR_STRETCHES and instance.suits_stitching:
        # Repair makes the quicker start, so a short budget goes to it.
        draft, wakes_at = SharedPlan(), len(instance.problem) / 15
        for kind in (Stitches, Stretches, Stretches):
            subsolvers.append(kind(instance, next(seeds), 60, draft))
            subsolvers[-1].clock = wakes_at
        # The stretches wait for the first stitched plan, which would replace their work.
        for subsolver in subsolvers[-2:]:
            subsolver.clock += len(instance.problem) / BUFFERS_PER_STITCHING_WORK / subsolver.share
    return subsolvers
