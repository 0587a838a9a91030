"""Says what changed between two plans, and whether they grew too much."""
