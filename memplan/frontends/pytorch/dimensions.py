"""The dynamic dimensions of a program's inputs, which PyTorch keeps as SymPy symbols."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import sympy
import torch

from memplan.core.errors import MemplanError
from memplan.core.units import quote

_ANY_SIZE = 2  # the least that PyTorch does not treat as a special case


class Dimensions:
    """Knows each dimension as `INPUT.AXIS`, as its symbol, and by the name of its `Dim`."""

    def __init__(self, examples: Mapping[str, Any], ranges: Mapping[Any, Any], place: str) -> None:
        """`examples` has each input's traced value, and `ranges` what the program allows."""
        self._ranges, self._place = ranges, place
        self.expressions: dict[str, Any] = {}  # by each name that `dim` may use
        self._titles: dict[Any, str] = {}  # by symbol: the name that a message suggests
        self.traced: dict[Any, int] = {}  # by symbol: its value when the program was traced
        sizes = dict(_dynamic_sizes(examples))
        for name, size in sorted(sizes.items(), key=lambda each: not each[1].node.expr.is_Symbol):
            expression = self.expressions[name] = size.node.expr
            for symbol in expression.free_symbols - self._titles.keys():
                declared = _declared_name(size.node.shape_env, symbol)
                self.expressions |= {each: symbol for each in (str(symbol), declared) if each}
                self._titles[symbol] = declared or name
                if size.node.hint is None or not expression.is_Symbol:
                    least = ranges[symbol].lower if symbol in ranges else 0
                    self.traced[symbol] = int(max(_ANY_SIZE, least))
                else:
                    self.traced[symbol] = int(size.node.hint)

    def bind(self, dims: Mapping[str, int]) -> dict[Any, int]:
        """Return the symbols' values that these dimensions settle."""
        values: dict[Any, int] = {}
        for name, wanted in dims.items():
            if name not in self.expressions:
                continue
            difference = self.expressions[name].xreplace(values) - sympy.Integer(wanted)
            if len(difference.free_symbols) == 1:
                (symbol,) = difference.free_symbols
                unknown = sympy.Dummy(integer=True, nonnegative=True)
                for root in sympy.solve(difference.xreplace({symbol: unknown}), unknown):
                    values[symbol], difference = int(root), 0
            if difference != 0:
                fault = f"{quote(name)} cannot be {wanted}, as it is {self.expressions[name]}"
                raise MemplanError("Model", f"{self._place}: {fault}; check the values of dim")
        for symbol, value in values.items():
            allowed = self._ranges.get(symbol)
            # A program takes 0 and 1 too, where its range starts at 2.
            if allowed and (value > allowed.upper or max(value, _ANY_SIZE) < allowed.lower):
                fault = f"{self._described(symbol)} cannot be {value}"
                raise MemplanError("Model", f"{self._place}: {fault}")
        return values

    def check_bound(self, values: Mapping[Any, int]) -> None:
        """Refuse to go on while a dimension has no value."""
        if unbound := [symbol for symbol in self._titles if symbol not in values]:
            names = ", ".join(map(self._described, unbound))
            example = {self._titles[symbol]: self.traced[symbol] for symbol in unbound}
            fault = f"no value is given for {names}; add a keyword such as dim={example}"
            raise MemplanError("UnknownShape", f"{self._place}: {fault}")

    def _described(self, symbol: Any) -> str:
        allowed = self._ranges.get(symbol)
        bounded = allowed and allowed.upper.is_Integer
        limits = f" (from {allowed.lower} to {allowed.upper})" if allowed and bounded else ""
        return quote(self._titles[symbol]) + limits


def concrete(size: Any, values: Mapping[Any, int]) -> Any:
    """Put the symbols' values into a symbolic integer. Anything else is returned as it is."""
    return int(size.node.expr.xreplace(values)) if isinstance(size, torch.SymInt) else size


def _dynamic_sizes(examples: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, example in examples.items():
        axes = enumerate(getattr(example, "shape", ()))
        sizes = {f"{name}.{axis}": size for axis, size in axes} or {name: example}
        for label, size in sizes.items():
            if isinstance(size, torch.SymInt) and size.node.expr.free_symbols:
                yield label, size


def _declared_name(shape_env: Any, symbol: Any) -> str | None:
    """Find the name that the user gave to `torch.export.Dim`. A saved program has lost it."""
    sources = (source.name for source in shape_env.var_to_sources.get(symbol, ()))
    names = (shape_env.source_name_to_debug_name.get(source, "") for source in sources)
    return next((name for name in names if name.isidentifier()), None)
