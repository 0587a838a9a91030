"""Reading text in a test, and problems in a form that can be compared."""

import json

import pytest

from memplan import MemplanError
from memplan.formats import read_input
from memplan.io.option_files import read_options


def read(folder, content, name="in.csv", **options):
    path = folder / name
    if isinstance(content, dict):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_input(path, read_options(**options))


def refused(call, *args, **keywords):
    """The error as `Code: message`."""
    with pytest.raises(MemplanError) as caught:
        call(*args, **keywords)
    return str(caught.value)


def rows(problem):
    columns = (problem.lower, problem.upper, problem.size)
    return list(zip(problem.ids, *(column.tolist() for column in columns), strict=True))


def cells(problem):
    """Each (id, step, byte) that a buffer takes."""
    pieces = problem.rectangles
    return {
        (problem.ids[row], step, byte)
        for row, lower, upper, offset, size in zip(*vars(pieces).values(), strict=True)
        for step in range(lower, upper)
        for byte in range(offset, offset + size)
    }


def meaning(problem):
    columns = (problem.size, problem.alignment, problem.usable, problem.fixed_offset)
    return list(problem.ids), problem.banks, [each.tolist() for each in columns], cells(problem)
