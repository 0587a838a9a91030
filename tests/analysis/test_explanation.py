import json
import random
from pathlib import Path

import pytest

import memplan
from memplan.core.budget import Budget
from tests.analysis.documents import buffer, problem, random_document, recorded
from tests.batch.support import hard
from tests.cli.run import run
from tests.graph.planning.graphs import random_graph

MODELS = Path(__file__).parents[2] / "models"


def gains(explanation):
    return {(each.kind, each.buffer): each.gain for each in explanation.remedies}


def test_the_next_step_caps_a_gain():
    document = problem(buffer("a", 40, 0, 0), buffer("b", 10, 0, 1), buffer("c", 34, 1, 1))
    explanation = memplan.explain(document, workers=1)
    assert (explanation.status, explanation.peak) == ("optimal", 50)
    assert gains(explanation) == {
        ("move", "b"): 10,
        ("shrink", "a"): 6,
        ("move", "a"): 6,
        ("shrink", "b"): 5,
    }
    assert [each.gain for each in explanation.remedies] == [10, 6, 6, 5]


def test_lifting_a_pin(cases):
    assert gains(memplan.explain(cases / "pin_and_alignment.json"))["unpin", "dma"] == 12


def test_reorder_is_offered_only_when_it_is_off(cases):
    assert gains(memplan.explain(cases / "branches.json"))["reorder", None] == 9
    assert ("reorder", None) not in gains(memplan.explain(cases / "branches.json", reorder=True))


def test_in_place_gains_what_the_flag_does():
    model, dim = MODELS / "encoder.onnx", {"batch": 1, "length": 32}
    plain, in_place = (memplan.solve(model, dim=dim, in_place=on).peak for on in (False, True))
    assert gains(memplan.explain(model, dim=dim))["in_place", None] == plain - in_place > 0


def test_freeing_a_buffer_from_its_bank_empties_the_slow_one():
    document = problem(buffer("a", 8, 0, 0, banks=["far"]), near=8, far=8)
    (freed,) = [each for each in memplan.explain(document).remedies if "any bank" in each.action]
    assert (freed.bank, freed.gain, freed.peaks) == ("far", 8, (8, 0))


def test_under_traffic_a_gain_is_a_fall_in_its_cost():
    kept_out = buffer("busy", 8, 0, 0, accesses=9, banks=["slow"])
    document = problem(kept_out, buffer("b", 8, 1, 1), buffer("c", 8, 1, 1), fast=8, slow=64)
    explanation = memplan.explain(document, objective="traffic", workers=1)
    assert [bank.traffic for bank in explanation.banks] == [8, 80]
    assert [(each.action, each.traffic_gain) for each in explanation.remedies] == [
        ("let 'busy' go in any bank", 72),
        ("enlarge 'fast' by 8 bytes", 8),
        ("enlarge 'fast' by 2 bytes", 0),
    ]
    for command in ("solve", "explain", "compare"):
        ran = run(command, "-", "--objective", "traffic", stdin=json.dumps(document).encode())
        assert "90.9%" in ran.out


@pytest.mark.parametrize("flags", [[], ["--target", "cortex-m7", "--capacity", "8KiB"]])
@pytest.mark.parametrize("command", ["solve", "explain"])
def test_a_models_head_is_never_called_the_arena(command, flags):
    out = run(command, MODELS / "gestures.tflite", *flags).out
    assert "head" in out and "'arena'" not in out and "\narena " not in out


@pytest.mark.parametrize("target", [None, "cortex-m7", "esp32-s3"])
def test_the_arena_that_is_offered_for_a_model_that_does_not_fit_is_enough(target):
    model = MODELS / "gestures.tflite"
    (need,) = memplan.explain(model, target=target, capacity="32KiB").capacities
    assert memplan.solve(model, target=target, capacity=need.arena).verdict.status == "runs"


def test_a_change_is_not_tried_if_the_budget_cannot_pay_for_copying_the_input():
    steps = range(5000)
    source = memplan.Problem.from_arrays(steps, [step + 1 for step in steps], [8] * len(steps))
    explanation = memplan.explain(source, work_limit=15, solver="greedy")
    assert (explanation.peak, explanation.remedies) == (8, ())


def test_only_an_optimum_or_a_proved_failure_comes_with_a_proof():
    document = problem(buffer("a", 8, 0, 0), buffer("b", 4, 0, 1))
    assert "no plan has a peak below 12 bytes" in memplan.explain(document).proof
    assert "'a' (8) and 'b' (4)" in memplan.explain(document, capacity=11).proof
    assert memplan.explain(document, {"a": 0, "b": 16}).proof is None


@pytest.mark.parametrize("capacity", [None, "32KiB"])
def test_shrink_is_recommended_only_where_it_helps(cases, capacity):
    helped = memplan.explain(MODELS / "gestures.tflite", target="cortex-m7", capacity=capacity)
    assert helped.shrunk_arena < 60_000
    assert "`memplan shrink --target cortex-m7` would lower" in helped.notes[0]
    assert memplan.explain(cases / "faults/dense.lite").shrunk_arena is None


def test_a_poor_plan_is_explained_as_it_is_and_solving_again_comes_first():
    document = problem(buffer("a", 8, 0, 0), buffer("b", 4, 1, 1))
    explanation = memplan.explain(document, {"a": 0, "b": 8}, workers=1)
    assert (explanation.status, explanation.peak, explanation.lower_bound) == ("feasible", 12, 8)
    assert explanation.banks[0].holes == 8
    assert (explanation.remedies[0].kind, explanation.remedies[0].gain) == ("solve", 4)
    assert gains(explanation)["shrink", "a"] == 4


@pytest.mark.parametrize("objective", ["spill", "total"])
def test_a_remedy_gives_the_peaks_of_solving_the_edited_input(objective):
    chance, checked = random.Random(5), 0
    for _ in range(12):
        document = random_document(chance, 5)
        for remedy in memplan.explain(document, workers=1, objective=objective).remedies:
            edited = json.loads(json.dumps(document))
            each = next((each for each in edited["buffers"] if each["id"] == remedy.buffer), None)
            if remedy.kind == "unpin" and each:
                del each["fixed_offset"]
            elif remedy.kind == "shrink" and "pieces" not in each:
                each["bytes"] -= each["bytes"] // 2
            elif "other memory" in remedy.action:
                edited["buffers"].remove(each)
            else:
                continue
            result = memplan.solve(edited, workers=1, objective=objective)
            weights = [bank["weight"] for bank in document["banks"]]
            total = sum(peak * weight for peak, weight in zip(remedy.peaks, weights, strict=True))
            value = remedy.peaks[::-1] if objective == "spill" else (total,)
            assert remedy.proved and value == result.objective.value
            checked += 1
    assert checked > 20


def test_graphs_with_aliases_and_constraints_are_explained():
    chance, seen = random.Random(6), set()
    for _ in range(30):
        graph = random_graph(chance, 4, aliases=0.6, constraints=0.15)
        options = {"workers": 1, "reorder": chance.random() < 0.3}
        try:
            result = memplan.solve(graph, **options)
        except memplan.MemplanError:
            continue
        explanation = memplan.explain(graph, **options)
        assert (explanation.status, explanation.peak) == (result.status, result.peak)
        assert explanation.remedies or explanation.conflict or not result.peak
        seen.add(result.status)
    assert seen == {"optimal", "infeasible"}


@pytest.mark.parametrize(
    "command",
    [
        ["explain", "long.csv"],
        ["explain", "long.csv", "--capacity", 999],
        ["compare", "long.csv", "again.csv"],
        ["solve", "long.csv", "-o", "report.html"],
    ],
)
def test_the_work_limit_bounds_all_the_solves_of_a_command(monkeypatch, tmp_path, command):
    monkeypatch.chdir(tmp_path)
    for name in ("long.csv", "again.csv"):
        hard(tmp_path / name)
    charges, depth, charge = [], [], Budget.charge

    def counted(budget, work):
        """A charge passes up through the enclosing budgets, but counts once."""
        charges.append(0 if depth else work)
        depth.append(None)
        charge(budget, work)
        depth.pop()

    monkeypatch.setattr(Budget, "charge", counted)
    assert run(*command, "--work-limit", 300, "--workers", 1, "--solver", "search").code < 2
    assert 100 < sum(charges) < 1.1 * 300


def test_a_buffer_that_a_rule_ties_to_another_is_not_moved_away():
    document = problem(buffer("a", 8, 0, 0), buffer("b", 8, 1, 1), buffer("c", 2, 0, 1))
    found = gains(memplan.explain(document, constraints={"a": {"same_offset": ["b"]}}))
    assert [name for kind, name in found if kind == "move"] == ["c"]


def test_halving_a_buffer_halves_what_its_rule_keeps_apart():
    document = problem(buffer("a", 8, 0, 0), buffer("b", 8, 1, 1))
    explanation = memplan.explain(document, constraints={"a": {"apart": ["b"]}})
    assert [each.peaks for each in explanation.remedies if each.kind == "shrink"] == [(12,)]


def test_a_recording_names_the_lines_that_hold_the_peak():
    (bank,) = memplan.explain(recorded()).banks
    assert [(each.line, each.bytes, each.buffers) for each in bank.lines] == [
        ("net.py:7 in forward", 50, 2),
        ("(before the record began, or with no stack)", 40, 1),
    ]


def test_with_no_budget_left_the_peak_is_still_explained(cases):
    source = cases / "branches.json"
    explanation = memplan.explain(source, memplan.solve(source), time_limit=0)
    assert (explanation.banks[0].live, explanation.remedies) == (21, ())
    assert "The budget left 6 of 6 changes unmeasured." in explanation.notes


def test_a_greedy_failure_is_not_called_infeasible(cases):
    ran = run("explain", cases / "gap_n10_4_5.csv", "--capacity", 4, "--solver", "greedy", "--json")
    assert (ran.code, ran.json["status"], ran.json["conflict"]) == (3, "unknown", None)
    assert ran.json["capacities"][0]["needed"] > ran.json["capacities"][0]["lower_bound"]


def test_the_command_says_why_nothing_fits(cases):
    ran = run("explain", cases / "greedy_n8.csv", "--capacity", 50)
    assert ran.code == 1
    assert "none can be dropped" in ran.out
    assert "at 51 bytes, 1 more than it has. No less would do." in ran.out


def test_a_plan_brings_its_options(cases, tmp_path):
    run("solve", cases / "chain.json", "--keep-inputs", "-o", tmp_path / "plan.json")
    ran = run("explain", cases / "chain.json", tmp_path / "plan.json", "--json")
    assert (ran.code, ran.json["status"], ran.json["peak"]) == (0, "optimal", 24)


@pytest.mark.parametrize(
    ("placements", "named"),
    [
        ([("a", 0, 8), ("b", 4, 8)], "'b'"),
        ([("a", 0, 8)], "'b'"),
        ([("a", 0, 8), ("b", 8, 4)], "'b'"),
        ([("a", 0, 8), ("b", 8, 8), ("gone", 16, 8)], "'gone'"),
    ],
)
def test_a_stale_or_invalid_plan_is_refused(tmp_path, placements, named):
    rows = [{"id": id, "bank": "arena", "offset": at, "bytes": size} for id, at, size in placements]
    (tmp_path / "plan.json").write_text(json.dumps({"schema": 1, "placements": rows}))
    document = json.dumps(problem(buffer("a", 8, 0, 0), buffer("b", 8, 0, 0)))
    ran = run("explain", "-", tmp_path / "plan.json", "--json", stdin=document.encode())
    assert (ran.code, ran.out, ran.error["code"]) == (2, "", "InvalidPlan")
    assert named in ran.error["message"]


def test_ids_stay_text_in_the_terminal():
    document = json.dumps(problem(buffer("[red]x[/red]\x1b[2J\n", 8, 0, 0), **{"[b]\x07": 8}))
    for flags in ([], ["--capacity", 4]):
        ran = run("explain", "-", *flags, stdin=document.encode())
        assert r"[red]x[/red]\x1b[2J\n" in ran.out
        assert not {"\x1b", "\x07"} & set(ran.out)


def test_an_empty_problem():
    explanation = memplan.explain(problem())
    assert (explanation.status, explanation.peak, explanation.remedies) == ("optimal", 0, ())
