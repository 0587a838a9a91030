"""Rewrites a model so that it needs a smaller arena, with the same outputs."""
