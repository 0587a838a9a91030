import re

import pytest
import typer

import memplan
from memplan.cli import app, options
from memplan.core.options import OPTION_TYPES
from tests.cli.run import run

COMMANDS = typer.main.get_command(app.build_app()).commands


def test_version():
    assert run("--version").out == f"memplan {memplan.__version__}\n"


def test_no_arguments_show_the_commands():
    assert all(f"\n  {name} " in run().out for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_whose_flags_exist(name):
    ran = run(name, "--help")
    flags = {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
    listed = ran.out.partition("Examples:")[2]
    examples = [line.split() for line in re.findall(rf"memplan {name}\b.*", listed)]
    assert examples
    assert {word for words in examples for word in words if word.startswith("--")} <= flags
    assert "--json" in flags


def test_each_option_of_the_library_is_a_flag():
    assert options.BUDGET.keys() | options.SHAPING.keys() == OPTION_TYPES.keys()


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["slove"], "Usage"),
        (["solve"], "Usage"),
        (["solve", "in.csv", "--capacty", "1"], "Usage"),
        (["solve", "in.csv", "--solver", "best"], "Usage"),
        (["solve", "in.csv", "--time-limit", "soon"], "Usage"),
        (["solve", "in.csv", "--time-limit", "nan"], "Option"),
        (["solve", "in.csv", "--workers", "0"], "Option"),
        (["solve", "in.csv", "--capacity", "1KB"], "Capacity"),
        (["solve", "in.csv", "--alignment", "0"], "Alignment"),
        (["solve", "in.csv", "--bank", "sram"], "Option"),
    ],
)
def test_bad_usage_is_one_message(args, code):
    as_text, as_json = run(*args), run(*args, "--json")
    assert (as_text.code, as_text.out, as_json.code, as_json.out) == (2, "", 2, "")
    assert as_json.error.keys() == {"code", "message"}
    assert as_text.err == f"error: {code}: {as_json.error['message']}\n"


def test_a_warning_does_not_split_a_json_error(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("id,lower,upper,size,accesses\na,0,1,8,rw\n")
    error = run("solve", source, "--reorder", "--json").error
    assert (error["code"], len(error["warnings"])) == ("Option", 1)


def test_a_crash_is_not_mistaken_for_infeasible(cases, monkeypatch, capsys):
    monkeypatch.setattr("memplan.solving.solve_buffers", lambda *_: 1 / 0)
    monkeypatch.setattr("sys.argv", ["memplan", "solve", str(cases / "gaps.csv")])
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    with pytest.raises(SystemExit) as ended:
        app.main()
    assert ended.value.code == 70
    assert capsys.readouterr().err.startswith("error: Internal: ")
