"""Each kind of text file, spoilt in each common way, through the command line."""

import json

import pytest

from tests.cli.run import run

CSV = "id,lower,upper,size\na,0,2,77\nb,1,3,4\n"
BUFFERS = [{"id": "a", "bytes": 77}, {"id": "b", "bytes": 4}]
EVENTS = [
    {"step": step, "op": op, "buffer": name}
    for step, op in ((1, "begin"), (2, "end"))
    for name in "ab"
]
DOCUMENTS = {
    "problem": {"buffers": [each | {"first": 1, "last": 2} for each in BUFFERS]},
    "trace": {"buffers": BUFFERS, "events": EVENTS},
    "graph": {"tensors": BUFFERS, "steps": [{"id": "s", "outputs": ["a", "b"]}]},
}
SIZES = {"negative": "-1", "fractional": "1.5", "Boolean": "true", "2^64": str(2**64)}


def spoilt():
    for name, size in SIZES.items():
        yield f"{name}.csv", CSV.replace("77", size), "BufferSize"
    yield "empty.csv", "", "Empty"
    yield "cut-off.csv", CSV[:-4], "Schema"
    yield "backwards.csv", CSV.replace("1,3", "3,1"), "Lifetime"
    yield "doubled.csv", CSV.replace("b,", "a,"), "BufferId"
    yield "short.csv", CSV.replace(",77", ""), "Schema"
    yield "misspelt.csv", CSV.replace("size", "sise"), "Schema"
    yield "brackets.csv", "[" * 200_000, "Schema"
    yield "empty.json", "", "Empty"
    yield "brackets.json", "[" * 200_000, "Nesting"
    for kind, document in DOCUMENTS.items():
        text = json.dumps({"schema": 1} | document)
        for name, size in SIZES.items():
            yield f"{name} {kind}.json", text.replace("77", size), "BufferSize"
        doubled = "TensorId" if kind == "graph" else "BufferId"
        yield f"cut-off {kind}.json", text[:-9], "Syntax"
        yield f"doubled {kind}.json", text.replace('"id": "b"', '"id": "a"'), doubled
        yield f"key twice {kind}.json", text.replace("77", '77, "bytes": 8'), "Schema"
        yield f"misspelt {kind}.json", text.replace("bytes", "byts"), "Schema"
        yield f"later {kind}.json", text.replace('"schema": 1', '"schema": 2'), "Schema"
        if kind == "problem":
            yield "backwards.json", text.replace('"last": 2', '"last": 0'), "Lifetime"


def assert_refused(source, code):
    output = source.with_name("plan.json")
    output.write_text("older")
    ran = run("solve", source, "-o", output, "--json")
    assert (ran.code, ran.out, ran.error["code"]) == (2, "", code)
    assert source.name in ran.error["message"]
    assert output.read_text() == "older"


@pytest.mark.parametrize(
    ("name", "text", "code"), [pytest.param(*case, id=case[0]) for case in spoilt()]
)
def test_a_spoilt_file(tmp_path, name, text, code):
    (tmp_path / name).write_text(text)
    assert_refused(tmp_path / name, code)


@pytest.mark.parametrize("name", ["in.csv", "in.json", "in"])
def test_a_missing_file_and_a_folder(tmp_path, name):
    assert_refused(tmp_path / name, "Read")
    (tmp_path / name).mkdir()
    assert_refused(tmp_path / name, "Read")
