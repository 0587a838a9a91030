"""JSON Schemas of the files that memplan reads and writes, made from the models that check them."""

from __future__ import annotations

from typing import Any

from memplan.batch.scenario import scenario_schema
from memplan.core.checked import adapter
from memplan.core.errors import MemplanError
from memplan.core.options import OPTION_TYPES
from memplan.core.units import quote
from memplan.io.graph_json import GraphDocument
from memplan.io.plan_files import ResultDocument
from memplan.io.problem_json import ProblemDocument
from memplan.io.trace_json import TraceDocument
from memplan.proofs.certificate import Certificate
from memplan.scheduling.result import ScheduleDocument

_DOCUMENTS: dict[str, Any] = {
    "problem": ProblemDocument,
    "graph": GraphDocument,
    "trace": TraceDocument,
    "result": ResultDocument,
    "schedule": ScheduleDocument,
    "certificate": Certificate,
}
_OPTION_FILES = ("constraints", "scratch")
SCHEMA_KINDS = (*_DOCUMENTS, *_OPTION_FILES, "scenario")


def json_schema(kind: str) -> dict[str, Any]:
    if kind in _DOCUMENTS:
        schema = adapter(_DOCUMENTS[kind]).json_schema()
        schema["properties"]["$schema"] = {"type": "string"}
    elif kind in _OPTION_FILES:
        schema = adapter(OPTION_TYPES[kind]).json_schema()
    elif kind == "scenario":
        schema = scenario_schema()
    else:
        raise MemplanError("Format", f"no schema {quote(kind)}; use {', '.join(SCHEMA_KINDS)}")
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **schema, "title": f"memplan {kind}"}
