"""Solvers, certificates and brute force on many random inputs: `python -m tests.differential`."""

import argparse
import collections
import random
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import memplan
from memplan.core.budget import Budget
from memplan.core.solvers.colouring import colour_banks
from memplan.core.solvers.lowering import lower_rules
from memplan.core.solvers.native import ALL_PRUNING, Effort, Fitting, Instance, Skyline
from memplan.core.solvers.state import within
from tests.oracle import (
    keeps,
    optimum,
    planted_problem,
    random_problem,
    random_rules,
    ruled_problem,
)
from tests.proofs.support import GraphCase, ProblemCase, check_certificates


def check_against_brute_force(seed, solvers=("search", "cpsat")):
    document, kind = random_problem(seed), ("spill", "total")[seed % 2]
    best, problem = optimum(document, kind), memplan.load(document)
    for solver in solvers:
        with warnings.catch_warnings(action="ignore", category=memplan.MemplanWarning):
            result = memplan.solve(problem, objective=kind, solver=solver, work_limit=100_000)
        expected = ("infeasible", ()) if best is None else ("optimal", best)
        assert (result.status, result.objective.value) == expected, (seed, solver)
    return expected[0]


def check_rules_against_brute_force(seed, solvers=("search", "cpsat")):
    (document, rules), kind = ruled_problem(seed), ("spill", "total", "traffic")[seed % 3]
    best, problem = optimum(document, kind, rules), replace(memplan.load(document), rules=rules)
    for solver in solvers:
        with warnings.catch_warnings(action="ignore", category=memplan.MemplanWarning):
            try:
                result = memplan.solve(problem, objective=kind, solver=solver, work_limit=20_000)
            except memplan.MemplanError as error:  # views, with banks aligned to 2 and to 3
                assert error.code == "Alignment", seed
                return "refused under rules"
        expected = ("infeasible", ()) if best is None else ("optimal", best)
        assert (result.status, result.objective.value) == expected, (seed, solver)
    return f"{expected[0]} under rules"


def search(problem, pruning, seed=0, work=200, capacities=None):
    """Whether the exact search alone fits the problem. Any plan is verified."""
    lowering = lower_rules(problem)
    instance = Instance(lowering.problem, keeps_handovers=seed % 3 == 1)
    banks = colour_banks(lowering.problem, Budget(None, None))
    instance.padded_bound(Effort())  # one kind of pruning needs it
    capacities = capacities or instance.capacities
    # A poor start, or the search would often have nothing to do.
    start = Skyline(instance.with_tied_banks(banks), Effort()).run(capacities, -2, Effort())
    fitting = Fitting(instance, capacities, start, seed=seed, pruning=pruning)
    fits = fitting.run(Effort(work))
    if fits:
        plan = fitting.plan()
        assert within(plan.peaks, capacities)
        assert memplan.verify(
            problem, memplan.Plan.of(problem, *lowering.raised(plan.bank, plan.offset))
        )
    return fits


def check_planted(seed):
    """Larger than brute force can take, so that the search must learn and jump back."""
    pruning = ALL_PRUNING if seed % 2 else random.Random(seed).randint(0, ALL_PRUNING)
    fits = search(memplan.load(planted_problem(seed)), pruning, seed, work=10)
    assert fits is not False, (seed, pruning)
    return "planted and found" if fits else "planted, not refuted"


def planted_with_rules(seed):
    """A tight problem, with rules that some plan of it keeps."""
    rng, problem = random.Random(seed), memplan.load(planted_problem(seed))
    problem = replace(
        problem, banks=tuple(replace(b, capacity=b.capacity + 2) for b in problem.banks)
    )
    with warnings.catch_warnings(action="ignore", category=memplan.MemplanWarning):
        plan = memplan.solve(problem, fit=True, solver="search", work_limit=5000).plan
    where = dict(
        zip(plan.ids, zip(plan.bank.tolist(), plan.offset.tolist(), strict=True), strict=True)
    )
    rules = random_rules(rng, problem.ids, problem.size.tolist(), 2, 40) if where else ()
    return replace(problem, rules=tuple(rule for rule in rules if keeps(rule, where)))


def check_planted_rules(seed):
    pruning = ALL_PRUNING if seed % 2 else random.Random(seed).randint(0, ALL_PRUNING)
    fits = search(planted_with_rules(seed), pruning, seed, work=5)
    assert fits is not False, (seed, pruning)
    return "ruled and found" if fits else "ruled, not refuted"


def check_certified(case, seed, solver):
    """The solver's claim is true and gets a certificate, and no false claim gets one."""
    certificate = check_certificates(case, seed)
    with warnings.catch_warnings(action="ignore", category=memplan.MemplanWarning):
        options = {"objective": case.kind, "reorder": case.reorder, "solver": solver}
        try:
            result = memplan.solve(
                case.loaded(), workers=1, work_limit=20_000, proof=True, **options
            )
        except memplan.MemplanError:  # pins that no plan can meet
            assert case.best() is None, seed
            return "refused"
    best = case.best()
    if result.status in ("optimal", "infeasible"):
        assert (result.objective.value or None) == best, seed
        assert (result.proof is None) == (certificate is None), seed
    elif best is not None:
        assert result.objective.bound <= best, seed
    noun = "problem" if isinstance(case, ProblemCase) else "reordered" if case.reorder else "graph"
    return f"{noun} {'certified' if result.proof else result.status + ', uncertified'}"


def _check(seed):
    graph = GraphCase.random(seed, reorder=seed % 5 == 0, most_tensors=5 + (seed % 5 > 0))
    return [
        check_against_brute_force(seed),
        check_rules_against_brute_force(seed),
        check_planted(seed),
        check_planted_rules(seed),
        check_certified(ProblemCase.random(seed), seed, ("search", "cpsat")[seed % 2]),
        check_certified(graph, seed, "auto"),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    began, counts = time.monotonic(), collections.Counter()
    with ProcessPoolExecutor(args.workers) as pool:
        seeds = range(args.first_seed, args.first_seed + args.count)
        for done, outcomes in enumerate(pool.map(_check, seeds, chunksize=50), 1):
            counts.update(outcomes)
            if done % 5000 == 0 or done == args.count:
                print(
                    f"{done:,} agree after {time.monotonic() - began:.0f} s: {dict(counts)}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
