"""A flag that adds freedom never costs bytes, and whatever is planned can be written."""

import copy
import random
from pathlib import Path

import pytest

import memplan
from memplan.io.option_files import read_options
from models.tflite_builder import Subgraph, build
from tests.tflite.model.random_models import ints, random_model
from tests.tflite.model.runtime import plan, read

GESTURES = Path(__file__).parents[3] / "models" / "gestures.tflite"
pytestmark = pytest.mark.filterwarnings("ignore::memplan.MemplanWarning")
FLAGS = ({}, {"in_place": True}, {"reorder": True}, {"in_place": True, "reorder": True})


def peaks(model, **options):
    return [plan(model, **options, **each)[0].peak for each in FLAGS]


def assert_flags_help(none, in_place, reorder, both):
    assert both <= min(in_place, reorder) and max(in_place, reorder) <= none


@pytest.mark.parametrize(("name", "alignment"), [("one", 128), ("two", 64)])
def test_kept_inputs_beside_scratch(cases, name, alignment):
    scratch = read_options(scratch=cases / f"faults/scratch_{name}.json").scratch
    found = peaks(GESTURES.read_bytes(), scratch=scratch, keep_inputs=True, alignment=alignment)
    assert_flags_help(*found)
    assert name == "two" or found[0] <= 66_176


@pytest.mark.parametrize("seed", range(12))
def test_random_scratch_on_a_tiny_budget(seed):
    model, chance = random_model(seed), random.Random(seed)
    operators = [id for id in read(model).steps if "#" in id and ":" not in id]
    scratch = {id: [chance.randint(1, 99) for _ in range(chance.randint(0, 3))] for id in operators}
    options = {"keep_inputs": seed % 2 == 0, "alignment": chance.choice([16, 64])}
    assert_flags_help(*peaks(model, scratch=scratch, work_limit=0, target="host", **options))


def test_swiftnet_on_a_tiny_budget(corpus):
    graph = memplan.load(corpus / "tflite/swiftnet.tflite")  # the runtime cannot load it
    assert_flags_help(*(memplan.solve(graph, work_limit=0, **each).peak for each in FLAGS))


def test_a_plan_without_aliases_is_valid_with_in_place():
    assert memplan.verify(GESTURES, memplan.solve(GESTURES), in_place=True).valid


def test_copies_and_edits_keep_the_models_aliases_and_its_runtime():
    graph = memplan.load(GESTURES)
    edited = graph.copy()
    edited.update_tensor(edited.outputs[0], alignment=32)
    for each in (graph, graph.copy(), copy.deepcopy(graph), edited):
        result = memplan.solve(each, in_place=True)
        assert (result.peak, result.details["tflite_micro"]["head_after"]) == (53_248, 53_248)


def sliced():
    graph = Subgraph()
    x = graph.input("x", [3, 4])
    rows = graph.apply("SLICE", [x, ints(graph, 1, 0), ints(graph, 2, 4)], "rows", shape=[2, 4])
    graph.outputs = [graph.apply("NEG", [rows], "y")]
    return build(graph)


@pytest.mark.parametrize(
    "options",
    [
        {"alignment": 64},
        {"alignment": 24},
        {"constraints": {"x": {"fixed_offset": 0}, "rows": {"fixed_offset": 64}}},
    ],
)
def test_options_that_forbid_a_view_still_give_a_model(options):
    assert_flags_help(*peaks(sliced(), **options))
