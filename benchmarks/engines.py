"""Switches each subsolver off on the problems that it is for: `python -m benchmarks.engines`.

Every solve has a work limit, so the table does not depend on the clock.
"""

import argparse
import os
import statistics
from pathlib import Path
from unittest import mock

import numpy as np

import memplan
from benchmarks import generators
from benchmarks.constraints import FAMILIES, SMALL_FAMILIES, Family, figures, solved
from memplan.core.solvers import solve, subsolvers


def corpus(title, folder):
    def make(seed):
        paths = sorted(Path(os.environ["MEMPLAN_CORPUS"], folder).glob("*.csv"))
        return memplan.load(paths[seed % len(paths)])

    return Family(title, make, 10, {"hard": 11, "large": 5}[folder])


def of_rows(rows):
    return memplan.Problem.from_arrays(*np.array(rows).T)


def hard_core(seed):
    """Ten buffers that cannot reach max-live, in one component with too many for the search."""
    core = memplan.load(Path(__file__).parents[1] / "tests/cases/gap_n10_4_5.csv")
    rows, end = np.column_stack([core.lower, core.upper, core.size]).tolist(), int(core.upper.max())
    rows += [(step, step + 2, 1) for step in range(end, end + 4000)] + [(0, end + 4000, 3)]
    return of_rows(generators.mirrored(rows, seed))


HARD, LARGE = corpus("the hard problems", "hard"), corpus("the large traces", "large")
CHAINS = Family("chains of 20,000", lambda seed: of_rows(generators.chain(seed, 20_000)), 10, 3)
SHORT_TRAFFIC = Family(
    "a fast bank over 8 steps",
    lambda seed: generators.scratchpad(seed, 8),
    10,
    3,
    objective="traffic",
)
HARD_CORE = Family("a hard core in a long problem", hard_core, 10, 3)
# By the name of each subsolver's class: its problems, and the work for each.
TRIALS = {
    "Skylines": (LARGE, 1000),
    "FreshRepairs": (CHAINS, 1000),
    "Dives": (HARD, 1000),
    "ExactSearch": (FAMILIES["aligned20"], 500),
    "WindowProofs": (HARD_CORE, 1000),
    "Repairs": (FAMILIES["aligned500"], 1000),
    "Ejections": (FAMILIES["ruled"], 1000),
    "PeakFirst": (FAMILIES["aligned500"], 1000),
    "Stitches": (FAMILIES["longer"], 4000),
    "Stretches": (FAMILIES["longer"], 4000),
    "Annealing": (FAMILIES["traffic"], 1000),
    "BankChoices": (SHORT_TRAFFIC, 500),
    "WholeProblem": (SMALL_FAMILIES["pieces"], 1000),
}


def without(name):
    def leaving_out(choose):
        return lambda *given: [each for each in choose(*given) if type(each).__name__ != name]

    return mock.patch.multiple(
        solve,
        for_peaks=leaving_out(subsolvers.for_peaks),
        for_traffic=leaving_out(subsolvers.for_traffic),
    )


def cell(family, seeds, work):
    results = solved(family, seeds, work_limit=work, workers=1)
    plans, proved, mean, _ = figures(family, results)
    used = statistics.fmean(result.stats.work for result in results)
    return f"{plans} plans, {proved} proved, {mean:.2f}%, work {used:,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SUBSOLVER", help=", ".join(TRIALS))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print("| subsolver | problems | with it | without |\n|---|---|--:|--:|")
    whole = {}
    for name in args.names or TRIALS:
        family, work = TRIALS[name]
        seeds = range(args.seed, args.seed + (family.count if family in (HARD, LARGE) else 3))
        whole[family] = whole.get(family) or cell(family, seeds, work)
        with without(name):
            print(
                f"| {name} | {family.title} | {whole[family]} | {cell(family, seeds, work)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
