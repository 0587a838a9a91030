"""Certificates for `optimal` and `infeasible`: a prover, and a checker that never searches."""
