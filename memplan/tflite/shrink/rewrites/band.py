"""One band of a run: the steps that compute it, and what they cost.

The search needs only the cost, of many thousands of bands. So one walk decides every step and
every alias, counts the live bytes as it goes, and tells a `BandWriter` if there is one.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

from memplan.tflite.file.records import MAX_ARENA
from memplan.tflite.shrink.rewrites.network import Network, Overhead
from memplan.tflite.shrink.rewrites.run import Progression, Stream

Span = tuple[int, int]  # rows, from the first up to but not including the second


class BandCost(NamedTuple):
    """What a band takes, or what a whole run adds to its model."""

    peak: int  # the most live bytes, with all that is live around the run
    tail: int
    instructions: float
    work: int  # multiply-adds
    operators: int


class _Chain(NamedTuple):
    """How a band came from the run's input, by steps that each need a new place.

    The input lies at one end of the arena and the output at the other, and each step's result
    goes opposite its source. After an even number of steps it is at the wrong end, unless at some
    point three results lay side by side.
    """

    steps: int = 0
    three_abreast: int = MAX_ARENA  # the least peak at which that can happen
    freed: int = MAX_ARENA  # the bytes of the latest step's source

    def then(self, live: int, freed: int) -> _Chain:
        return _Chain(self.steps + 1, min(self.three_abreast, live + self.freed), freed)


_ANYWHERE = _Chain(0, 0, 0)


class BandWriter(Protocol):
    """Streams are given by their number. A stream's bands are known by their rows."""

    def cut(self, stream: int, whole: Span, part: Span, *, view: bool) -> None:
        """Cut some rows out of a band."""

    def join(self, stream: int, kept: Span, fresh: Span, *, part: bool) -> None:
        """Put the rows that were kept in front of the fresh ones."""

    def compute(self, stream: int, rows: Span, in_place_of: int | None) -> None:
        """Run a copy of the stream's operator, to make at least these rows."""

    def deliver(self, stream: int, rows: Span) -> None:
        """Take these rows as a part of one of the run's outputs."""


def walk_band(
    network: Network, progression: Progression, cuts: Span, writer: BandWriter | None = None
) -> BandCost:
    """Return the cost of the band between two cuts, and write its steps."""
    return _Walk(network, progression, cuts, writer).cost()


class _Walk:
    def __init__(
        self, network: Network, progression: Progression, cuts: Span, writer: BandWriter | None
    ) -> None:
        self._network, self._writer = network, writer
        self._streams, self._upward = progression.streams, progression.run.upward
        self._lean = progression.run.lean
        self._done, self._done_after = (progression.done[cut].tolist() for cut in cuts)
        self._needed, self._needed_after = (progression.needed[cut].tolist() for cut in cuts)
        self._live = self._peak = int(progression.held[cuts[0]])
        self._tail = self._work = self._operators = 0
        self._instructions = 0.0
        count = len(self._streams)
        self._reads: list[list[tuple[int, Span]]] = [[] for _ in range(count)]  # the latest first
        self._freed = [0] * count  # the bytes that die when a stream's operator has run
        # The bands that a reader may overwrite, as (reader, stream). True for one that has never
        # been part of anything larger, so that it can also lie beside others in an output.
        self._spare: dict[tuple[int, int], bool] = {}
        self._chains = [_Chain()] * count

    def cost(self) -> BandCost:
        for at, (stream, rows) in enumerate(zip(self._streams, self._rows(), strict=True)):
            if stream.rule is None:
                self._hand_out_input(at, stream)
                continue
            snug = rows is not None and self._compute(at, stream, rows)
            if not stream.recomputed and self._needed[at] < self._done[at]:
                kept = self._needed[at], self._done[at]
                self._hand_out(at, stream, self._join(at, stream, kept, rows), snug, copy=True)
            elif rows is not None:
                self._hand_out(at, stream, rows, snug, copy=False)
        return BandCost(self._peak, self._tail, self._instructions, self._work, self._operators)

    def _rows(self) -> list[Span | None]:
        """Work back from the outputs to the rows that each operator makes and reads."""
        made: list[Span | None] = [None] * len(self._streams)
        for at in reversed(range(len(made))):
            stream = self._streams[at]
            if stream.rule is None:
                break
            start, stop = self._done[at], self._done_after[at]
            if stream.recomputed:
                start = min((rows[0] for _, rows in self._reads[at]), default=0)
                stop = max((rows[1] for _, rows in self._reads[at]), default=0)
            elif not stream.lasts and self._needed[at] > start:
                start = self._needed[at]
            if start < stop:
                made[at] = start, stop
                firsts, lasts = stream.rule.edges
                for source in set(stream.sources):
                    self._reads[source].append((at, (firsts[start][0], lasts[stop - 1][0])))
        return made

    def _compute(self, at: int, stream: Stream, rows: Span) -> bool:
        """Make the rows. Returns whether they have never been part of anything larger."""
        network, rule = self._network, stream.rule
        assert rule is not None
        firsts, lasts = rule.edges
        (first, start, above), (last, stop, below) = firsts[rows[0]], lasts[rows[1] - 1]
        price = network.price(stream.position, rule, last - first, stop - start, above, below)
        self._add(price.overhead)
        self._work += price.work
        if not price.sound:
            self._peak = MAX_ARENA
        size, freed = (stop - start) * stream.row_bytes, self._freed[at]
        chain = self._chains[stream.sources[0]] if len(stream.sources) == 1 else _ANYWHERE
        if rule.across is not None:
            source = network.operators[stream.position].inputs[0]
            self._add(network.cut(source, last - first, rule.across, self._lean)[0])
            self._take(freed := size)
        if price.padded:
            self._take(price.padded)
            chain = chain.then(self._live, freed)
            self._live -= freed
            freed = price.padded

        snug, overwritten, shared = True, None, 0
        for source in stream.sources:
            spare = self._spare.get((at, source))
            if price.lead is not None and (price.padded or spare is not None):
                shared, chain = min(size - price.lead, freed), _ANYWHERE
            elif spare is not None and overwritten is None:
                fills = spare and self._streams[source].row_bytes == stream.row_bytes
                tensor = self._streams[source].tensor
                if tensor in network.in_place[stream.position] and (fills or not stream.lasts):
                    snug, overwritten, shared = fills, source, size
        live = self._live + size - shared + price.scratch
        if overwritten is None:
            chain = chain.then(live, freed)
            if chain.steps % 2 and not stream.recomputed and not stream.lasts:
                # At the output's end, the place of the kept rows lies between it and the band.
                live += max(self._done[at] - self._needed[at], 0) * stream.row_bytes
        self._peak = max(self._peak, live)
        self._live += size - freed
        if self._writer:
            self._writer.compute(at, rows, overwritten)

        if (start, stop) != rows:
            view = self._cut(at, stream, (start, stop), rows, copy=stream.lasts)
            chain = chain if view else chain.then(self._live, size)
            self._live -= size - view * (rows[1] - rows[0]) * stream.row_bytes
            snug = not view
        self._chains[at] = chain
        if stream.lasts and not chain.steps % 2:
            self._peak = max(self._peak, chain.three_abreast)
        if stream.lasts and self._writer:
            self._writer.deliver(at, rows)
        return snug

    def _join(self, at: int, stream: Stream, kept: Span, fresh: Span | None) -> Span:
        if fresh is None:
            return kept
        whole = kept[0], fresh[1]
        part = not stream.lasts and self._is_aligned(stream, whole, kept if self._upward else fresh)
        self._add(self._network.join(stream.tensor, (kept[1] - kept[0], fresh[1] - fresh[0])))
        copied = ((kept[1] if part else fresh[1]) - kept[0]) * stream.row_bytes
        self._take(copied)
        self._live -= (kept[1] - kept[0]) * stream.row_bytes if stream.lasts else copied
        if self._writer:
            self._writer.join(at, kept, fresh, part=part)
        return whole

    def _hand_out(self, at: int, stream: Stream, band: Span, snug: bool, *, copy: bool) -> None:
        """Give each reader its rows of the band, and keep those that later bands need.

        A band of an output stays to the end of the run, unless it is a `copy`.
        """
        row_bytes, dies = stream.row_bytes, copy or not stream.lasts
        low, high = band[1], band[0]  # the rows that are still held, going back in time
        taken = {band: True}
        if not stream.recomputed and self._needed_after[at] < band[1]:
            kept = self._needed_after[at], band[1]
            if kept == band:
                low, high = kept
            else:
                # A view would pin these rows in the middle of the space that later bands need.
                self._cut(at, stream, band, kept, copy=True)
        for reader, rows in self._reads[at]:
            if rows not in taken:
                taken[rows] = self._cut(at, stream, band, rows)
                if not taken[rows]:
                    self._freed[reader] += (rows[1] - rows[0]) * row_bytes
                    self._spare[reader, at] = True
            if taken[rows] and dies:
                if low >= high:
                    self._spare[reader, at] = snug and rows == band
                before = max(high - low, 0)
                low, high = min(low, rows[0]), max(high, rows[1])
                self._freed[reader] += (high - low - before) * row_bytes
        if dies:
            self._live -= (band[1] - band[0] - max(high - low, 0)) * row_bytes

    def _hand_out_input(self, at: int, stream: Stream) -> None:
        """Views of the input are all taken before the first band, so that its rows die in turn."""
        whole, held_from = (0, stream.height), self._needed_after[at]
        taken = {whole}
        for reader, rows in self._reads[at]:
            if rows not in taken:
                taken.add(rows)
                start, stop = rows
                while not self._is_aligned(stream, whole, (start, stop)):
                    start, stop = (start, stop + 1) if self._upward else (start - 1, stop)
                if (start, stop) != whole:
                    self._cut(at, stream, whole, (start, stop))
                if (start, stop) != rows:
                    self._cut(at, stream, (start, stop), rows)
                    self._freed[reader] += (rows[1] - rows[0]) * stream.row_bytes
            if not stream.lasts and rows[0] < held_from:
                self._freed[reader] += (held_from - rows[0]) * stream.row_bytes
                held_from = rows[0]

    def _cut(self, at: int, stream: Stream, whole: Span, part: Span, *, copy: bool = False) -> bool:
        """Cut a band, and return whether it is a view."""
        view = not copy and self._is_aligned(stream, whole, part)
        self._add(self._network.cut(stream.tensor, part[1] - part[0], None, self._lean)[0])
        if not view:
            self._take((part[1] - part[0]) * stream.row_bytes)
        if self._writer:
            self._writer.cut(at, whole, part, view=view)
        return view

    def _is_aligned(self, stream: Stream, whole: Span, part: Span) -> bool:
        rows_before = whole[1] - part[1] if self._upward else part[0] - whole[0]
        return not rows_before * stream.row_bytes % self._network.alignment

    def _add(self, overhead: Overhead) -> None:
        self._tail += overhead.tail
        self._instructions += overhead.instructions
        self._operators += overhead.operators

    def _take(self, size: int) -> None:
        self._live += size
        self._peak = max(self._peak, self._live)
