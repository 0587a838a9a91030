import numpy as np
import pytest

from memplan.core.options import parse_options
from models.tflite_builder import Operator, Subgraph, build
from tests.graph import solving
from tests.tflite.model.random_models import branches, handle, random_model
from tests.tflite.model.runtime import check_in_interpreter, offline_plan, plan, read, run


def chain(*names, width=16):
    graph = Subgraph()
    value = graph.input(names[0], [width])
    for name in names[1:]:
        value = graph.apply("NEG", [value], name)
    graph.outputs = [value]
    return graph


def with_branches(then, otherwise):
    """`outer` is made before the IF and read after it, and neither branch knows of it."""
    main = Subgraph()
    x, k = main.input("x", [16]), main.input("k", [1])
    outer = main.apply("TANH", [x], "outer")
    test = main.apply(
        "LESS", [k, main.constant("zero", np.zeros(1, np.float32))], "test", dtype="bool"
    )
    y = main.apply("IF", [test, x], "y", branches(1, 2), shape=[16], dtype="float32")
    main.outputs = [main.apply("ADD", [y, outer], "sum")]
    return build(main, then, otherwise)


def overlap(a, b):
    return a.offset < b.offset + b.bytes and b.offset < a.offset + a.bytes


@pytest.mark.parametrize("seed", range(40))
def test_random_models_run_as_before_and_as_foretold(seed):
    model = random_model(seed)
    for flags in ({}, {"in_place": True, "reorder": seed % 2 == 0}):
        result, head = check_in_interpreter(model, 4, **flags, work_limit=50)
        assert head <= result.details["tflite_micro"]["head_before"]


def test_constants_are_not_counted_in_the_arena():
    graph = Subgraph()
    x = graph.input("x", [1, 64])
    weights = graph.constant("weights", np.ones((64, 64), np.float32))
    graph.outputs = [graph.apply("FULLY_CONNECTED", [x, weights, -1], "y")]
    result, planned = plan(build(graph))
    assert set(result.plan) == {"x", "y"}
    assert result.peak == run(planned).head == 512
    assert offline_plan(planned)[1][weights] == -1
    with_weights = solving.solve(read(build(graph)), parse_options(weights="arena", workers=1))
    assert with_weights.peak == 512 + 64 * 64 * 4


@pytest.mark.parametrize("in_place", [False, True])
def test_a_branch_does_not_overwrite_a_value_that_is_live_outside_it(in_place):
    model = with_branches(chain("a0", "a1", "a2", "a3"), chain("b0", "b1", "b2"))
    result, _ = check_in_interpreter(model, in_place=in_place)
    for inner in ("a0", "a1", "a2", "a3", "b0", "b1", "b2"):
        for outer in ("outer", "x", "y"):
            assert not overlap(result.plan[inner], result.plan[outer])
    assert result.peak == 3 * 64 + 16 + (64 if in_place else 128)


def test_each_subgraph_gets_its_own_offsets():
    result, planned = plan(with_branches(chain("a0", "a1"), chain("b0", "b1", "b2")), target="host")
    ids = ["x", "k", "outer", "zero", "test", "y", "sum", "a0", "a1", "b0", "b1", "b2"]
    offsets = [-1 if id == "zero" else result.plan[id].offset for id in ids]
    assert offline_plan(planned) == ([1, 3, 12], offsets)


def test_a_variable_in_a_subgraph_leaves_its_index_free_in_the_first(cases):
    _, planned = plan(
        (cases / "tflite" / "variable_in_subgraph.tflite").read_bytes(), target="host"
    )
    free = [index for index, offset in enumerate(offline_plan(planned)[1]) if offset == -1]
    assert free == [1, 2, 6, 9]  # the variables' index, a constant, and the two variables


def test_unused_tensors_conflict_only_with_each_other():
    graph = chain("x", "y")
    graph.tensor("unused", [40])
    graph.tensor("also unused", [8])
    graph.tensor("empty", [0, 4])
    result, head = check_in_interpreter(build(graph))
    assert head == result.peak == 160 + 32
    assert "empty" not in result.plan


def test_an_unused_input_is_gone_before_the_first_operator():
    graph = chain("x", "y")
    graph.input("ignored", [32])
    assert check_in_interpreter(build(graph))[1] == 64 + 128


def test_a_model_without_operators():
    assert check_in_interpreter(build(chain("x")))[1] == 64


def test_a_tensor_that_is_written_twice_keeps_its_readers_and_writers_in_order():
    graph = chain("x", "t", "u")
    graph.operators.append(Operator("TANH", [0], [1]))
    graph.outputs = [graph.apply("ADD", [1, 2], "y")]
    steps = read(build(graph)).steps
    assert "NEG#0.1" in steps["TANH#0.2"].after
    assert "TANH#0.2" in steps["ADD#0.3"].after
    check_in_interpreter(build(graph), in_place=True, reorder=True)


def test_ids_are_names_unless_missing_repeated_or_too_long():
    model = build(chain("x", "", "twice", "twice", "n" * 2000, "#0.1", "größe"), chain("x"))
    graph = read(model)
    long = "n" * 960 + "#0.4"
    ids = ["x#0.0", "#0.1", "twice#0.2", "twice#0.3", long, "#0.1#0.5", "größe", "x#1.0"]
    assert list(graph.tensors) == ids
    assert list(graph.steps)[-2:] == ["NEG#0.4", "NEG#0.5"]


def test_operators_on_one_resource_variable_keep_their_order():
    graph = Subgraph()
    x = graph.input("x", [4])
    a, also_a, b = handle(graph, "a"), handle(graph, "a"), handle(graph, "b")
    for variable in (a, also_a, b):
        graph.apply("READ_VARIABLE", [variable], shape=[4], dtype="float32")
    graph.operators.append(Operator("ASSIGN_VARIABLE", [also_a, x], []))
    graph.outputs = [graph.apply("READ_VARIABLE", [a], shape=[4], dtype="float32")]
    after = [step.after for step in read(build(graph)).steps.values()]
    assert after[3:] == [
        ("VAR_HANDLE#0.0",),
        ("VAR_HANDLE#0.1",),
        ("VAR_HANDLE#0.2",),
        ("VAR_HANDLE#0.1", "READ_VARIABLE#0.3", "READ_VARIABLE#0.4"),
        ("VAR_HANDLE#0.0", "ASSIGN_VARIABLE#0.6"),
    ]


def test_operators_that_may_share_hidden_state_keep_their_order():
    graph = Subgraph()
    x, state = graph.input("x", [4]), graph.tensor("state", [4], variable=True)
    for name, inputs in [("RNN", [x, state]), ("Mine", [x]), ("NEG", [x])] * 2:
        graph.outputs.append(graph.apply(name, inputs))
    after = [step.after for step in read(build(graph)).steps.values()]
    assert after == [(), (), (), ("RNN#0.0",), ("Mine#0.1",), ()]


def test_a_circular_buffers_output_lasts_from_run_to_run():
    graph = Subgraph()
    x = graph.input("x", [1, 1, 1, 16], "int8", quantization=(1.0, 0))
    history = graph.apply("CIRCULAR_BUFFER", [graph.apply("RELU", [x])], "h", shape=[1, 4, 1, 16])
    graph.outputs = [graph.apply("RELU", [graph.apply("RELU", [history])])]
    result, _ = plan(build(graph), in_place=True)
    others = [each for id, each in result.plan.items() if id != "h"]
    assert not any(overlap(result.plan["h"], each) for each in others)


def test_subgraphs_that_each_call_the_next_twice_do_not_explode():
    subgraphs = []
    for number in range(40):
        graph = Subgraph()
        test = graph.input("", [1], "bool")
        graph.outputs = [graph.apply("IF", [test, test], "", branches(number + 1, number + 1))]
        subgraphs.append(graph)
    last = Subgraph()
    last.outputs = [last.input("", [1], "bool")]
    assert len(read(build(*subgraphs, last)).steps) == 4 * 40


def test_equal_operators_have_equal_attributes():
    graph = chain("x")
    for alpha in (0.5, 0.25, 0.5):
        graph.outputs = [graph.apply("LEAKY_RELU", [0], "", ("LeakyReluOptions", {"Alpha": alpha}))]
    attributes = [step.attributes for step in read(build(graph)).steps.values()]
    assert attributes == [{"alpha": 0.5}, {"alpha": 0.25}, {"alpha": 0.5}]
