"""Stretches of time that no buffer crosses. Their buffers can be placed independently."""

from __future__ import annotations

import numpy as np

from memplan.core.problem import Ints, Problem


def component_labels(problem: Problem) -> Ints:
    """Each buffer's component, numbered from 0 in time order."""
    order = np.argsort(problem.lower, kind="stable")
    reach = np.maximum.accumulate(problem.upper[order])
    labels = np.zeros(len(problem), dtype=np.int64)
    labels[order[1:]] = np.cumsum(problem.lower[order[1:]] >= reach[:-1])
    return labels
