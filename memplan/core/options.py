"""The options of a solve, named as the command line's flags are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StringConstraints

from memplan.core.checked import checked, suggestion
from memplan.core.errors import MemplanError
from memplan.core.fields import Accesses, Cost, Id, Size, TypedAlignment, TypedSize, Whole
from memplan.core.limits import MAX_WORKERS
from memplan.core.units import quote

ObjectiveKind = Literal["spill", "total", "traffic"]
SolverName = Literal["auto", "greedy", "search", "cpsat"]
Pattern = Annotated[str, Field(strict=True, min_length=1)]

DEFAULT_TIME_LIMIT = 10.0


class Constraint(BaseModel):
    """What `--constraints` asks of the buffers that one id or glob matches."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    banks: tuple[Id, ...] | None = None
    alignment: TypedAlignment | None = None
    fixed_bank: Id | None = None
    fixed_offset: TypedSize | None = None
    retain: StrictBool | None = None
    accesses: Accesses | None = None


class Options(BaseModel):
    """Options that name a file hold that file's contents."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    time_limit: Annotated[float, Field(ge=0, strict=True)] | None = None
    work_limit: Annotated[int, Whole(0)] | None = None
    seed: Annotated[int, Whole(0, 2**63 - 1)] = 0
    workers: Annotated[int, Whole(1, MAX_WORKERS)] | None = None
    solver: SolverName = "auto"
    fit: StrictBool = False

    capacity: TypedSize | None = None
    bank: dict[Id, TypedSize] = {}
    bank_cost: dict[Id, Cost] = {}
    objective: ObjectiveKind = "spill"
    target: Annotated[str, StringConstraints(strict=True, to_lower=True)] | None = None
    alignment: TypedAlignment | None = None
    offsets: Literal["pin", "hint", "ignore"] = "pin"
    constraints: dict[Pattern, Constraint] = {}
    keep_inputs: StrictBool = False
    weights: Id | None = None
    dim: dict[Pattern, Size] = {}
    size: dict[Pattern, TypedSize] = {}
    scratch: dict[Pattern, tuple[TypedSize, ...]] = {}
    reorder: StrictBool = False
    in_place: StrictBool = False
    share_repeats: StrictBool = False

    @property
    def seconds(self) -> float | None:
        """The wall-clock budget, or `None` if only work is counted."""
        if self.time_limit is None and self.work_limit is None:
            return DEFAULT_TIME_LIMIT
        return self.time_limit

    def sized_over(self, earlier: Options) -> Options:
        """Add the sizes and the target that a model was read with, unless they are given again."""
        sizing = ("dim", "size", "scratch")
        sizes = {name: getattr(earlier, name) | getattr(self, name) for name in sizing}
        return self.model_copy(update={**sizes, "target": self.target or earlier.target})

    def after_shaping(self) -> Options:
        """Keep the options that still matter for an input which has had the others applied."""
        return Options(**self.model_dump(include={*_BUDGET, *_NOT_APPLIED}))

    def shaping(self) -> dict[str, Any]:
        """The options that shape the problem, as a plan records them."""
        return self.model_dump(mode="json", exclude=_BUDGET, exclude_defaults=True)


_BUDGET = {"time_limit", "work_limit", "seed", "workers", "solver", "fit"}
_NOT_APPLIED = {"objective", "weights", "reorder", "share_repeats"}
_PAIRS = {"bank": "ID=SIZE", "bank_cost": "ID=N", "dim": "NAME=N", "size": "TENSOR=SIZE"}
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


def parse_options(**keywords: Any) -> Options:
    """Check options as users give them. `None` stands for an option that was not given."""
    return check_options(keywords, "options")


def check_options(keywords: Mapping[str, Any], place: str) -> Options:
    """Check options. Those that name things may be mappings, or texts such as `NAME=VALUE`."""
    for name in keywords:
        if name not in Options.model_fields:
            hint = suggestion(str(name), Options.model_fields)
            raise MemplanError("Option", f"{place}: unknown option {quote(name)}{hint}")
    given = {name: value for name, value in keywords.items() if value is not None}
    for name in _PAIRS:
        if isinstance(given.get(name), str | list | tuple):
            given[name] = _pairs(name, given[name], place)
    if isinstance(given.get("scratch"), Mapping):
        given["scratch"] = {
            step: sizes if isinstance(sizes, list | tuple) else [sizes]
            for step, sizes in given["scratch"].items()
        }
    return checked(Options, given, place, codes=_CODES, default_code="Option")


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
