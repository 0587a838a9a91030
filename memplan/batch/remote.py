"""The side of a batch that runs in a Dask worker."""

from __future__ import annotations

import multiprocessing
import pickle
import threading
from dataclasses import replace

from memplan.batch.commands import JobTask
from memplan.batch.pool import Pool
from memplan.core.extras import require
from memplan.core.processes import cores

_pools: dict[str, Pool] = {}  # in a Dask worker's process, by worker
_lock = threading.Lock()


def serve(payload: bytes) -> bytes:
    """Run a task in a Dask worker, which hands it to a watched process as one machine does."""
    worker = require("distributed", "A cluster").get_worker()
    threads = worker.state.nthreads
    with _lock:
        if worker.id not in _pools:
            # A daemon may have no children, lest they outlive it. These end with their parent.
            multiprocessing.current_process().daemon = False
            _pools[worker.id] = Pool(threads)
    key = worker.get_current_task()

    def cancelled() -> bool:
        return bool(getattr(worker.state.tasks.get(key), "state", "cancelled") == "cancelled")

    task: JobTask = pickle.loads(payload)
    share = min(task.options.workers or 1, max(1, cores() // threads))
    task = replace(task, options=replace(task.options, workers=share))
    return pickle.dumps(_pools[worker.id].run(task, cancelled))
