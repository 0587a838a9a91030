"""The files of a schedule: JSON, a C table of its actions, a picture and a report."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from memplan.core.errors import MemplanError
from memplan.core.problem import NONE
from memplan.io.output import Content, checked_outputs, write_all
from memplan.io.text import FilePath
from memplan.loading import Source, name_of, option_files
from memplan.scheduling.result import ScheduleResult, schedule_chunks
from memplan.scheduling.terms import Terms

_SUFFIXES = (".json", ".h", ".svg", ".html")


class ScheduleOutputs:
    """Paths that are checked before the search, so that none of it is wasted on a bad one."""

    def __init__(
        self,
        paths: FilePath | Iterable[FilePath],
        source: Source,
        keywords: Mapping[str, Any],
        prefix: str | None,
    ) -> None:
        self._suffixes = checked_outputs(paths, _SUFFIXES, [source, *option_files(keywords)])
        self._name, self._prefix = name_of(source), "memplan"
        if prefix is not None:
            from memplan.report.header import check_prefix

            self._prefix = check_prefix(prefix)

    def write(self, terms: Terms, result: ScheduleResult) -> list[FilePath]:
        """Write every file or none, and return their paths. With no schedule, there are none."""
        if result.moved is None:
            return []
        write_all(
            {path: self._content(each, terms, result) for path, each in self._suffixes.items()}
        )
        return list(self._suffixes)

    def _content(self, suffix: str, terms: Terms, result: ScheduleResult) -> Content:
        if suffix == ".json":
            return schedule_chunks(result)
        if suffix == ".h":
            return _header(terms, result, self._prefix).encode()
        from memplan.scheduling.drawing import schedule_page, schedule_svg

        draw = schedule_svg if suffix == ".svg" else schedule_page
        return draw(terms.graph, result, self._name).encode()


def _header(terms: Terms, result: ScheduleResult, prefix: str) -> str:
    from memplan.report.header import c_name
    from memplan.report.templating import render

    graph, size = (
        terms.graph,
        dict(zip(terms.graph.tensors, terms.graph.tensor_column("bytes"), strict=True)),
    )
    number = {name: index for index, name in enumerate(size)}
    steps: list[tuple[object, ...]] = []
    operands: list[tuple[int, int]] = []
    actions = []
    for action in result.actions:
        if action["do"] == "run":
            step = graph.steps[action["step"]]
            actions.append(("run", (len(steps), 0, 0, 0)))
            steps.append((c_name(step.id), step, len(operands)))
            names = (*step.inputs, *step.outputs, *step.scratch)
            operands += [(number[name], action["offsets"].get(name, NONE)) for name in names]
        else:
            name, place = action["tensor"], (action["offset"], action["backing_offset"])
            actions.append((action["do"], (number[name], *place, size[name])))
    alignment = math.lcm(graph.banks[0].alignment, *set(graph.tensor_column("alignment")))
    if alignment >= 2**63:
        raise MemplanError("Export", "no 64-bit address suits all the alignments of the tensors")
    # With the contents in the guard, one schedule cannot hide another with its prefix.
    digest = hashlib.sha256(b"".join(schedule_chunks(result))).hexdigest()[:12].upper()
    return render(
        "schedule.h",
        prefix=prefix,
        PREFIX=prefix.upper(),
        digest=digest,
        result=result,
        alignment=alignment,
        tensors=[(c_name(name), name, size[name], result.backing.get(name, NONE)) for name in size],
        steps=steps,
        operands=operands,
        actions=actions,
        options={
            key: json.dumps(each).replace("*", r"\u002a") for key, each in result.options.items()
        },
    )
