"""Reads options from keywords, from the files that they name, and from a saved plan."""

from __future__ import annotations

import os
from typing import Any

from memplan.core.errors import MemplanError
from memplan.core.options import Options, check_options
from memplan.io.text import parse_json, place_of, read_bytes


def read_options(**keywords: Any) -> Options:
    """Check options given as keywords. `constraints` and `scratch` may name JSON files."""
    for name in ("constraints", "scratch"):
        path = keywords.get(name)
        if isinstance(path, str | os.PathLike):
            content = parse_json(read_bytes(path), place_of(path))
            if not isinstance(content, dict):
                raise MemplanError("Option", f"{place_of(path)}: the top level must be an object")
            keywords[name] = getattr(check_options({name: content}, place_of(path)), name)
    return check_options(keywords, "options")
