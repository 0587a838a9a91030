"""An explanation, a comparison or a diff as JSON."""

from __future__ import annotations

import json
from typing import Any

from memplan.core.fields import SCHEMA
from memplan.core.verdict import Verdict


def to_json(item: object) -> str:
    """Write a dataclass's fields, but for the plans and layouts that only Python users get."""
    return json.dumps({"schema": SCHEMA, **_fields(item)}, indent=2, default=_fields) + "\n"


def _fields(item: Any) -> dict[str, Any]:
    if isinstance(item, Verdict):
        return item.to_json()
    return {name: value for name, value in vars(item).items() if name not in ("plan", "_layout")}
