"""Which tensors `--share-repeats` puts in one place."""

from __future__ import annotations

from dataclasses import dataclass

from memplan.graph.lifetimes import Lifetimes
from memplan.graph.repeats.finding import find_repeats


@dataclass(frozen=True)
class Sharing:
    repeats: list[tuple[int, list[int]]]  # the length of each, and its starts
    sets: list[list[int]]  # one tensor from each instance of a repeat; views follow their roots
    unshared: list[str]  # inner tensors of first instances whose bytes cross the border

    @property
    def steps(self) -> int:
        return sum(length * len(starts) for length, starts in self.repeats)


def find_sharing(lifetimes: Lifetimes) -> Sharing:
    flow = lifetimes.flow
    repeats = find_repeats(flow.graph, lifetimes.step_ids)
    sets, unshared = [], []
    for repeat in repeats:
        instances = [[flow.number.get(name) for name in each.inner] for each in repeat.instances]
        # A view that leaves its instance takes the bytes of its root along.
        home = {tensor: index for index, inner in enumerate(instances) for tensor in inner}
        families = _families(lifetimes, home)
        for counterparts in zip(*instances, strict=True):
            tensors = [tensor for tensor in counterparts if tensor is not None]
            if len(tensors) < 2:
                continue
            if not all(flow.root[tensor] in families for tensor in tensors):
                unshared.append(flow.ids[tensors[0]])
            elif not flow.is_view(tensors[0]):
                sets.append(tensors)
    return Sharing([(each.length, list(each.starts)) for each in repeats], sets, unshared)


def _families(lifetimes: Lifetimes, home: dict[int | None, int]) -> set[int]:
    """The tensors of `home` that are no views, and whose own views stay in their instance."""
    flow = lifetimes.flow
    return {
        tensor
        for tensor, instance in home.items()
        if tensor is not None
        and not flow.is_view(tensor)
        and all(home.get(view) == instance for view in flow.views_of.get(tensor, ()))
    }
