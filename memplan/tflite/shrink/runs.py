"""The runs that are worth trying, and the ways to vary one."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from memplan.tflite.shrink.rewrites.network import LEANNESS, Network
from memplan.tflite.shrink.rewrites.run import FusedRun, can_stripe

_LONGEST_RUN = 128  # operators; twice the longest that the public models gain from
_SMALL_SHARE = 3  # a tensor below this fraction of the limit costs little to hold whole


def likely_stops(network: Network, start: int, limit: int) -> Iterator[int]:
    """Yield the ends of the runs from `start` that could bring their operators within the limit.

    A run is pointless if it would do as well when cut short, or when split in two.
    """
    held, live = network.held, network.live
    narrowest = since_peak = limit + 1  # the least held within the run, and after its last peak
    any_peak = False
    for stop in range(start + 1, min(start + _LONGEST_RUN, len(live)) + 1):
        if not network.rules[stop - 1] or (narrowest <= held[start] and not any_peak):
            return
        if live[stop - 1] > limit or network.faulty[stop - 1]:
            any_peak, since_peak = True, limit + 1
        ends = held[start], held[stop]
        splits = narrowest <= min(ends) or narrowest <= min(max(ends), limit // _SMALL_SHARE)
        if any_peak and held[stop] < since_peak and not splits and can_stripe(network, start, stop):
            yield stop
        narrowest, since_peak = min(narrowest, held[stop]), min(since_peak, held[stop])


def styles(network: Network, start: int, stop: int) -> list[FusedRun]:
    """Return the run in the few styles that a search starts from, the thriftiest in work first."""
    positions = range(start, stop)
    paddable = frozenset(at for at in positions if len(network.rules[at]) > 1)
    inner = frozenset(positions[:-1])
    if all(network.rules[at][0].pointwise for at in positions[1:]):
        inner = frozenset()
    widening = frozenset(at for at in inner if _widens(network, at))
    choices = [
        (padded, recomputed)
        for recomputed in (frozenset[int](), widening, inner)
        for padded in (paddable, frozenset[int]())
    ]
    return [FusedRun(start, stop, *choice) for choice in dict.fromkeys(choices)]


def variations(network: Network, run: FusedRun) -> Iterator[FusedRun]:
    """Yield the run with other cuts, one edge treated otherwise, another pace, or a new end."""
    yield from (run._replace(lean=lean) for lean in LEANNESS)
    chain: list[int] = []  # operators that pass rows straight on
    for at in range(run.start, run.stop):
        rules = network.rules[at]
        if len(rules) > 1:
            yield run._replace(padded=run.padded ^ {at})
        if not rules[0].pointwise:
            # The rows that this operator shares between bands can be kept anywhere on the chain.
            others = run.recomputed.difference(chain)
            for first in range(len(chain) + 1):
                yield run._replace(recomputed=others.union(chain[first:]))
            chain = []
        chain.append(at)
    yield from _paces(network, run)
    for start, stop in itertools.product((run.start, run.start - 1), (run.stop, run.stop + 1)):
        if start >= 0 and stop <= len(network.live) and can_stripe(network, start, stop):
            yield run._replace(start=start, stop=stop)


def mergers(network: Network, first: FusedRun, second: FusedRun) -> Iterator[FusedRun]:
    """Yield two neighbouring runs as one, so that what passes between them is never whole."""
    if second.stop - first.start <= _LONGEST_RUN and can_stripe(network, first.start, second.stop):
        padded, recomputed = first.padded | second.padded, first.recomputed | second.recomputed
        yield from variations(network, FusedRun(first.start, second.stop, padded, recomputed))


def _paces(network: Network, run: FusedRun) -> Iterator[FusedRun]:
    """Yield the run with fewer bands after a stride, where rows are fewer and copies dearer."""
    yield run._replace(slower=None)
    for at in range(run.start + 1, run.stop):
        rule = network.rules[at][0]
        if 3 * (height := len(rule.firsts)) <= 2 * rule.height:
            sizes = {-(-height // bands) + more for bands in (2, 3, 4, 6) for more in (0, 1)}
            yield from (run._replace(slower=(at, rows)) for rows in sorted(sizes - {1}))


def _widens(network: Network, position: int) -> bool:
    """Whether it takes less memory to keep the operator's input rows than its output rows."""
    operator, rule = network.operators[position], network.rules[position][0]
    source = operator.inputs[rule.ports[0]]
    cheap = rule.pointwise or operator.name.startswith("PAD")
    return (
        cheap
        and len(rule.ports) == 1
        and network.row_bytes(source) <= network.row_bytes(operator.outputs[0])
    )
