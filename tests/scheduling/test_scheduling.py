"""What `memplan.schedule` does with each feature of a graph, and with its budget."""

import itertools
import random
from pathlib import Path

import pytest

import memplan
from benchmarks.scheduling import capacity_range, training_step
from tests.scheduling.brute_force import random_graph
from tests.scheduling.graphs import alias, fragmented, graph_of, skip_connection, transfers

MODELS = Path(__file__).parents[2] / "models"


def test_a_skip_connection_is_stored_and_loaded_once():
    result = memplan.schedule(skip_connection(), capacity=96)
    assert (result.status, result.moved, result.lower_bound) == ("optimal", 64, 64)
    assert transfers(result) == [("load", "x"), ("store", "a"), ("load", "a"), ("store", "y")]
    assert result.backing_peak == 32


def test_a_step_that_does_not_fit_is_named():
    result = memplan.schedule(skip_connection(), capacity=95)
    assert (result.status, result.moved, result.actions) == ("infeasible", None, ())
    assert result.reason == "step 's2' alone needs at least 96 bytes; the capacity is 95"


def test_a_step_that_only_its_alignments_keep_from_fitting_is_infeasible():
    aligned = {"alignment": 8}
    graph = graph_of({"x": 3, "a": 1, "y": 3}, "x>ay", x=aligned, y=aligned)
    assert memplan.schedule(graph, capacity=10).status == "infeasible"
    assert memplan.schedule(graph, capacity=11).status == "optimal"


@pytest.mark.parametrize("as_parts", [False, True])
def test_a_step_of_many_tensors_is_laid_out_with_no_byte_and_no_time_to_spare(as_parts):
    names = [chr(256 + index) for index in range(300)]
    sizes = {name: 16 * (1 + at % 7) - at % 13 * (not as_parts) for at, name in enumerate(names)}
    starts = [0, *itertools.accumulate(size + -size % 16 for size in sizes.values())]
    parts = [alias("y", name, offset=at)[0] for name, at in zip(names, starts, strict=False)]
    step = f"{''.join(names)}>y", {"parts": parts * as_parts}
    graph = graph_of(sizes | {"y": starts[-1]}, step, sources=names)
    capacity = starts[-1] if as_parts else 2 * starts[-1] - 12
    result = memplan.schedule(graph, capacity=capacity, alignment=16, time_limit=0)
    assert (result.status, result.moved) == ("optimal", 0)
    assert memplan.schedule(graph, capacity=capacity - 1, alignment=16).status == "infeasible"


def test_the_only_bank_gives_the_capacity_and_an_alignment():
    graph = skip_connection() | {"banks": [{"id": "sram", "capacity": 112, "alignment": 32}]}
    result = memplan.schedule(graph)
    assert (result.capacity, result.moved) == (112, 64)
    assert all(each["offset"] % 32 == 0 for each in result.actions if each["do"] != "run")


def cache_graph(**first_step):
    sizes = {"x": 32, "a": 16, "b": 48, "c": 8, "y": 8}
    return graph_of(sizes, ("x>a", first_step), "a>b", "b>c", "xc>y", retain="x")


def test_state_is_stored_after_each_read_unless_a_step_says_that_it_updates_it():
    assert memplan.schedule(cache_graph(), capacity=64).moved == 64
    result = memplan.schedule(cache_graph(updates=["x"]), capacity=64)
    assert transfers(result) == [("load", "x"), ("store", "x"), ("load", "x")]
    assert result.moved == 32
    places = {each["backing_offset"] for each in result.actions if each["do"] != "run"}
    assert places == {result.backing["x"]}


def test_a_kept_input_is_never_stored():
    result = memplan.schedule(skip_connection(), capacity=96, keep_inputs=True)
    assert ("store", "x") not in transfers(result)
    assert result.backing_peak == 48


def test_only_the_updated_window_of_state_is_stored():
    steps = ("x>v", {"views": alias("v", "x", offset=16)}), ("v>y", {"updates": ["v"]})
    result = memplan.schedule(graph_of({"x": 64, "v": 8, "y": 8}, *steps, retain="x"), capacity=64)
    assert (result.status, transfers(result)) == ("optimal", [("load", "x"), ("store", "v")])


def test_a_view_is_spilled_without_the_rest_of_its_storage():
    sizes = {"x": 8, "a": 48, "v": 8, "b": 32, "c": 32, "d": 8, "y": 8}
    views = {"views": alias("v", "a", offset=16)}
    graph = graph_of(sizes, "x>a", ("a>v", views), ">b", "b>c", "c>d", "vd>y")
    result = memplan.schedule(graph, capacity=64)
    assert (result.status, result.moved) == ("optimal", 16)


def test_weights_are_loaded_only_when_they_are_streamed():
    graph = graph_of({"x": 8, "w": 32, "a": 8, "b": 40, "c": 8, "y": 8}, w={"constant": True})
    graph["steps"] = graph_of({}, "xw>a", "a>b", "b>c", "cw>y")["steps"]
    assert transfers(memplan.schedule(graph, capacity=48)) == [("load", "x")]
    streamed = memplan.schedule(graph, capacity=48, stream_weights=True)
    assert (streamed.moved, transfers(streamed).count(("load", "w"))) == (32, 2)
    assert memplan.verify(graph, streamed)


def test_another_order_can_save_every_move():
    sizes = {"x": 8, "a": 40, "b": 40, "c": 8, "d": 8, "y": 8}
    graph = graph_of(sizes, "x>a", "x>b", "a>c", "b>d", "cd>y")
    assert memplan.schedule(graph, capacity=64).moved == 160
    result = memplan.schedule(graph, capacity=64, reorder=True)
    assert (result.status, result.moved) == ("optimal", 0)


def test_with_too_many_orders_to_try_the_bound_is_not_that_of_one_order():
    graph = training_step(50)
    capacity = sum(capacity_range(graph)) // 2
    given = memplan.schedule(graph, capacity=capacity)
    result = memplan.schedule(graph, capacity=capacity, reorder=True, work_limit=400)
    assert given.status == "optimal"
    assert result.lower_bound <= result.moved < given.moved


def test_tensors_of_no_bytes_and_graphs_of_no_steps_are_scheduled():
    steps = "xe>af", ("a>v", {"views": alias("v", "a", offset=8)}), "vf>y"
    sizes = {"x": 8, "e": 0, "a": 8, "f": 0, "v": 0, "y": 0}
    assert (
        memplan.schedule(graph_of(sizes, *steps, sources="xe", retain="y"), capacity=16).moved == 0
    )
    idle = memplan.schedule(graph_of({"x": 8}, retain="x"), capacity=0, reorder=True)
    assert (idle.status, idle.actions, idle.backing) == ("optimal", [], {"x": 0})


def test_no_load_could_stand_before_the_step_that_it_follows():
    graph = training_step(50)
    document = memplan.schedule(graph, capacity=capacity_range(graph)[0] + 2**20).document()
    actions, read = document["actions"], memplan.load(graph)
    runs = [at for at, action in enumerate(actions) if action["do"] == "run"]
    tried = 0
    for at, action in enumerate(actions):
        if action["do"] == "load" and at > runs[0]:
            run = max(each for each in runs if each < at)
            earlier = [*actions[:run], action, *actions[run:at], *actions[at + 1 :]]
            assert not memplan.verify(read, document | {"actions": earlier})
            tried += 1
    assert tried > 10


@pytest.mark.parametrize("work", [0, 300])
def test_every_mix_of_features_gives_a_verified_schedule(work):
    features = "alignment scratch state weights views windows in_place parts overlaps updates"
    found = 0
    for seed in range(60):
        chance = random.Random(seed)
        graph = random_graph(chance, features.split())
        keywords = {"stream_weights": bool(seed % 2), "work_limit": work}
        result = memplan.schedule(graph, capacity=chance.randint(5, 8), **keywords)
        if result.moved is not None:
            assert memplan.verify(graph, result)
            found += 1
    assert found > 30


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("gestures.tflite", {}),
        ("encoder.onnx", {"dim": {"batch": 1, "length": 32}}),
        ("decoder.json", {"dim": {"context": 256}}),
    ],
)
def test_a_model_is_scheduled_down_to_what_one_step_needs(model, options):
    options |= {"in_place": True, "stream_weights": True, "work_limit": 1000}
    reason = memplan.schedule(MODELS / model, capacity=0, **options).reason
    least = int(reason.split("at least ")[1].split()[0].replace(",", ""))
    result = memplan.schedule(MODELS / model, capacity=least + 64, **options)
    assert result.status == "optimal"
    assert memplan.verify(MODELS / model, result)


def test_with_no_time_there_is_still_the_evictors_schedule():
    result = memplan.schedule(training_step(50), capacity="8MiB", time_limit=0)
    assert (result.status, result.moved) == ("feasible", result.furthest_next_use)


def test_a_work_limit_gives_the_same_schedule_each_time():
    first, second = (
        memplan.schedule(fragmented(30), capacity=9, work_limit=150, workers=n) for n in (1, 2)
    )
    assert first.status == "feasible"
    assert first.document() == second.document()


def test_ctrl_c_gives_the_best_schedule_so_far():
    seen = []

    def interrupt_at_the_bound(progress):
        seen.append(progress)
        if progress.lower_bound:
            raise KeyboardInterrupt

    graph = training_step(50)
    result = memplan.schedule(graph, capacity="8MiB", on_progress=interrupt_at_the_bound)
    assert (result.status, result.stats.interrupted) == ("feasible", True)
    assert (result.moved, result.lower_bound) == (seen[-1].moved, seen[-1].lower_bound)


@pytest.mark.parametrize(
    ("change", "options", "named"),
    [
        ({"a": {"fixed_offset": 0}}, {}, "'a' has fixed_offset"),
        ({"a": {"apart": ["x"]}}, {}, "'a' has apart"),
        ({}, {"constraints": {"a": {"boundary": 64}}}, "'a' has boundary"),
        ({}, {"bank": {"sram": 64}}, "--bank"),
        ({}, {"weights": "arena"}, "--stream-weights"),
        ({}, {"share_repeats": True}, "--share-repeats"),
        ({}, {"capacity": None}, "--capacity"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(change, options, named):
    graph = graph_of({"x": 8, "a": 8}, "x>a", **change)
    with pytest.raises(memplan.MemplanError, match=named):
        memplan.schedule(graph, **{"capacity": 64} | options)


def test_other_inputs_are_refused_with_the_cause(cases):
    banks = {"banks": [{"id": "fast", "capacity": 64}, {"id": "slow"}]}
    for source, cause in [
        (skip_connection() | banks, "lists the banks"),
        (MODELS / "lifetimes.csv", "needs a graph"),
        (cases / "tflite" / "while.tflite", "is WHILE"),
    ]:
        with pytest.raises(memplan.MemplanError, match=cause):
            memplan.schedule(source, capacity=4096)


def test_pins_can_be_ignored():
    graph = graph_of({"x": 8, "a": 8}, "x>a", a={"fixed_offset": 800})
    assert memplan.schedule(graph, capacity=16, offsets="ignore").moved == 0
