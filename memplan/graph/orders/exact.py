"""Exact search for an order of some neighbouring steps, over the sets of finished steps."""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from memplan.core.budget import Budget
from memplan.graph.orders.costs import OrderCosts
from memplan.graph.orders.pressure import Overwrite, saving

_MOVES_PER_WORK = 700  # set by hand, so that a unit of work takes about a millisecond
_MOST_DEAD_END_BITS = 2**31  # about 256 MiB


class OrderMove(NamedTuple):
    """One step, after any that are best run just before it. A set of moves is a bit mask."""

    places: tuple[int, ...]  # counted from the start of the subgraph
    waits_for: int
    written: int
    frees: tuple[tuple[int, int, int], ...]  # value, size, and the moves that must be done
    overwrites: tuple[Overwrite, ...]


@dataclass(frozen=True)
class Subgraph:
    """Neighbouring steps to put in order. Equal blocks of a graph give equal subgraphs."""

    moves: tuple[OrderMove, ...]
    held: int  # as it begins
    unread: int  # needed by its first step alone


def subgraph_of(schedule: OrderCosts, start: int, stop: int, *, fold: bool = True) -> Subgraph:
    """Cut these places out of a schedule. `fold` leaves out orders that cannot be the only best."""
    pressure, flow = schedule.pressure, schedule.pressure.flow
    steps = schedule.order[start:stop]
    unread = 0 if start else pressure.unread
    place = {step: index for index, step in enumerate(steps)}
    ending = [
        [v for v in (*pressure.makes[step], *pressure.reads[step]) if schedule.end[v] < stop]
        for step in steps
    ]
    # A step that frees nothing and has one user is never better run early.
    host = list(range(len(steps)))
    if fold and not unread:
        for index in reversed(range(len(steps))):
            step = steps[index]
            users = [place[user] for user in flow.later[step] if user in place]
            frees = any(pressure.maker[v] != step or not pressure.readers[v] for v in ending[index])
            if len(users) == 1 and not frees and not pressure.overwrites[step]:
                host[index] = host[users[0]]
    members: dict[int, list[int]] = {index: [] for index in sorted(set(host))}
    for index, owner in enumerate(host):
        members[owner].append(index)
    number = {owner: index for index, owner in enumerate(members)}
    bit = [1 << number[owner] for owner in host]

    users_of: dict[int, int] = {}
    for index, values in enumerate(ending):
        for value in values:
            users_of[value] = users_of.get(value, 0) | bit[index]
    local = {value: index for index, value in enumerate(users_of)}
    moves = []
    for owner, places in members.items():
        waits = {bit[place[s]] for at in places for s in flow.earlier[steps[at]] if s in place}
        overwrites = tuple(
            each._replace(
                output=flow.makes[steps[owner]].index(each.output),
                values=each.values and tuple(local.get(value, -1) for value in each.values),
            )
            for each in pressure.overwrites[steps[owner]]
        )
        moves.append(
            OrderMove(
                tuple(places),
                sum(waits - {bit[owner]}),
                sum(pressure.written[steps[at]] for at in places),
                tuple(sorted((local[v], pressure.size[v], users_of[v]) for v in ending[owner])),
                overwrites,
            )
        )
    return Subgraph(tuple(moves), schedule.held[start], unread)


class OutOfBudget(Exception):
    """The search stopped with neither an order nor a proof that there is none."""


class _State(NamedTuple):
    done: int
    held: int
    ready: int
    move: int  # the one that led here
    untried: list[tuple[int, int]]  # growth and move, the most promising last


class OrderSearch:
    """A depth-first search. It remembers dead ends, so `limit` may only fall between calls."""

    def __init__(self, subgraph: Subgraph) -> None:
        self._subgraph = subgraph
        self._moves = subgraph.moves
        self._dead_ends: set[int] = set()
        self._most_dead_ends = _MOST_DEAD_END_BITS // (len(subgraph.moves) + 600)
        self._weighed = 0
        self._unblocks: list[list[int]] = [[] for _ in subgraph.moves]
        for index, move in enumerate(subgraph.moves):
            for earlier in _bits(move.waits_for):
                self._unblocks[earlier].append(index)

    def find(self, limit: int, budget: Budget) -> list[int] | None:
        """An order of the places in which no step needs more than `limit`, if there is one."""
        return next(self._walk(limit, budget, shortcuts=True), None)

    def every(
        self, limit: int, budget: Budget, chance: random.Random | None = None
    ) -> Iterator[list[int]]:
        return self._walk(limit, budget, shortcuts=False, chance=chance)

    def _walk(
        self, limit: int, budget: Budget, *, shortcuts: bool, chance: random.Random | None = None
    ) -> Iterator[list[int]]:
        moves, dead_ends = self._moves, self._dead_ends
        everything = (1 << len(moves)) - 1

        def state(done: int, held: int, ready: int, move: int) -> _State:
            untried = self._options(done, held, ready, limit, shortcuts)
            if chance is not None:
                chance.shuffle(untried)
            return _State(done, held, ready, move, untried)

        ready = sum(1 << index for index, move in enumerate(moves) if not move.waits_for)
        path = [state(0, self._subgraph.held, ready, -1)]
        fruitful = 0  # this many states of the path have led to an order
        while path:
            if self._weighed >= _MOVES_PER_WORK:
                self._charge(budget)
                if budget.spent:
                    raise OutOfBudget
            done, held, ready, _, untried = path[-1]
            if done == everything:
                self._charge(budget)
                yield [place for each in path[1:] for place in moves[each.move].places]
                fruitful = len(path)
            if untried:
                growth, index = untried.pop()
                done |= 1 << index
                if done in dead_ends:
                    path.append(_State(done, held + growth, 0, index, []))
                    continue
                ready ^= 1 << index
                for user in self._unblocks[index]:
                    if not moves[user].waits_for & ~done:
                        ready |= 1 << user
                path.append(state(done, held + growth, ready, index))
                continue
            if len(dead_ends) > self._most_dead_ends:
                dead_ends.clear()
            if len(path) > fruitful:
                dead_ends.add(done)
            if shortcuts:
                self._give_up_chain(path)
            path.pop()
            fruitful = min(fruitful, len(path))
        self._charge(budget)

    def _options(
        self, done: int, held: int, ready: int, limit: int, shortcuts: bool
    ) -> list[tuple[int, int]]:
        room = limit - held - (0 if done else self._subgraph.unread)
        options = []
        self._weighed += 4 + ready.bit_count()
        for index in _bits(ready):
            _, _, written, frees, overwrites = self._moves[index]
            if written > room and not overwrites:
                continue
            pending = ~(done | 1 << index)
            dying = {value: size for value, size, users in frees if not users & pending}
            if written > room and written - saving(overwrites, dying) > room:
                continue
            growth = written - sum(dying.values())
            if shortcuts and growth <= 0:
                return [(growth, index)]  # running it now leaves every later step more room
            options.append((growth, index))
        options.reverse()
        return options

    def _give_up_chain(self, path: list[_State]) -> None:
        """The path ends in a dead end. So does each state from which a chain led down to it.

        If steps that must run in a row end up holding the least, any order from their start is
        no worse for running them first.
        """
        held = path[-1].held
        for depth in reversed(range(len(path) - 1)):
            if path[depth].held < held:
                return
            path[depth].untried.clear()
            if not depth or not self._moves[path[depth + 1].move].waits_for >> path[depth].move & 1:
                return

    def _charge(self, budget: Budget) -> None:
        budget.charge(self._weighed / _MOVES_PER_WORK * (1 + len(self._moves) / 2000))
        self._weighed = 0


def _bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
