"""The search over a graph's orders and aliases, which places each candidate with the solvers."""
