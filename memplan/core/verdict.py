"""Whether a model runs on a target, and in how much memory.

Every command, header and page shows this one value, so none can drop a part of it. A size that it
gives is enough, and its exit code is 0 only if the model runs.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from memplan.core.problem import ARENA
from memplan.core.units import format_size, quote

HEAD = "head"

VerdictStatus = Literal["runs", "fails", "too_large", "unknown", "depends"]

_EXIT_CODES = {"runs": 0, "fails": 1, "too_large": 1, "unknown": 3, "depends": 3}
_SIZE_KEYS = {
    "arena": "arena_after",
    "head": "head_after",
    **{name: name for name in ("arena_before", "head_before", "arena_with_plan")},
    **{name: name for name in ("at_least", "capacity")},
}


@dataclass(frozen=True)
class Verdict:
    """What a runtime needs to run a model, as it is given or as memplan would write it.

    An arena is its head, which holds the planned tensors, and the runtime's own structures.

    Attributes:
        runtime: The runtime's key in a plan's `details`.
        target: The chip or the build. With `None`, `chips` has a verdict for every chip.
        arena: The bytes that are enough, in all banks together. `None` if there is no such size.
        at_least: A lower bound, where a part has no size or no plan is within the capacity.
        head: The bytes of the arena that hold tensors and scratch.
        alignment: What the arena's address must be a multiple of.
        capacity: The most that the arena may take; with several banks, in the last.
        banks: With several banks, the bytes to reserve in each.
        faults: Why the model does not load, gives wrong results or holds an unsafe plan.
        unsafe: Whether one of the faults is in the model's plan.
        sound_builds: The builds of a chip that have none of its faults.
        unknowns: What memplan must be told before it can give a size.
        libraries: The versions of the runtime and its kernels that the figures hold for.
        arena_before: The arena of the model as it was given, if it was planned and has one.
        head_before: Likewise, its head.
        arena_with_plan: The arena with the new plan, if a written model needs less without it.
        two_arenas: The persistent and the other part, for a runtime that takes them apart.
        chips: With no target, the verdict on each chip.
    """

    runtime: str
    target: str | None
    arena: int | None = None
    at_least: int | None = None
    head: int | None = None
    alignment: int = 1
    capacity: int | None = None
    banks: Mapping[str, int] = field(default_factory=dict)
    faults: tuple[str, ...] = ()
    unsafe: bool = False
    sound_builds: tuple[str, ...] = ()
    unknowns: tuple[str, ...] = ()
    libraries: str = ""
    arena_before: int | None = None
    head_before: int | None = None
    arena_with_plan: int | None = None
    two_arenas: tuple[int, int] | None = None
    chips: tuple[Verdict, ...] = ()

    @classmethod
    def of_builds(cls, target: str, libraries: str, builds: Sequence[Verdict]) -> Verdict:
        """Join the verdicts on a target's builds. The model must run on all of them."""
        joined = _greatest(builds)
        sound = tuple(str(each.target) for each in builds if joined.faults and not each.faults)
        return replace(joined, target=target, libraries=libraries, sound_builds=sound)

    @classmethod
    def of_chips(cls, chips: Sequence[Verdict]) -> Verdict:
        """Join the chips' verdicts. The one size is enough wherever the model runs."""
        sound = [chip for chip in chips if not chip.faults]
        if unsafe := [chip for chip in chips if chip.unsafe]:
            joined = replace(_greatest(chips), faults=tuple(_faults_by_target(unsafe, len(chips))))
        else:
            joined = _greatest(sound or chips)
        if joined.at_least is not None:
            joined = replace(joined, at_least=min(chip.at_least or 0 for chip in sound))
        return replace(joined, target=None, libraries="", sound_builds=(), chips=tuple(chips))

    @property
    def status(self) -> VerdictStatus:
        """`runs`, `fails`, `too_large`, `unknown`, or `depends` on the chip whether it fits."""
        if self.faults:
            return "fails"
        if self.chips and self.capacity is not None:
            found = {chip.status for chip in self.chips}
            if "runs" in found:
                return "runs" if len(found) == 1 else "depends"
            return "unknown" if "unknown" in found else "too_large"
        if self.capacity is not None and self._against_capacity > self.capacity:
            return "too_large"
        return "unknown" if self.arena is None else "runs"

    @property
    def exit_code(self) -> int:
        """0 if the model runs and fits, 1 if it is known not to, and else 3."""
        return _EXIT_CODES[self.status]

    @property
    def is_asked_for(self) -> bool:
        """Whether the user named a target or a capacity, so that a plan alone is no answer."""
        return self.target is not None or self.capacity is not None

    @property
    def where(self) -> str:
        """What the figures hold for, as words that follow "on"."""
        if self.target is not None:
            return self.target
        return "every chip" + " that runs it" * any(chip.faults for chip in self.chips)

    @property
    def headline(self) -> str:
        """The answer in one sentence."""
        if self.faults:
            where = self.target or ("some chips" if self.unsafe else "any chip")
            return f"The model does not run correctly on {where}, so it has no arena size."
        on = f"on {self.where}" + f" ({self.libraries})" * bool(self.libraries)
        if self.arena is not None:
            return f"The arena is {self.arena:,} bytes ({format_size(self.arena)}) {on}."
        unknown = ", and memplan cannot give its size" * bool(self.unknowns)
        return f"The arena is at least {self.at_least or 0:,} bytes {on}{unknown}."

    @property
    def sentences(self) -> tuple[str, ...]:
        """The headline, then all else that a reader must know. Show every one of them."""
        failing = [] if self.faults else [chip for chip in self.chips if chip.faults]
        sizes = ", ".join(f"{size:,} in {quote(bank)}" for bank, size in self.banks.items())
        others = (
            f"These builds have no such fault: {', '.join(self.sound_builds)}. If your firmware"
            " has one of them, name it with --target."
        )
        return (
            self.headline,
            *[f"Reserve these bytes: {sizes}."] * bool(sizes and self.arena),
            *self.faults,
            *[others] * bool(self.sound_builds),
            *self.unknowns,
            *self._fit(),
            *_faults_by_target(failing, len(self.chips)),
        )

    def to_json(self) -> dict[str, Any]:
        """The verdict as JSON. Keys with nothing to say are left out, but for the main ones."""
        main = ("target", "status", "arena_before", "arena_after", "head_after")
        document = {
            "target": self.target,
            "status": self.status,
            **{key: getattr(self, name) for name, key in _SIZE_KEYS.items()},
            "alignment": self.alignment,
            "banks": dict(self.banks) or None,
            "faults": list(self.faults) or None,
            "unsafe": self.unsafe or None,
            "sound_builds": list(self.sound_builds) or None,
            "unknowns": list(self.unknowns) or None,
            "two_arenas": self.two_arenas and list(self.two_arenas),
            "libraries": self.libraries or None,
            "chips": [chip.to_json() for chip in self.chips] or None,
        }
        return {key: value for key, value in document.items() if value is not None or key in main}

    def to_details(self) -> dict[str, Any]:
        """The verdict's entry in a plan's `details`."""
        return {self.runtime: self.to_json()}

    @classmethod
    def from_details(cls, details: Mapping[str, Any]) -> Verdict | None:
        """Read the verdict in a stored plan's `details`, if there is one."""
        for runtime, entry in details.items():
            if isinstance(entry, Mapping) and not entry.keys().isdisjoint(_SIZE_KEYS.values()):
                return cls._from_json(runtime, entry)
        return None

    @classmethod
    def _from_json(cls, runtime: str, entry: Mapping[str, Any]) -> Verdict:
        def read(key: str, kind: type, default: Any = None) -> Any:
            return entry[key] if type(entry.get(key)) is kind else default

        sizes = {name: read(key, int) for name, key in _SIZE_KEYS.items()}
        # Plans from before the verdict give their doubts as warnings, beside a size.
        if unknowns := tuple(map(str, read("unknowns", list) or read("warnings", list, ()))):
            sizes |= {"arena": None, "at_least": sizes["at_least"] or sizes["arena"]}
        two = tuple(size for size in read("two_arenas", list, ()) if type(size) is int)
        chips = [each for each in read("chips", list, ()) if isinstance(each, Mapping)]
        return cls(
            runtime,
            read("target", str),
            **sizes,
            alignment=read("alignment", int, 1),
            banks={id: size for id, size in read("banks", dict, {}).items() if type(size) is int},
            faults=tuple(map(str, read("faults", list, ()))),
            unsafe=read("unsafe", bool, False),
            sound_builds=tuple(map(str, read("sound_builds", list, ()))),
            unknowns=unknowns,
            libraries=read("libraries", str, ""),
            two_arenas=two if len(two) == 2 else None,
            chips=tuple(cls._from_json(runtime, chip) for chip in chips),
        )

    @property
    def _against_capacity(self) -> int:
        return [self.arena or self.at_least or 0, *self.banks.values()][-1]

    def _fit(self) -> Iterator[str]:
        if self.capacity is None or self.status in ("fails", "unknown"):
            return
        room, spare = f"{self.capacity:,} bytes", self.capacity - self._against_capacity
        it = f"The part in {quote(list(self.banks)[-1])}" if self.banks else "It"
        if self.status == "runs":
            yield f"{it} fits in {room}, with {spare:,} to spare."
        elif self.status == "depends":
            names = ", ".join(str(chip.target) for chip in self.chips if chip.status == "runs")
            yield f"It runs in {room} only on {names}. Name your chip with --target."
        elif self.chips:
            yield f"{it} does not fit in {room} on any chip."
        else:
            short = f"{'at least ' * (not self.arena)}{-spare:,}"
            yield f"{it} does not fit: {room} are {short} too few."


def _greatest(verdicts: Sequence[Verdict]) -> Verdict:
    """The verdict that holds for all of these, of which either all or none have unknowns."""
    joined = max(verdicts, key=lambda each: each.arena or each.at_least or 0)
    old = max(verdicts, key=lambda each: each.arena_before or math.inf)
    joined = replace(joined, arena_before=old.arena_before, head_before=old.head_before)
    if failing := [each for each in verdicts if each.faults]:
        return replace(
            failing[0],
            faults=tuple(_faults_by_target(failing, len(verdicts))),
            unsafe=any(each.unsafe for each in failing),
            arena_before=old.arena_before,
            head_before=old.head_before,
        )
    if pairs := [each.two_arenas for each in verdicts if each.two_arenas]:
        persistent, other = map(max, zip(*pairs, strict=True))
        joined = replace(joined, two_arenas=(persistent, other))
    return joined


def _faults_by_target(failing: Sequence[Verdict], total: int) -> Iterator[str]:
    """Each distinct fault once, with the targets that have it unless all `total` do."""
    targets: dict[str, list[str]] = {}
    for each in failing:
        for fault in each.faults:
            where = str(each.target)
            if fault.startswith("On "):  # it has been joined before, and names its builds
                where, _, fault = fault.removeprefix("On ").partition(": ")
            targets.setdefault(fault, []).append(where)
    everywhere = [each.target for each in failing] if len(failing) == total else None
    for fault, names in targets.items():
        yield fault if names == everywhere else f"On {', '.join(names)}: {fault}"


def bank_title(bank_id: str, verdict: Verdict | None) -> str:
    """Name a bank for people. A model's default bank is only the head of its runtime's arena."""
    return HEAD if bank_id == ARENA.id and verdict is not None else bank_id


def bank_phrase(bank_id: str, verdict: Verdict | None) -> str:
    """Name a bank within a sentence."""
    return f"bank {quote(bank_id)}" if bank_title(bank_id, verdict) == bank_id else f"the {HEAD}"
