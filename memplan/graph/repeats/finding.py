"""Runs of steps that are equal in operator, attributes, sizes and inner wiring."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from memplan.core.collector import collector_paused
from memplan.graph import Graph
from memplan.graph.items import Step, Tensor
from memplan.graph.repeats.equal_runs import choose_runs, saving
from memplan.graph.repeats.step_codes import StepCodes

DEFAULT_MIN_LENGTH = 2


@dataclass(frozen=True)
class Occurrence:
    """One run of a repeat. The entries of `outputs` and of `inner` correspond across runs.

    `weights` are the constants that it reads. A tensor is an output of every run if any run's is
    needed after that run.
    """

    start: int
    steps: tuple[str, ...]
    inputs: tuple[str, ...]
    weights: tuple[str, ...]
    outputs: tuple[str, ...]
    inner: tuple[str, ...]


@dataclass(frozen=True)
class Repeat:
    """Equal runs of `length` steps.

    `value` is that of all the runs but one. `working_set` is the most bytes of one run's inner
    tensors that are live at once.
    """

    length: int
    starts: tuple[int, ...]
    value: float
    working_set: int
    instances: tuple[Occurrence, ...]


@collector_paused()
def find_repeats(
    graph: Graph, order: Sequence[str] | None = None, *, min_length: int = DEFAULT_MIN_LENGTH
) -> list[Repeat]:
    """Repeats that share no step, the most valuable first. Every tensor must have its bytes."""
    tensors, listed = graph.tensors, graph.steps
    steps = list(listed.values()) if order is None else [listed[each] for each in order]
    if not steps:
        return []
    values = [step.value for step in steps]
    last_read = _last_reads(steps, tensors)
    repeats = []
    for length, starts in choose_runs(StepCodes(steps, tensors), values, min_length):
        instances = _instances(steps, tensors, last_read, length, starts)
        first = instances[0]
        working_set = _working_set(steps[starts[0] : starts[0] + length], first, tensors, last_read)
        value = saving(values, (length, starts))
        repeats.append(Repeat(length, tuple(starts), value, working_set, instances))
    return repeats


def _last_reads(steps: Sequence[Step], tensors: Mapping[str, Tensor]) -> dict[str, int]:
    """The last step that needs each tensor that a step makes, by its own name or through a view."""
    last_read: dict[str, int] = {}
    for index in reversed(range(len(steps))):
        step = steps[index]
        for tensor_id in (*step.inputs, *step.outputs, *step.scratch):
            last_read.setdefault(tensor_id, len(steps) if tensors[tensor_id].retain else index)
        for view in step.views:
            last_read[view.input] = max(last_read[view.input], last_read[view.output])
    return last_read


def _instances(
    steps: Sequence[Step],
    tensors: Mapping[str, Tensor],
    last_read: Mapping[str, int],
    length: int,
    starts: Sequence[int],
) -> tuple[Occurrence, ...]:
    runs = [steps[start : start + length] for start in starts]
    made = [[each for step in run for each in (*step.outputs, *step.scratch)] for run in runs]
    leaving = {
        slot
        for start, own in zip(starts, made, strict=True)
        for slot, tensor_id in enumerate(own)
        if last_read[tensor_id] >= start + length
    }
    instances = []
    for start, run, own in zip(starts, runs, made, strict=True):
        inside = set(own)
        read = dict.fromkeys(each for step in run for each in step.inputs if each not in inside)
        instances.append(
            Occurrence(
                start=start,
                steps=tuple(step.id for step in run),
                inputs=tuple(each for each in read if not tensors[each].constant),
                weights=tuple(each for each in read if tensors[each].constant),
                outputs=tuple(each for slot, each in enumerate(own) if slot in leaving),
                inner=tuple(each for slot, each in enumerate(own) if slot not in leaving),
            )
        )
    return tuple(instances)


def _working_set(
    run: Sequence[Step],
    instance: Occurrence,
    tensors: Mapping[str, Tensor],
    last_read: Mapping[str, int],
) -> int:
    """The most bytes of the run's inner tensors that are live at once. Views count for nothing."""
    counted = set(instance.inner) - {view.output for step in run for view in step.views}
    changes = [0] * (len(run) + 1)
    for position, step in enumerate(run):
        for tensor_id in (*step.outputs, *step.scratch):
            if tensor_id in counted:
                size = tensors[tensor_id].bytes or 0
                changes[position] += size
                changes[last_read[tensor_id] - instance.start + 1] -= size
    return max(accumulate(changes))
