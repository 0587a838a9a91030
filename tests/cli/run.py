"""Running the command line inside the test's own process."""

import contextlib
import io
import json
from dataclasses import dataclass
from unittest import mock

from memplan.cli import app


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def error(self):
        return json.loads(self.err)


def run(*args, stdin=b""):
    out, err, given = (
        io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", write_through=True)
        for content in (b"", b"", stdin)
    )
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        mock.patch("sys.stdin", given),
    ):
        code = app.run([str(arg) for arg in args])
    return Ran(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
