import json

import numpy as np
import pytest

import memplan
from memplan import Bank
from memplan.core.problem import NONE
from tests.io.reading import cells, read, refused, rows

BUFFER = {"id": "a", "bytes": 4, "first": 1, "last": 2}
BANKS = [{"id": "tcm", "capacity": 16, "alignment": 4}, {"id": "sram", "weight": 3}]
PIECE = {"first": 1, "last": 1, "offset": 1, "bytes": 2}


def problem(**changes):
    return {"schema": 1, "banks": BANKS, "buffers": [BUFFER | {"id": "z"}, BUFFER | changes]}


def test_every_key():
    loaded = memplan.load(
        problem(alignment=3, banks=["tcm"], fixed_bank="tcm", fixed_offset=12, pieces=[PIECE])
    )
    assert rows(loaded) == [("z", 1, 3, 4), ("a", 1, 3, 4)]
    assert loaded.banks == (Bank("tcm", 16, alignment=4), Bank("sram", weight=3))
    assert loaded.alignment.tolist() == [1, 3]
    assert loaded.usable.tolist() == [0b11, 0b01]
    assert loaded.fixed_offset.tolist() == [NONE, 12]
    assert {cell for cell in cells(loaded) if cell[0] == "a"} == {("a", 1, 1), ("a", 1, 2)}


@pytest.mark.parametrize("size", [4, "4", 4.0, "4.0", np.int32(4)])
def test_ways_to_write_an_integer(size):
    assert memplan.load(problem(bytes=size)).size.tolist() == [4, 4]


def test_null_is_a_missing_key():
    nulls = dict.fromkeys(("alignment", "banks", "fixed_bank", "fixed_offset", "pieces"))
    loaded = memplan.load(
        {"schema": None, "banks": None, "events": None, "buffers": [BUFFER | nulls]}
    )
    assert (rows(loaded), loaded.pieces) == ([("a", 1, 3, 4)], None)


def test_no_pieces_take_nothing():
    assert {name for name, _, _ in cells(memplan.load(problem(pieces=[])))} == {"z"}


def test_all_64_banks_can_be_named():
    banks = [{"id": str(number)} for number in range(64)]
    loaded = memplan.load({"banks": banks, "buffers": [BUFFER | {"banks": ["63", "0", "0"]}]})
    assert loaded.usable.tolist() == [2**63 + 1]


@pytest.mark.parametrize(
    ("changes", "code", "cause"),
    [
        ({"bytes": -1}, "BufferSize", ".bytes (id 'a'): -1 must be from 0 to 2^50"),
        ({"bytes": 1.5}, "BufferSize", "1.5 is not a whole number"),
        ({"bytes": True}, "BufferSize", "true is not a whole number"),
        ({"bytes": None}, "BufferSize", "null is not a whole number"),
        ({"bytes": 2**64}, "BufferSize", "2^50"),
        ({"bytes": "1,024"}, "BufferSize", "ambiguous"),
        ({"last": 2.0**60}, "Lifetime", "rounded"),
        ({"last": 0}, "Lifetime", "last, 0, is before first, 1"),
        ({"first": -1}, "Lifetime", "from 0 to 2^62"),
        ({"id": "z"}, "BufferId", "used twice, first at buffers[0]"),
        ({"id": ""}, "BufferId", "empty"),
        ({"id": 7}, "BufferId", "text"),
        ({"alignment": 0}, "Alignment", "from 1 to 2^30"),
        ({"aligment": 4}, "Schema", "(id 'a'): unknown key 'aligment'; did you mean 'alignment'?"),
        ({"banks": []}, "AllowedBanks", "no bank is allowed"),
        ({"banks": "tcm"}, "AllowedBanks", "must be a list"),
        ({"banks": ["srm"]}, "AllowedBanks", "did you mean 'sram'?"),
        ({"banks": ["tcm"], "fixed_bank": "sram"}, "AllowedBanks", "not among"),
        ({"fixed_offset": 0}, "FixedOffset", "needs a fixed bank"),
        ({"fixed_offset": 2, "fixed_bank": "tcm"}, "FixedOffset", "alignment of bank 'tcm'"),
        ({"fixed_offset": 16, "banks": ["tcm"]}, "FixedOffset", "outside bank 'tcm'"),
        ({"pieces": [PIECE | {"last": 3}]}, "Lifetime", "pieces[0] is outside"),
        ({"pieces": [PIECE, PIECE | {"bytes": 4}]}, "BufferSize", "pieces[1] is outside"),
        ({"pieces": [PIECE | {"last": 0}]}, "Lifetime", "before"),
        ({"pieces": [PIECE | {"ofset": 0}]}, "Schema", "did you mean 'offset'?"),
    ],
)
def test_a_bad_buffer_is_named(changes, code, cause):
    error = refused(memplan.load, problem(**changes))
    assert error.startswith(f"{code}: input: buffers[1]")
    assert cause in error


@pytest.mark.parametrize(
    ("document", "code", "cause"),
    [
        ({"schema": 2, "buffers": [], "new": 1}, "Schema", "schema is 2"),
        ({"schema": True, "buffers": []}, "Schema", "schema is"),
        ({"bufers": []}, "Schema", "did you mean 'buffers'?"),
        ({"buffers": [], "bank": []}, "Schema", "did you mean 'banks'?"),
        ({"buffers": {}}, "Schema", "must be a list"),
        ({"buffers": [3]}, "Schema", "buffers[0]: 3 must be an object"),
        ({"buffers": [{"id": "a"}]}, "Schema", "(id 'a'): the key 'bytes' is missing"),
        ({"placements": []}, "Schema", "this is a plan"),
        ({"buffers": [], "banks": []}, "BankCount", "0 banks"),
        ({"buffers": [], "banks": [{"id": str(n)} for n in range(65)]}, "BankCount", "65"),
        ({"buffers": [], "banks": [{"id": "a"}] * 2}, "BankId", "twice"),
        ({"buffers": [], "banks": [{"id": "a", "capacity": -1}]}, "Capacity", "(id 'a')"),
        ({"buffers": [], "banks": [{"id": "a", "weight": 0}]}, "Weight", "from 1"),
    ],
)
def test_a_bad_document(document, code, cause):
    error = refused(memplan.load, document)
    assert error.startswith(f"{code}: ")
    assert cause in error


def test_a_fault_far_down_has_its_own_index():
    buffers = [BUFFER | {"id": str(row)} for row in range(9000)]
    buffers[8500]["bytes"] = -1
    assert "buffers[8500].bytes (id '8500')" in refused(memplan.load, {"buffers": buffers})


def test_the_callers_dict_is_left_alone():
    document = problem() | {"$schema": "problem.schema.json"}
    before = json.dumps(document)
    memplan.load(document)
    assert json.dumps(document) == before


def test_options_can_add_banks_and_loosen_pins(tmp_path):
    named = {"buffers": [BUFFER | {"banks": ["dram"]}]}
    assert read(tmp_path, named, "p.json", bank=["sram=8", "dram=8"]).usable.tolist() == [0b10]
    pinned = {"banks": BANKS[:1], "buffers": [BUFFER | {"fixed_offset": 16}]}
    assert read(tmp_path, pinned, "p.json", bank=["tcm=32", "dram=8"]).usable.tolist() == [0b01]
    assert len(read(tmp_path, pinned, "p.json", offsets="ignore")) == 1
