"""Hooks for other tools' own planning passes."""
