import json
from pathlib import Path

import pytest

import memplan
from memplan.graph.planning import largest
from tests.cli.run import run
from tests.frontends.onnx.build import parse
from tests.io.reading import refused

ENCODER = Path(__file__).parents[3] / "models" / "encoder.onnx"


def graph(extra=0):
    """It needs n + n * n + extra bytes."""
    tensors = [
        {"id": "x", "shape": ["n"], "dtype": "int8", "source": True},
        {"id": "y", "shape": ["n", "n"], "dtype": "int8"},
        {"id": "t", "bytes": extra},
    ]
    steps = [{"id": "s", "inputs": ["x"], "outputs": ["y"], "scratch": ["t"]}]
    return {"tensors": tensors, "steps": steps}


def found(source, dim="n", **options):
    result = memplan.solve(source, largest=dim, work_limit=1000, workers=1, **options)
    return result.largest.value, result.largest.next


def test_the_encoder_takes_254_tokens_in_one_mebibyte_and_its_plan_records_that(tmp_path):
    plan = tmp_path / "plan.json"
    flags = [
        "--dim",
        "batch=1",
        "--largest",
        "length",
        "--capacity",
        "1MiB",
        "--work-limit",
        "2000",
    ]
    ran = run("solve", ENCODER, *flags, "-o", plan, "-o", tmp_path / "plan.h")
    assert "The largest 'length' that fits is 254; 255 is proved not to fit." in ran.out
    saved = json.loads(plan.read_text())
    assert saved["largest"] == {"dim": "length", "value": 254, "next": "infeasible"}
    assert (saved["status"], saved["options"]["dim"]) == ("optimal", {"batch": 1, "length": 254})
    assert run("verify", ENCODER, plan).code == 0
    assert run("explain", ENCODER, plan, "--work-limit", "10").code == 0
    assert run("export", ENCODER, plan, "-o", tmp_path / "again.h").code == 0
    assert (tmp_path / "again.h").read_text() == (tmp_path / "plan.h").read_text()


@pytest.mark.parametrize("extra", [0, 5000])
@pytest.mark.parametrize("room", [2, 5, 6, 71, 72, 73, 4160, 10**6])
def test_the_value_is_the_one_that_arithmetic_gives(room, extra):
    value = max(n for n in range(1, 1001) if n + n * n <= room)
    assert found(graph(extra), capacity=room + extra) == (value, "infeasible")


def test_several_banks_all_count():
    assert found(graph(), bank={"a": 10, "b": 100}) == (10, "infeasible")


def test_if_nothing_fits_the_result_is_that_of_the_least_value():
    result = memplan.solve(graph(100), largest="n", capacity=50)
    assert (result.status, result.largest.value, result.options["dim"]) == (
        "infeasible",
        None,
        {"n": 1},
    )


@pytest.mark.parametrize(("step", "capacity"), [(32, 1000), (7, 1000), (160, 1000), (32, 64)])
def test_a_model_that_takes_only_multiples_gets_the_largest_multiple(step, capacity):
    model = parse(f"g (int8[n] x) => (y) <int64[2] s = {{-1, {step}}}> {{ y = Reshape(x, s) }}")
    value = capacity // 2 // step * step
    assert found(model, capacity=capacity, alignment=1) == (value, "error")


def test_a_model_with_a_least_and_a_greatest_value_stops_at_its_own_limit():
    model = parse("""g (int8[n] x, int8[100] table) => (y)
        <int64[1] zero = {0}, int64[1] cut = {-20}> {
        n = Shape(x) positions = Slice(table, zero, n) sum = Add(x, positions)
        rest = Add(n, cut) y = ConstantOfShape(rest) }""")
    assert found(model, capacity="1MiB") == (100, "error")
    assert found(model, capacity=160, alignment=1) == (30, "infeasible")


def test_an_undecided_value_is_reported_as_such_and_all_solves_share_one_budget(monkeypatch):
    solve, limits = largest.solve_prepared, []

    def undecided_above_five(prepared, on_progress, budget, **keywords):
        limits.append(budget.work_left)
        budget.charge(budget.work_left)
        result = solve(prepared, on_progress, budget, **keywords)
        if prepared.options.dim["n"] <= 5:
            return result
        return largest.replace(result, status="unknown", peak=None)

    monkeypatch.setattr(largest, "solve_prepared", undecided_above_five)
    assert found(graph(), capacity=100) == (5, "unknown")
    assert sum(limits) <= 1000


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (graph(), {"largest": "n"}, "give --capacity"),
        (graph(), {"largest": "m", "capacity": 9}, "--largest names 'm'"),
        (graph(), {"largest": "n", "capacity": 9, "dim": {"n": 2}}, "leave out its --dim"),
        ({"buffers": []}, {"largest": "n", "capacity": 9}, "a model or graph"),
        (ENCODER, {"largest": "length", "capacity": 9}, "--dim batch=N"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(source, options, cause):
    assert cause in refused(memplan.solve, source, **options)
