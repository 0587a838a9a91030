"""The work of a worker process: one solve, or one check of a result that a cluster sent."""

from __future__ import annotations

import hashlib
import logging
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path

from memplan.batch.interrupts import handle_interrupts, stoppable
from memplan.batch.job import Request
from memplan.core.errors import InternalError, MemplanError, MemplanWarning
from memplan.core.limits import MAX_MODEL_BYTES
from memplan.core.options import Options
from memplan.core.problem import Problem
from memplan.core.result import Result
from memplan.core.solve import solve_buffers
from memplan.formats import FORMATS, format_named, identify, read_input
from memplan.graph import UnknownDimension
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.solving import solve_prepared
from memplan.io.text import place_of, read_bytes
from memplan.tflite.file.c_array import model_in_source

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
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

    def model(self) -> bytes:
        """The content of a TFLite model, which a C source holds as an array."""
        named = None if self.format is None else format_named(self.format)
        kind, data = identify(self.input, named, self.content())
        return model_in_source(data, place_of(self.input)) if kind.name == "c" else data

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


@dataclass(frozen=True)
class Answer:
    """What a task gives back: a result, an error, or neither if it was stopped."""

    result: Result | None = None
    error: MemplanError | None = None
    warnings: tuple[str, ...] = ()
    model: bytes | None = None  # what `shrink` made

    @classmethod
    def failed(cls, code: str, message: str) -> Answer:
        return cls(error=MemplanError(code, message))

    @property
    def stopped(self) -> bool:
        """Whether a request to stop cut the task short."""
        return self.error is None and (self.result is None or self.result.stats.interrupted)


STOPPED = Answer()


def start_worker() -> int:
    """Make this process ready for tasks, and return its id."""
    handle_interrupts()
    return os.getpid()


def warm_up(kind: str) -> None:
    """Load the code that a format's first job needs, so that no job's clock counts that."""
    with suppress(MemplanError):
        read_input("warm-up", Options(), kind, data=b"{}")
    solve_buffers(Problem.from_arrays([0], [1], [1]), Options(workers=1))


def solve(task: Task) -> Answer:
    def solved() -> Answer:
        if task.request.shrink is not None:
            from memplan.batch.shrink_jobs import shrink

            result, model = shrink(
                task.model(), place_of(task.input), task.options, task.request.shrink
            )
            return Answer(result, model=model)
        prepared = task.prepare()
        result = solve_prepared(prepared)
        if task.request.proof:
            from memplan.proofs.proving import with_proof

            result = with_proof(prepared, result)
        return Answer(result)

    return _answer(solved)


def confirm(task: Task, answer: Answer) -> Answer:
    """Verify a cluster's plan, figures and certificate against this machine's input."""

    def checked() -> Answer:
        result = answer.result
        assert result is not None
        if answer.model is not None:
            from memplan.batch.shrink_jobs import confirm_model

            confirm_model(answer.model, place_of(task.input), task.options, result)
            return answer
        prepared = task.prepare()
        plan = None if result.peak is None else prepared.layout(result.plan).plan
        figures = attrgetter("status", "peak", "objective", "banks")
        try:
            same = figures(result) == figures(Result.of(plan, prepared.objective, result.bound))
        except InternalError:
            same = False
        if not same:
            raise MemplanError("InvalidPlan", "the worker's figures are not those of its plan")
        if result.proof is not None:
            from memplan.proofs.certificate_json import read_certificate
            from memplan.proofs.proving import check_proof

            value = None if plan is None else result.objective.value
            for finding in check_proof(prepared, read_certificate(result.proof), value).findings:
                raise MemplanError("InvalidProof", finding.message)
        return answer

    return replace(_answer(checked), warnings=answer.warnings)


def _answer(work: Callable[[], Answer]) -> Answer:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MemplanWarning)
        try:
            with stoppable():
                answer = work()
        except KeyboardInterrupt:
            answer = STOPPED
        except MemplanError as error:
            answer = Answer.failed(error.code, error.message)
        except MemoryError:
            answer = Answer.failed("Memory", "the job ran out of memory")
        except Exception as error:
            _log.debug("internal error", exc_info=True)
            answer = Answer.failed("Internal", f"a fault in memplan itself: {error!r}")
    ours = (str(each.message) for each in caught if each.category is MemplanWarning)
    return replace(answer, warnings=tuple(dict.fromkeys(ours)))
