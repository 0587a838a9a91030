import json

import pytest

from memplan.io import json_limits
from memplan.io.text import parse_json, read_bytes
from tests.io.reading import refused


def test_a_byte_order_mark_and_any_script():
    assert parse_json('\ufeff{"層": 1}\r\n'.encode(), "f") == {"層": 1}


@pytest.mark.parametrize(
    ("data", "code", "cause"),
    [
        (b'{"a": {"b": 1,\n "b": 1}}', "Schema", '"b" at line 2'),
        (b'{"a": [1, 2', "Syntax", "the file ends"),
        (b'{"a": NaN}', "Syntax", """line 1 column 7, near '{"a": NaN}'"""),
        (b'{"a": 1,}', "Syntax", "trailing comma"),
        (b'{"a": "\\ud800"}', "Syntax", "line 1"),
        (b"{} {}", "Syntax", "trailing characters"),
        ("{}".encode("utf-16"), "Encoding", "UTF-8"),
    ],
)
def test_json_is_strict(data, code, cause):
    error = refused(parse_json, data, "f")
    assert error.startswith(f"{code}: f: ")
    assert cause in error


@pytest.mark.parametrize("block", [1, 7, 2**18])
def test_limits_count_only_what_is_outside_strings(monkeypatch, block):
    monkeypatch.setattr(json_limits, "BLOCK_BYTES", block)
    monkeypatch.setattr(json_limits, "MAX_ITEMS", 3)
    item = {"x": ['\\"[,' * 70, "\\", "", 1, 2]}
    document = {"banks": [item] * 3, "buffers": [item] * 3, "a": 1, "b": 2}
    assert parse_json(json.dumps(document).encode(), "f") == document
    document["buffers"].append(0)
    assert refused(parse_json, json.dumps(document).encode(), "f").startswith("BufferCount")
    assert parse_json(b"[" * 64 + b"]" * 64, "f")
    assert refused(parse_json, b"[" * 65 + b"]" * 65, "f").startswith("Nesting")


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "big.csv").open("wb") as sparse:
        sparse.truncate(2**30 + 1)
    assert "larger than 1 GiB" in refused(read_bytes, tmp_path / "big.csv")
