"""One CP-SAT model with both the spills and the addresses, for a short run of steps.

It settles small graphs, mends the stretch where a packing fails, and lays out a step that is tight.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from ortools.sat.python.cp_model import CpModel, IntVar, LinearExpr, LinearExprT, LiteralT

from memplan.core.budget import Budget
from memplan.core.problem import NONE
from memplan.scheduling.aliases import Aliases
from memplan.scheduling.cpsat import minimise
from memplan.scheduling.uses import Residency, Uses

_MOST_ORDERED = 60  # boxes; without a Boolean for each pair, tiny models with large sizes stall
_LARGEST_TRUSTED = 2**31  # CP-SAT has been reported to prove wrong optima past such numbers


class _Box(NamedTuple):
    first: int
    past: int
    start: LinearExprT  # this and `size` are in units
    size: int
    absent: list[LiteralT]  # empty if it is always there
    use: int  # NONE for a gap


class JointAnswer(NamedTuple):
    residency: Residency | None
    bound: int  # on the bytes moved by all that the model covers
    proved: bool  # the answer is the best of those, or there is none


class JointModel:
    """The uses of `steps` are free. All others stay as they are in `given`.

    With no `given`, nothing else is in the scratchpad before or after these steps.
    """

    def __init__(
        self, uses: Uses, aliases: Aliases, steps: range, given: Residency | None = None
    ) -> None:
        self._uses, self._aliases, self._steps, self._given = uses, aliases, steps, given
        self._model = CpModel()
        self._free = range(uses.at(steps[0]).start, uses.at(steps[-1]).stop)
        self._gaps = self._open_gaps()
        self._unit = self._common_unit()
        self._address = {index: self._new_address(index) for index in self._free}
        self._reload: dict[int, IntVar] = {}
        boxes = [
            _Box(use.time, use.time + 1, address, use.size // self._unit, [], index)
            for index, address in self._address.items()
            for use in [uses.uses[index]]
        ]
        boxes += filter(None, map(self._gap_box, self._gaps))
        self._keep_apart(boxes)
        self._limit_bytes(boxes)

    def solve(self, budget: Budget, seed: int) -> JointAnswer:
        uses, given = self._uses, self._given
        settled = frozenset() if given is None else given.reloaded - self._reload.keys()
        cost, price = self._cost(uses.stores_for(settled))
        if given is not None:
            self._hint(given)
        solver, least, proved = minimise(self._model, cost, budget, seed)
        trusted = uses.workload.capacity // self._unit <= _LARGEST_TRUSTED
        bound, proved = (uses.moved(settled) + least * price) * trusted, proved and trusted
        if solver is None:
            return JointAnswer(None, bound, proved)
        address = [0] * len(uses.uses) if given is None else list(given.address)
        for use, start in self._address.items():
            address[use] = solver.value(start) * self._unit
        reloaded = settled | {use for use, reload in self._reload.items() if solver.value(reload)}
        return JointAnswer(Residency(address, reloaded), bound, proved)

    def _open_gaps(self) -> list[int]:
        """The gaps that touch these steps. One that is spilled elsewhere has no room there."""
        uses, free, given = self._uses, self._free, self._given
        inside = [gap for use in free for gap in uses.gaps_before(use)]
        if given is None:
            return [gap for gap in inside if uses.gaps[gap].before in free]
        touching = [
            (index, gap)
            for index, gap in enumerate(uses.gaps)
            if gap.before < free.stop and gap.after >= free.start
        ]
        leaving = {
            gap.after for _, gap in touching if not (gap.before in free and gap.after in free)
        }
        shut = leaving & given.reloaded
        return [index for index, gap in touching if gap.after not in shut]

    def _common_unit(self) -> int:
        """A divisor of all sizes and distances, and of every address in some best answer."""
        uses, gaps = self._uses, [self._uses.gaps[gap] for gap in self._gaps]
        touched = {*self._free, *(use for gap in gaps for use in (gap.before, gap.after))}
        own = [uses.uses[use] for use in touched]
        numbers = [each for gap in gaps for each in (gap.low, gap.size)]
        numbers += [each for use in own for each in (use.low, use.size, use.residue)]
        numbers += [each.shift for at in self._steps for each in self._aliases.shares.get(at, ())]
        numbers += [self._given.address[use] for use in touched] if self._given else []
        unit = math.gcd(*numbers) or 1
        moduli = {use.modulus for use in own}
        while odd := [each for each in moduli if unit % each and each % unit]:
            unit = math.gcd(unit, *odd)
        return unit

    def _new_address(self, index: int) -> LinearExpr:
        use, capacity = self._uses.uses[index], self._uses.workload.capacity
        modulus = max(use.modulus, self._unit)
        if (most := (capacity - use.size - use.residue) // modulus) < 0:
            self._model.add_bool_or([])
        multiple = self._model.new_int_var(0, max(most, 0), f"address {index}")
        if self._given is not None:
            self._model.add_hint(multiple, (self._given.address[index] - use.residue) // modulus)
        return multiple * (modulus // self._unit) + use.residue // self._unit

    def _base(self, use: int) -> LinearExprT:
        """Where the use's storage would start."""
        low = self._uses.uses[use].low // self._unit
        if use in self._free:
            return self._address[use] - low
        assert self._given is not None
        return self._given.address[use] // self._unit - low

    def _gap_box(self, index: int) -> _Box | None:
        gap, steps = self._uses.gaps[index], self._steps
        if gap.after not in self._reload:
            self._reload[gap.after] = self._model.new_bool_var(f"reload {gap.after}")
        reload, base = self._reload[gap.after], self._base(gap.before)
        self._model.add(base == self._base(gap.after)).only_enforce_if(~reload)
        first = max(steps.start, self._uses.uses[gap.before].time + 1)
        past = min(steps.stop, self._uses.uses[gap.after].time)
        start, size = base + gap.low // self._unit, gap.size // self._unit
        return _Box(first, past, start, size, [reload], NONE) if first < past else None

    def _keep_apart(self, boxes: Sequence[_Box]) -> None:
        model, excuses = self._model, self._shares()
        sharing = {output for output, _ in excuses}
        area = sum(box.size * (box.past - box.first) for box in boxes)
        if len(boxes) <= _MOST_ORDERED or area >= 2**60:
            pairs = list(combinations(boxes, 2))
        else:
            plain = [box for box in boxes if box.use not in sharing]
            outputs = [box for box in boxes if box.use in sharing]
            pairs = [*combinations(outputs, 2), *((one, box) for one in outputs for box in plain)]
            times, spaces = [], []
            for box in plain:
                there = ~box.absent[0] if box.absent else True
                new = model.new_optional_fixed_size_interval_var
                times.append(new(box.first, box.past - box.first, there, "time"))
                spaces.append(new(box.start, box.size, there, "space"))
            model.add_no_overlap_2d(times, spaces)
        for one, other in pairs:
            if max(one.first, other.first) < min(one.past, other.past):
                sides = [model.new_bool_var("below"), model.new_bool_var("above")]
                model.add(one.start + one.size <= other.start).only_enforce_if(sides[0])
                model.add(other.start + other.size <= one.start).only_enforce_if(sides[1])
                shared = [*excuses[one.use, other.use], *excuses[other.use, one.use]]
                model.add_bool_or([*sides, *one.absent, *other.absent, *shared])

    def _shares(self) -> defaultdict[tuple[int, int], list[IntVar]]:
        """For an output and an input, whether each share between them is taken."""
        model, taken = self._model, defaultdict(list)
        for time in self._steps:
            own = []
            for share in self._aliases.shares.get(time, ()):
                own.append((share, takes := model.new_bool_var(f"share {share.output}")))
                taken[share.output, share.input].append(takes)
                shift = self._address[share.output] - self._address[share.input]
                most = share.shift // self._unit
                model.add(shift <= most if share.slides else shift == most).only_enforce_if(takes)
                for later in self._aliases.displaces(share):
                    if later in self._reload:
                        model.add_implication(takes, self._reload[later])
            for (one, first), (other, second) in combinations(own, 2):
                if one.output == other.output and (one.overwrites or other.overwrites):
                    model.add_at_most_one(first, second)
        return taken

    def _limit_bytes(self, boxes: Sequence[_Box]) -> None:
        """State the relaxation too: it is implied, but it gives CP-SAT its bound."""
        capacity = self._uses.workload.capacity // self._unit
        present: dict[int, list[LinearExprT]] = defaultdict(list)
        for box in boxes:
            for time in range(box.first, box.past):
                present[time].append(box.size * (1 - box.absent[0]) if box.absent else box.size)
        for time, sizes in present.items():
            saved: dict[int, int] = defaultdict(int)
            for share in self._aliases.shares.get(time, ()):
                saved[share.input] = max(saved[share.input], -(-share.saved // self._unit))
            self._model.add(LinearExpr.sum(sizes) <= capacity + sum(saved.values()))

    def _cost(self, paid: set[int]) -> tuple[LinearExprT, int]:
        """The bytes that the choices here move, in the unit that comes with them."""
        uses, stored = self._uses, {}
        terms = [(reload, uses.load_bytes(use)) for use, reload in self._reload.items()]
        for use, reload in self._reload.items():
            for store in sorted({uses.gaps[gap].store for gap in uses.gaps_before(use)} - paid):
                if store != NONE and store not in stored:
                    stored[store] = self._model.new_bool_var(f"store {store}")
                    terms.append(
                        (stored[store], uses.workload.flow.size[uses.stores[store].tensor])
                    )
                if store != NONE:
                    self._model.add_implication(reload, stored[store])
        price = math.gcd(*(size for _, size in terms)) or 1
        return LinearExpr.sum([size // price * chosen for chosen, size in terms]), price

    def _hint(self, given: Residency) -> None:
        for use, reload in self._reload.items():
            self._model.add_hint(reload, use in given.reloaded)
