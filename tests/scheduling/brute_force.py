"""Tiny random graphs, and their least bytes moved by trying every action at every address.

A state is the steps that have run, the bytes that each address of the scratchpad holds, and the
bytes that the backing memory has. A byte is named by its storage and its place in that.
"""

import functools
import heapq
import itertools


def random_graph(chance, features=()):
    """`features` may hold alignment, scratch, state, weights, windows, and each kind of alias."""
    tensors, steps = {}, []

    def has(feature, odds):
        return feature in features and chance.random() < odds

    def add(size=None, **keys):
        name = f"t{len(tensors)}"
        tensors[name] = {"id": name, "bytes": size or chance.choice((1, 1, 2, 2, 3)), **keys}
        if has("alignment", 0.3):
            tensors[name]["alignment"] = 2
        return name

    readable = [add(source=True, retain=has("state", 0.5)) for _ in range(chance.randint(1, 2))]
    readable += [add(constant=True)] if "weights" in features else []
    fixed = {name for name in readable if tensors[name].get("constant")}
    for index in range(chance.randint(3, 5)):
        inputs = chance.sample(readable, min(len(readable), chance.choice((1, 2, 2))))
        step, first = {"id": f"s{index}", "inputs": inputs}, tensors[inputs[0]]
        size, offset = first["bytes"], 0
        if has("views", 0.4):
            if has("windows", 0.7):
                size = chance.randint(1, size)
                offset = chance.randint(0, first["bytes"] - size)
            output = add(size)
            tensors[output]["alignment"] = 1 if offset else first.get("alignment", 1)
            step["views"] = [{"output": output, "input": inputs[0], "offset": offset}]
            fixed |= {output} if inputs[0] in fixed else set()
        elif has("parts", 0.4) and sum(tensors[name]["bytes"] for name in inputs) <= 4:
            output = add(sum(tensors[name]["bytes"] for name in inputs))
            starts = zip(inputs, (0, size), strict=False)
            step["parts"] = [{"output": output, "input": n, "offset": at} for n, at in starts]
        else:
            output = add()
            if has("in_place", 0.7):
                step["in_place"] = [{"output": output, "input": name} for name in inputs]
            elif has("overlaps", 0.7):
                step["overlaps"] = [{"output": output, "input": inputs[0], "lead": 1}]
            if has("updates", 0.4) and inputs[-1] not in fixed:
                step["updates"] = inputs[-1:]
        step["outputs"] = [output]
        step["scratch"] = [add(1)] if has("scratch", 0.3) else []
        tensors[output]["retain"] = chance.random() < 0.3
        readable.append(output)
        steps.append(step)
    return {"tensors": list(tensors.values()), "steps": steps}


def least_moved(graph, capacity, reorder=False):
    """None if there is no schedule. Constants are streamed."""
    return _Search(graph, capacity, reorder).run()


class _Search:
    def __init__(self, graph, capacity, reorder):
        self.capacity, self.steps = capacity, graph["steps"]
        self.tensors = {each["id"]: each for each in graph["tensors"]}
        self.bytes = {n: [(n, at) for at in range(t["bytes"])] for n, t in self.tensors.items()}
        for view in (view for step in self.steps for view in step.get("views", ())):
            size = len(self.bytes[view["output"]])
            self.bytes[view["output"]] = self.bytes[view["input"]][view["offset"] :][:size]
        self.retained = self.bytes_of(n for n, t in self.tensors.items() if t.get("retain"))
        self.sources = [n for n, t in self.tensors.items() if t.get("source") or t.get("constant")]
        listed = self.storages(name for step in self.steps for name in step.get("updates", ()))
        state = {n for n, t in self.tensors.items() if t.get("source") and t["retain"]} - listed
        self.updates = [
            [
                n
                for n in step["inputs"]
                if n in step.get("updates", ()) or self.storages([n]) & state
            ]
            for step in self.steps
        ]
        self.still_read, self.existing = map(functools.cache, (self._still_read, self._existing))
        self.waits = [
            {early for early in range(late) if not reorder or self.must_precede(early, late)}
            for late in range(len(self.steps))
        ]

    def bytes_of(self, names):
        return frozenset(byte for name in names for byte in self.bytes[name])

    def storages(self, names):
        return {self.bytes[name][0][0] for name in names}

    def must_precede(self, early, late):
        one, other = self.steps[early], self.steps[late]
        return (
            set(one["outputs"]) & set(other["inputs"])
            or self.storages(self.updates[early]) & self.storages(other["inputs"])
            or self.storages(self.updates[late]) & self.storages(one["inputs"])
        )

    def _still_read(self, done):
        waiting = (step for index, step in enumerate(self.steps) if index not in done)
        return self.bytes_of(name for step in waiting for name in step["inputs"])

    def _existing(self, done):
        made = (name for index in done for name in self.steps[index]["outputs"])
        return self.bytes_of([*self.sources, *made])

    def run(self):
        """A* search. Each byte that is to be read or retained, and is not there, costs 1 more."""
        start = (frozenset(), (frozenset(),) * self.capacity, self.bytes_of(self.sources))
        heap, seen, ticket = [(0, 0, 0, start)], set(), itertools.count(1)
        while heap:
            _, _, cost, state = heapq.heappop(heap)
            if state in seen:
                continue
            seen.add(state)
            if len(state[0]) == len(self.steps) and self.retained <= state[2]:
                return cost - self.unavoidable()
            for more, (done, memory, backing) in self.moves(*state):
                read, existing = self.still_read(done), self.existing(done)
                needed, present = read | self.retained, frozenset().union(*memory)
                after = (done, tuple(cell & needed for cell in memory), backing & needed)
                if after not in seen and needed & existing <= present | backing:
                    rest = len((read & existing) - present) + len(self.retained - backing)
                    heapq.heappush(heap, (cost + more + rest, -next(ticket), cost + more, after))
        return None

    def unavoidable(self):
        read = {name for step in self.steps for name in step["inputs"]}
        unwritten = self.bytes_of(self.sources) - self.bytes_of(itertools.chain(*self.updates))
        return len(self.bytes_of(read & set(self.sources))) + len(self.retained - unwritten)

    def places(self, name):
        tensor = self.tensors[name]
        return range(0, self.capacity - tensor["bytes"] + 1, tensor.get("alignment", 1))

    def found(self, memory, name):
        own = list(enumerate(self.bytes[name]))
        return [at for at in self.places(name) if all(b in memory[at + i] for i, b in own)]

    def written(self, memory, name, at):
        own = tuple(frozenset([byte]) for byte in self.bytes[name])
        return memory[:at] + own + memory[at + len(own) :]

    def moves(self, done, memory, backing):
        ready = [i for i, waits in enumerate(self.waits) if i not in done and waits <= done]
        wanted = self.bytes_of(name for index in ready for name in self.steps[index]["inputs"])
        for name, own in self.bytes.items():
            if backing.issuperset(own):
                for at in self.places(name) if wanted.intersection(own) else ():
                    yield len(own), (done, self.written(memory, name, at), backing)
            elif self.found(memory, name):
                yield len(own), (done, memory, backing.union(own))
        for index in ready:
            step = self.steps[index]
            made = step["scratch"] + ([] if "views" in step else step["outputs"])
            choices = [self.found(memory, name) for name in step["inputs"]]
            for offsets in itertools.product(*choices, *map(self.places, made)):
                at = dict(zip(step["inputs"] + made, offsets, strict=True))
                if after := self.ran(index, made, at, done | {index}, memory, backing):
                    yield 0, after

    def ran(self, index, made, at, done, memory, backing):
        step = self.steps[index]
        span = {name: set(range(at[name], at[name] + len(self.bytes[name]))) for name in at}
        if any(span[one] & span[other] for one, other in itertools.combinations(made, 2)):
            return None
        for view in step.get("views", ()):
            if at[view["input"]] + view["offset"] not in self.places(view["output"]):
                return None
        for name in self.updates[index]:
            stale = self.bytes_of([name])
            memory = self.written(tuple(cell - stale for cell in memory), name, at[name])
            backing -= stale
        updated = self.storages(n for each in self.steps for n in each.get("updates", ()))
        for name in made:
            built = set().union(
                *(
                    span[part["input"]]
                    for part in step.get("parts", ())
                    if part["output"] == name and at[part["input"]] == at[name] + part["offset"]
                    if not updated & self.storages([name, part["input"]])
                )
            )
            under = [each for each in step["inputs"] if span[each] & (span[name] - built)]
            if under and not self.may_overwrite(step, name, under, at, span, done):
                return None
            fresh = self.written(memory, name, at[name])
            memory = tuple(cell | memory[i] if i in built else cell for i, cell in enumerate(fresh))
        return done, memory, backing

    def may_overwrite(self, step, name, under, at, span, done):
        first = under[0]
        listed = [
            each
            for each in step.get("in_place", ())
            if at[name] == at[first] and span[name] <= span[first]
        ] + [each for each in step.get("overlaps", ()) if at[name] + each["lead"] <= at[first]]
        lost = {self.bytes[n][i - at[n]] for n in under for i in span[n] & span[name]}
        return (
            any(each["output"] == name and each["input"] in under for each in listed)
            and all(span[each] == span[first] for each in under)
            and not lost & (self.still_read(done) | self.retained)
        )
