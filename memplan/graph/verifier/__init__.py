"""Checks a graph's plan by running it. It shares no code with the planning."""
