"""Options as users give them: keywords, the files that they name, and what a plan recorded."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from memplan.core.options import Options, check_options
from memplan.errors import MemplanError
from memplan.formats.text import place_of, read_json


def read_options(**keywords: Any) -> Options:
    """As `parse_options`, but `constraints` and `scratch` may also name JSON files."""
    for name in ("constraints", "scratch"):
        path = keywords.get(name)
        if isinstance(path, str | os.PathLike):
            content = read_json(path)
            if not isinstance(content, dict):
                raise MemplanError("Option", f"{place_of(path)}: the top level must be an object")
            keywords[name] = getattr(check_options({name: content}, place_of(path)), name)
    return check_options(keywords, "options")


def over_recorded(options: Options, recorded: Mapping[str, Any]) -> Options:
    """The options that a plan recorded, changed by those that were given again."""
    base = check_options(recorded, "the plan's options")
    changes = {name: getattr(options, name) for name in options.model_fields_set}
    for name, value in changes.items():
        if isinstance(value, dict):
            changes[name] = getattr(base, name) | value
    return base.model_copy(update=changes)
