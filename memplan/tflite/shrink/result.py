"""What `shrink` returns: a rewritten model, its verdict, and what its smaller arena costs."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, cast

from memplan.core.options import Options
from memplan.core.verdict import Verdict
from memplan.graph.layout import Layout


@dataclass(frozen=True)
class Rewrite:
    """One change to a model.

    Attributes:
        kind: `stripes`, `pad`, `fold_pad`, `drop_unused`, `reorder` or `overlap`.
        description: What was done, in words.
        operators: The ids that its operators have in the given model.
    """

    kind: str
    description: str
    operators: tuple[str, ...] = ()


class TradeOff(NamedTuple):
    """An arena that some rewriting reaches, and what that costs.

    Attributes:
        extra_work: The added multiply-adds, in percent.
        arena: The bytes of the arena or, with several banks, of its share of the last.
        planned: Whether it has a real plan. If not, the arena is the search's estimate.
        slowdown: The added instructions, in percent.
    """

    extra_work: float
    arena: int
    planned: bool
    slowdown: float


@dataclass(frozen=True)
class ShrinkResult:
    """The best model that `shrink` found.

    Attributes:
        verdict: Whether the new model runs on the target, and in how much memory.
        model: The bytes of the new `.tflite` file, or `None` if it would not run correctly.
        slowdown: The added instructions in percent, by memplan's estimate for the target. It is
            below 0 where the rewrites save more than they add.
        extra_work: The added multiply-adds, in percent.
        added_operators: The kinds of operator that the firmware's resolver must now register too.
        rewrites: What was changed.
        operators_before: The number of operators in the given model.
        operators_after: That in the new one.
        file_bytes_before: The size of the given file.
        checked_kernels: The kernels with which both models gave the same outputs, if they were run.
        interrupted: Whether Ctrl-C ended the search.
        notes: Sentences to show after those of the verdict.
        trade_offs: The arenas that the search met, by rising slowdown.
    """

    verdict: Verdict
    model: bytes | None = field(repr=False)
    slowdown: float
    extra_work: float
    added_operators: tuple[str, ...]
    rewrites: tuple[Rewrite, ...]
    operators_before: int
    operators_after: int
    file_bytes_before: int
    checked_kernels: str | None = None
    interrupted: bool = False
    notes: tuple[str, ...] = ()
    trade_offs: tuple[TradeOff, ...] = field(default=(), repr=False)
    _before: Layout | None = field(default=None, repr=False, compare=False)
    _after: Layout | None = field(default=None, repr=False, compare=False)

    @property
    def sizing(self) -> Options | None:
        """The options with `size` and `scratch` by the new model's ids, which a rewrite changes."""
        runtime = getattr(self._after and self._after.graph, "runtime", None)
        return None if runtime is None else cast(Options, runtime.options)

    @property
    def target(self) -> str:
        """The chip or the build that the figures hold for."""
        return str(self.verdict.target)

    @property
    def arena_before(self) -> int | None:
        """The arena of the given model, or `None` if it has none that is enough."""
        return self.verdict.arena_before

    @property
    def arena_after(self) -> int | None:
        """The arena of the new model, or `None` if it has none that is enough."""
        return self.verdict.arena

    @property
    def head_before(self) -> int | None:
        """The part of `arena_before` that holds tensors and scratch."""
        return self.verdict.head_before

    @property
    def head_after(self) -> int | None:
        """The part of `arena_after` that holds tensors and scratch."""
        return self.verdict.head

    @property
    def capacity(self) -> int | None:
        """The most that the arena may take, if that was given; with several banks, in the last."""
        return self.verdict.capacity

    @property
    def fits(self) -> bool:
        """Whether the new model is known to run, and within the capacity if there is one."""
        return self.verdict.status == "runs"

    @property
    def checked(self) -> bool:
        """Whether both models gave the same outputs in the real interpreter."""
        return self.checked_kernels is not None

    def to_dict(self) -> dict[str, Any]:
        """Return what `memplan shrink --json` prints."""
        hidden = ("verdict", "model", "_before", "_after")
        return {
            "head_before": self.head_before,
            "capacity": self.capacity,
            **self.verdict.to_json(),
            **{name: value for name, value in vars(self).items() if name not in hidden},
            "rewrites": [asdict(rewrite) for rewrite in self.rewrites],
            "trade_offs": [point._asdict() for point in self.trade_offs],
            "file_bytes_after": None if self.model is None else len(self.model),
            "checked": self.checked,
            "fits": self.fits,
        }
