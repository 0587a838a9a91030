"""The options of a solve, named as the command line's flags are."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Literal, NotRequired, get_args, get_origin

from typing_extensions import TypedDict

from memplan.core.checked import checked, closed, shown, suggestion
from memplan.core.errors import MemplanError
from memplan.core.fields import (
    Accesses,
    Cost,
    Flag,
    Id,
    Pattern,
    Size,
    TypedAlignment,
    TypedSize,
    Whole,
)
from memplan.core.limits import MAX_WORKERS
from memplan.core.rules import StatedRules
from memplan.core.units import quote

ObjectiveKind = Literal["spill", "total", "traffic"]
SolverName = Literal["auto", "greedy", "search", "cpsat"]
Offsets = Literal["pin", "hint", "ignore"]
Upper = Literal["exclusive", "inclusive"]

DEFAULT_TIME_LIMIT = 10.0


class BudgetOptions(TypedDict, total=False):
    """The keywords that say how long to search, and how. `None` is the same as leaving one out.

    Attributes:
        time_limit: Seconds of wall clock; 10 unless this or `work_limit` is given.
        work_limit: A budget that ignores the clock. A unit is about a millisecond.
        seed: The seed of the search; 0 unless given.
        workers: How many threads to use.
        solver: The engines to use; `auto` uses them all.
        fit: Stop at the first plan that fits the capacities.
    """

    time_limit: float | None
    work_limit: int | None
    seed: int | None
    workers: int | None
    solver: SolverName | None
    fit: bool | None


class ShapingOptions(TypedDict, total=False):
    """The keywords that change the problem. A plan records them. A size may be `"256KiB"`.

    Attributes:
        capacity: The size of the only bank; for a TFLite model, of the whole arena.
        bank: Each bank's capacity, by id. A new id adds a bank at the end.
        bank_cost: What a byte moved costs in each bank, for the objective `traffic`.
        objective: What to minimise; `spill` unless given.
        target: The chip, or the build, that runs a TFLite model.
        alignment: Aligns every buffer to this, besides its own alignment.
        offsets: What offsets in the input mean; `pin` unless given.
        upper: Whether a lifetime in a CSV file includes its `upper`.
        device: Which device of a memory snapshot to plan.
        constraints: From an id or a glob to what is asked of those buffers, or such a JSON file.
        keep_inputs: Never overwrite the graph's inputs.
        reuse_inputs: Free even the inputs that a TFLite model leaves intact as it is.
        weights: Plan the constants too, in this bank.
        dim: The value of each named dimension.
        size: The most that a tensor can need, by id.
        scratch: From a step's id to its scratch sizes, or such a JSON file.
        reorder: Choose the order of the steps.
        in_place: Find a model's views and in-place operators.
        share_repeats: Give repeated runs of steps the same offsets.
    """

    capacity: int | str | None
    bank: Mapping[str, int | str] | Sequence[str] | None
    bank_cost: Mapping[str, int] | Sequence[str] | None
    objective: ObjectiveKind | None
    target: str | None
    alignment: int | str | None
    offsets: Offsets | None
    upper: Upper | None
    device: int | None
    constraints: Mapping[str, Mapping[str, Any]] | str | os.PathLike[str] | None
    keep_inputs: bool | None
    reuse_inputs: bool | None
    weights: str | None
    dim: Mapping[str, int] | Sequence[str] | None
    size: Mapping[str, int | str] | Sequence[str] | None
    scratch: Mapping[str, Any] | str | os.PathLike[str] | None
    reorder: bool | None
    in_place: bool | None
    share_repeats: bool | None


class SolveOptions(BudgetOptions, ShapingOptions, total=False):
    """All the keywords of a solve: those of `BudgetOptions` and of `ShapingOptions`."""


@closed
class Constraint(StatedRules, total=False):
    """What `--constraints` asks of the buffers that one id or glob matches."""

    banks: tuple[Id, ...] | None
    alignment: TypedAlignment | None
    fixed_bank: Id | None
    fixed_offset: TypedSize | None
    retain: Flag | None
    accesses: Accesses | None


@closed
class OwnKernel(TypedDict):
    """What a kernel of the user's own needs: scratch while it runs, and state that it keeps."""

    scratch: NotRequired[tuple[TypedSize, ...]]
    state: NotRequired[TypedSize]


Scratch = tuple[TypedSize, ...] | OwnKernel

OPTION_TYPES: dict[str, Any] = {
    "time_limit": float,
    "work_limit": Annotated[int, Whole(0)],
    "seed": Annotated[int, Whole(0, 2**63 - 1)],
    "workers": Annotated[int, Whole(1, MAX_WORKERS)],
    "solver": SolverName,
    "capacity": TypedSize,
    "bank": dict[Id, TypedSize],
    "bank_cost": dict[Id, Cost],
    "objective": ObjectiveKind,
    "target": str,
    "alignment": TypedAlignment,
    "offsets": Offsets,
    "upper": Upper,
    "device": Annotated[int, Whole(0)],
    "constraints": dict[Pattern, Constraint],
    "weights": Id,
    "dim": dict[Pattern, Size],
    "size": dict[Pattern, TypedSize],
    "scratch": dict[Pattern, Scratch],
    **dict.fromkeys(
        ("fit", "keep_inputs", "reuse_inputs", "reorder", "in_place", "share_repeats"), bool
    ),
}
"""What the value of each option is checked against."""


@dataclass(frozen=True)
class Options:
    """The checked values of `SolveOptions`. One that names a file holds that file's contents."""

    time_limit: float | None = None
    work_limit: int | None = None
    seed: int = 0
    workers: int | None = None
    solver: SolverName = "auto"
    fit: bool = False

    capacity: int | None = None
    bank: dict[str, int] = field(default_factory=dict)
    bank_cost: dict[str, int] = field(default_factory=dict)
    objective: ObjectiveKind = "spill"
    target: str | None = None
    alignment: int | None = None
    offsets: Offsets = "pin"
    upper: Upper | None = None
    device: int | None = None
    constraints: dict[str, Constraint] = field(default_factory=dict)
    keep_inputs: bool = False
    reuse_inputs: bool = False
    weights: str | None = None
    dim: dict[str, int] = field(default_factory=dict)
    size: dict[str, int] = field(default_factory=dict)
    scratch: dict[str, Scratch] = field(default_factory=dict)
    reorder: bool = False
    in_place: bool = False
    share_repeats: bool = False

    named: frozenset[str] = field(default=frozenset(), compare=False, repr=False)  # by the user

    @property
    def seconds(self) -> float | None:
        """The wall-clock budget, or `None` if only work is counted."""
        if self.time_limit is None and self.work_limit is None:
            return DEFAULT_TIME_LIMIT
        return self.time_limit

    @property
    def scratch_sizes(self) -> dict[str, tuple[int, ...]]:
        """The scratch of each step, whether or not its kernel is the user's own."""
        return {
            step: each.get("scratch", ()) if isinstance(each, dict) else each
            for step, each in self.scratch.items()
        }

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults, as JSON."""
        values = ((name, getattr(self, name)) for name in _DEFAULTS)
        return {name: _as_json(value) for name, value in values if value != _DEFAULTS[name]}

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults, and those that the user named even so."""
        return {name: _DEFAULTS[name] for name in sorted(self.named)} | self.changed()

    def shaping(self) -> dict[str, Any]:
        """The options that shape the problem, as a plan records them."""
        return {name: value for name, value in self.changed().items() if name not in _BUDGET}

    def over(self, earlier: Mapping[str, Any]) -> Options:
        """Add earlier options, such as those that a plan recorded, unless they are given again."""
        base = check_options(earlier, "the plan's options")
        changes = {name: getattr(self, name) for name in self.given()}
        for name, value in changes.items():
            if isinstance(value, dict):
                changes[name] = getattr(base, name) | value
        return replace(base, **changes, named=base.named | self.named)

    def sized_over(self, earlier: Options) -> Options:
        """Add the sizes and the target that a model was read with, unless they are given again."""
        sizing = ("dim", "size", "scratch")
        sizes = {name: getattr(earlier, name) | getattr(self, name) for name in sizing}
        return replace(self, **sizes, target=self.target or earlier.target)

    def after_shaping(self) -> Options:
        """Keep the options that still matter for an input which has had the others applied."""
        return Options(**{name: getattr(self, name) for name in (*_BUDGET, *_NOT_APPLIED)})


_DEFAULTS = {each.name: getattr(Options(), each.name) for each in fields(Options) if each.compare}
_BUDGET = BudgetOptions.__optional_keys__
_NOT_APPLIED = ("objective", "weights", "reorder", "share_repeats")
_PAIRS = {"bank": "ID=SIZE", "bank_cost": "ID=N", "dim": "NAME=N", "size": "TENSOR=SIZE"}
_LONGEST_OPTION = 200  # characters of a value that a sentence shows
_CODES = {
    "capacity": "Capacity",
    "bank": "Capacity",
    "bank_cost": "Cost",
    "accesses": "Accesses",
    "alignment": "Alignment",
    "banks": "AllowedBanks",
    "fixed_bank": "AllowedBanks",
    "fixed_offset": "FixedOffset",
}


def as_flags(options: Mapping[str, Any]) -> str:
    """Show the options that a plan or a certificate records, as they are typed."""
    words = []
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, Mapping) and all(type(each) is int for each in value.values()):
            words += [f"{flag} {key}={each}" for key, each in value.items()]
        elif value is True:
            words.append(flag)
        else:
            text = value if isinstance(value, str) else json.dumps(value, default=str)
            words.append(f"{flag} {text[:_LONGEST_OPTION]}{'...' * (len(text) > _LONGEST_OPTION)}")
    return " ".join(words) or "no options"


def parse_options(**keywords: Any) -> Options:
    """Check options as users give them. `None` stands for an option that was not given."""
    return check_options(keywords, "options")


def check_options(keywords: Mapping[str, Any], place: str) -> Options:
    """Check options. Those that name things may be mappings, or texts such as `NAME=VALUE`."""
    for name in keywords:
        if name not in OPTION_TYPES:
            hint = suggestion(str(name), OPTION_TYPES)
            raise MemplanError("Option", f"{place}: unknown option {quote(name)}{hint}")
    given = {name: value for name, value in keywords.items() if value is not None}
    values = {name: _checked_option(name, value, place) for name, value in given.items()}
    if values.get("keep_inputs") and values.get("reuse_inputs"):
        raise MemplanError("Option", f"{place}: give keep_inputs or reuse_inputs, not both")
    return Options(**values, named=frozenset(values))


def _checked_option(name: str, value: Any, place: str) -> Any:
    def as_kind(kind: Any, value: object) -> Any:
        whole = checked(dict[str, kind], {name: value}, place, codes=_CODES, default_code="Option")
        return whole[name]

    kind = OPTION_TYPES[name]
    if name in _PAIRS and isinstance(value, str | list | tuple):
        return as_kind(kind, _pairs(name, value, place))
    if name == "scratch" and isinstance(value, Mapping):
        kernels = {step: each for step, each in value.items() if isinstance(each, Mapping)}
        sizes = {
            step: each if isinstance(each, list | tuple) else [each]
            for step, each in value.items()
            if step not in kernels
        }
        return as_kind(dict[Pattern, tuple[TypedSize, ...]], sizes) | as_kind(
            dict[Pattern, OwnKernel], kernels
        )
    if name == "constraints":
        return {
            pattern: {key: each for key, each in constraint.items() if each is not None}
            for pattern, constraint in as_kind(kind, value).items()
        }
    if get_origin(kind) is dict or kind is Id:
        return as_kind(kind, value)
    try:
        return _single_value(kind, value)
    except ValueError as error:
        code = _CODES.get(name, "Option")
        raise MemplanError(code, f"{place}: {name}: {shown(value)} {error}") from None


def _single_value(kind: Any, value: Any) -> Any:
    """Check a number, a flag or a word. Most solves have no other option, so need no pydantic."""
    if get_origin(kind) is Annotated:
        return get_args(kind)[1].convert(value)
    if get_origin(kind) is Literal:
        if isinstance(value, str) and value in get_args(kind):
            return value
        *others, last = map(repr, get_args(kind))
        raise ValueError(f"must be {', '.join(others)} or {last}")
    if kind is float:
        if isinstance(value, int | float) and not isinstance(value, bool) and value >= 0:
            return float(min(value, float("inf") if isinstance(value, float) else 2**62))
        raise ValueError("must be a number of seconds, 0 or more")
    if not isinstance(value, kind):
        raise ValueError("must be true or false" if kind is bool else "must be text, in quotes")
    return value.lower() if kind is str else value


def _pairs(option: str, texts: Any, place: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in [texts] if isinstance(texts, str) else texts:
        name, _, value = str(text).rpartition("=")
        name = name.strip()
        if not name:
            raise MemplanError(
                "Option", f"{place}: {option}: {quote(text)} must be {_PAIRS[option]}"
            )
        if name in pairs:
            raise MemplanError("Option", f"{place}: {option}: {quote(name)} is given twice")
        pairs[name] = value
    return pairs


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(each) for key, each in value.items()}
    return list(value) if isinstance(value, tuple) else value
