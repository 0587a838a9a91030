"""The verifier's time on valid and broken plans, beside a NumPy check of every pair."""

from __future__ import annotations

import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

from memplan.core.plan import Plan
from memplan.core.problem import make_problem
from memplan.core.verifier import check_plan

COUNTS = (400, 62_000, 1_000_000)
MOST_FOR_EVERY_PAIR = 100_000
SIZE = 4


def every_pair(plan: Plan) -> bool:
    lower, upper, bottom, top = plan.lower, plan.upper, plan.offset, plan.offset + plan.size
    return not any(
        np.any(
            (lower[:row] < upper[row])
            & (upper[:row] > lower[row])
            & (bottom[:row] < top[row])
            & (top[:row] > bottom[row])
        )
        for row in range(len(plan))
    )


def milliseconds(check: Callable[[], object], valid: bool) -> str:
    assert bool(check()) == valid
    return f"{min(timeit.repeat(check, number=1, repeat=3)) * 1000:,.1f}"


def main() -> None:
    print("| buffers | valid plan, ms | every pair, ms | all at offset 0, ms |")
    print("|---:|---:|---:|---:|")
    for count in COUNTS:
        random = np.random.default_rng(0)
        lower = random.integers(0, count, count)
        upper = lower + random.integers(1, count, count)
        problem = make_problem([str(row) for row in range(count)], lower, upper, SIZE)
        zeros = np.zeros(count, dtype=np.int64)
        valid = Plan.of(problem, zeros, random.permutation(count) * SIZE)
        cells = (
            f"{count:,}",
            milliseconds(partial(check_plan, problem, valid), True),
            milliseconds(partial(every_pair, valid), True) if count <= MOST_FOR_EVERY_PAIR else "-",
            milliseconds(partial(check_plan, problem, Plan.of(problem, zeros, zeros)), False),
        )
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
