import pytest

from memplan.core.units import format_size, parse_size, quote
from tests.io.reading import refused


@pytest.mark.parametrize(
    "text", [4096, "4096", " 4096 ", "0x1000", "4KiB", "4 kib", "4096B", "4096.0", "0.00390625MiB"]
)
def test_sizes(text):
    assert parse_size(text) == 4096


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("4KB", "write 4KiB"),
        ("4M", "write 4MiB"),
        ("4,096", "ambiguous"),
        ("1.024KiB", "not a whole number of bytes"),
        ("1e6", "rounded"),
        ("-1", "from 0"),
        ("2PiB", "2^50"),
        (True, "not a whole number"),
    ],
)
def test_doubtful_sizes(text, cause):
    assert cause in refused(parse_size, text)


def test_format_size():
    sizes = [0, 96, 2**18, 1_515_472_556]
    assert list(map(format_size, sizes)) == ["0 B", "96 B", "256 KiB", "1.41 GiB"]


def test_quoted_values_are_short_and_plain():
    assert quote("a\n\x1b[2J") == r"'a\n\x1b[2J'"
    assert len(quote("x" * 5000)) < 120
    assert quote(10**5000) == "a huge number"
