"""Runs tasks on a Dask cluster, and verifies each result again when it arrives."""

from __future__ import annotations

import asyncio
import logging
import pickle
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from importlib import metadata
from typing import Any

from memplan.batch.commands import JobTask
from memplan.batch.pool import Pool, ShouldStop
from memplan.batch.worker import STOPPED, Answer, confirm
from memplan.core.errors import MemplanError
from memplan.core.extras import require
from memplan.core.units import quote

_log = logging.getLogger(__name__)

MOST_IN_FLIGHT = 1024

# Set by hand: a wrong address should fail soon, but a busy cluster must not be taken for lost.
CONNECT_SECONDS = 4.0
GREETING_SECONDS = 2.0
_SILENT_SECONDS = 30.0
_WORKERLESS_SECONDS = 30.0
_RECOUNT_SECONDS = 1.0
_POLL_SECONDS = 0.1
_DASK_LOGS = ("distributed.", "tornado.")


@contextmanager
def connect(address: str, checker: Pool, jobs: int | None) -> Iterator[Cluster]:
    """Connect to a scheduler. Results are verified in `checker`, and at most `jobs` run at once."""
    distributed = require("distributed", "A cluster", "dask[distributed]")
    dask = require("dask", "A cluster")
    # Dask would advise against sending files, but workers need no shared file system.
    settings = {"distributed.admin.large-graph-warning-threshold": "1 TiB"}
    with dask.config.set(settings), _without_tracebacks():
        try:
            with ThreadPoolExecutor(1) as thread:  # this one may have an event loop already
                thread.submit(asyncio.run, _greet(distributed, address)).result()
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # each transport, and each bad address, has its own
            raise MemplanError(
                "Scheduler",
                f"the scheduler at {quote(address)} cannot be reached: {_reason(error)}",
            ) from None
        try:
            cluster = Cluster(client, address, checker, jobs)
            cluster.admit_workers()
            yield cluster
        finally:
            with suppress(TimeoutError):
                client.close(timeout=CONNECT_SECONDS)


async def _greet(distributed: Any, address: str) -> None:
    """Ask the scheduler who it is, since a client would wait for ever on a silent port."""
    security = distributed.Security().get_connection_args("client")
    async with (
        asyncio.timeout(CONNECT_SECONDS + GREETING_SECONDS),
        distributed.rpc(address, timeout=CONNECT_SECONDS, connection_args=security) as scheduler,
    ):
        await scheduler.identity()


def _reason(error: BaseException) -> str:
    cause = error.__cause__ or error
    if isinstance(error, TimeoutError) or isinstance(cause, TimeoutError):
        return "it gives no answer"
    return re.sub(r"^in <.*?>: ", "", str(cause))


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Hide the errors that Dask logs for a lost scheduler or Ctrl-C, unless debugging."""

    def wanted(record: logging.LogRecord) -> bool:
        plain = record.exc_info is None and record.levelname != "ERROR"
        return plain or _log.isEnabledFor(logging.DEBUG)

    # A filter is not inherited, and which of Dask's modules notices the loss is a race.
    names = [name for name in list(logging.root.manager.loggerDict) if name.startswith(_DASK_LOGS)]
    with ExitStack() as stack:
        for logger in map(logging.getLogger, names):
            logger.addFilter(wanted)
            stack.callback(logger.removeFilter, wanted)
        yield


class Cluster:
    def __init__(self, client: Any, address: str, checker: Pool, jobs: int | None) -> None:
        self._client, self._address, self._checker, self._jobs = client, address, checker, jobs
        self._version = metadata.version("memplan")
        self._entry = _entry(self._version)
        self._threads = 0
        self._counted = self._last_seen = time.monotonic() - _RECOUNT_SECONDS

    def admit_workers(self) -> None:
        while not self._count_threads():
            time.sleep(_POLL_SECONDS)
        for worker, reply in self._client.run(self._entry, None, on_error="ignore").items():
            self._unwrap(reply, f"the worker {worker}")

    @property
    def width(self) -> int:
        """The most tasks to have in flight, which changes as workers come and go."""
        return min(max(2 * self._count_threads(), 1), self._jobs or MOST_IN_FLIGHT, MOST_IN_FLIGHT)

    def run(self, task: JobTask, stop: ShouldStop) -> Answer:
        try:
            payload = pickle.dumps(replace(task, data=task.content()))
        except MemplanError as error:
            return Answer(error=error)
        try:
            reply = self._ask(payload, stop)
        except Exception as error:  # Dask passes on whatever was raised on the way
            if isinstance(error, CancelledError | OSError) or self._client.status != "running":
                raise self._lost() from None
            return Answer.failed("Crash", f"the cluster failed to run the job: {error}")
        if reply is None:
            return STOPPED
        answer: Answer = pickle.loads(self._unwrap(reply, "a worker that joined later"))
        if answer.result is None or answer.result.figures.status == "unknown":
            return answer
        return self._checker.call(confirm, task, answer, stop=stop)

    def _ask(self, payload: bytes, stop: ShouldStop) -> Any:
        """Wait for the reply, or return None if stopped. Dask itself replaces a dead worker."""
        done = threading.Event()
        future = self._client.submit(self._entry, payload, pure=False)
        future.add_done_callback(lambda _: done.set())
        try:
            while not done.wait(_POLL_SECONDS):
                if stop():
                    return None
            return future.result()
        finally:
            future.release()  # which also cancels it

    def _unwrap(self, reply: tuple[str | None, bytes], worker: str) -> bytes:
        version, content = reply
        if version != self._version:
            has = "no memplan" if version is None else f"memplan {version}"
            raise MemplanError(
                "Version",
                f"{self._address}: {worker} has {has}, but this is memplan {self._version}; "
                "install the same version on every worker",
            )
        return content

    def _count_threads(self) -> int:
        """Count the threads of all workers, and raise if there have been none for too long."""
        now = time.monotonic()
        if now - self._counted >= (_RECOUNT_SECONDS if self._threads else _POLL_SECONDS):
            self._counted = now
            try:
                self._threads = sum(
                    self._client.nthreads(callback_timeout=_SILENT_SECONDS).values()
                )
            except Exception:
                raise self._lost() from None
        if self._threads:
            self._last_seen = now
        elif now - self._last_seen > _WORKERLESS_SECONDS:
            raise MemplanError(
                "Scheduler",
                f"the scheduler at {quote(self._address)} has had no worker for "
                f"{_WORKERLESS_SECONDS:g} s; start one with: dask worker {self._address}",
            )
        return self._threads

    def _lost(self) -> MemplanError:
        return MemplanError(
            "Scheduler",
            f"the scheduler at {quote(self._address)} was lost; the same command resumes the batch",
        )


def _entry(version: str) -> Callable[[bytes | None], tuple[str | None, bytes]]:
    """Make the function that Dask runs. It is a closure, so it arrives even without memplan."""

    def memplan_job(payload: bytes | None) -> tuple[str | None, bytes]:
        try:
            found = metadata.version("memplan")
        except metadata.PackageNotFoundError:
            return None, b""
        if found != version or payload is None:
            return found, b""
        from memplan.batch.remote import serve

        return found, serve(payload)

    return memplan_job
