"""The loop that keeps a bounded number of tasks in flight, and saves each job as it ends."""

from __future__ import annotations

import queue
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from memplan.batch.cluster import MOST_IN_FLIGHT, Cluster, connect
from memplan.batch.commands import JobResult, JobTask
from memplan.batch.folder import open_folder
from memplan.batch.job import Job, Settings
from memplan.batch.ledger import Ledger, OnProgress, digest_and_size, fingerprint
from memplan.batch.pool import Pool
from memplan.batch.summary import Batch
from memplan.batch.worker import STOPPED, Answer
from memplan.core.errors import InternalError, MemplanError, MemplanWarning
from memplan.core.fields import TypedSize, Whole
from memplan.core.processes import cores
from memplan.proofs.certificate import NO_PROOF

_POLL_SECONDS = 0.5
_SHRINK_SECONDS = 30.0  # more than it takes unless told otherwise
_SPARE_SECONDS = 20.0
_BYTES_READ_A_SECOND = 500_000  # far below any reader's pace
_WORK_A_SECOND = 100  # a tenth of the usual pace
_RUN_FAULTS = ("Crash", "Timeout", "Memory", "System", "Internal", "InvalidPlan", "InvalidProof")


class RunOptions(BaseModel):
    """The options that say where and how a batch runs, and do not change its problems."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    jobs: Annotated[int, Whole(1, 2**20)] | None = None
    seeds: Annotated[int, Whole(1, 2**20)] = 1
    scheduler: Annotated[str, Field(strict=True, min_length=1)] | None = None
    job_timeout: Annotated[float, Field(gt=0, strict=True)] | None = None
    memory_limit: TypedSize | None = None


class SeedAnswers:
    """Keeps only the best result of one job, with the best bounds, however many seeds run."""

    def __init__(self, seeds: int, *, fit: bool) -> None:
        self._waiting = seeds
        self._fit = fit
        self._best: tuple[int, JobResult] | None = None
        self._error: tuple[int, MemplanError] | None = None
        self._warnings: dict[str, None] = {}
        self._stopped = self._contradicted = False

    def add(self, seed: int, answer: Answer) -> None:
        self._waiting -= 1
        self._stopped |= answer.stopped
        self._warnings |= dict.fromkeys(answer.warnings)
        if answer.result is None:
            if answer.error is not None and (self._error is None or seed < self._error[0]):
                self._error = seed, answer.error
        elif self._best is None:
            self._best = seed, answer.result
        else:
            both: list[tuple[int, Any]] = [self._best, (seed, answer.result)]
            (seed, better), (_, other) = sorted(both, key=lambda each: (each[1].rank, each[0]))
            try:
                self._best = seed, better.knowing(other)
            except InternalError:
                self._contradicted = True

    @property
    def decided(self) -> bool:
        """Whether no further seed could improve the answer."""
        if self._best is None:  # a bad input is bad for every seed
            return self._error is not None and self._error[1].code not in _RUN_FAULTS
        status = self._best[1].figures.status
        enough = self._fit and status == "feasible"
        return self._contradicted or enough or status in ("optimal", "infeasible")

    @property
    def over(self) -> bool:
        return self.decided or not self._waiting

    @property
    def complete(self) -> bool:
        """Whether the answer is as good as it would be had nothing been told to stop."""
        return self.decided or not (self._waiting or self._stopped)

    def answer(self) -> Answer:
        if self._contradicted:
            return Answer.failed("Internal", "one seed's proof contradicts another's verified plan")
        if self._best is None:
            return STOPPED if self._error is None else Answer(error=self._error[1])
        best = self._best[1]
        proved = "proofs" in best.files
        said = tuple(each for each in self._warnings if not (proved and each.startswith(NO_PROOF)))
        if self._error is not None and not self.decided:
            said += (f"a seed failed: {self._error[1]}",)
        return Answer(best, warnings=said)


@dataclass(eq=False)
class _StartedJob:
    """A job that has started, with the answers that its seeds have given so far."""

    index: int
    fingerprint: str
    seeds: SeedAnswers
    stopped: bool = False


_Next = tuple[_StartedJob, int, JobTask]


def run_jobs(
    jobs: Sequence[Job], output: Path, running: RunOptions, on_progress: OnProgress | None = None
) -> Batch:
    with open_folder(output, jobs) as folder, ExitStack() as stack:
        ledger = Ledger(jobs, folder, on_progress)
        local = running.scheduler is None
        processes, threads = share_cores(jobs, running.jobs) if local else (cores(), None)
        pool = stack.enter_context(closing(Pool(processes)))
        backend: Pool | Cluster = pool
        if running.scheduler is not None:
            backend = stack.enter_context(connect(running.scheduler, pool, running.jobs))
        # Outside the `try`: a summary written sooner would list finished jobs as interrupted.
        ledger.resume(running.seeds)
        try:
            _Dispatcher(ledger, backend).run(_tasks(ledger, running, threads))
        except KeyboardInterrupt:
            return ledger.close(interrupted=True)
        return ledger.close(interrupted=False)


def share_cores(jobs: Sequence[Job], wanted: int | None) -> tuple[int, int]:
    """Choose how many processes run and how many threads each gets, within the cores."""
    have = cores()
    asked = max(job.settings.options.workers or 1 for job in jobs)
    threads = min(asked, have)
    processes = min(wanted or have, have // threads)
    if asked > threads or (wanted or 0) > processes:
        warnings.warn(
            f"with {have} core(s), {processes} job(s) of {threads} thread(s) run at once",
            MemplanWarning,
            stacklevel=4,
        )
    return processes, threads


def _tasks(ledger: Ledger, running: RunOptions, threads: int | None) -> Iterator[_Next]:
    for index, job in ledger.unfinished():
        try:
            digest, size = digest_and_size(job)
        except MemplanError as error:
            ledger.settle(index, "", Answer(error=error))
            continue
        mark = fingerprint(job, digest, running.seeds)
        settings, options = job.settings, job.settings.options
        timeout = running.job_timeout or _default_timeout(settings, size)
        workers = min(options.workers or 1, threads or options.workers or 1)
        started = _StartedJob(index, mark, SeedAnswers(running.seeds, fit=options.fit))
        for number in range(running.seeds):
            if started.stopped:
                break
            seed = (options.seed + number) % 2**63
            seeded = replace(options, seed=seed, workers=workers)
            task = JobTask(
                job.input,
                digest,
                settings.format,
                seeded,
                timeout,
                running.memory_limit,
                request=settings.request,
            )
            yield started, number, task


def _default_timeout(settings: Settings, size: int) -> float:
    """Return the seconds after which a job is taken to hang."""
    options, seconds = settings.options, settings.options.seconds
    if settings.request.command == "shrink" and options.time_limit is options.work_limit is None:
        seconds = _SHRINK_SECONDS
    budget = (options.work_limit or 0) / _WORK_A_SECOND if seconds is None else 2 * seconds
    return (
        budget * (2 if settings.request.proof else 1)
        + _SPARE_SECONDS
        + size // _BYTES_READ_A_SECOND
    )


class _Dispatcher:
    def __init__(self, ledger: Ledger, backend: Pool | Cluster) -> None:
        self._ledger = ledger
        self._backend = backend
        self._in_flight: dict[Future[Answer], tuple[_StartedJob, int]] = {}
        self._ended: queue.SimpleQueue[Future[Answer]] = queue.SimpleQueue()
        self._stopping = False

    def run(self, tasks: Iterator[_Next]) -> None:
        threads = ThreadPoolExecutor(2 * MOST_IN_FLIGHT, "memplan-batch")
        try:
            for following in tasks:
                self._launch(threads, *following)
                while not self._ended.empty() or len(self._in_flight) >= self._backend.width:
                    self._collect()
            while self._in_flight and self._backend.width:  # asking notices a lost cluster
                self._collect()
        except KeyboardInterrupt:
            self._stopping = True
            threads.shutdown()
            self._save_unfinished()
            raise
        finally:
            self._stopping = True
            threads.shutdown()

    def _launch(
        self, threads: ThreadPoolExecutor, job: _StartedJob, seed: int, task: JobTask
    ) -> None:
        future = threads.submit(self._backend.run, task, lambda: self._stopping or job.stopped)
        self._in_flight[future] = job, seed
        future.add_done_callback(self._ended.put)

    def _collect(self) -> None:
        with suppress(queue.Empty):
            future = self._ended.get(timeout=_POLL_SECONDS)
            job, seed = self._in_flight.pop(future)
            if not job.stopped:
                job.seeds.add(seed, future.result())
                if job.seeds.over:
                    self._settle(job)

    def _save_unfinished(self) -> None:
        """Save the best plan so far of each job that was running."""
        for future, (job, seed) in self._in_flight.items():
            if not job.stopped and future.exception() is None:
                job.seeds.add(seed, future.result())
        for job, _ in self._in_flight.values():
            if not job.stopped:
                self._settle(job)

    def _settle(self, job: _StartedJob) -> None:
        job.stopped = True
        self._ledger.settle(job.index, job.fingerprint, job.seeds.answer(), job.seeds.complete)
