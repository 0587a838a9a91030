"""Finds each input's plan in a folder of plans."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from memplan.core.errors import MemplanError
from memplan.io.text import FilePath, place_of

_ENDINGS = (".json", ".csv", ".plan.json", ".plan.csv")


def plans_in(folder: FilePath, inputs: Sequence[str]) -> dict[str, Path]:
    """Map each input to its plan, which has the input's name with another ending.

    The folder may repeat the inputs' subfolders, and may hold the inputs themselves.
    """
    paths = [Path(os.path.abspath(each)) for each in inputs]  # noqa: PTH100 (links keep their names)
    root = Path(os.path.commonpath([path.parent for path in paths]))
    taken = {path.resolve() for path in paths}
    found: dict[str, Path] = {}
    for name, path in zip(inputs, paths, strict=True):
        nested = _named_after(path, Path(folder, path.parent.relative_to(root)), taken)
        matches = nested or _named_after(path, Path(folder), taken)
        if len(matches) > 1:
            listed = " and ".join(map(place_of, matches))
            raise MemplanError("Option", f"{listed} could each be the plan for {place_of(name)}")
        if matches and matches[0] in found.values():
            raise MemplanError(
                "Option",
                f"{place_of(matches[0])} could be the plan for several inputs; give each plan its "
                f"input's subfolder and whole name, such as {place_of(path.name + '.json')}",
            )
        if matches:
            found[name] = matches[0]
    if not found:
        raise MemplanError(
            "Option",
            f"{place_of(folder)}: holds no plan for any input; the plan for "
            f"{place_of(paths[0].name)} would be {place_of(paths[0].stem)}.json or .csv in it",
        )
    return found


def _named_after(source: Path, folder: Path, inputs: set[Path]) -> list[Path]:
    names = [
        stem + ending for stem in dict.fromkeys([source.stem, source.name]) for ending in _ENDINGS
    ]
    paths = (folder / name for name in names)
    return [path for path in paths if path.is_file() and path.resolve() not in inputs]
