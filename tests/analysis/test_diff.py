import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import memplan
from tests.cli.run import run

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "models/gestures.tflite"


def plan(*placements, **more):
    keys = ("id", "bank", "offset", "bytes", "first", "last")
    rows = [dict(zip(keys, each, strict=False)) for each in placements]
    return {"schema": 1, "placements": rows, **more}


def sized(**peaks):
    return plan(*((f"in {bank}", bank, 0, peak) for bank, peak in peaks.items()))


@pytest.fixture
def diff(tmp_path):
    def run_diff(before, after, *flags):
        paths = [tmp_path / "before.json", tmp_path / "after.json"]
        for path, document in zip(paths, (before, after), strict=True):
            path.write_text(json.dumps(document))
        return run("diff", *paths, *flags)

    return run_diff


def test_changes_come_largest_cause_first():
    before = plan(
        ("same", "near", 0, 8, 0, 0),
        ("shifted", "near", 8, 900),
        ("grown", "far", 0, 500),
        ("gone", "far", 500, 30),
        ("spilt", "near", 1000, 40),
        ("longer", "near", 2000, 8, 0, 1),
    )
    after = plan(
        ("grown", "far", 0, 520),
        ("same", "near", 0, 8, 1, 1),
        ("shifted", "near", 16, 900),
        ("new", "far", 600, 50),
        ("spilt", "far", 1000, 40),
        ("longer", "near", 2000, 8, 0, 5),
    )
    found = memplan.diff(before, after)
    assert [(each.id, each.kind, each.growth) for each in found.changes] == [
        ("new", "added", 50),
        ("spilt", "moved", 0),
        ("gone", "removed", -30),
        ("grown", "resized", 20),
        ("longer", "retimed", 0),
        ("shifted", "moved", 0),
    ]
    assert [(bank.id, bank.before, bank.after) for bank in found.banks] == [
        ("near", 2008, 2008),
        ("far", 530, 1040),
    ]
    assert found.passed


@pytest.mark.parametrize(
    ("before", "limit", "most"),
    [
        (1000, "0", 0),
        (1000, "0%", 0),
        (1000, "1KiB", 1024),
        (1000, "0x10", 16),
        (100, "29%", 29),  # 100 * 0.29 is less than 29 in floating point
        (1000, "0.7 %", 7),
        (999, "10%", 99),
    ],
)
def test_growth_of_exactly_the_limit_passes(diff, before, limit, most):
    codes = [
        diff(sized(ram=before), sized(ram=before + growth), "--max-growth", limit).code
        for growth in (-1, most, most + 1)
    ]
    assert codes == [0, 0, 1]


def test_the_gate_is_on_each_bank(diff):
    ran = diff(sized(near=100, far=900), sized(near=111, far=0), "--max-growth", "10%", "--json")
    assert (ran.code, ran.json["passed"]) == (1, False)
    assert [bank["passed"] for bank in ran.json["banks"]] == [False, True]


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--max-growth", "far=0"], 0),
        (["--max-growth", "near=10"], 1),
        (["--max-growth", "0", "--max-growth", "near=11%"], 0),
        (["--max-growth", "near=11", "--max-total-growth", "0"], 1),
        (["--max-total-growth", "1"], 0),
        (["--max-growth", "nera=100"], 2),
        (["--max-arena-growth", "1MiB"], 2),
    ],
)
def test_a_gate_on_one_bank_or_on_the_total(diff, flags, code):
    assert diff(sized(near=100, far=900), sized(near=111, far=890), *flags).code == code


def test_every_output_names_the_options_that_differ(diff):
    before = sized(ram=8) | {"options": {"dim": {"n": 4, "m": 1}, "alignment": 8}}
    after = sized(ram=8) | {"options": {"dim": {"n": 2, "m": 1}, "alignment": 8, "in_place": True}}
    for flags in ([], ["--markdown"], ["--top", 0]):
        ran = diff(before, after, "--max-growth", 0, *flags)
        assert ran.code == 0
        assert "passed; the plans were made with different --dim, --in-place" in ran.out
    assert diff(before, after, "--json").json["options"] == [
        {"name": "dim", "key": "n", "before": 4, "after": 2},
        {"name": "in_place", "key": None, "before": None, "after": True},
    ]
    assert [diff(before, each, "--same-options").code for each in (before, after)] == [0, 1]


@pytest.mark.parametrize(
    ("old", "new", "bound", "said"),
    [
        ("optimal", "optimal", 120, []),
        ("optimal", "feasible", 90, ["so the growth may come from the search"]),
        ("optimal", "feasible", 115, ["so up to 5 bytes of the growth may come from the search"]),
        ("feasible", "optimal", 120, ["old plan is not proved"]),
    ],
)
def test_growth_may_be_the_searchs_unless_the_plans_are_proved(old, new, bound, said):
    after = sized(ram=120) | {"status": new, "lower_bound": bound}
    notes = memplan.diff(sized(ram=100) | {"status": old}, after).notes
    assert all(words in note for words, note in zip(said, notes, strict=True))


def test_the_whole_arena_is_shown_and_gated_apart_from_the_head(diff):
    before, after = (
        sized(arena=64) | {"details": {"tflite_micro": {"arena_after": size}}}
        for size in (100, 132)
    )
    assert diff(before, after, "--max-growth", "head=0").code == 0
    ran = diff(before, after, "--max-arena-growth", 31)
    assert (ran.code, ran.out.splitlines()[0]) == (1, "failed, too much growth in whole arena")
    assert "--max-arena-growth" in diff(before, after, "--max-growth", "arena=0").err


def test_tflite_models_are_compared_as_they_are(tmp_path):
    planned, plan = tmp_path / "planned.tflite", tmp_path / "plan.json"
    run("solve", MODEL, "--target", "esp32", "--in-place", "-o", planned, "-o", plan)
    ran = run("diff", planned, MODEL, "--target", "esp32", "--max-growth", 0, "--json")
    old, new = (memplan.arena(each, target="esp32").models[0] for each in (planned, MODEL))
    (head,), arena = ran.json["banks"], ran.json["arena"]
    assert (head["before"], head["after"]) == (old.head, new.head)
    assert (arena["before"], arena["after"], arena["passed"]) == (old.arena, new.arena, False)
    assert (ran.code, ran.json["notes"], ran.json["options"]) == (1, [], [])

    beside = memplan.diff(planned, plan)
    assert (beside.arena.growth, beside.changes) == (0, ())
    ran = run("diff", MODEL, plan, "--target", "cortex-m7")
    assert ran.code == 2 and "was not made for the target 'cortex-m7'" in ran.err


def test_other_models_are_sent_to_solve():
    ran = run("diff", *[ROOT / "models/encoder.onnx"] * 2)
    assert ran.code == 2 and "memplan solve" in ran.err and "--format" not in ran.err


def test_a_committed_plan_gates_the_whole_arena_of_a_new_one(tmp_path):
    old, new = tmp_path / "plan.json", tmp_path / "new.json"
    run("solve", MODEL, "--target", "cortex-m7", "--capacity", "256KiB", "-o", old, "-o", new)
    gate = ["diff", old, new, "--max-arena-growth", "1%", "--same-options", "--markdown"]
    assert run(*gate).code == 0 and "passed" in run(*gate).out
    shipped = json.loads(old.read_text())
    shipped["details"]["tflite_micro"]["arena_after"] -= 1024
    old.write_text(json.dumps(shipped))
    assert run(*gate).code == 1


def test_a_new_bank_grows_from_nothing():
    before, after = sized(near=8), sized(near=8, far=1)
    assert not memplan.diff(before, after, max_growth="500%").passed
    assert memplan.diff(before, after, max_growth=1).passed


def test_a_csv_plan_is_in_the_other_plans_only_bank(tmp_path):
    path = tmp_path / "plan.csv"
    path.write_text("id,lower,upper,size,offset\nin sram,0,1,8,0\n")
    assert memplan.diff(path, sized(sram=8)).changes == ()
    assert [bank.id for bank in memplan.diff(path, path).banks] == ["arena"]
    with pytest.raises(memplan.MemplanError, match="gives no bank"):
        memplan.diff(path, sized(near=8, far=8))


def test_true_stated_peaks_are_accepted():
    stated = plan(("in ram", None, 0, 8), peak=8, banks=[{"id": "ram", "peak": 8}])
    assert memplan.diff(stated, sized(ram=8), max_growth=0).passed


def test_results_and_plans_from_python(cases):
    before, after = (memplan.solve(cases / "chain.json", keep_inputs=on) for on in (False, True))
    assert memplan.diff(before, after.plan).banks[0].growth == 8


@pytest.mark.parametrize(
    ("after", "flags", "code"),
    [
        (plan(("a", "ram", 0)), [], "BufferSize"),
        (plan(("a", "ram", 0, 4), ("a", "ram", 4, 4)), [], "BufferId"),
        (plan(("a", "ram", -4, 4)), [], "Schema"),
        (plan(("a", "ram", 2**63 - 1, 4)), [], "Schema"),
        (plan(status="infeasible"), [], "NoPlan"),
        (plan(peak=8), [], "NoPlan"),
        (plan(("a", "ram", 0, 4), peak=8), [], "InvalidPlan"),
        (plan(("a", "ram", 0, 16), peak=8), [], "InvalidPlan"),
        (plan(("a", "ram", 0, 4), banks=[{"id": "ram", "peak": 8}]), [], "InvalidPlan"),
        (plan(("a", None, 0, 4), banks=[{"id": "ram", "peak": 8}]), [], "InvalidPlan"),
        (plan(("a", "ram", 0, 4), peak=4, banks=[{"id": "far", "peak": 4}]), [], "InvalidPlan"),
        ({"buffers": []}, [], "Schema"),
        (sized(ram=8), ["--max-growth", "-1"], "Option"),
        (sized(ram=8), ["--max-growth", "-1%"], "Option"),
        (sized(ram=8), ["--max-growth", "nan%"], "Option"),
        (sized(ram=8), ["--max-growth", "1.5"], "Option"),
        (sized(ram=8), ["--top", "-1"], "Option"),
        (sized(ram=8), ["--markdown"], "Option"),
    ],
)
def test_bad_input_never_passes_the_gate(diff, after, flags, code):
    ran = diff(sized(ram=8), after, *flags, "--json")
    assert (ran.code, ran.out, ran.error["code"]) == (2, "", code)


def test_ids_stay_text_in_markdown_and_the_terminal(diff, tmp_path):
    name = "a|b <img src=x> **[c](d)** `e`"
    after = plan((name, name, 0, 8))
    ran = diff(plan(), after, "--max-growth", 0, "--markdown", "-o", tmp_path / "comment.md")
    assert (ran.code, ran.out) == (1, (tmp_path / "comment.md").read_text())
    page = MarkdownIt().enable("table").render(ran.out)
    assert page.count("a|b &lt;img src=x&gt; **[c](d)** `e`") == 4
    assert page.count("<td") == 10

    assert r"[red]x\x1b" in diff(plan(), plan(("[red]x\x1b", "ram", 0, 8))).out


def test_a_long_list_is_cut_except_in_json(diff):
    after = plan(*((f"b{n}", "ram", n, 1) for n in range(30)))
    assert "25 more" in diff(plan(), after, "--top", 5).out
    assert "10 more" in diff(plan(), after, "--markdown").out
    assert len(diff(plan(), after, "--json").json["changes"]) == 30
