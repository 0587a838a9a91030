"""Reads a CUDA memory snapshot, from `torch.cuda.memory._dump_snapshot`, as a problem.

`segments` is the allocator's state at the end, and `device_traces` the events that led there.
"""

from __future__ import annotations

import io
import pickle
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from memplan.core.checked import checked
from memplan.core.errors import MemplanError
from memplan.core.fields import Count, Size
from memplan.core.options import Options
from memplan.core.problem import Ints, Problem, Recording, check_problem, make_problem
from memplan.core.units import quote
from memplan.io.signatures import kind_of_file

_BLOCK = 512  # PyTorch's allocator rounds every request up to a multiple of this
_RESERVES = {
    "segment_alloc": True,
    "segment_map": True,
    "segment_free": False,
    "segment_unmap": False,
}

_PYTHON = re.compile(r"\.pyc?$|^<")
_LIBRARY = re.compile(r"/(site-packages|dist-packages|lib/python3[\d.]*)/")
_TORCH = re.compile(r"(^|-packages/|pytorch/)torch/")
_BACKWARD = re.compile(r"torch::autograd::(?:generated::)?(\w+Backward\d*|AccumulateGrad)::apply")


@dataclass
class _Event:
    action: str
    addr: Count = 0
    size: Size = 0
    stream: Any = 0
    frames: Any = None


@dataclass
class _Block:
    size: Size
    state: str
    requested_size: Size | None = None
    frames: Any = None


@dataclass
class _Segment:
    address: Count
    total_size: Size
    blocks: list[_Block]
    device: Count = 0


@dataclass
class _Snapshot:
    segments: list[_Segment]
    device_traces: Sequence[list[_Event]] = ()


@dataclass
class _Allocation:
    """One buffer. Event i of the record is step i + 1, and step 0 is the time before it."""

    address: int
    size: int
    frames: Any
    lower: int = 0
    upper: int = 0

    def __post_init__(self) -> None:
        self.size += -self.size % _BLOCK


def read_snapshot(data: bytes, place: str, options: Options) -> Problem:
    """Read the allocations of one device. Nothing in the pickle is imported or called."""
    snapshot = _unpickled(data, place)
    device = _device(snapshot, options.device, place)
    segments = [each for each in snapshot.segments if each.device == device]
    events = snapshot.device_traces[device] if device < len(snapshot.device_traces) else []
    allocations, ends_early = _allocations(events, segments)
    ids = list(_ids(allocations))
    lower, upper, size = (
        np.array([getattr(each, name) for each in allocations], np.int64)
        for name in ("lower", "upper", "size")
    )
    change = np.zeros(len(events) + 3, np.int64)
    np.add.at(change, lower, size)
    np.subtract.at(change, upper, size)
    # A record that ends early may not show each segment that its allocations lay in.
    reserved = max(_most_reserved(events, segments), int(change.cumsum().max()))
    lines = zip(ids, _source_lines(allocations), strict=True)
    recording = Recording(
        "pytorch",
        reserved,
        {name: line for name, line in lines if line},
        tuple(_notes(events, size[lower == 0], ends_early)),
    )
    problem = make_problem(ids, lower, upper, size, alignment=_BLOCK, recording=recording)
    check_problem(problem, place)
    return problem


class _PlainUnpickler(pickle.Unpickler):
    """Builds only dicts, lists, numbers and text. A pickle can call only what it finds by name."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(
            f"it asks for {quote(f'{module}.{name}')}, and memplan runs no code from a pickle"
        )


def _unpickled(data: bytes, place: str) -> _Snapshot:
    refusal = f"{place}: not a snapshot from torch.cuda.memory._dump_snapshot"
    try:
        content = _PlainUnpickler(io.BytesIO(data)).load()
    except Exception as error:  # a damaged pickle can raise almost anything
        kind = kind_of_file(data)
        cause = f"it is {kind}" if kind else str(error)[:300] or "it is damaged"
        if isinstance(error, EOFError) or "truncated" in cause:
            cause = "the file is cut off"
        raise MemplanError("Format", f"{refusal}: {cause}") from None
    if not isinstance(content, dict) or "segments" not in content:
        raise MemplanError("Format", f"{refusal}: it has no 'segments'")
    return checked(_Snapshot, content, place)


def _device(snapshot: _Snapshot, chosen: int | None, place: str) -> int:
    traced = {number for number, events in enumerate(snapshot.device_traces) if events}
    used = sorted(traced | {each.device for each in snapshot.segments})
    listed = ", ".join(map(str, used))
    if not used:
        raise MemplanError("BufferCount", f"{place}: the snapshot shows no CUDA memory in use")
    if chosen is None and len(used) > 1:
        fault = f"the snapshot has the devices {listed}; choose one with --device N"
        raise MemplanError("Option", f"{place}: {fault}")
    if chosen is not None and chosen not in used:
        raise MemplanError(
            "Option", f"{place}: --device is {chosen}, but the snapshot has {listed}"
        )
    return used[0] if chosen is None else chosen


def _allocations(events: list[_Event], segments: list[_Segment]) -> tuple[list[_Allocation], bool]:
    """List the buffers by their start, and tell whether events are missing at the record's end."""
    found: list[_Allocation] = []
    live: dict[int, _Allocation] = {}
    for step, event in enumerate(events, 1):
        if event.action == "alloc":
            if unfreed := live.get(event.addr):
                unfreed.upper = step
            live[event.addr] = _Allocation(event.addr, event.size, event.frames, lower=step)
            found.append(live[event.addr])
        elif event.action in ("free_requested", "free_completed"):
            if event.addr not in live:  # it was made before the record began
                live[event.addr] = _Allocation(event.addr, event.size, None)
                found.append(live[event.addr])
            if event.action == "free_completed":  # until now, another stream may have used it
                live.pop(event.addr).upper = step

    end = len(events) + 1  # the step of the snapshot itself
    unseen = []
    for block in _final_blocks(segments):
        block.upper = end + 1
        if (known := live.get(block.address)) and known.size == block.size:
            known.upper, known.frames = block.upper, known.frames or block.frames
            del live[block.address]
        else:
            unseen.append(block)
    for freed_later in live.values():
        freed_later.upper = end
    # A block cannot have been there all along if a recorded one used its bytes.
    made_later = _overlapping(unseen, found)
    for block in made_later:
        block.lower = end
    return sorted(found + unseen, key=lambda each: each.lower), bool(live or made_later)


def _final_blocks(segments: list[_Segment]) -> Iterator[_Allocation]:
    for segment in segments:
        address = segment.address
        for block in segment.blocks:
            if block.state != "inactive":
                yield _Allocation(address, block.requested_size or block.size, block.frames)
            address += block.size


def _overlapping(blocks: list[_Allocation], others: list[_Allocation]) -> list[_Allocation]:
    starts = np.sort([each.address for each in others])
    ends = np.sort([each.address + each.size for each in others])
    return [
        each
        for each in blocks
        if starts.searchsorted(each.address + each.size) > ends.searchsorted(each.address, "right")
    ]


def _most_reserved(events: list[_Event], segments: list[_Segment]) -> int:
    """Undo the events from the final state to find the first one, then play them forwards."""
    changes = [
        (each.addr, each.addr + each.size, _RESERVES[each.action])
        for each in events
        if each.action in _RESERVES
    ]
    final = [(each.address, each.address + each.total_size, True) for each in segments]
    edges = np.unique(np.array([each[:2] for each in changes + final], np.int64))
    widths = np.diff(edges)
    held = np.zeros(len(widths), bool)

    def mark(start: int, end: int, reserved: bool) -> int:
        """Set a range of addresses, and return by how many bytes the total grows."""
        span = slice(*edges.searchsorted([start, end]))
        changed = int(widths[span][held[span] != reserved].sum())
        held[span] = reserved
        return changed if reserved else -changed

    last = sum(mark(*each) for each in final)
    first = last + sum(mark(start, end, not reserved) for start, end, reserved in changes[::-1])
    return max(last, int(np.cumsum([first, *(mark(*each) for each in changes)]).max()))


def _ids(allocations: list[_Allocation]) -> Iterator[str]:
    """Name each buffer by its address and by how many had that address before."""
    uses: Counter[int] = Counter()
    for each in allocations:
        yield f"b{each.address:x}_{uses[each.address]}"
        uses[each.address] += 1


def _source_lines(allocations: list[_Allocation]) -> Iterator[str | None]:
    """Name the line behind each buffer: its innermost telling frame, or else any Python one."""
    known: dict[int, tuple[str | None, bool]] = {}  # stacks share their frames, so by id()
    for allocation in allocations:
        line = None
        for frame in allocation.frames if isinstance(allocation.frames, list) else ():
            if id(frame) not in known:
                known[id(frame)] = _described(frame)
            text, telling = known[id(frame)]
            if telling:
                line = text
                break
            line = line or text
        yield line


def _described(frame: Any) -> tuple[str | None, bool]:
    """Put a frame in words. It is telling in the user's own code, or in any model's `forward`."""
    match frame:
        case {"filename": str(path), "line": int(line), "name": str(name)}:
            path = path.replace("\\", "/")
            if _PYTHON.search(path):
                own = not _TORCH.search(path) and (name == "forward" or not _LIBRARY.search(path))
                return f"{'/'.join(path.split('/')[-2:])}:{line} in {name}", own
            if node := _BACKWARD.match(name):  # autograd's threads have no Python frames
                return f"the backward pass, in {node[1]}", True
            if name.startswith("torch::autograd::Engine::"):
                return "the backward pass", True
    return None, False


def _notes(events: list[_Event], earlier: Ints, ends_early: bool) -> Iterator[str]:
    if not events:
        yield (
            "The snapshot has no history, so this is only what was live when it was taken."
            " Call torch.cuda.memory._record_memory_history() before the work to be measured."
        )
    elif len(earlier):
        yield (
            f"Buffers from before the record began: {len(earlier):,}, with {earlier.sum():,} bytes."
            " They count from step 0."
        )
    if ends_early:
        yield "The record ends before the snapshot was taken. What happened in between is unknown."
    if len(streams := {str(each.stream) for each in events if each.action == "alloc"}) > 1:
        yield (
            f"The buffers are on {len(streams)} streams. The plan shares bytes among them,"
            " so the streams must keep to the recorded order."
        )
    if failed := [each.size for each in events if each.action == "oom"]:
        yield f"The program ran out of memory. Its request for {failed[-1]:,} bytes is not counted."
