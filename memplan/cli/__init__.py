"""The command line."""

from memplan.cli.app import main

__all__ = ["main"]
