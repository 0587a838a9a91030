"""CP-SAT on the corpus, alone and under added constraints: `python -m benchmarks.cpsat`."""

import argparse
import os
import random
import statistics
from pathlib import Path

import memplan
from memplan.core.solvers.bounds import max_live


def alone(problem, seed, budget):
    return memplan.solve(problem, solver="cpsat", seed=seed, **budget)


def with_additions(problem, seed, budget):
    """Add three constraints on random buffers, each of which the best plan without them breaks."""
    plan, rng = memplan.solve(problem, work_limit=1000).plan, random.Random(seed)
    cp, chosen = memplan.CpSatModel(problem), rng.sample(sorted(plan), 20)
    low, high, *others = [plan[name] for name in chosen]
    low, high = sorted((low, high), key=lambda each: each.offset)
    cp.model.add(cp.offset(low.id) >= cp.offset(high.id) + 64)
    raised, unaligned = [each for each in others if each.offset % 65536][:2]
    cp.model.add(cp.offset(raised.id) <= raised.offset // 2)
    cp.model.add_modulo_equality(0, cp.offset(unaligned.id), 65536)
    return cp.solve(seed=seed, **budget)


ROWS = {
    "hard": ("`--solver cpsat`, hard problems", "hard", alone),
    "large": ("`--solver cpsat`, large traces", "large", alone),
    "added": ("`CpSatModel` with three additions, hard problems", "hard", with_additions),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--work", type=int, help="a work limit, in place of 10 s")
    parser.add_argument("--only", default="*", help="a glob of the files' names")
    args = parser.parse_args()
    budget = {"work_limit": args.work} if args.work else {"time_limit": 10}
    print("| work | plans | proved | mean gap | gaps, % |\n|---|--:|--:|--:|---|")
    for title, folder, solve in (ROWS[name] for name in args.rows or ROWS):
        paths = sorted(Path(os.environ["MEMPLAN_CORPUS"], folder).glob(f"{args.only}.csv"))
        gaps, proved = [], 0
        for problem in map(memplan.load, paths):
            result = solve(problem, args.seed, budget)
            proved += result.status == "optimal"
            if result.peak is not None:
                gaps.append(100 * (result.peak / max_live(problem) - 1))
        each = " ".join(f"{gap:.2f}" for gap in gaps)
        mean = statistics.fmean(gaps)
        print(
            f"| {title} | {len(gaps)} of {len(paths)} | {proved} | {mean:.2f}% | {each} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
