"""The commands that a job can run: `solve`, `shrink` and `schedule`.

Each has a class for its result, with the same members. `run` does a task, and `confirm` checks a
result that a cluster sent. Of two seeds' results, the one of lower `rank` is kept, `knowing` what
the other has proved. `figures` and `files` are what the batch's folder gets.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from memplan.batch.job import Request
from memplan.core.bound import Bound
from memplan.core.errors import InternalError, MemplanError
from memplan.core.limits import MAX_MODEL_BYTES
from memplan.core.options import Options
from memplan.core.problem import Problem
from memplan.core.result import BankUse, Result
from memplan.core.verdict import Verdict
from memplan.formats import FORMATS, model_verdict, read_input, shrink_input
from memplan.graph import UnknownDimension
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared
from memplan.io.json_writer import result_chunks
from memplan.io.output import Content
from memplan.io.text import place_of, read_bytes
from memplan.proofs.certificate_json import certificate_chunks, read_certificate

if TYPE_CHECKING:
    from memplan.scheduling.result import ScheduleResult
    from memplan.scheduling.terms import Terms

Files = Mapping[str, Callable[[], Content]]  # by subfolder; each call makes the content anew


@dataclass(frozen=True)
class JobTask:
    """One run of a job, with one seed."""

    input: str
    digest: str  # of the input, as the driver saw it
    format: str | None
    options: Options
    timeout: float  # seconds after which the process is taken to hang
    memory_limit: int | None = None
    data: bytes | None = None  # the input's content, for a worker on another machine
    request: Request = field(default_factory=Request)

    @property
    def kind(self) -> str:
        """The input's format, as far as its name tells."""
        suffix = Path(self.input).suffix.lower()
        return self.format or next(
            (name for name, each in FORMATS.items() if suffix in each.suffixes), "json"
        )

    def content(self) -> bytes:
        data = read_bytes(self.input, MAX_MODEL_BYTES) if self.data is None else self.data
        if hashlib.sha256(data).hexdigest() != self.digest:
            raise MemplanError("Changed", f"{place_of(self.input)}: it changed during the batch")
        return data

    def prepare(self) -> Prepared:
        """Read the input, under the options less any dimension that it does not have."""
        data, options = self.content(), self.options
        while True:
            try:
                source = read_input(self.input, options, self.format, data=data)
                if isinstance(source, Problem):
                    return Prepared(source, replace(options, dim={}))
                prepared = Prepared(source, options)
                _ = prepared.shaped  # some models look at the dimensions only now
                return prepared
            except UnknownDimension as error:
                kept = {name: n for name, n in options.dim.items() if name != error.name}
                if kept == options.dim:
                    raise
                options = replace(options, dim=kept)


class JobFigures(NamedTuple):
    """What a result gives to its job's row."""

    status: str
    peak: int | None
    lower_bound: int
    interrupted: bool
    reason: str | None = None
    banks: tuple[BankUse, ...] = ()
    verdict: Verdict | None = None
    dims: tuple[str, ...] = ()  # the named dimensions that the input had
    more: Mapping[str, int | float | None] = {}  # further keys of the row


@dataclass(frozen=True)
class Solved:
    result: Result

    @classmethod
    def run(cls, task: JobTask) -> Self:
        prepared = task.prepare()
        result = solve_prepared(prepared)
        if task.request.proof:
            from memplan.proofs.proving import with_proof

            result = with_proof(prepared, result)
        return cls(result)

    def confirm(self, task: JobTask) -> None:
        prepared, result = task.prepare(), self.result
        layout = None if result.peak is None else prepared.layout(result.plan)
        plan = None if layout is None else layout.plan
        figures = attrgetter("status", "peak", "objective", "banks")
        try:
            same = figures(result) == figures(Result.of(plan, prepared.objective, result.bound))
        except InternalError:
            same = False
        if not same or (layout is not None and layout.verdict != result.verdict):
            raise MemplanError("InvalidPlan", "the worker's figures are not those of its plan")
        if result.proof is not None:
            from memplan.proofs.proving import check_proof

            value = None if plan is None else result.objective.value
            for finding in check_proof(prepared, read_certificate(result.proof), value).findings:
                raise MemplanError("InvalidProof", finding.message)

    @property
    def rank(self) -> tuple[Any, ...]:
        return self.result.peak is None, self.result.objective.value

    def knowing(self, other: Self) -> Self:
        result = self.result.under(self.result.bound.join(other.result.bound))
        return replace(self, result=replace(result, proof=result.proof or other.result.proof))

    @property
    def figures(self) -> JobFigures:
        result = self.result
        return JobFigures(
            result.status,
            result.peak,
            result.lower_bound,
            result.stats.interrupted,
            result.reason,
            banks=result.banks,
            verdict=result.verdict,
            dims=tuple(result.options.get("dim", ())),
        )

    @property
    def files(self) -> Files:
        result, verdict = self.result, self.result.verdict
        files: dict[str, Callable[[], Content]] = {}
        refused = verdict is not None and verdict.is_asked_for and verdict.exit_code == 1
        if result.peak is not None and not refused:
            files["plans"] = partial(result_chunks, result)
        if result.proof is not None:
            files["proofs"] = partial(certificate_chunks, result.proof)
        return files


@dataclass(frozen=True)
class Shrunk:
    figures: JobFigures
    model: bytes | None  # if it is one that `shrink` would write
    sizing: Options | None = None  # `size` and `scratch` by the ids of that model

    @classmethod
    def run(cls, task: JobTask) -> Self:
        result = shrink_input(
            task.input, task.content(), task.format, task.options, task.request.own
        )
        model = result.model if result.fits else None
        figures = JobFigures(
            "unknown" if model is None else "feasible",  # no rewrite is proved best
            None if model is None else result.head_after,
            0,
            result.interrupted,
            verdict=result.verdict,
            more={"extra_work": result.extra_work, "slowdown": result.slowdown},
        )
        return cls(figures, model, result.sizing)

    def confirm(self, task: JobTask) -> None:
        if self.model is not None:
            sizing = self.sizing or task.options
            options = replace(task.options, size=sizing.size, scratch=sizing.scratch)
            found = model_verdict(self.model, place_of(task.input), options)
            claimed = self.figures.verdict
            if claimed is None or (found.status, found.arena) != (claimed.status, claimed.arena):
                raise MemplanError("InvalidPlan", "the worker's figures are not those of its model")

    @property
    def rank(self) -> tuple[Any, ...]:
        verdict = self.figures.verdict
        return self.model is None, 0 if verdict is None else verdict.arena or verdict.at_least or 0

    def knowing(self, other: Self) -> Self:
        return self

    @property
    def files(self) -> Files:
        return {} if self.model is None else {"shrunk": partial(bytes, self.model)}


@dataclass(frozen=True)
class Scheduled:
    result: ScheduleResult

    @classmethod
    def run(cls, task: JobTask) -> Self:
        from memplan.scheduling.scheduling import schedule_terms

        return cls(schedule_terms(cls._terms(task)))

    def confirm(self, task: JobTask) -> None:
        from memplan.scheduling.verifier import check_schedule

        if self.result.moved is not None:
            terms, document = self._terms(task), self.result.document()
            report = check_schedule(
                terms.graph, document, terms.capacity, stream_weights=terms.stream_weights
            )
            for finding in report.findings:
                raise MemplanError("InvalidPlan", finding.message)

    @staticmethod
    def _terms(task: JobTask) -> Terms:
        from memplan.scheduling.terms import read_terms

        prepared = task.prepare()
        return read_terms(
            prepared.source, prepared.options, None, task.request.own["stream_weights"]
        )

    @property
    def rank(self) -> tuple[Any, ...]:
        return self.result.moved is None, self.result.moved or 0, self.result.status == "unknown"

    def knowing(self, other: Self) -> Self:
        result, least = self.result, max(self.result.lower_bound, other.result.lower_bound)
        if result.moved is None:
            return self
        status = Bound((least,), 0).status((result.moved,))
        return replace(self, result=replace(result, status=status, lower_bound=least))

    @property
    def figures(self) -> JobFigures:
        result = self.result
        return JobFigures(
            result.status,
            None,
            result.lower_bound,
            result.stats.interrupted,
            result.reason,
            dims=tuple(result.options.get("dim", ())),
            more={"moved": result.moved, "furthest_next_use": result.furthest_next_use},
        )

    @property
    def files(self) -> Files:
        from memplan.scheduling.result import schedule_chunks

        found = self.result.moved is not None
        return {"schedules": partial(schedule_chunks, self.result)} if found else {}


JobResult = Solved | Shrunk | Scheduled

COMMANDS: dict[str, type[JobResult]] = {"solve": Solved, "shrink": Shrunk, "schedule": Scheduled}
