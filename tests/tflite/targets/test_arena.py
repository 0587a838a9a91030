"""The whole arena, against the real interpreter and against figures measured in an emulator."""

import struct
from dataclasses import replace

import pytest

import memplan
from memplan.tflite.arena.allocator import operator_tail, tensor_tail
from memplan.tflite.arena.use import Tenant, arena_use, shared_arena_use
from memplan.tflite.targets.kernels.reference import REFERENCE_RULES
from memplan.tflite.targets.reference import HOST, REFERENCE
from models.tflite_builder import Subgraph, build
from tests.tflite.model.random_models import random_model
from tests.tflite.targets.interpreter import LOADS, REFUSED, RUNS, try_models
from tests.tflite.targets.operators import (
    TYPES,
    every_operator,
    faults,
    one_operator,
    records,
    tensor,
)

FLOATS = every_operator("float32")


def expected_state(model):
    reasons = faults(records(model), HOST)
    return RUNS if not reasons else REFUSED if "cannot load" in reasons[0] else LOADS


def head(model, target):
    return memplan.arena(model.data, target=target.name).models[0].head


def check_on_host(models, run=False, room=1 << 20):
    """Each model that works loads in its arena, and not in a smaller one."""
    pytest.importorskip("tflite_micro")
    jobs = [(model, room, run) for model in models.values()]
    outcomes = dict(zip(models, try_models(jobs), strict=True))
    uses = {}
    for name, outcome in outcomes.items():
        if outcome.state == (RUNS if run else LOADS):
            model = records(models[name])
            uses[name] = arena_use(model, HOST, head(model, HOST), plan=model.plan)
            assert (uses[name].head, uses[name].tail) == (outcome.head, outcome.tail), name

    def loading(names, shortfall):
        tried = try_models([(models[name], uses[name].arena - shortfall, False) for name in names])
        return [name for name, each in zip(names, tried, strict=True) if each.state == LOADS]

    assert loading(uses, 0) == list(uses)
    # A few kernels survive when a lasting allocation overruns what they have borrowed.
    lenient = loading(uses, 16)
    assert len(lenient) <= len(uses) // 10
    assert lenient == [] or loading(lenient, 256 + 16) == []
    return {name: outcome.state for name, outcome in outcomes.items()}


def test_every_operator_in_every_type_on_the_host():
    models = {f"{n} {t}": model for t in TYPES for n, model in every_operator(t).items()}
    states = check_on_host(models, run=True)
    assert states == {name: expected_state(model) for name, model in models.items()}
    running = [records(models[name]) for name, state in states.items() if state == RUNS]
    assert {each.name for model in running for each in model.operators} == set(REFERENCE_RULES)


def test_random_models_with_calls_and_state_on_the_host():
    models = {seed: random_model(seed) for seed in range(40)}
    assert set(check_on_host(models).values()) == {LOADS}
    assert set(map(expected_state, models.values())) == {RUNS}


def test_the_corpus_on_the_host(corpus):
    paths = [path for path in corpus.glob("tflite*/*.tflite") if "vela" not in path.name]
    models = {path.name: path.read_bytes() for path in paths}
    states = check_on_host(models, room=8 << 20)
    assert list(states.values()).count(LOADS) >= 26
    for name, model in models.items():
        assert expected_state(model) == (RUNS if states[name] == LOADS else REFUSED), name


def test_a_variable_that_an_offline_plan_places_is_in_the_head():
    graph = Subgraph()
    state = graph.tensor("state", [100], variable=True)
    graph.outputs = [graph.apply("ADD", [graph.input("x", [100]), state])]
    models = {
        offset: build(
            graph, metadata={"OfflineMemoryAllocation": struct.pack("<6i", 1, 1, 3, offset, 0, 400)}
        )
        for offset in (-1, 800)
    }
    assert set(check_on_host(models).values()) == {LOADS}
    for offset, model in models.items():
        use = arena_use(records(model), HOST, plan=records(model).plan)
        assert (use.variables >= 400) == (offset == -1)


def test_models_that_share_an_arena():
    """The figures were measured in an emulator; the first have 48 bytes added for the table of
    resource variables.
    """
    integers = every_operator("int8")
    for models, heads, used, least in [
        ([integers["CONV_2D"], FLOATS["SVDF"], integers["VAR_HANDLE"]], [704, 176, 32], 2660, 2672),
        ([FLOATS["ADD"], integers["MEAN"]], [144, 128], 820, 1104),
    ]:
        use = shared_arena_use(list(map(Tenant, map(records, models), heads)), REFERENCE)
        assert (use.head + use.tail, use.arena) == (used, least)


def test_the_largest_head_is_the_last_that_fits():
    use = arena_use(records(FLOATS["CONV_2D"]), REFERENCE)
    for capacity in range(use.arena - 40, use.arena + 200):
        most = use.largest_head(capacity)
        if most is None:
            assert use.arena > capacity
        else:
            assert use.with_head(most).arena <= capacity < use.with_head(most + 16).arena


def test_an_operator_without_a_rule_may_be_given_scratch():
    model = records(one_operator("MY_OWN", [tensor([4])], [tensor([4])]))
    plain, given = (arena_use(model, REFERENCE, 0, each) for each in ({}, {"MY_OWN#0.0": [8] * 4}))
    assert given.tail == plain.tail + 4 * REFERENCE.pointer


def test_a_custom_operator_does_not_get_the_rule_of_a_built_in_namesake():
    model = records(FLOATS["ADD"])
    assert REFERENCE.needs(replace(model.operators[0], custom=True), model.tensors) is None


def test_the_table_of_resource_variables_is_counted():
    value, table = 4 * 12, 12 + 20
    assert arena_use(records(FLOATS["VAR_HANDLE"]), REFERENCE).variables >= value + table


def test_the_tail_of_one_more_operator():
    def chain(length):
        graph = Subgraph()
        graph.outputs = [graph.input("x", [4])]
        for _ in range(length):
            graph.outputs = [graph.apply("ADD", graph.outputs * 2)]
        return records(build(graph))

    one = operator_tail(chain(1).operators[0], chain(1).tensors, REFERENCE) + tensor_tail(REFERENCE)
    assert arena_use(chain(9), REFERENCE).tail - arena_use(chain(1), REFERENCE).tail == 8 * one
