"""From a problem or a graph to a verified result."""

from memplan.planner.baseline import greedy_beside
from memplan.planner.checking import layout, verify
from memplan.planner.preparing import Prepared, prepare, shaped
from memplan.planner.solving import solve

__all__ = ["Prepared", "greedy_beside", "layout", "prepare", "shaped", "solve", "verify"]
