"""A run of operators that is computed in bands, and how far each has come between two bands.

The run has a clock: the rows of its tallest first operator. A cut is a time on that clock. By a
cut, each operator has made all the rows that its inputs allow, so the rows that bands have in
common are kept rather than computed again.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from memplan.core.problem import Ints
from memplan.tflite.rows import Rows, row_axis
from memplan.tflite.shrink.rewrites.network import Network


class FusedRun(NamedTuple):
    """The operators from `start` up to `stop`, and how they treat the edges of their bands."""

    start: int
    stop: int
    padded: frozenset[int] = frozenset()  # these get real zeros, in place of spoilt edge rows
    recomputed: frozenset[int] = frozenset()  # these make rows again, and keep none
    upward: bool = False  # the bands go from the last row to the first
    lean: int = 0  # one of `LEANNESS`: with more, cuts take less tail and more time
    slower: tuple[int, int] | None = None  # an operator, and the rows that it waits to make at once


@dataclass(slots=True)
class Stream:
    """A tensor that passes through the run in bands. The run's inputs have no `rule`."""

    tensor: int
    height: int
    row_bytes: int
    lasts: bool  # it is needed whole after the run, or within it
    position: int = 0  # of the operator that makes it
    rule: Rows | None = None
    sources: tuple[int, ...] = ()  # the streams at the rule's ports
    recomputed: bool = False
    readers: list[int] = field(default_factory=list)


def can_stripe(network: Network, start: int, stop: int) -> bool:
    """Whether each operator has a rule, and none needs all of a tensor that is made among them."""
    made = {network.operators[at].outputs[0] for at in range(start, stop) if network.rules[at]}
    return len(made) == stop - start and made.isdisjoint(_read_whole(network, start, stop))


def _read_whole(network: Network, start: int, stop: int) -> set[int]:
    return {
        tensor
        for at in range(start, stop)
        for port, tensor in enumerate(network.operators[at].inputs)
        if port not in network.rules[at][0].ports or network.rules[at][0].across is not None
    }


class Progression:
    """The streams of a run, inputs first, with a row of `done` and `needed` for each cut.

    In an upward run, all rows are counted from the bottom.
    """

    def __init__(self, network: Network, run: FusedRun) -> None:
        self.run = run
        self.streams = streams = _streams(network, run)
        self.clock = max(each.height for each in streams if self._leads(each))
        self.done = self._done()  # the rows that a stream has got
        self.needed = self._needed(self.done)  # the first of its rows that is still to be read

        inputs = sum(network.size[each.tensor] for each in streams if not (each.rule or each.lasts))
        self.outputs = [at for at, each in enumerate(streams) if each.rule and each.lasts]
        passing = network.held[run.start] - inputs
        row_bytes = np.array([each.row_bytes for each in streams])
        keeps = [not each.recomputed if each.rule else not each.lasts for each in streams]
        kept = np.maximum(self.done - self.needed, 0) @ (row_bytes * keeps)
        self.held = passing + kept + self.done[:, self.outputs] @ row_bytes[self.outputs]

        # A band that would start at an odd address is copied into its output, not built there.
        edges = self.done[:, self.outputs]
        edges = self.done[-1, self.outputs] - edges if run.upward else edges
        self.aligned = ~(edges * row_bytes[self.outputs] % network.alignment).any(axis=1)
        self.copying_peak = 2 * int(self.held[-1]) - passing

    def _leads(self, stream: Stream) -> bool:
        """Whether the clock drives the stream, as it reads only what is there from the start."""
        return bool(stream.rule) and not any(self.streams[at].rule for at in stream.sources)

    def _done(self) -> Ints:
        streams, times = self.streams, np.arange(self.clock + 1)
        done = np.empty((len(streams), len(times)), np.int64)
        for at, stream in enumerate(streams):
            if stream.rule is None:
                done[at] = stream.height
            elif self._leads(stream):
                done[at] = times * stream.height // self.clock
            else:
                ready = done[list(stream.sources)].min(axis=0)
                done[at] = np.searchsorted(stream.rule.lasts[:, 0], ready, side="right")
            if stream.rule and self.run.slower and stream.position == self.run.slower[0]:
                done[at] -= done[at] % self.run.slower[1] * (done[at] < stream.height)
        # A shortcut waits for the branch that it joins.
        for at, stream in reversed(list(enumerate(streams))):
            rules = [streams[reader].rule for reader in stream.readers]
            if stream.rule and not stream.lasts and all(each and each.pointwise for each in rules):
                done[at] = done[stream.readers].max(axis=0, initial=0)
        return done.T

    def _needed(self, done: Ints) -> Ints:
        needed = np.array([each.height for each in self.streams])[:, None].repeat(len(done), 1)
        for at, stream in reversed(list(enumerate(self.streams))):
            if stream.rule is not None:
                following = needed[at] if stream.recomputed else np.maximum(needed[at], done[:, at])
                starts = np.append(stream.rule.firsts[:, 0], stream.rule.height)
                first = starts[done[:, at] if stream.lasts else following]
                for source in stream.sources:
                    np.minimum(needed[source], first, out=needed[source])
        return needed.T


def _streams(network: Network, run: FusedRun) -> list[Stream]:
    operators, whole = network.operators, _read_whole(network, run.start, run.stop)
    positions = range(run.start, run.stop)
    rules = [network.rules[at][-1 if at in run.padded else 0] for at in positions]
    sources = [
        [operators[at].inputs[port] for port in rule.ports if rule.across is None]
        for at, rule in zip(positions, rules, strict=True)
    ]
    made = [operators[at].outputs[0] for at in positions]
    inputs = sorted({tensor for each in sources for tensor in each}.difference(made))
    streams: list[Stream] = []
    number = {}
    for tensor in (*inputs, *made):
        record = network.model.tensors[tensor]
        lasts = (
            network.last_use[tensor] >= run.stop
            or tensor in whole
            or tensor in network.original.pinned
        )
        number[tensor] = len(streams)
        streams.append(
            Stream(tensor, record.shape[row_axis(record)], network.row_bytes(tensor), lasts)
        )
    for at, rule, tensors, output in zip(positions, rules, sources, made, strict=True):
        stream = streams[number[output]]
        stream.position, stream.rule = at, rule.mirrored if run.upward else rule
        stream.sources = tuple(number[tensor] for tensor in tensors)
        stream.recomputed = at in run.recomputed and not stream.lasts
        for source in dict.fromkeys(stream.sources):
            streams[source].readers.append(number[output])
    return streams
