"""Plan the memory of an ExecuTorch program: `MemoryPlanningPass(planner())`."""

from memplan.integrations.executorch import planner

__all__ = ["planner"]
