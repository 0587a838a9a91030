"""Import the library behind an optional extra, or say how to install it."""

from __future__ import annotations

import importlib
import shlex
from types import ModuleType

from memplan.core.errors import MemplanError


def require(module: str, purpose: str, requirement: str | None = None) -> ModuleType:
    """Import `module`. `purpose` starts the message; `requirement` is pip's name, if it differs."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        command = f"pip install {shlex.quote(requirement or package)}"
        raise MemplanError(
            "MissingExtra", f"{purpose} needs {package} ({error}). Install it with: {command}"
        ) from error
