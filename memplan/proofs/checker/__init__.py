"""Checks a certificate against an input, with exact integers and no search.

It shares no code with the solvers or the prover, and works out lifetimes and aliases by itself.
"""
