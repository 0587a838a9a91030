"""The general exact engine."""
