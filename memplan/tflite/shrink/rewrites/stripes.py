"""Rewriting runs of operators so that they are computed a band of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from memplan.tflite.rows import row_axis
from memplan.tflite.shrink.rewrites.band import BandCost, Span, walk_band
from memplan.tflite.shrink.rewrites.draft import ModelDraft, Zeros, resized
from memplan.tflite.shrink.rewrites.network import Network
from memplan.tflite.shrink.rewrites.run import FusedRun, Progression

_MOST_JOINED = 10  # the inputs that the runtime's CONCATENATION takes
MOST_BANDS = 64  # two levels of concatenations can join them


class Stripes(NamedTuple):
    """A run with its cuts, from 0 to the end of its clock, and what it adds to the model."""

    run: FusedRun
    cuts: tuple[int, ...]
    cost: BandCost


def with_stripes(network: Network, stripes: Sequence[Stripes]) -> ModelDraft:
    """Return the network's model with these runs in bands. They must be in order, and apart."""
    draft, position = ModelDraft(network.model), 0
    for run, cuts, _ in stripes:
        draft.operators += network.operators[position : run.start]
        progression = Progression(network, run)
        writer = _RunWriter(draft, network, progression)
        for band in pairwise(cuts):
            walk_band(network, progression, band, writer)
        writer.finish()
        position = run.stop
    draft.operators += network.operators[position:]
    return draft


def closing_groups(bands: int) -> Iterator[slice]:
    """Yield the bands to join before the last concatenation, each group taking its first's place.

    A join copies its bands, even onto themselves, so no more are joined twice than must be.
    """
    first = 0
    while bands > _MOST_JOINED:
        count = min(bands - _MOST_JOINED + 1, _MOST_JOINED)
        yield slice(first, first + count)
        first, bands = first + 1, bands - count + 1


class _RunWriter:
    def __init__(self, draft: ModelDraft, network: Network, progression: Progression) -> None:
        self._draft, self._network = draft, network
        self._streams, self._upward = progression.streams, progression.run.upward
        self._lean = progression.run.lean
        self._axes = [row_axis(draft.tensors[stream.tensor]) for stream in self._streams]
        self._start = len(draft.operators)
        self._bands = {  # the latest tensor that holds these rows of a stream
            (at, (0, stream.height)): stream.tensor
            for at, stream in enumerate(self._streams)
            if stream.rule is None
        }
        self._input_views: set[int] = set()
        self._parts: dict[int, list[int]] = {at: [] for at in progression.outputs}

    def cut(self, stream: int, whole: Span, part: Span, *, view: bool) -> None:
        band = self._slice(self._bands[stream, whole], self._axes[stream], whole, part, view=view)
        self._bands[stream, part] = band
        if view and self._streams[stream].rule is None:
            self._input_views.add(band)

    def join(self, stream: int, kept: Span, fresh: Span, *, part: bool) -> None:
        bands = [self._bands[stream, kept], self._bands[stream, fresh]]
        joined = self._draft.concatenate(
            self._in_order(bands), self._axes[stream], bands[1:] * part
        )
        self._bands[stream, (kept[0], fresh[1])] = joined

    def compute(self, stream: int, rows: Span, in_place_of: int | None) -> None:
        draft, made = self._draft, self._streams[stream]
        operator, rule = self._network.operators[made.position], made.rule
        assert rule is not None
        firsts, lasts = rule.edges
        (first, start, above), (last, stop, below) = firsts[rows[0]], lasts[rows[1] - 1]
        taken = first, last
        bands = [self._bands[source, taken] for source in made.sources]
        if rule.across is not None:
            whole = 0, rule.height
            bands = [self._slice(operator.inputs[0], rule.across, whole, taken, view=False)]
        output = made.tensor
        if not made.lasts or rows != (0, made.height):
            shape = resized(draft.tensors[output].shape, self._axes[stream], stop - start)
            output = draft.like(output, shape)
        sharing = [] if in_place_of is None else [self._bands[in_place_of, taken]]
        zeros = Zeros(*self._in_order([above, below]))
        draft.add_copy(operator, rule, bands, zeros, output, sharing)
        self._bands[stream, (start, stop)] = output

    def deliver(self, stream: int, rows: Span) -> None:
        self._parts[stream].append(self._bands[stream, rows])

    def finish(self) -> None:
        """Move the views of the inputs to the front, and join the bands of each output."""
        draft = self._draft
        draft.operators[self._start :] = sorted(
            draft.operators[self._start :],
            key=lambda operator: operator.outputs[0] not in self._input_views,
        )
        for stream, delivered in self._parts.items():
            parts, axis = self._in_order(delivered), self._axes[stream]
            for group in closing_groups(len(parts)):
                parts[group] = [draft.concatenate(parts[group], axis, parts[group])]
            if len(parts) > 1:
                draft.concatenate(parts, axis, parts, self._streams[stream].tensor)

    def _slice(self, tensor: int, axis: int, whole: Span, part: Span, *, view: bool) -> int:
        start = whole[1] - part[1] if self._upward else part[0] - whole[0]
        rows = range(start, start + part[1] - part[0])
        origin = self._draft.origins.get(tensor, tensor)
        _, lean = self._network.cut(origin, len(rows), axis, self._lean)
        return self._draft.cut(tensor, axis, rows, view=view, lean=lean)

    def _in_order(self, items: list[int]) -> list[int]:
        """From the order of the bands to that of the rows."""
        return items[::-1] if self._upward else items
