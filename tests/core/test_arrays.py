import numpy as np
import pytest

from memplan import Bank, Problem
from tests.io.reading import refused, rows

ARRAYS = {"lower": [0, 1], "upper": [2, 3], "size": [8, 4]}


def test_defaults():
    assert rows(Problem.from_arrays(**ARRAYS)) == [("0", 0, 2, 8), ("1", 1, 3, 4)]
    assert len(Problem.from_arrays([], [], [])) == 0


def test_ids_alignment_and_banks():
    problem = Problem.from_arrays(
        range(2),
        np.array([2.0, 3.0]),
        np.array([8, 4], dtype=np.uint8),
        ids=np.array(["a", "b"]),
        alignment=16,
        banks=[Bank("sram", 64)],
    )
    assert rows(problem) == [("a", 0, 2, 8), ("b", 1, 3, 4)]
    assert (problem.alignment.tolist(), problem.banks) == ([16, 16], (Bank("sram", 64),))


def test_the_callers_array_stays_their_own():
    size = np.array([8, 4])
    problem = Problem.from_arrays([0, 1], [2, 3], size)
    size[0] = 1
    assert problem.size.tolist() == [8, 4]


@pytest.mark.parametrize(
    ("changes", "start"),
    [
        ({"size": [8, True]}, "BufferSize: from_arrays: size[1] (id '1')"),
        ({"size": np.array([True, True])}, "BufferSize"),
        ({"size": [8, 4.5]}, "BufferSize"),
        ({"size": [8, float("nan")]}, "BufferSize"),
        ({"size": [8, -1]}, "BufferSize"),
        ({"size": [8, 2**64]}, "BufferSize"),
        ({"size": np.array([8, 2**64 - 1], dtype=np.uint64)}, "BufferSize"),
        ({"size": [8]}, "BufferCount"),
        ({"size": [[8, 4]]}, "Schema"),
        ({"size": 8}, "Schema"),
        ({"upper": [2, 0]}, "Lifetime: from_arrays: index 1 (id '1')"),
        ({"alignment": 0}, "Alignment"),
        ({"ids": ["a", "a"]}, "BufferId"),
        ({"ids": [1, 2]}, "BufferId"),
        ({"ids": ["a", "\ud800"]}, "BufferId"),
        ({"banks": []}, "BankCount"),
        ({"banks": [Bank("a", 1.5)]}, "Capacity"),
    ],
)
def test_bad_arrays(changes, start):
    assert refused(Problem.from_arrays, **ARRAYS | changes).startswith(start)


def test_accesses_give_the_traffic():
    assert Problem.from_arrays(**ARRAYS, accesses=[3, 2**50]).bytes_moved.tolist() == [24, 2**52]
    assert Problem.from_arrays(**ARRAYS, accesses=2).bytes_moved.tolist() == [16, 8]
    refusal = refused(Problem.from_arrays, **ARRAYS, accesses=[1, -1])
    assert refusal.startswith("Accesses: from_arrays: accesses[1] (id '1')")
