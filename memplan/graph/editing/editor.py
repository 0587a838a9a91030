"""The one way in which a graph changes: an edit is drafted, checked, and then applied whole."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, count
from typing import Any, TypeVar

from memplan.core.errors import MemplanError
from memplan.core.rules import PAIR_KINDS
from memplan.graph.editing import wiring
from memplan.graph.editing.item_checks import ItemError, check_id, check_step, check_tensor
from memplan.graph.editing.order import cycle_error, prerequisites
from memplan.graph.editing.store import ItemStore, check_count
from memplan.graph.items import Step, Tensor

Value = TypeVar("Value")


class Overlay(MutableMapping[str, Value]):
    """Changes to a dict that are not yet made to it. `None` marks a removal."""

    def __init__(self, base: dict[str, Value]) -> None:
        self.base = base
        self.changes: dict[str, Value | None] = {}

    def __getitem__(self, key: str) -> Value:
        value = self.changes[key] if key in self.changes else self.base[key]
        if value is None:
            raise KeyError(key)
        return value

    def __contains__(self, key: object) -> bool:
        return self.changes[key] is not None if key in self.changes else key in self.base

    def get(self, key: str, default: Any = None) -> Any:
        value = self.changes[key] if key in self.changes else self.base.get(key)
        return default if value is None else value

    def __setitem__(self, key: str, value: Value) -> None:
        self.changes[key] = value

    def __delitem__(self, key: str) -> None:
        self.changes[key] = None

    def __iter__(self) -> Iterator[str]:
        return (key for key in self.base | self.changes if key in self)

    def __len__(self) -> int:
        changes = self.changes.items()
        return len(self.base) + sum((new is not None) - (key in self.base) for key, new in changes)

    def written(self) -> list[Value]:
        return [value for value in self.changes.values() if value is not None]

    def commit(self) -> None:
        for key, value in self.changes.items():
            if value is None:
                self.base.pop(key, None)
            else:
                self.base[key] = value


class Edit:
    """The graph as it would be after an edit."""

    def __init__(self, store: ItemStore) -> None:
        self.tensors = Overlay(store.tensors)
        self.steps = Overlay(store.steps)

    def tensor(self, tensor_id: str) -> Tensor:
        return _look_up(self.tensors, tensor_id, "Tensor")

    def step(self, step_id: str) -> Step:
        return _look_up(self.steps, step_id, "Step")

    def add(self, item: Tensor | Step) -> str:
        items: Overlay[Any] = self.tensors if isinstance(item, Tensor) else self.steps
        check_id(item)
        if item.id in items:
            raise ItemError(f"{type(item).__name__}Id", item, "is already in the graph")
        items[item.id] = item
        return item.id


def extent(tensor: Tensor) -> tuple[object, ...]:
    """What the sizes of a reader's outputs may depend on."""
    return (tensor.bytes,) if tensor.shape is None else (tensor.shape, tensor.dtype)


def _look_up(items: Mapping[str, Value], item_id: str, kind: str) -> Value:
    if not isinstance(item_id, str):
        raise MemplanError(f"{kind}Id", f"give a {kind.lower()}'s id, not {item_id!r:.200}")
    if item_id not in items:
        raise MemplanError(f"{kind}Id", f"the graph has no {kind.lower()} {item_id!r}")
    return items[item_id]


class Editor:
    """Keeps the indexes that let an edit or a query cost only what it touches."""

    def __init__(self, store: ItemStore) -> None:
        self.store = store
        self.owners = store.owners
        self._readers: dict[str, set[str]] = {}
        self._followers: dict[str, set[str]] = {}
        self._with_rules = {each.id for each in store.tensors.values() if each.states_rules}
        self._ranks = count()
        self._rank: dict[str, int] = {}  # ascends along the steps, with gaps
        for step in store.steps.values():
            self._link(step)

    @contextmanager
    def edit(self) -> Iterator[Edit]:
        """Give a draft to change, and apply it unless the block or the checks raise."""
        draft = Edit(self.store)
        yield draft
        if draft.tensors.changes or draft.steps.changes:
            self._apply(draft)

    def in_order(self, step_ids: set[str] | None) -> list[Step]:
        ranked = sorted(step_ids or (), key=self._rank.__getitem__)
        return [self.store.steps[each] for each in ranked]

    def readers(self, tensor_id: str) -> list[Step]:
        return self.in_order(self._readers.get(tensor_id))

    def is_read(self, tensor_id: str) -> bool:
        return tensor_id in self._readers

    def followers(self, step_id: str) -> list[Step]:
        """The steps that name this one in `after`."""
        return self.in_order(self._followers.get(step_id))

    def _apply(self, draft: Edit) -> None:
        self._drop_rules_of_removed(draft)
        owners = self._check(draft)
        self._with_rules.update(each.id for each in draft.tensors.written() if each.states_rules)
        self._note_stale_outputs(draft)
        for step_id, step in draft.steps.changes.items():
            if step_id in self.store.steps:
                self._unlink(self.store.steps[step_id])
            if step is None:
                self._rank.pop(step_id, None)
            else:
                self._link(step)
        for overlay in (draft.tensors, draft.steps, owners):
            overlay.commit()
        self.store.changed()

    def _drop_rules_of_removed(self, draft: Edit) -> None:
        gone = {name for name, tensor in draft.tensors.changes.items() if tensor is None}
        for tensor in filter(None, map(draft.tensors.get, self._with_rules if gone else ())):
            lists: dict[str, Any] = {
                kind: tuple(each for each in getattr(tensor, kind) if each not in gone)
                for kind in PAIR_KINDS
            }
            if (kept := replace(tensor, **lists)) != tensor:
                draft.tensors[tensor.id] = kept

    def _note_stale_outputs(self, draft: Edit) -> None:
        """Keep what `infer_shapes` needs in order to tell what an edit has changed."""
        store, tensors = self.store, draft.tensors
        resized = [
            new.id
            for new in tensors.written()
            if new.id in store.tensors and extent(new) != extent(store.tensors[new.id])
        ]
        store.resized.update(resized)
        changed = [store.steps[each] for each in draft.steps.changes if each in store.steps]
        for step in chain(changed, *map(self.readers, resized)):
            if fresh := [each for each in step.outputs if each not in store.made_by]:
                store.made_by.update(dict.fromkeys(fresh, store.call(step)))
        for removed in (each for each in tensors.changes if each not in tensors):
            store.made_by.pop(removed, None)
            store.resized.discard(removed)

    def _check(self, draft: Edit) -> Overlay[Step]:
        tensors, steps = draft.tensors, draft.steps
        check_count(len(tensors), "tensors")
        check_count(len(steps), "steps")
        for tensor in tensors.written():
            check_tensor(tensor)
        for step in steps.written():
            check_step(step)
        touched = dict.fromkeys(steps.changes)
        touched.update(
            (self.owners[each].id, None) for each in tensors.changes if each in self.owners
        )
        owners = Overlay(self.owners)
        for step_id in touched:
            if (old := self.store.steps.get(step_id)) is not None:
                for tensor_id in (*old.outputs, *old.scratch):
                    del owners[tensor_id]
        kept = [steps[step_id] for step_id in touched if step_id in steps]
        for step in kept:
            wiring.claim_tensors(step, tensors, owners)
        for step in (*kept, *self._bystanders(draft)):
            wiring.check_references(step, tensors, steps, owners)
        for step in steps.written():
            if step.id in prerequisites(step, owners):
                raise cycle_error([step])
        return owners

    def _bystanders(self, draft: Edit) -> list[Step]:
        """Steps that the edit leaves alone, though they name what it removes or makes scratch."""
        gone = [each for each, tensor in draft.tensors.changes.items() if tensor is None]
        gone += [each for step in draft.steps.written() for each in step.scratch]
        found = [step for tensor_id in gone for step in self.readers(tensor_id)]
        for step_id, step in draft.steps.changes.items():
            if step is None:
                found += self.followers(step_id)
        return [step for step in found if step.id not in draft.steps.changes]

    def _link(self, step: Step) -> None:
        self._rank.setdefault(step.id, next(self._ranks))
        for index, keys in ((self._readers, step.inputs), (self._followers, step.after)):
            for key in keys:
                index.setdefault(key, set()).add(step.id)

    def _unlink(self, step: Step) -> None:
        for index, keys in ((self._readers, step.inputs), (self._followers, step.after)):
            for key in set(keys):
                index[key].remove(step.id)
                if not index[key]:
                    del index[key]
