"""Buffers as a model for CP-SAT, the constraint solver of OR-Tools. docs/cpsat.md has the formulas.

Read `variables`, `constraints` and `objective` for the model, and `solver` for one solve of it.
`warm_start` has the greedy plan that it starts from. `subsolvers` hands it the whole problem, or a
`neighbourhood` of a plan, as a `subproblem`. `open_model` is the model that a user adds to, and
`open_search` solves that.

OR-Tools is slow to import, so `subsolvers` imports `solver` only once a task runs.
"""
