"""What `compile` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from memplan.graph.layout import Layout


@dataclass(frozen=True)
class CompileResult:
    """A model as C, and what it takes. Sizes are in bytes.

    Attributes:
        target: The chip that the code is for.
        arena: All the RAM that the code writes, but for its stack.
        arena_before: The arena of TFLite Micro, or `None` if the model does not run there.
        flash: An estimate of the code and the constants, with what they take from CMSIS-NN.
        stack: The stack to allow for it.
        flash_before: An estimate of the model's file, the interpreter and its kernels.
        stack_before: An estimate of the interpreter's stack.
        slowdown: The estimated instructions beyond those of TFLite Micro, in percent.
        fits: Whether it keeps to the memory and the slowdown. If not, nothing was written.
        banks: The size of each bank's array, if banks were given.
        checked_tensors: How many tensors `check` found equal to the interpreter's.
        files: The paths that were written.
        notes: Sentences to show beside the figures.
        sources: The text of each file of the folder, by its name.
    """

    target: str
    arena: int
    arena_before: int | None
    flash: int
    stack: int
    flash_before: int
    stack_before: int
    slowdown: float
    fits: bool
    banks: Mapping[str, int]
    checked_tensors: int = 0
    files: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    sources: Mapping[str, str] = field(default_factory=dict, repr=False)
    _layout: Layout | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return what `memplan compile --json` prints."""
        return {key: each for key, each in vars(self).items() if key not in ("sources", "_layout")}
