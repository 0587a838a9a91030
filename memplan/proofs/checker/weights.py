"""A way to measure bytes under which aligned buffers count for the padding that they force."""

from __future__ import annotations

from functools import cache, lru_cache
from itertools import accumulate
from math import gcd


class AddressWeights:
    """Gives each address a weight, from a list that repeats.

    Whatever the weights, windows that are apart weigh no more than the range that holds them.
    """

    def __init__(self, weights: tuple[int, ...]) -> None:
        self.weights = weights
        self._sums = [0, *accumulate(weights)]
        self._least = cache(self._least_from)

    def below(self, address: int) -> int:
        """The weight of all the addresses below this one."""
        turns, rest = divmod(address, len(self.weights))
        return turns * self._sums[-1] + self._sums[rest]

    def least(self, start: int, size: int, modulus: int) -> int:
        """The least weight of a window that can move from `start` by multiples of `modulus`."""
        stride = gcd(modulus, len(self.weights))
        return self._least(start % stride, size, stride)

    def _least_from(self, first: int, size: int, stride: int) -> int:
        starts = range(first, len(self.weights), stride)
        return min(self.below(start + size) - self.below(start) for start in starts)


address_weights = lru_cache(16)(AddressWeights)
