"""A real Dask scheduler and workers, each a process that listens on 127.0.0.1 alone."""

import json
import subprocess
from contextlib import ExitStack, contextmanager

from tests.batch.support import started, until

HOST = "127.0.0.1"


class Servers:
    def __init__(self, folder, stack, env=None, protocol="tcp"):
        self._folder, self._stack, self._env, self._protocol = folder, stack, env or {}, protocol
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", file)
        until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self, *args):
        """Its folder is empty, so relative paths name nothing there."""
        return self._start("worker", self.address, "--nthreads", 1, *args)

    def wait_for(self, workers):
        import distributed

        with distributed.Client(self.address, set_as_default=False) as client:
            until(lambda: len(client.nthreads()) == workers)

    def _start(self, kind, *args):
        # Even with no dashboard, each has a small HTTP server for health checks.
        local = ("--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0")
        return self._stack.enter_context(
            started(
                f"distributed.cli.dask_{kind}",
                *args,
                *local,
                *("--protocol", self._protocol),
                cwd=self._folder,
                env={"DASK_TEMPORARY_DIRECTORY": str(self._folder), **self._env},
                stderr=subprocess.DEVNULL,
            )
        )


@contextmanager
def servers(folder, **settings):
    with ExitStack() as stack:
        yield Servers(folder, stack, **settings)
