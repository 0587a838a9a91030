"""From a problem or a graph to a verified result."""

from memplan.planner.baseline import as_buffers, greedy_beside
from memplan.planner.prepared import Prepared
from memplan.planner.solving import solve, solve_prepared

__all__ = ["Prepared", "as_buffers", "greedy_beside", "solve", "solve_prepared"]
