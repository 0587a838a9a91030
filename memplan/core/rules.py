"""Rules on where buffers lie, beyond sharing no byte while they are live together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, get_args

from numpy.typing import NDArray
from typing_extensions import TypedDict

from memplan.core.checked import closed, suggestion
from memplan.core.errors import MemplanError
from memplan.core.fields import Id, Whole
from memplan.core.limits import MAX_REFERENCES, MAX_SIZE
from memplan.core.units import parse_bytes, quote

PairKind = Literal["same_bank", "other_bank", "same_offset", "apart"]
PAIR_KINDS: tuple[PairKind, ...] = get_args(PairKind)
RULE_KEYS = (*PAIR_KINDS, "boundary")

Boundary = Annotated[int, Whole(1, MAX_SIZE, parse_bytes)]


@closed
class StatedRules(TypedDict, total=False):
    """The rules that one buffer states. A rule between two holds if either names the other."""

    same_bank: Sequence[Id] | None
    other_bank: Sequence[Id] | None
    same_offset: Sequence[Id] | None
    apart: Sequence[Id] | None
    boundary: Boundary | None


class Window(NamedTuple):
    """The bytes that a rule is about: a whole buffer, or one tensor of several that share one."""

    buffer: int  # a row of the problem
    start: int  # from the buffer's offset
    size: int
    id: str  # of the buffer or the tensor


class Rule(NamedTuple):
    """One rule. It holds at all times, whatever the lifetimes and the pieces are.

    `same_bank` and `other_bank` compare the windows' banks. Under `same_offset` they start at one
    address of one bank, and under `apart` they share no byte. Under `boundary`, `one` does not
    cross a multiple of that number. Both windows may lie in the same buffer.
    """

    kind: PairKind | Literal["boundary"]
    one: Window
    other: Window | None = None  # None for a boundary
    boundary: int = 0

    @property
    def windows(self) -> tuple[Window, ...]:
        return (self.one,) if self.other is None else (self.one, self.other)

    def moved(self, move: Callable[[Window], Window]) -> Rule:
        """The same rule, with each window replaced."""
        return self._replace(one=move(self.one), other=self.other and move(self.other))

    def __str__(self) -> str:
        if self.other is None:
            return f"{quote(self.one.id)} crosses no multiple of {self.boundary:,}"
        return f"{quote(self.one.id)} and {quote(self.other.id)} {_WORDS[self.kind]}"


_WORDS = {
    "same_bank": "lie in the same bank",
    "other_bank": "lie in different banks",
    "same_offset": "start at the same offset",
    "apart": "share no byte",
}


def rules_of(
    stated: Mapping[str, StatedRules] | Iterable[tuple[str, StatedRules]],
    ids: Sequence[str],
    size: Sequence[int] | NDArray[Any],
    place: str,
    noun: str = "buffer",
) -> tuple[Rule, ...]:
    """Turn what buffers state into rules, each once. A buffer that names itself states nothing."""
    rows = {name: row for row, name in enumerate(ids)}

    def window(name: str, where: str) -> Window:
        if name not in rows:
            hint = suggestion(name, ids)
            raise MemplanError(
                "Rule", f"{place}: {where} names the unknown {noun} {quote(name)}{hint}"
            )
        return Window(rows[name], 0, int(size[rows[name]]), name)

    rules: dict[Rule, None] = {}
    for name, own in stated.items() if isinstance(stated, Mapping) else stated:
        one = window(name, "a rule")
        if boundary := own.get("boundary"):
            rules[Rule("boundary", one, None, boundary)] = None
        for kind in PAIR_KINDS:
            for other in own.get(kind) or ():
                if other != name:
                    pair = sorted([one, window(other, f"{kind} of {quote(name)}")])
                    rules[Rule(kind, *pair)] = None  # type: ignore[arg-type]
        if len(rules) > MAX_REFERENCES:
            raise MemplanError("Rule", f"{place}: more than {MAX_REFERENCES:,} rules")
    return tuple(rules)


def one_boundary(name: str, boundary: int, other: int | None) -> int:
    """The boundary that stands for two. There is one only if it divides the other."""
    small, large = sorted((boundary, other or boundary))
    if large % small:
        fault = f"{quote(name)} is given the boundaries {small:,} and {large:,}"
        raise MemplanError("Rule", f"{fault}, and neither is a multiple of the other")
    return small


def stated_rules(
    rules: Iterable[Rule], ids: Sequence[str], size: NDArray[Any]
) -> dict[int, dict[str, Any]]:
    """What each buffer must state, by its row, for a file to hold these rules."""
    stated: dict[int, dict[str, Any]] = {}
    for rule in rules:
        one, other = rule.one, rule.other
        whole = all(not each.start and each.size == size[each.buffer] for each in rule.windows)
        alone = other is not None and other.buffer == one.buffer
        if alone and rule.kind == "same_bank":
            continue
        if alone or not (whole or rule.kind.endswith("bank")):
            raise MemplanError(
                "Format",
                f"a problem cannot hold the rule that {rule}, as tensors there share a buffer;"
                " write a graph, with --to graph",
            )
        own = stated.setdefault(one.buffer, {})
        if other is None:
            own["boundary"] = one_boundary(one.id, rule.boundary, own.get("boundary"))
        else:
            own.setdefault(rule.kind, []).append(ids[other.buffer])
    return stated


def rules_among(rules: Iterable[Rule], rows: NDArray[Any]) -> tuple[Rule, ...]:
    """Keep the rules that concern these buffers alone, and number the buffers as `rows` does."""
    new = {old: row for row, old in enumerate(rows.tolist())}
    return tuple(
        rule.moved(lambda window: window._replace(buffer=new[window.buffer]))
        for rule in rules
        if all(window.buffer in new for window in rule.windows)
    )
