import random
import warnings

import pytest

from memplan import Bank, MemplanError, MemplanWarning
from memplan.core import limits
from memplan.core.problem import ARENA, NONE
from tests.io.reading import cells, read, refused, rows

HEADER = "id,lower,upper,size\n"
CLEAN = HEADER + "a,0,2,4096\nβ 層,1,3,8\n"
ROWS = [("a", 0, 2, 4096), ("β 層", 1, 3, 8)]

EVERYDAY = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "quotes": '"id","lower","upper","size"\n"a","0","2","4096"\n"β 層","1","3","8"\n',
    "spaces": CLEAN.replace(",", " , "),
    "header case": CLEAN.replace(HEADER, "Buffer ID,LOWER, Upper ,Size\n"),
    "commented header": "# " + CLEAN,
    "title": 'Lifetimes, "rev 2; size\n\n' + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing commas below the header": HEADER + "a,0,2,4096,\nβ 層,1,3,8,\n",
    "index column": ",id,lower,upper,size\n0,a,0,2,4096\n1,β 層,1,3,8\n",
    "decimal zero": CLEAN.replace("4096", "4096.0"),
    "decimal comma": CLEAN.replace(",", ";").replace("4096", "4096,00"),
    "all digits in scientific notation": CLEAN.replace("4096", "4.096000e+03"),
    "hexadecimal": CLEAN.replace("4096", "0x1000"),
    "other order and names": "size,end,buffer,begin\n4096,1,a,0\n8,2,β 層,1\n",
    "empty optional cells": "id,lower,upper,size,offset,gaps\na,0,2,4096,,\nβ 層,1,3,8,,\n",
}


@pytest.mark.parametrize("variant", EVERYDAY)
def test_everyday_files_read_as_the_clean_one(tmp_path, variant):
    problem = read(tmp_path, EVERYDAY[variant])
    assert rows(problem) == ROWS
    assert problem.banks[0] is ARENA


@pytest.mark.parametrize("name", ["IN.CSV", "my lifetimes.tsv", "in.txt", "in"])
def test_file_names(tmp_path, name):
    assert rows(read(tmp_path, CLEAN, name)) == ROWS


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ('"1,024"', "ambiguous"),
        ("1.024", "ambiguous"),
        ("1.000", "ambiguous"),
        ("1 024", "ambiguous"),
        ("1.05E+06", "rounded"),
        ("4.5", "not a whole number"),
        ("TRUE", "not a whole number"),
        ("1_0", "not a whole number"),
        ("٤", "not a whole number"),
        ("", "empty"),
        ("-4", "from 0 to 2^50"),
        (str(2**50 + 1), "from 0 to 2^50"),
        (str(2**64), "from 0 to 2^50"),
        (str(2**64 + 8), "from 0 to 2^50"),
        pytest.param("9" * 5000, "too long", id="5000 digits"),
    ],
)
def test_a_doubtful_cell_is_named(tmp_path, cell, cause):
    error = refused(read, tmp_path, f"Title\n{HEADER}a,0,2,4\n\nb,0,2,{cell}\n")
    assert error.startswith("BufferSize: ")
    assert "in.csv: row 5, column size (id 'b')" in error
    assert cause in error


@pytest.mark.parametrize(
    ("text", "code", "cause"),
    [
        (HEADER + "a,0,2\n", "Schema", "row 2 (id 'a'): the header has 4 columns"),
        (HEADER + "a,0,2,1,024\n", "Schema", "thousands separator"),
        ("id,lower,upper,size,,\na,0,2,1,024,\n", "Schema", "thousands separator"),
        (HEADER + "a,0,2\nb,0,2,4,4\n", "Schema", "row 2"),
        (HEADER + 'a,0,2,4\n"b,0,2,4\n', "Syntax", "row 3: a quote is never closed"),
        (HEADER + "a,3,2,4\n", "Lifetime", "ends at 2, before it starts at 3"),
        ("id,start,end,size\na,3,2,4\n", "Lifetime", "column end"),
        (HEADER + f"a,0,{2**62 + 1},4\n", "Lifetime", "2^62"),
        (HEADER + "a,0,2,4\na ,0,2,4\n", "BufferId", "row 3 (id 'a'): the id is used twice, first"),
        (HEADER + ",0,2,4\n", "BufferId", "empty"),
        (HEADER + "x" * 1025 + ",0,2,4\n", "BufferId", "1,024 characters"),
        (CLEAN + "Total,1,5,4104\n", "Schema", "row 4 (id 'Total'): this row holds the totals"),
        ("a,0,2,4\n", "Schema", "no header row"),
        ("a,0,2,4\n" + HEADER + "b,0,2,4\n", "Schema", "row 1 is above the header"),
        ("id,lower,upper,sise\na,0,2,4\n", "Schema", "no column size; is it 'sise'?"),
        ("id,lower,upper,end,size\na,0,2,1,4\n", "Schema", "'upper' and 'end' both"),
        ("id,lower,upper,size,alignment\na,0,2,4,0\n", "Alignment", "from 1 to 2^30"),
        ("id,lower,upper,size,offset\na,0,2,4,-1\n", "FixedOffset", "from 0"),
        ("id,lower,upper,size,offset,alignment\na,0,2,4,4,8\n", "FixedOffset", "row 2 (id 'a')"),
        (HEADER + "," * 30_000 * 3, "Schema", "20,000 columns"),
        (" \n\n", "Schema", "empty"),
        (CLEAN.encode("utf-16"), "Encoding", "UTF-8"),
        ((HEADER + "é,0,2,4\n").encode("cp1252"), "Encoding", "line 2"),
    ],
    ids=lambda value: repr(value)[-24:],
)
def test_bad_files(tmp_path, text, code, cause):
    error = refused(read, tmp_path, text)
    assert error.startswith(f"{code}: ")
    assert cause in error


def test_a_long_file_reads_the_same_whichever_blocks_are_untidy(tmp_path):
    rng = random.Random(0)
    expected, text = [], HEADER
    for row in range(20_000):
        untidy = row // 2500 % 2 and rng.random() < 0.3
        name = f"b,\r\n{row}" if untidy else f"b{row}"
        expected.append((name, row, row + 3, rng.randrange(2**40)))
        text += f'\r\n"{name}"' if untidy else name
        text += f",{row},{row + 3},{expected[-1][3]}\r\n"
    assert rows(read(tmp_path, text)) == expected
    number = 2 + len(expected) + sum("," in name for name, *_ in expected)
    assert f"row {number}, column size" in refused(read, tmp_path, text + "z,0,1,x\r\n")


def test_a_buffer_that_only_resembles_totals_is_kept(tmp_path):
    with pytest.warns(MemplanWarning, match="looks like totals"):
        assert len(read(tmp_path, CLEAN + "sum,2,4,4104\n")) == 3


def test_too_many_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ITEMS", 1)
    assert refused(read, tmp_path, CLEAN).startswith("BufferCount")


def test_the_sum_of_sizes_is_limited_without_overflow(tmp_path):
    lines = [f"{row},0,1,{2**50}\n" for row in range(2**14)]
    assert len(read(tmp_path, HEADER + "".join(lines[:2048]))) == 2048
    for count in (2049, 2**14):
        assert "2^61" in refused(read, tmp_path, HEADER + "".join(lines[:count]))


def test_optional_columns(tmp_path):
    text = "id,lower,upper,size,alignment,offset,hint\na,0,2,4,8,16,-1\nb,0,2,4,,,32\n"
    problem = read(tmp_path, text)
    assert problem.alignment.tolist() == [8, 1]
    assert problem.fixed_offset.tolist() == [16, NONE]
    assert problem.hint_offset.tolist() == [NONE, 32]


BANKED = "id,lower,upper,size,offset,bank\na,0,2,4,0,sram\nb,0,2,4,0,tcm\nc,0,2,4,,\n"


def test_banks_come_from_the_rows_or_from_the_options(tmp_path):
    problem = read(tmp_path, BANKED)
    assert problem.banks == (Bank("sram"), Bank("tcm"))
    assert problem.fixed_bank.tolist() == [0, 1, NONE]
    problem = read(tmp_path, BANKED, bank={"tcm": 8, "sram": 16})
    assert problem.banks == (Bank("tcm", 8), Bank("sram", 16))
    assert problem.fixed_bank.tolist() == [1, 0, NONE]
    error = refused(read, tmp_path, BANKED, bank={"tcm": 8, "SRAM": 16})
    assert "row 2 (id 'a'): its bank 'sram' is not among those given; did you mean 'SRAM'" in error


def test_an_offset_needs_its_bank_when_there_are_several(tmp_path):
    assert "needs a fixed bank" in refused(read, tmp_path, BANKED + "d,0,2,4,8,\n")


@pytest.mark.parametrize(
    ("upper", "gaps", "taken"),
    [
        ("upper", "1-2", {0: "01", 2: "01", 3: "01"}),
        ("upper", "3-4 0-1", {1: "01", 2: "01"}),
        ("upper", "1-2@1:2  2-3@0:1", {0: "01", 1: "1", 2: "0", 3: "01"}),
        ("upper", "0-4", {}),
        ("upper", "2-2", {0: "01", 1: "01", 2: "01", 3: "01"}),
        ("end", "1-2", {0: "01", 3: "01", 4: "01"}),
    ],
)
def test_gaps(tmp_path, upper, gaps, taken):
    problem = read(tmp_path, f"id,lower,{upper},size,gaps\nz,0,0,0,\na,0,4,2,{gaps}\n")
    assert cells(problem) == {("a", step, int(byte)) for step in taken for byte in taken[step]}


@pytest.mark.parametrize(
    ("gaps", "cause"),
    [
        ("3-Jun", "not a gap"),
        ("3-2", "ends before"),
        ("0-2", "outside"),
        ("2-11", "outside"),
        ("2-5 4-6", "overlaps"),
        ("2-5@0:9", "beyond"),
    ],
)
def test_bad_gaps(tmp_path, gaps, cause):
    error = refused(read, tmp_path, f"id,lower,upper,size,gaps\na,1,10,8,{gaps}\n")
    assert "row 2, column gaps (id 'a')" in error
    assert cause in error


@pytest.mark.parametrize(
    ("column", "meant"),
    [("alignmnet", "alignment"), ("Offset (B)", "offset"), ("gap", "gaps")],
)
def test_a_misspelt_column_is_refused(tmp_path, column, meant):
    with pytest.raises(MemplanError, match=f"name it '{meant}'"):
        read(tmp_path, f"id,lower,upper,size,{column}\na,0,2,4,8\n")


def test_other_extra_columns_are_not(tmp_path):
    with warnings.catch_warnings(action="error"):
        assert len(read(tmp_path, "id,lower,upper,size,name,op,layer size\na,0,2,4,x,y,z\n")) == 1
