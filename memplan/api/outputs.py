"""The files that a caller asks for, checked before any long work."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from memplan.errors import MemplanError
from memplan.formats.output import check_writable
from memplan.formats.text import FilePath, place_of


def check_outputs(output: FilePath | Sequence[FilePath], suffixes: Sequence[str]) -> list[FilePath]:
    paths = [output] if isinstance(output, str | os.PathLike) else list(output)
    for path in paths:
        if Path(path).suffix.lower() not in suffixes:
            kinds = ", ".join(suffixes)
            raise MemplanError("Format", f"{place_of(path)}: the name must end in one of {kinds}")
        check_writable(path)
    return paths
