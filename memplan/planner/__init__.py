"""From a problem or a graph to a verified result."""

from memplan.planner.checking import layout, verify
from memplan.planner.preparing import Prepared, prepare, shaped
from memplan.planner.solving import solve

__all__ = ["Prepared", "layout", "prepare", "shaped", "solve", "verify"]
