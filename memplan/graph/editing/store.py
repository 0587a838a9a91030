"""A graph's tensors and steps, and what is known about their validity."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeVar

from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_ITEMS, MAX_REFERENCES
from memplan.graph.columns import Records, column
from memplan.graph.editing import order, wiring
from memplan.graph.editing.attributes import attributes_key
from memplan.graph.editing.item_checks import ItemError, check_step, check_tensor
from memplan.graph.items import Step, Tensor
from memplan.graph.numbering import Numbering

Item = TypeVar("Item", Tensor, Step)


def check_count(count: int, kind: str, limit: int = MAX_ITEMS, place: str = "") -> None:
    if count > limit:
        fault = f"the graph has {count:,} {kind}; the limit is {limit:,}"
        raise MemplanError("GraphLimit", f"{place}: {fault}" if place else fault)


def free_id(wanted: str, taken: Container[str]) -> str:
    """Return `wanted`, or else `wanted.N` for an N that is free."""
    if wanted not in taken:
        return wanted
    # Doubling and then halving keeps the thousandth copy of a name as cheap as the second.
    used, free = 0, 1
    while f"{wanted}.{free}" in taken:
        used, free = free, 2 * free
    while free - used > 1:
        middle = (used + free) // 2
        used, free = (middle, free) if f"{wanted}.{middle}" in taken else (used, middle)
    return f"{wanted}.{free}"


def by_id(items: Iterable[Item], kind: type[Item], place: str) -> Records[Item]:
    listed = list(items)
    name, code = kind.__name__.lower(), f"{kind.__name__}Id"
    check_count(len(listed), f"{name}s", place=place)
    try:
        indexed = dict(zip(column(listed, "id"), listed, strict=True))
    except (AttributeError, TypeError):
        raise MemplanError("Schema", f"each {name} must be a {kind.__name__} with an id") from None
    if len(indexed) < len(listed):
        doubled = Counter(item.id for item in listed).most_common(1)[0][0]
        first, second, *_ = (index for index, item in enumerate(listed) if item.id == doubled)
        fault = f"{name}s[{second}]: the id {doubled!r} is already that of {name}s[{first}]"
        raise MemplanError(code, f"{place}: {fault}" if place else fault)
    return Records(kind, indexed)


class RuleInputs(NamedTuple):
    """A step with the tensors that it reads: all that its shape rule depends on."""

    step: Step
    inputs: tuple[Tensor, ...]


class ItemStore:
    """The items of a graph, by id. It remembers the checks that they passed since the last edit."""

    def __init__(
        self,
        tensors: Records[Tensor],
        steps: Records[Step],
        place: str,
        unchecked: list[Tensor | Step] | None = None,
    ) -> None:
        """`unchecked` are the items that have yet to pass their own checks: by default, all."""
        self.tensor_table = tensors
        self.step_table = steps
        self.place = place
        self.edited = False
        # Since shapes were last inferred: how each output that may now be stale was made before,
        # and the tensors that were given another size.
        self.made_by: dict[str, RuleInputs] = {}
        self.resized: set[str] = set()
        self.unchecked: list[Tensor | Step] = (
            [*tensors.values(), *steps.values()] if unchecked is None else unchecked
        )
        self._complete = False
        self._ordered = False

    @property
    def tensors(self) -> dict[str, Tensor]:
        return self.tensor_table.contents

    @property
    def steps(self) -> dict[str, Step]:
        return self.step_table.contents

    def copy(
        self,
        tensors: Iterable[Tensor] | None = None,
        steps: Iterable[Step] | None = None,
        order: Iterable[str] | None = None,
    ) -> ItemStore:
        unchecked: list[Tensor | Step] = []

        def table(
            old: Records[Item], items: Iterable[Item] | None, kind: type[Item]
        ) -> Records[Item]:
            if items is None:
                return old.clone()
            new, known = by_id(items, kind, self.place), old.contents
            unchecked.extend(each for each in new.values() if each is not known.get(each.id))
            return new

        tables = table(self.tensor_table, tensors, Tensor), table(self.step_table, steps, Step)
        copy = ItemStore(*tables, self.place, None if self.unchecked else unchecked)
        copy.made_by, copy.resized, copy.edited = dict(self.made_by), set(self.resized), True
        if tensors is None and steps is None:
            copy.edited, copy._complete, copy._ordered = self.edited, self._complete, self._ordered
            if "numbering" in vars(self):
                copy.numbering = self.numbering
        if order is not None:
            ids = list(order)
            if len(ids) != len(copy.steps) or set(ids) != copy.steps.keys():
                raise MemplanError("StepId", "an order must list each step once")
            copy._set_order(ids)
        return copy

    def call(self, step: Step) -> RuleInputs:
        return RuleInputs(step, tuple(self.tensors[each] for each in step.inputs))

    def _set_order(self, ids: list[str]) -> None:
        steps = {step_id: self.steps[step_id] for step_id in ids}
        self.steps.clear()  # in place, as users may hold a view of it
        self.steps.update(steps)
        self.step_table.changed()
        self.edited, self.place, self._ordered = True, "", False
        vars(self).pop("numbering", None)

    @contextmanager
    def located(self) -> Iterator[None]:
        """Put the file, and the item's position in it, before an error."""
        try:
            yield
        except ItemError as error:
            message = error.message
            if self.place:
                key = "tensors" if isinstance(error.item, Tensor) else "steps"
                position = list(getattr(self, key)).index(error.item.id)
                message = f"{self.place}: {key}[{position}]: {message}"
            raise MemplanError(error.code, message) from None

    @cached_property
    def owners(self) -> dict[str, Step]:
        """The step that makes each tensor or has it as scratch. Finding them checks the wiring."""
        tensors, steps = self.tensors, self.steps
        if self._complete:
            return {name: step for step in steps.values() for name in step.outputs + step.scratch}
        owners: dict[str, Step] = {}
        with self.located():
            for tensor in tensors.values():
                check_tensor(tensor)
            for step in steps.values():
                check_step(step)
                wiring.claim_tensors(step, tensors, owners)
            for step in steps.values():
                wiring.check_references(step, tensors, steps, owners)
        self.unchecked = []
        return owners

    @cached_property
    def numbering(self) -> Numbering:
        return Numbering(self.tensor_table, self.step_table)

    def check_structure(self) -> None:
        if self._complete:
            return
        if not self._surely_sound():
            owners = self.owners  # this way is slower, and names the first fault
            with self.located():
                wiring.check_all_made(self.tensors, self.steps, owners)
        numbering = self.numbering
        lists = (numbering.inputs, numbering.outputs, numbering.scratch, numbering.after)
        check_count(sum(len(each.item) for each in lists), "references", MAX_REFERENCES, self.place)
        self._complete = True

    def _surely_sound(self) -> bool:
        try:
            for item in self.unchecked:
                check_tensor(item) if isinstance(item, Tensor) else check_step(item)
        except ItemError:
            return False
        self.unchecked = []
        return wiring.is_sound(self.numbering)

    def _is_ordered(self) -> bool:
        if not self._ordered and self._complete:
            waits = self.numbering.waits()
            self._ordered = bool((waits.item < waits.step).all())
        elif not self._ordered:
            self._ordered = order.first_early_step(self.steps, self.owners) is None
        return self._ordered

    def sorted_ids(self) -> list[str]:
        if self._is_ordered():
            return list(self.step_table)
        owners = self.owners
        with self.located():
            return column(order.sorted_steps(list(self.steps.values()), owners), "id")

    def check_order(self) -> None:
        if not self._is_ordered() and (early := order.first_early_step(self.steps, self.owners)):
            step, earlier_id = early
            if step.id != earlier_id:
                self.sorted_ids()  # a cycle is the better answer, as no order would help
            with self.located():
                raise order.order_error(step, self.steps[earlier_id])

    def check_bank_names(self, banks: list[str]) -> None:
        named = set(self.tensor_table.column("fixed_bank"))
        if named.union(*filter(None, set(self.tensor_table.column("banks")))) <= {*banks, None}:
            return
        with self.located():
            for tensor in self.tensors.values():
                for name in (*(tensor.banks or ()), tensor.fixed_bank):
                    if name is not None and name not in banks:
                        fault = f"names the unknown bank {name!r}; the banks are {banks}"
                        raise ItemError("AllowedBanks", tensor, fault)

    def sort(self) -> bool:
        """Put the steps in a legal order, and return whether any moved."""
        ids = self.sorted_ids()
        if self._ordered:
            return False
        self._set_order(ids)
        self._ordered = True
        return True

    def same_items(self, other: ItemStore) -> bool:
        def saved(step: Step) -> tuple[Step, str]:
            return replace(step, attributes={}), attributes_key(step)

        return (
            self.tensors == other.tensors
            and len(self.steps) == len(other.steps)
            and all(
                one == two or saved(one) == saved(two)
                for one, two in zip(self.steps.values(), other.steps.values(), strict=True)
            )
        )

    def changed(self) -> None:
        self.edited = True
        self._complete = self._ordered = False
        self.tensor_table.changed()
        self.step_table.changed()
        vars(self).pop("numbering", None)
        self.place = ""  # positions in the file no longer hold
