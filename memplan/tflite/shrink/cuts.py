"""Choosing where to cut one run, so that its bands are as few as a limit on live bytes allows."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from memplan.tflite.shrink.rewrites.band import BandCost, walk_band
from memplan.tflite.shrink.rewrites.network import Network, Overhead
from memplan.tflite.shrink.rewrites.run import FusedRun, Progression
from memplan.tflite.shrink.rewrites.stripes import MOST_BANDS, Stripes, closing_groups

_NUDGE = 2  # how far `nudged` moves a cut, in places where one may be
# Timed, so that a unit of work is about a millisecond.
_WORK_PER_STREAM = 0.008  # of one band
_WORK_PER_NEW_STREAM = 0.04


class Cutter:
    """A band's cost depends only on its two cuts, so each is worked out once."""

    def __init__(self, network: Network, run: FusedRun, charge: Callable[[float], None]) -> None:
        self._network, self._run, self._charge = network, run, charge
        self._progression = progression = Progression(network, run)
        self._bands: dict[tuple[int, int], BandCost] = {}
        charge(_WORK_PER_NEW_STREAM * len(progression.streams))
        span = slice(run.start, run.stop)
        self._own = Overhead(*map(sum, zip(*network.own[span], strict=True)))
        self._own_work = sum(network.work[span])
        # One band is of use only to a faulty kernel, which may be right with other padding.
        self._fewest_cuts = 2 if any(network.faulty[span]) else 3

    def fewest(self, limit: int, most_tail: float) -> Stripes | None:
        """Make each band in turn as tall as it can be, so bands grow as the input is freed."""
        places = self._places(limit)
        cuts, at, step, tail = [0], 0, max(len(places) // 4, 1), -self._own.tail
        while at < len(places) - 1:
            step = self._longest_step(places, at, step, limit)
            if not step or len(cuts) > MOST_BANDS:
                return None
            at += step
            tail += self._band(cuts[-1], places[at]).tail
            cuts.append(places[at])
            if tail > most_tail:
                return None
        return self.stripes(cuts) if len(cuts) >= self._fewest_cuts else None

    def nudged(self, cuts: Sequence[int], limit: int) -> Stripes | None:
        """Move or drop cuts for the least tail, as a cut in step with the strides saves slices."""
        places = self._places(limit)
        reached: dict[int, tuple[int, tuple[int, ...]]] = {0: (0, (0,))}
        latest = [0]
        for cut in cuts[1:]:
            at = bisect_left(places, cut)
            near = places[max(at - _NUDGE, 1) : at + _NUDGE + 1]
            for stop in near:
                for start in latest:
                    if start < stop and (cost := self._band(start, stop)).peak <= limit:
                        way = reached[start][0] + cost.tail, (*reached[start][1], stop)
                        reached[stop] = min(way, reached.get(stop, way))
            latest = [place for place in near if place in reached]
        way = reached.get(places[-1], (0, ()))
        return self.stripes(way[1]) if len(way[1]) >= self._fewest_cuts else None

    def stripes(self, cuts: Sequence[int]) -> Stripes:
        """Return the run with these cuts, and what that adds to the model."""
        progression, own = self._progression, self._own
        bands = [self._band(*band) for band in pairwise(cuts)]
        added: list[BandCost | Overhead] = [*bands, *self._closing_joins(cuts)]
        copies = not progression.aligned[list(cuts)].all()
        cost = BandCost(
            max(*(band.peak for band in bands), copies * progression.copying_peak),
            sum(each.tail for each in added) - own.tail,
            sum(each.instructions for each in added) - own.instructions,
            sum(band.work for band in bands) - self._own_work,
            sum(each.operators for each in added) - own.operators,
        )
        return Stripes(self._run, tuple(cuts), cost)

    def _closing_joins(self, cuts: Sequence[int]) -> Iterator[Overhead]:
        progression = self._progression
        for output in progression.outputs:
            tensor, done = progression.streams[output].tensor, progression.done[list(cuts), output]
            heights = [rows for rows in np.diff(done).tolist() if rows]
            heights = heights[::-1] if self._run.upward else heights
            for group in closing_groups(len(heights)):
                yield self._network.join(tensor, tuple(heights[group]))
                heights[group] = [sum(heights[group])]
            if len(heights) > 1:
                yield self._network.join(tensor, tuple(heights))

    def _places(self, limit: int) -> list[int]:
        """Where a cut may be: anywhere, if there is room to copy the bands into the output."""
        progression = self._progression
        inner = progression.aligned[1:-1] | (progression.copying_peak <= limit)
        return [0, *(np.flatnonzero(inner) + 1).tolist(), progression.clock]

    def _longest_step(self, places: Sequence[int], at: int, guess: int, limit: int) -> int:
        """Gallop from the guess, then bisect. Returns 0 if no band fits."""
        fits, too_long = 0, len(places) - at
        step, stride = min(guess, too_long - 1), 1
        while too_long - fits > 1:
            if self._band(places[at], places[at + step]).peak <= limit:
                fits, step = step, step + stride
            else:
                too_long, step = step, step - stride
            stride *= 2
            if not fits < step < too_long:
                step = (fits + too_long) // 2
        return fits

    def _band(self, start: int, stop: int) -> BandCost:
        if (start, stop) not in self._bands:
            self._charge(_WORK_PER_STREAM * len(self._progression.streams))
            self._bands[start, stop] = walk_band(self._network, self._progression, (start, stop))
        return self._bands[start, stop]
