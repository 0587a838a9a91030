"""Which pages a solve writes, and what they never hold. tests/report drives them in browsers."""

import html
import json
import re
from pathlib import Path

import pytest

import memplan
from memplan.core.verdict import Verdict
from tests.analysis.documents import buffer, crowd, problem
from tests.cli.run import run

MODELS = Path(__file__).parents[2] / "models"
OUTPUTS = ["-o", "plan.json", "-o", "plan.h", "-o", "report.html"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def solve(*flags):
    return run("solve", MODELS / "lifetimes.csv", *OUTPUTS, *flags)


def contents():
    return {path.name: path.read_text() for path in Path().iterdir()}


def test_an_infeasible_solve_writes_only_its_page_and_may_replace_that():
    for capacity in (100, 200):
        ran = solve("--capacity", capacity)
        assert (ran.code, list(contents())) == (1, ["report.html"])
        assert (
            "wrote report.html" in ran.out
            and f"holds {capacity} bytes" in contents()["report.html"]
        )
    assert solve().code == 0 and "Why nothing fits" not in contents()["report.html"]


def test_that_page_never_replaces_a_plans_files_or_the_users():
    solve()
    before = contents()
    assert "wrote report.infeasible.html" in solve("--capacity", 100).out
    assert before.items() < contents().items()

    Path("report.infeasible.html").write_text("mine")
    before = contents()
    ran = solve("--capacity", 100)
    assert (ran.code, contents()) == (1, before) and "wrote" not in ran.out


def test_greedy_gives_up_where_it_would_pass_the_work_limit():
    source, budget = crowd(), {"work_limit": 0, "solver": "greedy"}
    memplan.export(source, memplan.solve(source, **budget), "report.html", **budget)
    assert "because it takes too long here" in contents()["report.html"]


def test_a_conflict_that_no_capacity_mends_has_a_page_without_a_chart():
    pins = problem(*(buffer(name, 8, 0, 0, fixed_offset=0) for name in ("<a>", "b")))
    assert run("solve", "-", "-o", "report.html", stdin=json.dumps(pins).encode()).code == 1
    page = contents()["report.html"]
    assert "'&lt;a&gt;' is pinned" in page and "<canvas" not in page


@pytest.mark.parametrize("flags", [[], ["--target", "cortex-m7"], ["--capacity", 999]])
@pytest.mark.parametrize("name", ["custom.tflite", "rnn_sequence.tflite"])
def test_a_page_has_every_sentence_of_the_verdict_and_no_folder(cases, name, flags):
    model = cases / "defaults" / name
    solved = run("solve", model, *flags, "-o", "report.html", "--json")
    explained = run("explain", model, *flags)
    assert solved.code == explained.code == run("compare", model, *flags).code
    page = html.unescape(re.sub("</?code>", "`", contents()["report.html"]))
    sentences = Verdict.from_details(solved.json["details"]).sentences
    assert all(each in page and each in explained.out for each in sentences)
    assert str(model.parent) not in page
