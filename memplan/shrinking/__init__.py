"""Shrinking a TFLite Micro model: the search over its rewrites, and the plan for the best."""

from memplan.shrinking.driver import Request, estimate, shrink

__all__ = ["Request", "estimate", "shrink"]
