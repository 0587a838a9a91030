"""The judge of every plan. It is plain NumPy, and shares no code with the solvers."""

from memplan.core.verifier.check import check_plan

__all__ = ["check_plan"]
