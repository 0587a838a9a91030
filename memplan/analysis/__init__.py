"""Questions about a plan: what sets its peak, how heuristics compare, and what changed."""
