"""The warm start: buffers in a fixed order, each into the lowest hole."""

from __future__ import annotations

import numpy as np

from memplan.core.problem import Ints, Problem
from memplan.kernel import Effort, Instance


def first_fit(problem: Problem, order: Ints, *, best_fit: bool = False) -> tuple[Ints, Ints] | None:
    """Banks and offsets for the buffers taken in `order`, pins first; None if one has no room."""
    order = np.asarray(order, dtype=np.int64)
    plan = Instance(problem).first_fit(order, Effort(), best_fit=best_fit)
    return None if plan is None else (plan.bank, plan.offset)


def largest_first(problem: Problem) -> Ints:
    """Buffers with fewer banks to choose from go earlier, so that others leave them room."""
    keys = (problem.lower - problem.upper, -problem.size, np.bitwise_count(problem.usable))
    return np.lexsort(keys)
