import io
import random
import struct
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import tflite

from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.options import Options
from memplan.stored_plans import as_plan
from models.tflite_builder import Subgraph, _Writer, build
from tests.tflite.model.random_models import ints, random_model
from tests.tflite.model.runtime import interpreter, offline_plan, plan, read, run, unpack, write


def fork(**rest):
    graph = Subgraph()
    x = graph.input("x", [16])
    a = graph.apply("NEG", [x], "a")
    b = graph.apply("MUL", [x, graph.constant("c", np.arange(16, dtype=np.float32))], "b")
    graph.outputs = [graph.apply("ADD", [a, b], "y")]
    return build(graph, **rest)


def foreign(offsets, order=None):
    placements = [{"id": id, "bank": "arena", "offset": at} for id, at in offsets.items()]
    return as_plan({"schema": 1, "placements": placements, "order": order})


GOOD = {"x": 0, "a": 64, "b": 128, "y": 0}


def test_the_old_bytes_stay_whole_and_aligned():
    archive = io.BytesIO(fork(metadata={"other": b"kept"}))
    with zipfile.ZipFile(archive, "a") as labels:
        labels.writestr("labels.txt", "cat")
    model = archive.getvalue()
    _, planned = plan(model)
    assert planned.endswith(model)
    assert (len(planned) - len(model)) % 16 == 0
    assert zipfile.ZipFile(io.BytesIO(planned)).read("labels.txt") == b"cat"
    unpacked = unpack(planned)
    assert [each.name for each in unpacked.metadata] == [b"other", b"OfflineMemoryAllocation"]
    assert unpacked.buffers[unpacked.metadata[0].buffer].data.tobytes() == b"kept"
    assert unpacked.version == 3


def with_root(fields, appended=b""):
    """A model with more fields in its root, and with a buffer that is kept after the flatbuffer."""
    writer = _Writer()
    graph = Subgraph()
    graph.outputs = [graph.apply("NEG", [graph.input("x", [4])])]
    builder = writer.builder
    tables = {
        2: [writer.subgraph(graph)],
        1: [writer.operator_code("NEG")],
        4: [*writer.buffers, writer.table("Buffer", Offset=4096, Size=len(appended))],
    }
    offsets = {number: writer._stored(value) for number, value in (tables | fields).items()}
    builder.StartObject(12)
    for number, offset in offsets.items():
        builder.PrependUOffsetTRelativeSlot(number, offset, 0)
    builder.Finish(builder.EndObject(), b"TFL3")
    return bytes(builder.Output()).ljust(4096, b"\0") + appended


def test_fields_newer_than_the_bindings_and_appended_buffers_are_kept():
    _, planned = plan(with_root({3: "described", 8: "groups", 9: "buffers"}, b"far away"))
    root = tflite.Model.GetRootAs(planned)
    strings = [root._tab.String(root._tab.Pos + root._tab.Offset(4 + 2 * n)) for n in (3, 8, 9)]
    assert strings == [b"described", b"groups", b"buffers"]
    assert planned[root.Buffers(1).Offset() :] == b"far away"


def test_an_unknown_root_field_is_not_dropped():
    with pytest.raises(MemplanError, match="would be lost"):
        plan(with_root({10: "from the future"}))


@pytest.mark.parametrize("old", [struct.pack("<8i", 1, 1, 5, 0, 0, 0, 0, 0), b"short"])
def test_a_model_with_a_plan_is_planned_afresh(old):
    result, planned = plan(fork(metadata={"OfflineMemoryAllocation": old}))
    assert result.peak == 192
    assert offline_plan(planned) == offline_plan(plan(fork())[1])
    assert run(planned) == run(fork())
    assert plan(planned)[1] == planned


def test_operators_are_written_in_the_plans_order():
    order = ["MUL#0.1", "NEG#0.0", "ADD#0.2"]
    planned = write(read(fork()), foreign(GOOD, order), Options())
    assert list(read(planned).steps) == ["MUL#0.0", "NEG#0.1", "ADD#0.2"]
    assert run(planned) == run(fork())


@pytest.mark.parametrize(
    ("offsets", "order", "cause"),
    [
        (GOOD | {"b": 96}, None, "overwrites"),
        (GOOD | {"y": 64}, None, "overwrites"),
        (GOOD | {"y": -16}, None, "outside any memory"),
        (GOOD | {"y": 2**40}, None, "has room for 2,147,483,647"),
        ({"x": 0, "a": 64, "b": 128}, None, "'y' has no placement"),
        (GOOD | {"stranger": 0}, None, "'stranger'"),
        (GOOD | {"c": 192}, None, "'c'"),
        (GOOD, ["ADD#0.2", "NEG#0.0", "MUL#0.1"], "before"),
        (GOOD, ["NEG#0.0", "MUL#0.1"], "missing"),
    ],
)
def test_a_wrong_plan_is_refused(offsets, order, cause):
    with pytest.raises(MemplanError, match=cause):
        write(read(fork()), foreign(offsets, order), Options())


def test_a_misaligned_plan_is_refused():
    offsets = {"x": 4, "a": 68, "b": 4, "y": 4}
    with pytest.raises(MemplanError, match="not a multiple of 16"):
        write(read(fork()), foreign(offsets), Options(alignment=4, in_place=True))


def test_a_worse_plan_leaves_the_placement_to_the_runtime():
    wasteful = foreign(GOOD | {"y": 192}, ["MUL#0.1", "NEG#0.0", "ADD#0.2"])
    with pytest.warns(MemplanWarning, match="No gain.* 192 bytes, and this plan 256"):
        planned = write(read(fork()), wasteful, Options())
    assert offline_plan(planned)[1] == [-1] * 5
    assert planned.endswith(fork())
    assert run(planned) == run(fork())


def averaged():
    """MEAN asks for scratch after `x` has been read for the last time."""
    graph = Subgraph()
    a = graph.apply("NEG", [graph.input("x", [1, 8])], "a")
    options = "ReducerOptions", {"KeepDims": True}
    graph.outputs = [graph.apply("MEAN", [a, ints(graph, 1)], "y", options, shape=[1, 1])]
    return build(graph)


FAR_SCRATCH = {"MEAN#0.1:scratch0": 1024, "MEAN#0.1:scratch1": 2048}  # the runtime ignores these


def test_a_plan_that_scratch_makes_worse_is_not_written():
    blind = foreign({"x": 0, "a": 48, "y": 0} | FAR_SCRATCH)
    with pytest.warns(MemplanWarning, match="80 bytes, and this plan 96"):
        write(read(averaged()), replace(blind, offset=np.array([0, 64, 0, 1024, 2048])), Options())
    assert offline_plan(write(read(averaged()), blind, Options()))[1] == [0, 48, -1, 0]


@pytest.mark.parametrize("flags", [{"keep_inputs": True}, {"constraints": {"x": {"retain": True}}}])
def test_the_runtimes_scratch_does_not_overwrite_a_kept_input(flags):
    with pytest.warns(MemplanWarning, match="price of the options"):
        result, planned = plan(averaged(), **flags)
    assert (result.status, result.peak) == ("optimal", 112)
    assert run(planned).head == 112
    # Only a second run on what the first left behind shows whether the input survived.
    loaded = interpreter(planned)
    loaded.set_input(np.arange(8, dtype=np.float32).reshape(1, 8), 0)
    for _ in range(2):
        loaded.invoke()
        assert loaded.get_output(0) == -3.5


def test_a_foreign_plan_whose_kept_input_would_be_lost_gets_a_keeper():
    offsets = foreign({"x": 0, "a": 32, "y": 64} | FAR_SCRATCH)
    with pytest.warns(MemplanWarning, match="price of the options"):
        planned = write(read(averaged()), offsets, Options(keep_inputs=True))
    assert list(read(planned).steps) == ["NEG#0.0", "MEAN#0.1", "RESHAPE#0.2"]
    assert offline_plan(planned)[1] == [0, 32, -1, 64, 0]


def test_pins_and_alignment_reach_the_file():
    flags = {"alignment": 128, "constraints": {"x": {"fixed_offset": 512}}}
    with pytest.warns(MemplanWarning, match="price of the options"):
        _, planned = plan(fork(), **flags)
    offsets = offline_plan(planned)[1]
    assert offsets[0] == 512
    assert all(offset % 128 == 0 for offset in offsets if offset != -1)


def test_a_plan_with_weights_is_solved_but_not_written():
    with pytest.raises(MemplanError, match="--weights"):
        plan(fork(), weights="arena")


def test_an_edited_graph_is_not_written():
    graph = read(fork())
    graph.add_tensor("more", bytes=16, source=True)
    with pytest.raises(MemplanError, match="not edited"):
        write(graph, foreign(GOOD), Options())


def test_the_notes_compare_the_head_and_the_whole_arena():
    notes = " ".join(plan(fork())[0].notes)
    for words in ("192 bytes with its own planner", "no gain", "whole arena on every chip"):
        assert words in notes


@pytest.mark.parametrize("seed", range(10, 35))
def test_the_peak_is_the_head_that_the_runtime_reaches_with_much_scratch(seed):
    model, chance = random_model(seed), random.Random(seed)
    scratch = {
        id: [16 * chance.randint(1, 6) for _ in range(chance.randint(0, 4))]
        for id in read(model).steps
        if "#" in id and ":" not in id
    }
    solver = "greedy" if seed % 3 == 0 else "auto"
    result, planned = plan(model, scratch=scratch, solver=solver, work_limit=50, target="host")
    heads = result.details["tflite_micro"]
    assert result.lower_bound <= result.peak == heads["head_after"] <= heads["head_before"]
    assert (result.status == "optimal") == (result.peak == result.lower_bound)
    assert run(planned).outputs == run(model).outputs
