import runpy
import tomllib

import jsonschema
import pytest

import memplan
from memplan.batch.discovery import find_jobs
from memplan.batch.job import Expectation
from memplan.core.options import parse_options
from tests.batch.support import ROOT, small, summary
from tests.cli.run import run

SCENARIOS = sorted((ROOT / "scenarios").glob("*.toml"))
HEAD = 'schema = 1\ninputs = ["m.csv"]\n'
CLEAN = HEAD + '[banks]\nfast = "4KiB"\nslow = 8192\n[expect]\nmax_peak = 4096\n'


@pytest.fixture
def scenario(tmp_path):
    small(tmp_path / "m.csv")

    def write(text, name="s.toml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def described(path, **flags):
    return [
        (job.name, job.input, job.settings.shown, job.expectation)
        for job in find_jobs([path], parse_options(**flags))
    ]


def test_the_projects_scenarios_meet_their_expectations(tmp_path):
    batch = memplan.run_batch(ROOT / "scenarios", tmp_path)
    assert [(job.job, job.message) for job in batch.jobs if not job.ok] == []
    assert {job.job.partition("/")[0] for job in batch.jobs} == {path.stem for path in SCENARIOS}
    for job in batch.jobs:
        saved = job.plan or job.schedule
        assert job.status == "infeasible" or memplan.verify(job.input, tmp_path / saved)


def test_the_decoder_is_what_its_script_makes():
    made = runpy.run_path(str(ROOT / "models" / "make_decoder.py"))["decoder"]()
    assert memplan.load(ROOT / "models" / "decoder.json") == made


def test_the_json_schema_takes_every_scenario_and_no_misspelt_key():
    schema = jsonschema.Draft202012Validator(run("schema", "scenario").json)
    for path in [*SCENARIOS, *(ROOT / "tests/batch/saved").glob("*/scenario.toml")]:
        schema.validate(tomllib.loads(path.read_text()))
    assert not schema.is_valid({"inputs": ["m.csv"], "options": {"inplace": True}})


def test_a_missed_expectation_fails_the_batch_and_changing_it_solves_nothing(scenario, tmp_path):
    path = scenario(HEAD + "[expect]\nmax_peak = 10\n")
    ran = run("batch", path, "-o", tmp_path / "out")
    (row,) = summary(tmp_path / "out")
    assert (ran.code, row["status"], row["code"]) == (1, "optimal", "Expectation")
    assert f"at most 10, but it is {row['peak']:,}" in ran.err
    for status, code in (("feasible", 0), ("optimal", 0), ("infeasible", 1)):
        path = scenario(HEAD + f'[expect]\nstatus = "{status}"\n')
        ran = run("batch", path, "-o", tmp_path / "out")
        assert (ran.code, "1 from an earlier run" in ran.out) == (code, True)


def test_a_matrix_makes_every_combination_with_its_own_expectation(scenario):
    path = scenario(
        HEAD
        + """
        options = { alignment = 4, seed = 1 }
        matrix = { board = { a = { ram = 8 }, b = { ram = 16 } }, dim = { n = [1, 2] } }
        expect = [
          { max_peak = 16 },
          { where = { board = "a", n = [2], input = "./m.csv" }, status = "infeasible" },
        ]
        """
    )
    usual = Expectation(max_peak=16)
    assert [(name, *rest) for name, _, *rest in described(path, seed=2, dim={"n": 9, "k": 3})] == [
        (
            f"s/m,board={board},n={n}",
            {"seed": 2, "alignment": 4, "bank": {"ram": size}, "dim": {"n": n, "k": 3}},
            Expectation("infeasible") if (board, n) == ("a", 2) else usual,
        )
        for board, size in (("a", 8), ("b", 16))
        for n in (1, 2)
    ]


def test_a_file_of_constraints_is_found_beside_the_scenario_and_is_no_input(scenario, tmp_path):
    scenario('{"b0": {"alignment": 64}}', "pins.json")
    scenario(HEAD + '[options]\nconstraints = "pins.json"\n')
    assert [(name, options) for name, _, options, _ in described(tmp_path)] == [
        (f"{tmp_path.name}/m", {}),
        ("s/m", {"constraints": {"b0": {"alignment": 64}}}),
    ]


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "# a title\n\n" + CLEAN.replace("\n", "  \n\n\t").replace('"', "'"),
        CLEAN.replace("4096", "4096.0").replace("8192", '"0x2000"').replace("4KiB", "4 kib"),
        CLEAN.replace('["m.csv"]', '"./m.csv"').replace("[expect]", "[[expect]]"),
        CLEAN.removeprefix("schema = 1\n").rstrip(),
    ],
)
def test_everyday_variants_give_the_same_jobs(scenario, variant):
    assert described(scenario(variant, "s.TOML")) == described(scenario(CLEAN))


@pytest.mark.parametrize(
    ("text", "code", "cause"),
    [
        ("", "Empty", "empty"),
        (CLEAN[:25], "Syntax", "TOML"),
        (CLEAN.encode("utf-16"), "Encoding", "UTF-8"),
        ("a = " + "[" * 200_000, "Syntax", "nested"),
        ("schema = 2\nnew = 1", "Schema", "only schema 1"),
        ("schema = 1979-05-27", "Schema", "only schema 1"),
        ("schema = 1", "Schema", "'inputs' is missing"),
        ("inputs = []", "Schema", "inputs"),
        ('input = ["m.csv"]', "Schema", "did you mean 'inputs'"),
        ('inputs = ["n.csv"]', "Read", "'n.csv' does not exist"),
        ('inputs = ["\\u0000"]', "Read", "does not exist"),
        ('inputs = ["s.toml"]', "Scenario", "is a scenario"),
        (HEAD + "schema = 1", "Schema", "twice"),
        (HEAD + "format =\xa0'csv'", "Syntax", "\\xa0"),
        (HEAD + "[banks]\nsram = 64\nalignment = 16", "Schema", "move it under [options]"),
        (HEAD + "[matrix.board.a]\nram = 9\nmax_peak = 8", "Schema", "move it under [expect]"),
        (HEAD + 'format = "yaml"', "Format", "yaml"),
        (HEAD + "banks = { a = -1 }", "Capacity", "banks.a"),
        (HEAD + "banks = { a = true }", "Capacity", "banks.a"),
        (HEAD + "banks = { a = 1.5 }", "Capacity", "banks.a"),
        (HEAD + f"banks = {{ a = {2**64} }}", "Capacity", "banks.a"),
        (HEAD + 'banks = { a = "64KB" }', "Capacity", "64KiB"),
        (HEAD + "banks.a = 1\noptions.capacity = 1", "Option", "not both"),
        (HEAD + "options.in-place = true", "Schema", "did you mean 'in_place'"),
        (HEAD + 'options.constraints = "no.json"', "Read", "no.json"),
        (HEAD + "matrix.boards = {}", "Schema", "did you mean 'board'"),
        (HEAD + "matrix.dim.n = []", "Schema", "matrix.dim.n"),
        (HEAD + "matrix.dim.n = [1, 1]", "Scenario", "twice"),
        (HEAD + "matrix.options.reordr = [true]", "Option", "did you mean 'reorder'"),
        (HEAD + "matrix.options.alignment = [4, 0]", "Alignment", "0"),
        (HEAD + "".join(f"matrix.dim.n{n} = [1, 2]\n" for n in range(40)), "Scenario", "more than"),
        (HEAD + 'expect.status = "good"', "Schema", "optimal"),
        (HEAD + "shrink = true\nschedule = true", "Option", "not both"),
        (HEAD + "schedule.weights = true", "Option", "stream_weights"),
        (HEAD + "expect = {}", "Scenario", "needs a status"),
        (HEAD + "expect.peak = 1", "Schema", "did you mean 'max_peak'"),
        (HEAD + "expect = { max_peak = 1, where.n = 1 }", "Scenario", "unknown key 'n'"),
        (HEAD + 'expect = { max_peak = 1, where.input = "n.csv" }', "Scenario", "selects no job"),
        (HEAD + "matrix.dim.n = [1]\nexpect = { max_peak = 1, where.n = 2 }", "Scenario", "no n"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_scenario_is_refused_before_any_job_starts(scenario, tmp_path, text, code, cause):
    ran = run("batch", tmp_path / "m.csv", scenario(text), "-o", tmp_path / "out", "--json")
    assert (ran.code, ran.error["code"]) == (2, code)
    assert cause in ran.error["message"].partition("s.toml")[2]
    assert not (tmp_path / "out").exists()
