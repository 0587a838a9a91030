"""The side of a batch that runs in a Dask worker, which hands each task to a watched process."""

from __future__ import annotations

import multiprocessing
import pickle
import threading
from dataclasses import replace
from typing import Any

import distributed

from memplan.batch.pool import Pool
from memplan.batch.task import Task
from memplan.core.processes import cores

_pools: dict[str, Pool] = {}
_lock = threading.Lock()


def serve(payload: bytes) -> bytes:
    worker: Any = distributed.get_worker()
    threads = worker.state.nthreads
    with _lock:
        if worker.id not in _pools:
            # A daemon may have no children, lest they outlive it. These end with their parent.
            multiprocessing.current_process().daemon = False
            _pools[worker.id] = Pool(threads)
    key = worker.get_current_task()

    def cancelled() -> bool:
        return bool(getattr(worker.state.tasks.get(key), "state", "cancelled") == "cancelled")

    task: Task = pickle.loads(payload)
    share = min(task.options.workers or 1, max(1, cores() // threads))
    task = replace(task, options=replace(task.options, workers=share))
    return pickle.dumps(_pools[worker.id].run(task, cancelled))
