import csv
import functools

import pytest

from memplan.core.errors import MemplanError
from memplan.core.options import parse_options
from tests.graph import solving
from tests.tflite.model.runtime import (
    check_in_interpreter,
    check_no_overlap,
    offline_plan,
    plan,
    read,
    run,
)

MODELS = [
    "audio_preproc",
    "keyword_scrambled",
    "mcunet_vww",
    "micro_speech",
    "mnist_lstm",
    "mobilenet_v2",
    "mp_hand_recrop",
    "mp_iris",
    "mww_okay_nabu",
    "person_detect",
    "tiny_kws",
    "tiny_resnet",
    "tiny_vww",
]


@pytest.fixture(scope="module")
def expected(corpus):
    with (corpus / "tflite" / "EXPECTED.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t")
        return {row["file"].removesuffix(".tflite"): row for row in rows}


def invocations(model):
    return 2 if len(model) > 100_000 else 6


@functools.cache
def outputs_of(model):
    return run(model, invocations(model))


def test_every_listed_model_is_tested(expected):
    assert sorted(expected) == MODELS


@pytest.mark.parametrize("name", MODELS)
def test_a_planned_model_has_the_optimal_head_and_the_same_outputs(corpus, expected, name):
    model, row = (corpus / "tflite" / f"{name}.tflite").read_bytes(), expected[name]
    result, planned = plan(model)
    check_no_overlap(planned)
    before, after = outputs_of(model), run(planned, invocations(model))
    assert after.outputs == before.outputs
    assert result.status == "optimal"
    assert after.head == result.peak == int(row["optimal_head"])
    figures = result.details["tflite_micro"]
    assert (figures["head_before"], figures["head_after"]) == (int(row["greedy_head"]), after.head)
    assert before.head == int(row["greedy_head"])
    assert sum(offset >= 0 for offset in offline_plan(planned)[1]) == int(row["planned_tensors"])
    assert len(result.plan) == int(row["planned_tensors"]) + int(row["ref_scratch_buffers"])


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("flag", ["in_place", "reorder"])
def test_each_flag_reaches_its_head(corpus, expected, name, flag):
    model = (corpus / "tflite" / f"{name}.tflite").read_bytes()
    limit = int(expected[name]["inplace_head" if flag == "in_place" else "reordered_head"])
    result, planned = plan(model, **{flag: True})
    if flag == "reorder":
        check_no_overlap(planned)
    # Reference kernels are slow, so a large model is only set up unless the flag gains on it.
    count = (
        invocations(model) if len(model) < 100_000 or result.peak < outputs_of(model).head else 0
    )
    after = run(planned, count)
    assert after.head == result.peak <= limit
    assert not count or after.outputs == outputs_of(model).outputs


@pytest.mark.parametrize("name", ["audio_preproc", "mww_okay_nabu", "tiny_resnet"])
def test_both_flags_together(corpus, expected, name):
    model = (corpus / "tflite" / f"{name}.tflite").read_bytes()
    _, head = check_in_interpreter(model, 6, in_place=True, reorder=True)
    assert head <= min(int(expected[name]["inplace_head"]), int(expected[name]["reordered_head"]))


def test_swiftnet_shrinks_in_another_order(corpus):
    graph = read((corpus / "tflite" / "swiftnet.tflite").read_bytes())
    assert solving.solve(graph, parse_options(workers=1)).peak == 351_232
    assert solving.solve(graph, parse_options(workers=1, reorder=True)).peak <= 301_056


def test_a_vela_model_is_refused(corpus):
    with pytest.raises(MemplanError, match="Vela"):
        read((corpus / "tflite" / "person_detect_vela.tflite").read_bytes())


@pytest.mark.parametrize("name", ["if_twice", "while", "variable_in_subgraph"])
@pytest.mark.parametrize("flags", [{}, {"in_place": True, "reorder": True}])
def test_models_with_control_flow(cases, name, flags):
    model = (cases / "tflite" / f"{name}.tflite").read_bytes()
    result, head = check_in_interpreter(model, 4, **flags)
    assert result.status == "optimal"
    assert head == result.peak <= result.details["tflite_micro"]["head_before"]
