"""The data that every layer shares: problems, graphs, options, plans and results."""
