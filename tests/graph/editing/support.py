import contextlib

import pytest

from memplan import Graph, MemplanError


@contextlib.contextmanager
def refused(code, *words, graph=None):
    """The block raises this error, which has these words, and leaves the graph as it was."""
    before = None if graph is None else graph.copy()
    with pytest.raises(MemplanError) as caught:
        yield
    assert caught.value.code == code, caught.value
    assert all(word in caught.value.message for word in words), caught.value
    assert graph == before


def diamond():
    graph = Graph()
    graph.add_tensor("x", shape=(2, 8), dtype="float32", source=True)
    graph.add_weight("w", shape=(8, 8), dtype="float32")
    graph.add_step("mm", ["x", "w"], ["a"], op="matmul")
    graph.add_step("act", ["a"], ["b"], op="relu")
    graph.add_step("sum", ["b", "a"], ["y"], op="add")
    graph.update_tensor("y", retain=True)
    return graph
