"""Finds the input files in a folder."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NoReturn

from memplan.batch.folder import OWN_ENTRIES, STATE
from memplan.core.errors import MemplanError
from memplan.io.text import place_of


def files_in(folder: Path, suffixes: Collection[str]) -> Iterator[tuple[str, int]]:
    """Yield each file's path, and how many of its last parts reach up to the folder's name.

    Hidden files, and whatever a batch wrote, are left out.
    """
    for root, folders, files in os.walk(folder, onerror=_unreadable):
        skipped = OWN_ENTRIES if STATE in folders else ()
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in skipped)
        here = Path(root)
        depth = len(here.relative_to(folder).parts) + 2
        for name in sorted(files):
            if name[0] != "." and name not in skipped and Path(name).suffix.lower() in suffixes:
                yield str(here / name), depth


def absolute(path: str | Path) -> str:
    """Make a path absolute without following links, since a job is named after the link."""
    return os.path.abspath(path)  # noqa: PTH100


def _unreadable(error: OSError) -> NoReturn:
    raise MemplanError("Read", f"{place_of(error.filename)}: cannot be read: {error.strerror}")
