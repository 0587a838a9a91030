"""Chooses the order of the steps that needs the fewest bytes, and bounds every order."""
