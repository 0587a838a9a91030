"""Buffers with lifetimes: the problem, its solvers and its verifier."""
