"""Plans a graph: chooses its order and aliases, and places each choice with the solvers."""
