"""Certificates as users make and check them."""

import json
import shutil

import jsonschema
import pytest

import memplan
from memplan.cli.schemas import json_schema
from memplan.core.options import parse_options
from memplan.graph.planning.prepared import Prepared
from memplan.proofs.proving import short_proof
from tests.batch.support import hard
from tests.cli.run import run
from tests.test_expected import CASES, ROWS

ROOT = CASES.parents[1]
SAVED = ROOT / "tests" / "proofs" / "saved"  # never change one: add a folder for each new schema
PROVED = [row for row in ROWS if row["exit"] != "2" and "--reorder" not in row["options"]]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def certified(source, **options):
    result = memplan.solve(source, proof="proof.json", workers=1, time_limit=60, **options)
    plan = None if result.peak is None else result
    shaping = {name: value for name, value in options.items() if name != "solver"}
    assert memplan.verify(source, plan, proof="proof.json", **shaping).proved
    return result


@pytest.mark.parametrize("row", PROVED, ids=lambda row: f"{row['file']} {row['options']}".strip())
def test_each_expected_result_is_certified(row):
    source, flags = CASES / row["file"], row["options"].split()
    flags = [] if "cpsat" in flags else flags
    ran = run("solve", source, *flags, "--time-limit", 60, "-o", "plan.json", "--proof", "p.json")
    assert (ran.code, "wrote p.json" in ran.out) == (int(row["exit"]), True)
    if ran.code:
        assert run("verify", source, "--proof", "p.json", *flags).code == 0
    else:
        assert run("verify", source, "plan.json", "--proof", "p.json").code == 0


@pytest.mark.parametrize(("name", "peak"), [("gap_n13_16_18", 18), ("creep_n15", 17_825_952)])
def test_one_byte_too_few_is_certified_and_enough_is_not(name, peak, tmp_path):
    source = CASES / f"{name}.csv"
    result = certified(source, capacity=peak - 1)
    assert result.status == "infeasible"
    jsonschema.validate(
        json.loads((tmp_path / "proof.json").read_text()), json_schema("certificate")
    )
    for flags in ([], ["--capacity", peak]):
        ran = run("verify", source, "--proof", "proof.json", *flags)
        assert (ran.code, f"It was made with --capacity {peak - 1}" in ran.out) == (1, True)


def test_the_options_that_a_plan_brings_are_named_in_the_verdict():
    run("solve", CASES / "chain.json", "--keep-inputs", "-o", "plan.json", "--proof", "proof.json")
    ran = run("verify", CASES / "chain.json", "plan.json", "--proof", "proof.json", "--json")
    assert ran.json["proved"].endswith(
        "below 24 bytes in this order of the steps, with --keep-inputs"
    )


def test_a_worse_plan_or_a_bad_one_is_not_proved_optimal():
    problem = memplan.Problem.from_arrays([0, 0], [1, 1], [4, 4])
    proof = memplan.solve(problem, proof=True).proof
    assert proof["proof"] == [{"rule": "stack", "step": 0, "buffers": ["0", "1"]}]
    assert memplan.verify(problem, {"0": 4, "1": 0}, proof=proof)
    raised = {**proof, "least": {"objective": "spill", "value": [9]}}
    none = {"schema": 1, "claim": "infeasible", "proof": proof["proof"]}
    for plan, certificate, code in (
        ({"0": 0, "1": 5}, proof, "Proof"),
        ({"0": 0, "1": 5}, raised, "Proof"),
        ({"0": 0, "1": 4}, none, "Proof"),
        (None, proof, "Proof"),
        (None, none, "Proof"),
        ({"0": 0, "1": 3}, proof, "Overlap"),
    ):
        report = memplan.verify(problem, plan, proof=certificate)
        assert (report.proved, [each.code for each in report.findings]) == (None, [code])


def test_a_proof_for_one_order_does_not_pass_for_all():
    source = CASES / "branches.json"
    result = certified(source)
    assert not memplan.verify(source, result, proof="proof.json", reorder=True)
    best = certified(source, reorder=True)
    assert "in any order" in memplan.verify(source, best, proof="proof.json").proved


def test_without_a_certificate_there_is_a_reason_and_no_file(tmp_path):
    for args, reason in (
        ((CASES / "tflite" / "while.tflite", "--reorder"), "with --reorder"),
        ((hard(tmp_path / "hard.csv"), "--work-limit", 1), "the result is feasible"),
        ((CASES / "gap_n13_16_18.csv", "--solver", "greedy"), "the result is feasible"),
    ):
        ran = run("solve", *args, "--proof", "proof.json")
        assert (ran.code, (tmp_path / "proof.json").exists()) == (0, False)
        assert f"no certificate: {reason}" in ran.err


def test_an_older_certificate_is_kept_and_called_stale(tmp_path):
    (tmp_path / "proof.json").write_text("older")
    ran = run("solve", hard(tmp_path / "hard.csv"), "--work-limit", 1, "--proof", "proof.json")
    assert "proof.json is left from an earlier run" in ran.err
    assert (tmp_path / "proof.json").read_text() == "older"


def test_the_prover_settles_a_small_problem_that_the_solver_leaves_open():
    buffers = [
        {"id": str(step), "bytes": step + 1, "first": 0, "last": 0, "alignment": step}
        for step in (3, 5)
    ]
    small = {
        "buffers": [*buffers, {"id": "pin", "bytes": 1, "first": 0, "last": 0, "fixed_offset": 1}]
    }
    assert memplan.solve(small, solver="greedy", capacity=12).status == "unknown"
    assert certified(small, solver="greedy", capacity=12).status == "infeasible"


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("", "Empty"),
        ('{"schema": 1, "claim": "infeasible", "proof": [', "Syntax"),
        ('{"schema": 2, "claim": "infeasible", "proof": []}', "Schema"),
        ('{"schema": 1, "claim": "infeasible", "proof": []}', "Schema"),
        ('{"schema": 1, "claim": "infeasible", "proof": [{"rule": "trust_me"}]}', "Schema"),
        ('{"schema": 1, "claim": "infeasible", "proof": [{"rule": "cycle", "x": 1}]}', "Schema"),
        ('{"schema": 1, "placements": []}', "Schema"),
        ("[" * 100, "Nesting"),
        (None, "FileSize"),
    ],
)
def test_a_damaged_or_huge_certificate_gets_a_message(content, code, tmp_path):
    with (tmp_path / "proof.json").open("w") as stream:
        stream.truncate(2**27) if content is None else stream.write(content)
    ran = run("verify", CASES / "chain.json", "--proof", "proof.json", "--json")
    assert (ran.code, ran.error["code"]) == (2, code)


@pytest.mark.parametrize("name", ["chain.json", "plan.json"])
def test_a_certificate_replaces_neither_the_input_nor_the_plan(name):
    shutil.copy(CASES / "chain.json", ".")
    ran = run("solve", "chain.json", "-o", "plan.json", "--proof", name, "--json")
    assert (ran.code, ran.error["code"]) == (2, "Write")


@pytest.mark.parametrize(
    "options", [{}, {"in_place": True}, {"target": "cortex-m55", "capacity": "40KiB"}]
)
def test_a_model_is_certified_in_one_line(options):
    assert len(certified(ROOT / "models" / "gestures.tflite", **options).proof["proof"]) == 1


@pytest.mark.filterwarnings("ignore::memplan.MemplanWarning")
def test_the_public_models_are_certified(corpus):
    for path in sorted((corpus / "tflite").glob("*.tflite")):
        if "vela" not in path.name:
            assert certified(path, in_place=True).status == "optimal"


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("chain.json", {}, "At step 'f', 2 tensors are live and cannot share a byte: 'x' (8) and"),
        (
            "greedy_n8.csv",
            {"capacity": 50},
            "are 51 bytes. There is room for 50. So no plan exists.",
        ),
        ("gap_n10_4_5.csv", {}, "cases, by which of them lies lowest"),
        ("banks_no_split.json", {}, "rests on 3 buffers: 'a', 'b' and 'c'."),
    ],
)
def test_a_proof_is_told_in_words(name, options, words):
    source = memplan.load(CASES / name)
    prepared = Prepared(source, parse_options(**options))
    assert words in short_proof(prepared, memplan.solve(source, **options))


@pytest.mark.parametrize("proof", sorted(SAVED.glob("*/*.proof.json")), ids=lambda path: path.name)
def test_a_saved_certificate_still_holds(proof):
    source, plan = (proof.with_name(proof.name.replace(".proof", kind)) for kind in ("", ".plan"))
    assert memplan.verify(source, plan if plan.exists() else None, proof=proof).proved


@pytest.mark.parametrize("pinned", [False, True])
def test_the_few_buffers_that_matter_are_found_among_thousands(pinned):
    gap = memplan.load(CASES / "gap_n10_4_5.csv")
    columns = (gap.ids, gap.size.tolist(), gap.lower.tolist(), gap.upper.tolist())
    rows = [
        (name, size, 2000 + lower, 1999 + upper)
        for name, size, lower, upper in zip(*columns, strict=True)
    ]
    rows += [(f"f{at}", 2, at, at + 1) for at in range(3200) if not 1998 <= at < 2010]
    rows.append(("throughout", 1, 0, 3200))
    buffers = [dict(zip(("id", "bytes", "first", "last"), row, strict=True)) for row in rows]
    for buffer in buffers[2:4] if pinned else ():
        buffer["fixed_offset"] = 0
    result = certified({"buffers": buffers})
    assert result.status == ("infeasible" if pinned else "optimal")
    assert not [name for line in result.proof["proof"] for name in line["buffers"] if "f" in name]
