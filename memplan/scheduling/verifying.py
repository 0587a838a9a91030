"""Checks anyone's schedule against its graph, under the options that the schedule recorded."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from memplan.core.result import Report
from memplan.io.option_files import read_options
from memplan.loading import Source
from memplan.scheduling.result import read_schedule
from memplan.scheduling.terms import read_terms
from memplan.scheduling.verifier import check_schedule


def verify_schedule(
    source: Source,
    document: Mapping[str, Any],
    place: str,
    keywords: Mapping[str, Any],
    format: str | None = None,
) -> Report:
    """Check the contents of a schedule's file. Messages call that file `place`.

    It may run the steps in any legal order. It streams the weights if it says so, or loads one.
    """
    schedule, typed = read_schedule(document, place), read_options(**keywords)
    recorded = dict(schedule.get("options") or {})
    streams = bool(recorded.pop("stream_weights", False))
    options = typed.over({**recorded, "capacity": schedule.get("capacity"), "reorder": True})
    terms = read_terms(source, options, format, streams)
    tensors = terms.graph.tensors
    loaded = {action["tensor"] for action in schedule["actions"] if action["do"] == "load"}
    streams = streams or any(name in tensors and tensors[name].constant for name in loaded)
    report = check_schedule(terms.graph, schedule, terms.capacity, stream_weights=streams)
    return replace(
        report, recorded={key: each for key, each in recorded.items() if key not in typed.given()}
    )
