"""Sets heuristics, and the user's own plans, beside memplan's plan."""
