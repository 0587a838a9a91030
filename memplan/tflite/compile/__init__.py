"""Compiling a quantised model to C99 that computes it a few rows at a time, with no interpreter.

model -> lowering, operators/ -> layers -> runs, search -> placement -> source -> check
"""
