"""Plan the memory of an ExecuTorch program: `MemoryPlanningPass(planner())`."""

from memplan.frontends.executorch.planner import planner

__all__ = ["planner"]
