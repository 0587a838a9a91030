import json
from pathlib import Path

import flatbuffers
import pytest

from models import make_gestures
from tests.cli.run import run as memplan
from tests.tflite.model.runtime import run, unpack

MODEL = Path(make_gestures.__file__).with_name("gestures.tflite")


def repacked(model):
    """Versions of FlatBuffers lay the same contents out differently."""
    builder = flatbuffers.Builder()
    builder.Finish(unpack(model).Pack(builder))
    return bytes(builder.Output())


def test_the_example_is_what_its_script_makes():
    assert repacked(MODEL.read_bytes()) == repacked(make_gestures.model())


@pytest.mark.parametrize(
    ("flags", "head"),
    [
        ([], 61_440),
        (["--in-place"], 53_248),
        (["--reorder"], 52_224),
        (["--in-place", "--reorder"], 44_032),
    ],
)
def test_the_example_from_the_command_line(tmp_path, flags, head):
    planned, plan, exported = (tmp_path / name for name in ("a.tflite", "a.json", "b.tflite"))
    solved = memplan("solve", MODEL, *flags, "--workers", "1", "-o", planned, "-o", plan)
    assert solved.code == 0
    assert f"73,728 bytes with its own planner, {head:,} with this plan" in solved.out
    assert json.loads(plan.read_text())["peak"] == head

    before, after = run(MODEL.read_bytes()), run(planned.read_bytes())
    assert (before.head, after.head) == (73_728, head)
    assert after.outputs == before.outputs
    assert len(set(before.outputs)) == len(before.outputs)  # the outputs depend on the input

    assert memplan("export", MODEL, plan, "-o", exported).code == 0
    assert exported.read_bytes() == planned.read_bytes()
