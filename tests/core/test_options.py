import pytest

from memplan.core.options import OPTION_TYPES, Options, SolveOptions, parse_options
from memplan.io.option_files import read_options
from tests.io.reading import refused


def test_options_as_they_are_typed():
    options = parse_options(
        bank=["tcm=1KiB", "a=b=0x10"], dim="n=3", scratch={"s": 8}, seed=None, time_limit=2
    )
    assert options.shaping() == {
        "bank": {"tcm": 1024, "a=b": 16},
        "dim": {"n": 3},
        "scratch": {"s": [8]},
    }
    assert (options.seed, options.seconds) == (0, 2)


def test_recorded_options_read_back_the_same():
    options = parse_options(capacity=0, reorder=True, constraints={"a*": {"banks": ["x"]}})
    assert parse_options(**options.shaping()) == options


@pytest.mark.parametrize(
    ("keywords", "start"),
    [
        (
            {"timelimit": 1},
            "Option: options: unknown option 'timelimit'; did you mean 'time_limit'",
        ),
        ({"time_limit": -1}, "Option: options: time_limit: -1"),
        ({"time_limit": float("nan")}, "Option: options: time_limit: nan"),
        ({"workers": 0}, "Option: options: workers: 0"),
        ({"seed": True}, "Option: options: seed: true"),
        ({"fit": "no"}, "Option: options: fit: 'no'"),
        ({"solver": "fast"}, "Option: options: solver: 'fast' must be 'auto'"),
        ({"capacity": "1MB"}, "Capacity: options: capacity: '1MB' is ambiguous"),
        ({"alignment": 0}, "Alignment: options: alignment: 0"),
        ({"bank": ["sram"]}, "Option: options: bank: 'sram' must be ID=SIZE"),
        ({"bank": ["a=1", "a=2"]}, "Option: options: bank: 'a' is given twice"),
    ],
)
def test_bad_options(keywords, start):
    assert refused(parse_options, **keywords).startswith(start)


def test_an_option_file_is_read_and_named_in_errors(tmp_path):
    path = tmp_path / "rules.json"
    path.write_text('{"conv*": {"alignment": "16", "retain": null}}')
    assert read_options(constraints=path).shaping() == {"constraints": {"conv*": {"alignment": 16}}}
    path.write_text('{"conv*": {"bank": ["a"]}}')
    error = refused(read_options, constraints=path)
    assert "rules.json: constraints['conv*']: unknown key 'bank'; did you mean 'banks'?" in error
    for content in ("null", "[]"):
        path.write_text(content)
        assert "must be" in refused(read_options, constraints=path)


def test_every_keyword_has_a_type_to_check_and_a_default():
    assert SolveOptions.__annotations__.keys() == OPTION_TYPES.keys()
    assert vars(Options()).keys() - {"named"} == OPTION_TYPES.keys()


def test_a_kernel_of_ones_own_has_scratch_and_state():
    given = {"mine": {"scratch": ["1KiB"], "state": 8}, "other": [16]}
    options = parse_options(scratch=given)
    assert options.scratch_sizes == {"mine": (1024,), "other": (16,)}
    assert parse_options(**options.shaping()) == options
    assert "did you mean 'state'" in refused(parse_options, scratch={"mine": {"stat": 8}})
