"""Banks, rules, alignments, traffic and long packings: `python -m benchmarks.constraints`."""

import argparse
import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import memplan
from benchmarks import generators


def above_bound(result):
    return 100 * (result.objective.value[0] / result.objective.bound[0] - 1)


def above(optimum):
    return lambda result: 100 * (result.objective.value[0] / optimum - 1)


def fast_traffic_missed(result):
    return 100 - 100 * result.banks[0].traffic / (80 * generators.SCRATCHPAD_TRAFFIC)


def long_tight(steps):
    return lambda seed: memplan.Problem.from_arrays(*np.array(generators.long_tight(seed, steps)).T)


@dataclass(frozen=True)
class Family:
    title: str
    make: Callable
    seconds: float
    count: int
    gap: Callable = above_bound
    objective: str = "spill"


LONG_GAP = above(generators.LONG_OPTIMUM)
FAMILIES = {
    "traffic": Family(
        "a fast bank, `traffic`", generators.scratchpad, 10, 5, fast_traffic_missed, "traffic"
    ),
    "banks": Family(
        "three banks, `total`",
        lambda seed: generators.banked(seed, layers=4, together=0.18),
        8,
        8,
        above(sum(generators.BANK_HEIGHTS)),
        "total",
    ),
    "ruled": Family(
        "three banks and 100 rules, `total`",
        generators.ruled,
        10,
        8,
        above(sum(generators.BANK_HEIGHTS)),
        "total",
    ),
    "aligned20": Family("20 mixed alignments", lambda seed: generators.aligned(seed, 20), 5, 12),
    "aligned50": Family("50 mixed alignments", lambda seed: generators.aligned(seed, 50), 5, 5),
    "aligned500": Family("500 mixed alignments", lambda seed: generators.aligned(seed, 500), 5, 5),
    "long": Family("tight, 800 buffers", long_tight(600), 10, 5, LONG_GAP),
    "longer": Family("tight, 3,000 buffers", long_tight(2200), 10, 4, LONG_GAP),
}
# These run only if they are named.
SMALL_FAMILIES = {
    "few": Family(
        "24 buffers in four banks, `total`", generators.few_in_banks, 5, 3, objective="total"
    ),
    "few-traffic": Family(
        "the same, `traffic`", generators.few_in_banks, 5, 3, objective="traffic"
    ),
    "pieces": Family("14 buffers with interlocking pieces", generators.interlocking, 5, 3),
}


def solved(family, seeds, **budget):
    return [memplan.solve(family.make(s), objective=family.objective, **budget) for s in seeds]


def figures(family, results):
    """The plans, the proofs, and the mean and the worst gap of those with a plan."""
    gaps = [family.gap(result) for result in results if result.peak is not None]
    proved = sum(result.status == "optimal" for result in results)
    return len(gaps), proved, statistics.fmean(gaps or [np.nan]), max(gaps, default=np.nan)


def gaps_table(families, args):
    print(
        "| problems | seconds | plans | proved | mean gap | worst gap |\n|---|--:|--:|--:|--:|--:|"
    )
    for family in families:
        seeds = range(args.seed, args.seed + (args.count or family.count))
        budget = {"work_limit": args.work} if args.work else {"time_limit": family.seconds}
        results = solved(family, seeds, **budget)
        plans, proved, mean, worst = figures(family, results)
        cells = family.title, family.seconds, f"{plans} of {len(seeds)}", proved
        print("|", *(f"{cell} |" for cell in cells), f"{mean:.2f}% | {worst:.2f}% |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES | SMALL_FAMILIES)
    )
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the first")
    parser.add_argument("--count", type=int, help="problems in each family")
    parser.add_argument("--work", type=int, help="a work limit, in place of the seconds")
    args = parser.parse_args()
    print(f"Seeds from {args.seed}.\n")
    every = FAMILIES | SMALL_FAMILIES
    families = [every[name] for name in args.families or FAMILIES]
    gaps_table(families, args)


if __name__ == "__main__":
    main()
