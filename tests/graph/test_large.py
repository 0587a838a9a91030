"""The quick ways that large graphs take give what the general ones do."""

import random
from types import MappingProxyType

import pytest

import memplan
from memplan import Graph, MemplanError
from memplan.graph.editing import wiring
from memplan.graph.planning import search
from memplan.io import graph_json
from tests.graph.machine import runs_correctly
from tests.graph.planning.graphs import overlapping, random_graph


def documents(count):
    for seed in range(count):
        chance = random.Random(seed)
        graph = overlapping(chance, random_graph(chance, 4, aliases=0.7, extras=0.4), often=0.2)
        yield chance, graph_json.graph_document(graph)


def damaged(chance, document):
    """Change one name in a step, or one flag of a tensor."""
    names = [each["id"] for each in (*document["tensors"], document["steps"][0])]
    step = chance.choice(document["steps"])
    key = chance.choice([key for key, value in step.items() if isinstance(value, list)])
    if not step[key] or chance.random() < 0.3:
        tensor = chance.choice(document["tensors"])
        flag = chance.choice(["source", "retain", "constant"])
        tensor[flag] = not tensor.get(flag)
    elif isinstance(step[key][0], dict):
        step[key][0][chance.choice(["input", "output"])] = chance.choice(names)
    else:
        step[key][0] = chance.choice(names)
    return document


def outcome(document):
    try:
        return memplan.load(document)
    except MemplanError as error:
        return error.code, error.message


def test_the_checks_on_arrays_refuse_what_those_on_items_do(monkeypatch):
    cases = [damaged(*each) for each in documents(400)]
    quick = list(map(outcome, cases))
    monkeypatch.setattr(wiring, "is_sound", lambda _: False)
    assert quick == list(map(outcome, cases))
    assert 80 < sum(isinstance(each, Graph) for each in quick) < 320


@pytest.mark.parametrize(
    ("row", "word"),
    [
        ({"id": "x", "byts": 1}, "'bytes'"),
        ({"bytes": 1}, "'id'"),
        ({"id": "x", "shape": [4], "dtype": "int32", "bytes": 1, "source": True}, "need 16"),
        (7, "object"),
    ],
)
def test_a_fault_in_a_column_is_named_by_its_row(row, word):
    assert word in outcome({"tensors": [row], "steps": []})[1]


def test_a_field_that_the_file_never_used_can_be_edited_in():
    rows = [{"id": name, "shape": [4], "dtype": "int8", "source": True} for name in "ab"]
    graph = memplan.load({"tensors": rows, "steps": []})
    assert memplan.solve(graph, workers=1).peak == 8
    graph.update_tensor("b", fixed_offset=100)
    assert memplan.solve(graph, workers=1).peak == 104


def test_a_view_of_a_graph_that_was_read_follows_its_edits():
    rows = [MappingProxyType({"id": name, "bytes": 4, "source": True}) for name in "ab"]
    steps = [{"id": "late", "after": ["early"]}, {"id": "early"}]
    graph = memplan.load({"tensors": rows, "steps": steps})
    tensors, listed, copy = graph.tensors, graph.steps, graph.copy()
    assert tensors.copy() == {} | tensors == dict(reversed(tensors.items()))
    graph.sort()
    graph.remove_tensor("a")
    assert (list(tensors), list(listed), len(tensors)) == (["b"], ["early", "late"], 1)
    assert (list(copy.tensors), list(reversed(copy.steps))) == (["a", "b"], ["early", "late"])
    assert listed["early"].attributes is not listed["late"].attributes


@pytest.mark.parametrize("reorder", [False, True])
def test_a_quick_start_claims_nothing_false(monkeypatch, reorder):
    cases = [document for _, document in documents(60)]
    options = {"workers": 1, "work_limit": 2000, "reorder": reorder}
    expected = [memplan.solve(each, alignment=2, **options) for each in cases if _even(each)]
    monkeypatch.setattr(search, "LARGE_GRAPH", 0)
    for document, other in zip(filter(_even, cases), expected, strict=True):
        result = memplan.solve(document, alignment=2, **options)
        assert (result.status, result.peak) == (other.status, other.peak)
        start = {each.id: each.offset for each in result.plan.values()}
        assert runs_correctly(memplan.load(document), start, result.order)


def _even(document):
    views = (view for step in document["steps"] for view in step.get("views", ()))
    return not any(view.get("offset", 0) % 2 for view in views)
