"""What is left to choose in a graph before placing it: the order, and which aliases to take."""

from __future__ import annotations

import copy
import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from memplan.core.budget import Budget
from memplan.core.collector import collector_paused
from memplan.core.options import Options
from memplan.core.solvers.bounds import BankBounds, live_bytes, max_live
from memplan.core.solvers.native import Instance
from memplan.graph.alias_kinds import PART
from memplan.graph.aliases.grouping import Grouping
from memplan.graph.aliases.storages import Storages, relaxed_storages, storages_of
from memplan.graph.columns import column
from memplan.graph.flow import Flow, Link
from memplan.graph.lifetimes import Lifetimes
from memplan.graph.orders.costs import OrderCosts
from memplan.graph.orders.exact import OrderSearch, OutOfBudget, subgraph_of
from memplan.graph.orders.pressure import Pressure
from memplan.graph.orders.search import LARGEST_SUBGRAPH, Ordering, best_order
from memplan.graph.repeats.sharing import Sharing, find_sharing

# Set by hand.
_ORDER_PORTION = 0.4  # of the budget, for the best order; the rest places the tensors
_SAMPLED_ORDERS = 12
_SEARCH_WORK = 200  # for each lesser search over orders

Order = Sequence[int]


def portion(budget: Budget, options: Options, fraction: float) -> Budget:
    """A part of the whole solve, counted in work so that it ends at the same point each time."""
    seconds = math.inf if options.seconds is None else options.seconds
    work = min(seconds * 1000, math.inf if options.work_limit is None else options.work_limit)
    return budget.share(1.5 * fraction).limited(work * fraction)


class SearchSpace:
    """The orders and sets of aliases that a graph allows, and the problem that each one gives."""

    def __init__(self, flow: Flow, options: Options) -> None:
        self.flow = flow
        self.options = options
        self.given = Lifetimes(flow, range(len(flow.step_ids)))
        self._latest = self.given
        self._found: Ordering | None = None
        self._sharing: dict[tuple[str, ...], Sharing] = {}
        self.links, self.refusals = Grouping(self.given).open_links(any_order=options.reorder)
        # Where a rule asks for an in-place step, no other alias may take its tensors first.
        self._asked_for = set(filter(flow.asks_for, self.links if flow.rules_about else ()))
        if self._asked_for:
            self.links.sort(key=lambda link: link not in self._asked_for)
        # An overlap ties nothing together, so a step's only one is never worth leaving out.
        overlaps = Counter(link.step for link in self.links if link.slides)
        self.sure = [link for link in self.links if link.slides and overlaps[link.step] == 1]
        self.doubtful = [link for link in self.links if not link.slides or overlaps[link.step] > 1]

    @cached_property
    @collector_paused()
    def schedule(self) -> OrderCosts:
        """The bytes that each step needs when the steps run in the order given."""
        return OrderCosts(Pressure(self.flow, self.links), self.given.order)

    def given_bound(self) -> int:
        """A bound on the plans in the order given. It is a quick one until `schedule` is known."""
        if "schedule" in vars(self):
            return self.schedule.bound()
        relaxed = self.relaxed
        if not relaxed.exact:
            return max_live(relaxed.problem)
        return BankBounds(Instance(relaxed.problem)).total

    def reorder(self, budget: Budget) -> Ordering:
        """The best order that can be found. With `share_repeats`, it must keep the repeats."""
        if self._found is None:
            self._found = best_order(self.schedule, portion(budget, self.options, _ORDER_PORTION))
        found = self._found
        if self.options.share_repeats:
            shared = self.sharing(self.given.order).steps
            if self.sharing(found.schedule.order).steps < shared:
                return Ordering(self.schedule, found.bound, found.only)
        return found

    def without_sharing(self, budget: Budget) -> SearchSpace:
        """The same choices without `share_repeats`. The two share one search for the best order."""
        if self.options.reorder:
            self.reorder(budget)
        other = copy.copy(self)
        vars(other).pop("relaxed", None)
        other.options = replace(self.options, share_repeats=False)
        return other

    def unrounded_bound(self, order: Order, budget: Budget) -> int:
        """A bound on all orders from the true sizes, which may beat that from rounded sizes."""
        schedule = OrderCosts(Pressure(self.flow, self.links, rounded=False), order)
        return best_order(schedule, budget.limited(_SEARCH_WORK)).bound

    def sharing(self, order: Order) -> Sharing:
        lifetimes = self._lifetimes(order)
        if lifetimes.step_ids not in self._sharing:
            self._sharing[lifetimes.step_ids] = find_sharing(lifetimes)
        return self._sharing[lifetimes.step_ids]

    def storages(
        self, order: Order, links: Sequence[Link], budget: Budget | None = None
    ) -> Storages:
        grouping = self._grouping(order)
        grouping.take(links, budget)
        return storages_of(grouping)

    @cached_property
    def relaxed(self) -> Storages:
        """A problem that bounds every plan in the order given."""
        return relaxed_storages(self._grouping(self.given.order), self.doubtful, self.sure)

    def rules_alone(self) -> Storages:
        """A problem that bounds every plan in any order: it has the rules, and nothing is live."""
        return storages_of(Grouping(self.given), self.given.tensors.upper)

    def likely_links(self, schedule: OrderCosts) -> Iterator[list[Link]]:
        """The sets of links to try first. More links save bytes, but tie more tensors together."""
        yield self.links
        if not self.links:
            return
        sets = [
            self._needed(schedule),
            [link for link in self.links if link.kind.overwrites],
            [link for link in self.links if not link.kind.overwrites],
            [link for link in self.links if link in self._asked_for],
        ]
        for index, links in enumerate(sets):
            if links != self.links and links not in sets[:index]:
                yield links

    def links_at_peaks(self) -> list[Link]:
        """The links of those steps that, without them, would raise the peak of the order given."""
        if not self.links:
            return []
        live = max_live(self.relaxed.problem)
        times, held = live_bytes(self.storages(self.given.order, ()).problem.rectangles)
        at_link = held[np.searchsorted(times, column(self.links, "step"), side="right") - 1]
        at_peak = zip(self.links, (at_link > live).tolist(), strict=True)
        return [link for link, is_needed in at_peak if is_needed or link in self._asked_for]

    def every_storages(self, order: Order) -> Iterator[Storages]:
        """The problems of all the sets of links that can be taken together, the largest first."""
        links = (nothing := self._grouping(order)).in_turn(self.doubtful)

        def extend(grouping: Grouping, taken: list[Link], start: int) -> Iterator[Storages]:
            for index, link in enumerate(links[start:], start):
                if not grouping.holds(link):
                    (more := self._grouping(order)).take([*taken, link])
                    if more.holds(link) or not more.complete:
                        yield from extend(more, [*taken, link], index + 1)
            grouping.take(self.sure)
            yield storages_of(grouping)

        return extend(nothing, [], 0)

    def sampled_orders(self, schedule: OrderCosts, limit: int, budget: Budget) -> Iterator[Order]:
        """Random orders that need `limit` bytes or less, one of which may be easier to place."""
        if len(schedule.order) > LARGEST_SUBGRAPH:
            return
        search = OrderSearch(subgraph_of(schedule, 0, len(schedule.order), fold=False))
        chance, effort = random.Random(self.options.seed), budget.limited(_SEARCH_WORK)
        for _ in range(_SAMPLED_ORDERS):
            try:
                places = next(search.every(limit, effort, chance))
            except OutOfBudget:
                return
            yield [schedule.order[place] for place in places]

    def every_order(self, limit: int, most: int, budget: Budget) -> list[Order] | None:
        """All orders that might need `limit` bytes or less; None if there are more than `most`."""
        schedule = self.schedule
        if len(schedule.order) > LARGEST_SUBGRAPH:
            return None
        limit += max(schedule.pressure.padding, default=0) * len(self.flow.graph.banks)
        search = OrderSearch(subgraph_of(schedule, 0, len(schedule.order), fold=False))
        orders: list[Order] = []
        try:
            for order in search.every(limit, budget.limited(_SEARCH_WORK + most)):
                orders.append(order)
                if len(orders) > most:
                    return None
        except OutOfBudget:
            return None
        return orders

    def _needed(self, schedule: OrderCosts) -> list[Link]:
        """The links of those steps that would pass the schedule's peak without them."""
        place = {step: index for index, step in enumerate(schedule.order)}
        cost = (schedule.cost + schedule.saved).tolist()
        for link in self.links:
            if link.kind is PART:
                cost[place[link.step]] += self.flow.size[link.input]
        peak = schedule.peak
        return [link for link in self.links if cost[place[link.step]] > peak]

    def _grouping(self, order: Order) -> Grouping:
        grouping = Grouping(self._lifetimes(order))
        if self.options.share_repeats:
            for tensors in self.sharing(order).sets:
                grouping.share(tensors)
        return grouping

    def _lifetimes(self, order: Order) -> Lifetimes:
        if order is not self._latest.order:
            same = list(order) == list(self.given.order)
            self._latest = self.given if same else Lifetimes(self.flow, order)
        return self._latest
