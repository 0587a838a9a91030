"""CSV files that once gave a wrong plan, or lost something, with no flag given."""

import pytest

import memplan
from memplan import MemplanError
from tests.cli.run import run


def test_align_is_the_alignment(cases):
    plan = memplan.solve(cases / "defaults/align.csv").plan
    assert (plan["b"].offset % 64, plan["c"].offset % 64) == (0, 0)


@pytest.mark.parametrize(
    "name",
    [
        "address",
        "Addr",
        "startAddress",
        "fixed_offset",
        "alignmnet",
        "Align (B)",
        "mem_id",
        "apart",
        "vaddr",
        "BYTEOFFSET",
        "Memory",
        "section",
    ],
)
def test_a_column_that_suggests_a_rule_is_refused_unless_it_is_empty(name, tmp_path):
    path = tmp_path / "in.csv"
    path.write_text(f"id,lower,upper,size,{name}\na,0,2,16,64\nb,0,2,32,\n")
    with pytest.raises(MemplanError, match="looks like a rule"):
        memplan.load(path)
    path.write_text(f"id,lower,upper,size,{name}\na,0,2,16,\n")
    assert len(memplan.load(path)) == 1


@pytest.mark.parametrize(
    "name", ["rank", "note", "op", "name", "dtype", "shape", "mapping", "memory_kb"]
)
def test_a_column_of_notes_is_not(name, tmp_path):
    (tmp_path / "in.csv").write_text(f"id,lower,upper,size,{name}\na,0,2,16,3\n")
    assert len(memplan.load(tmp_path / "in.csv")) == 1


def test_a_row_that_is_never_live_needs_upper_which_the_plan_records(cases, tmp_path):
    source = cases / "defaults/never.csv"
    assert "--upper inclusive" in run("solve", source, "--json").error["message"]
    assert memplan.solve(source, upper="exclusive").peak == 4000
    loaded = memplan.load(source, upper="inclusive")
    result = memplan.solve(loaded)
    assert (result.peak, result.options) == (4200, {"upper": "inclusive"})
    assert memplan.verify(source, result)
    memplan.save(result, tmp_path / "plan.csv", source=source)
    assert "tmp,1,1,4000," in (tmp_path / "plan.csv").read_text()
    with pytest.raises(MemplanError, match="read already"):
        memplan.solve(loaded, upper="exclusive")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "Board C\n\nID;Lower;upper;size;note\na;0;2;0x10;in\n\nb;1;3;32.0; out\n",
            "Board C\n\nID;Lower;upper;size;note;offset\na;0;2;0x10;in;32\n\nb;1;3;32.0; out;0\n",
        ),
        (
            '\ufeff"id",offset,lower,upper,size,\r\n"a,""\n",,0,2,16,\r\n,,,,,\r\nb,0,1,3,32,',
            '\ufeff"id",offset,lower,upper,size,\r\n"a,""\n",32,0,2,16,\r\n,,,,,\r\nb,0,1,3,32,',
        ),
        (
            "id\tlower\tend\tsize\t\t\na\t0\t0\t8\t\t\n",
            "id\tlower\tend\tsize\toffset\t\na\t0\t0\t8\t0\t\n",
        ),
    ],
)
def test_a_file_as_its_own_output_only_gains_the_offsets(before, after, tmp_path):
    path = tmp_path / "own.csv"
    path.write_bytes(before.encode())
    assert run("solve", path, "-o", path).code == 0
    assert path.read_bytes().decode() == after


def test_arrays_are_never_taken_as_half_open_against_the_users_word():
    problem = memplan.Problem.from_arrays(lower=[0, 1], upper=[1, 2], size=[8, 8])
    with pytest.raises(MemplanError, match="add 1 to an inclusive upper"):
        memplan.solve(problem, upper="inclusive")


def test_a_row_of_totals_is_named_before_the_faults_that_it_causes(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text(
        "id,lower,upper,size,align,offset\na,0,2,8,4,4\nb,1,3,8,8,16\nTotal,1,5,16,12,20\n"
    )
    with pytest.raises(MemplanError, match="holds the totals"):
        memplan.load(path)
