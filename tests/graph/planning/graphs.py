"""Random graphs, and a byte-by-byte reference for judging and for planning them."""

import itertools
from dataclasses import replace

import numpy as np

from memplan.core.plan import Plan
from memplan.core.problem import Bank
from memplan.graph import Graph
from memplan.graph.items import Alias, Step, Tensor


def objective_value(kind, banks, peaks):
    if kind == "spill":
        return tuple(reversed(peaks))
    return (sum(bank.weight * peak for bank, peak in zip(banks, peaks, strict=True)),)


def random_graph(chance, steps, *, largest=3, aliases=0.0, constraints=0.0, reach=4, extras=0.2):
    """`aliases`, `constraints` and `extras` are the chances of each such thing."""
    tensors, readable, made = {}, [], []

    def add(size=None, **fields):
        size = chance.randint(0 if chance.random() < 0.1 else 1, largest) if size is None else size
        name = f"t{len(tensors)}"
        tensors[name] = Tensor(name, size, **fields)
        return name

    for _ in range(1 + (chance.random() < 2 * extras)):
        readable.append(add(source=True, retain=chance.random() < extras))
    for index in range(steps):
        count = 0 if chance.random() < extras / 2 else chance.randint(1, 2)
        inputs = tuple(chance.choices(readable[-reach:], k=count))
        outputs, views, in_place, parts = [], [], [], []
        for _ in range(1 + (chance.random() < extras)):
            kind = chance.choice("vipb") if inputs and chance.random() < aliases else None
            sizes = [tensors[name].bytes for name in inputs]
            retain = chance.random() < (0.7 if index == steps - 1 else extras / 2)
            if kind == "v":
                size = chance.choice([sizes[0], chance.randint(0, sizes[0])])
                name = add(size, retain=retain)
                views.append(Alias(name, inputs[0], chance.randint(0, sizes[0] - size)))
            elif kind in ("p", "b") and sum(sizes) <= 2 * largest:
                name = add(sum(sizes) + (chance.random() < 0.2), retain=retain)
                starts = itertools.accumulate([0, *sizes])
                parts += [
                    Alias(name, each, start)
                    for each, start in zip(inputs, starts, strict=False)
                    if chance.random() < 0.85
                ]
            else:
                name = add(sizes[0] if kind and chance.random() < 0.6 else None, retain=retain)
            if kind in ("i", "b"):
                in_place += [Alias(name, each) for each in dict.fromkeys(inputs)]
            outputs.append(name)
        made.append(
            Step(
                f"s{index}",
                inputs,
                tuple(outputs),
                scratch=(add(),) if chance.random() < extras / 2 else (),
                after=(chance.choice(made).id,) if made and chance.random() < extras / 2 else (),
                views=tuple(views),
                in_place=tuple(in_place),
                parts=tuple(parts),
            )
        )
        readable += outputs
    if not constraints:
        return Graph(tensors.values(), made)
    return _constrained(chance, tensors, made, constraints, largest)


def transposed(chance, graph):
    """The graph with some of its tensors laid out column by column."""

    def turned(tensor):
        if tensor.bytes < 4 or tensor.bytes % 2 or chance.random() < 0.6:
            return tensor
        return replace(tensor, shape=(2, tensor.bytes // 2), dtype="int8", strides=(1, 2))

    return graph.copy(tensors=map(turned, graph.tensors.values()))


def overlapping(chance, graph, often=0.6):
    """The graph with overlaps between some outputs and inputs, with leads from 0 up."""

    def listed(step):
        views = {view.output for view in step.views}
        overlaps = [
            Alias(output, source, lead=chance.randint(0, max(0, graph.tensors[output].bytes - 1)))
            for output in step.outputs
            for source in dict.fromkeys(step.inputs)
            if output not in views and chance.random() < often
        ]
        return replace(step, overlaps=overlaps)

    return graph.copy(steps=map(listed, graph.steps.values()))


def ruled(chance, graph):
    """The graph with one to three rules between its tensors."""
    tensors = dict(graph.tensors)
    for _ in range(chance.randint(1, 3)):
        one, other = chance.sample(list(tensors), 2)
        kind = chance.choice(["same_bank", "other_bank", "same_offset", "apart", "apart", None])
        rule = {kind: (other,)} if kind else {"boundary": chance.randint(2, 6)}
        tensors[one] = replace(tensors[one], **rule)
    return graph.copy(tensors=tensors.values())


def _constrained(chance, tensors, steps, often, largest):
    capacity = chance.choice([None, None, chance.randint(2 * largest, 4 * largest)])
    banks = [Bank("far", capacity, chance.choice([1, 1, 1, 2]), chance.randint(1, 3))]
    if chance.random() < 0.4:
        banks.insert(0, Bank("near", chance.randint(1, 2 * largest), chance.choice([1, 1, 2])))
    common = chance.choice([1, 1, 2])
    for name, tensor in tensors.items():
        alignment = chance.choice([2, 3]) if chance.random() < often else common
        fields = {"alignment": alignment}
        if chance.random() < often:
            fields["fixed_bank"] = chance.choice(banks).id
            if chance.random() < 0.6:
                fields["fixed_offset"] = alignment * chance.randint(0, 2)
        tensors[name] = replace(tensor, **fields)
    return Graph(tensors.values(), steps, banks)


def legal_orders(graph, done=()):
    if len(done) == len(graph.steps):
        yield done
    unmade = {t for step in graph.steps.values() if step.id not in done for t in step.outputs}
    state = {t.id: t.id for t in graph.tensors.values() if t.is_state}
    awaited = set()  # the state that an earlier step has yet to read, and so to write
    for step in graph.steps.values():
        state |= {view.output: state[view.input] for view in step.views if view.input in state}
        if step.id not in done:
            written = {state[name] for name in step.inputs if name in state}
            ready = unmade.isdisjoint(step.inputs) and set(step.after) <= set(done)
            if ready and awaited.isdisjoint(written):
                yield from legal_orders(graph, (*done, step.id))
            awaited |= written


def plan_of(graph, where, order):
    """`where` gives each tensor a bank's index and an offset."""
    bank, offset = np.array(list(where.values()), dtype=np.int64).T
    unsaid = np.full(len(where), -1)
    names = tuple(each.id for each in graph.banks)
    return Plan(list(where), names, bank, offset, unsaid, unsaid, unsaid, tuple(order))


class Reference:
    """The rules for one order, said as plainly as can be."""

    def __init__(self, graph, order):
        self.graph, self.tensors = graph, dict(graph.tensors)
        self.steps = [graph.steps[name] for name in order]
        self.births = [(t.id, -1) for t in self.tensors.values() if t.source]
        self.last = dict.fromkeys(self.tensors, 0)
        for time, step in enumerate(self.steps):
            self.births += [(name, time) for name in (*step.outputs, *step.scratch)]
            self.last |= dict.fromkeys((*step.inputs, *step.outputs, *step.scratch), time)
        self.last |= {t.id: len(order) for t in self.tensors.values() if t.retain}

    def accepts(self, where):
        return all(self._suits(name, where[name]) for name in self.tensors) and all(
            self._fits(where, index) for index in range(len(self.births))
        )

    def best(self, kind, to_beat=None):
        """The least objective, if it is under `to_beat`, and a placement that has it."""
        banks, where, found = self.graph.banks, {}, [to_beat, None]
        reach = 6 + sum(t.bytes + t.alignment + (t.boundary or 0) for t in self.tensors.values())

        anywhere = [(bank, offset) for bank in range(len(banks)) for offset in range(reach + 1)]
        places = {name: [at for at in anywhere if self._suits(name, at)] for name in self.tensors}
        tried, ruled = set(), any(t.states_rules for t in self.tensors.values())

        def extend(index, peaks):
            if index == len(self.births):
                found[:] = objective_value(kind, banks, peaks), dict(where)
                return
            name, time = self.births[index]
            live = [
                where[other]
                for other, _ in self.births[:index]
                if ruled or self.last[other] >= time
            ]
            if (state := (index, *peaks, *live)) in tried:
                return
            tried.add(state)
            for bank, offset in places[name]:
                raised = list(peaks)
                raised[bank] = max(peaks[bank], offset + self.tensors[name].bytes)
                if found[0] is None or objective_value(kind, banks, raised) < found[0]:
                    where[name] = bank, offset
                    if self._fits(where, index):
                        extend(index + 1, raised)

        if all(places.values()):
            forced = [0] * len(banks)  # by the tensors that have only one place
            for name, ((bank, offset), *others) in places.items():
                forced[bank] = max(forced[bank], 0 if others else offset + self.tensors[name].bytes)
            extend(0, forced)
        return found

    def _suits(self, name, place):
        tensor, bank, offset = self.tensors[name], self.graph.banks[place[0]], place[1]
        return not (
            offset % tensor.alignment
            or offset % bank.alignment
            or (bank.capacity is not None and offset + tensor.bytes > bank.capacity)
            or tensor.fixed_bank not in (None, bank.id)
            or tensor.fixed_offset not in (None, offset)
            or len({(offset + n) // (tensor.boundary or 2**20) for n in range(tensor.bytes)}) > 1
        )

    def _fits(self, where, index):
        """Whether a tensor's place suits all those that are born before it."""
        name, time = self.births[index]
        tensor, (number, offset) = self.tensors[name], where[name]
        step = self.steps[time] if time >= 0 else Step("start")
        for view in step.views:
            if view.output == name and where[view.input] != (number, offset - view.offset):
                return False
        writes = self._writes(where, name, step)
        windows = set()
        for other, born in self.births[:index]:
            if not (
                self._keeps_rules(where, name, other) and self._keeps_rules(where, other, name)
            ):
                return False
            if born == time and self._writes(where, other, step) & self._bytes(where, name):
                return False
            if self.last[other] >= time and writes & self._bytes(where, other):
                if other not in step.inputs or self.last[other] > time:
                    return False
                windows.add(self._window(where, other))
        allowed = [
            alias
            for alias in step.in_place
            if where[alias.input] == where[name] and self.tensors[alias.input].bytes >= tensor.bytes
        ] + [alias for alias in step.overlaps if offset + alias.lead <= where[alias.input][1]]
        return not windows or any(
            alias.output == name and windows == {self._window(where, alias.input)}
            for alias in allowed
        )

    def _keeps_rules(self, where, name, other):
        tensor, together = self.tensors[name], where[name][0] == where[other][0]
        return not (
            (other in tensor.same_bank and not together)
            or (other in tensor.other_bank and together)
            or (other in tensor.same_offset and where[name] != where[other])
            or (other in tensor.apart and self._bytes(where, name) & self._bytes(where, other))
        )

    def _window(self, where, name):
        return where[name], self.tensors[name].bytes, self.tensors[name].strides

    def _bytes(self, where, name):
        bank, offset = where[name]
        return {(bank, offset + byte) for byte in range(self.tensors[name].bytes)}

    def _writes(self, where, name, step):
        if any(view.output == name for view in step.views):
            return set()
        (bank, offset), writes = where[name], self._bytes(where, name)
        for part in step.parts:
            if part.output == name and where[part.input] == (bank, offset + part.offset):
                writes -= self._bytes(where, part.input)
        return writes


def least_objective(graph, kind, *, reorder, to_beat=None):
    """Over all placements, and with `reorder` all orders; `to_beat` if none is under it."""
    for order in legal_orders(graph) if reorder else [list(graph.steps)]:
        to_beat = Reference(graph, order).best(kind, to_beat)[0]
    return to_beat
