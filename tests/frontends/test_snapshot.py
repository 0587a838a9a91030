"""CUDA memory snapshots, which are read with no PyTorch. Its programs are tested in pytorch/."""

import os
import pickle
import random
import zipfile

import pytest

import memplan
from tests.cli.run import run
from tests.frontends.snapshots import MIB, Allocator, dump, frame
from tests.io.reading import refused

TORCH = "/venv/lib/python3.12/site-packages/torch"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "memory.pickle"


def busy(seed, **kind):
    dice, allocator = random.Random(seed), Allocator(**kind)
    for _ in range(60):
        action = dice.choice(["alloc"] * 5 + ["free"] * 4 + ["request_free", "empty_cache"])
        if action == "alloc":
            allocator.alloc(dice.randint(1, 5 * MIB), stream=dice.randrange(2))
        elif action == "empty_cache":
            allocator.empty_cache()
        elif allocator.blocks:
            getattr(allocator, action)(dice.choice(list(allocator.blocks)))
    return allocator


def live_bytes(problem, steps):
    return [problem.size[(problem.lower <= at) & (at < problem.upper)].sum() for at in range(steps)]


@pytest.mark.parametrize("expandable", [False, True])
@pytest.mark.parametrize("start", [0, 1, 30, 70, 1000])
def test_each_step_has_the_allocators_live_bytes_however_late_the_record_starts(
    path, start, expandable
):
    for seed in range(5):
        allocator = busy(seed, expandable=expandable)
        first = min(start, len(allocator.events))
        problem = memplan.load(dump(path, allocator, kept=slice(first, None)))
        assert live_bytes(problem, len(allocator.live) - first) == allocator.live[first:]
        assert problem.recording.reserved == max(allocator.reserved[first:])


def test_a_record_that_ends_early_does_not_count_later_buffers_from_the_start(path):
    allocator = Allocator()
    allocator.free(allocator.alloc(2 * MIB))
    unfreed = allocator.alloc(2 * MIB)
    recorded = len(allocator.events)
    allocator.free(unfreed)
    allocator.alloc(MIB)
    result = memplan.solve(dump(path, allocator, kept=slice(recorded)))
    assert (result.peak, len(result.plan)) == (2 * MIB, 3)
    assert "ends before the snapshot" in result.notes[0]


def test_a_buffer_that_another_stream_still_uses_keeps_its_bytes(path):
    allocator = Allocator()
    shared = allocator.alloc(1000)
    allocator.request_free(shared)
    allocator.alloc(1, stream=7)
    allocator.free(shared)
    result = memplan.solve(dump(path, allocator))
    assert (result.status, result.peak) == ("optimal", 1024 + 512)
    assert "2 streams" in result.notes[0]


def test_a_device_is_chosen_among_several_and_the_plan_remembers_it(path, tmp_path):
    first, third, plan = Allocator(0), Allocator(2), tmp_path / "plan.json"
    first.alloc(512)
    third.alloc(4096)
    assert memplan.solve(dump(path, third)).peak == 4096
    dump(path, first, third)
    assert "devices 0, 2; choose one with --device" in refused(memplan.solve, path)
    assert "the snapshot has 0, 2" in refused(memplan.solve, path, device=1)
    assert run("solve", path, "--device", 2, "-o", plan, "--json").json["peak"] == 4096
    assert run("verify", path, plan).code == 0


def test_a_snapshot_with_no_history_or_a_failed_request_says_so(path):
    allocator = Allocator()
    allocator.alloc(512)
    assert "_record_memory_history" in memplan.solve(dump(path, allocator, kept=slice(0))).notes[0]
    allocator.events.append({"action": "oom", "size": 2**40, "device_free": 0, "stream": 0})
    result = memplan.solve(dump(path, allocator))
    assert result.peak == 512
    assert "ran out of memory" in result.notes[0]


@pytest.mark.parametrize(
    ("frames", "line"),
    [
        (
            [
                frame("??", name="at::empty"),
                frame(f"{TORCH}/nn/modules/linear.py", 9),
                frame("/venv/site-packages/einops/einops.py", 5, "einsum"),
                frame("/work/net/model.py", 42, "attend"),
            ],
            "net/model.py:42 in attend",
        ),
        (
            [frame("C:\\site-packages\\models\\llama.py", 7), frame("train.py", 1, "main")],
            "models/llama.py:7 in forward",
        ),
        ([frame(f"{TORCH}/optim/adam.py", 3, "step")], "optim/adam.py:3 in step"),
        (
            [frame("??", name="torch::autograd::generated::BmmBackward0::apply(std::vector)")],
            "the backward pass, in BmmBackward0",
        ),
        ([{"filename": None}, 3], None),
    ],
)
def test_a_buffer_has_the_line_that_its_author_would_look_for(path, frames, line):
    allocator = Allocator()
    allocator.alloc(512, *frames)
    for kept in (slice(None), slice(0)):
        problem = memplan.load(dump(path, allocator, kept=kept))
        assert problem.recording.lines.get(problem.ids[0]) == line


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_no_code_in_a_pickle_runs(path, tmp_path, protocol):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    path.write_bytes(pickle.dumps({"segments": [MakesFolder()]}, protocol))
    assert "memplan runs no code from a pickle" in refused(memplan.load, path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps({"segments": [], "device_traces": [[]]})[:-9], "cut off"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (pickle.dumps([1, 2]), "no 'segments'"),
        (pickle.dumps({"segments": []}), "no CUDA memory"),
        (pickle.dumps({"segments": [{"address": 0}]}), "segments[0]: the key 'total_size'"),
        (
            pickle.dumps({"segments": [], "device_traces": [[{"action": "alloc", "size": -1}]]}),
            "device_traces[0][0].size",
        ),
    ],
)
def test_a_file_that_is_no_snapshot_is_refused_with_the_cause(path, content, cause):
    path.write_bytes(content)
    assert cause in refused(memplan.load, path)


def test_a_saved_program_gets_the_two_lines_that_plan_it(tmp_path):
    with zipfile.ZipFile(tmp_path / "net.pt2", "w") as archive:
        archive.writestr("net/archive_format", "pt2")
    refusal = run("solve", tmp_path / "net.pt2")
    assert refusal.code == 2
    assert "program = torch.export.load(" in refusal.err
    assert "memplan.solve(program)" in refusal.err
