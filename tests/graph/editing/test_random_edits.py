import json
import random
from collections import Counter

import memplan
from memplan import Alias, Graph, MemplanError, Step, Tensor
from memplan.io.graph_json import graph_document
from tests.graph.editing.support import diamond


def random_edit(graph, rng):
    def tensor():
        return rng.choice([*graph.tensors, "missing"])

    def step():
        return rng.choice([*graph.steps, "missing"])

    def some(pick):
        return [pick() for _ in range(rng.randrange(3))]

    def ports():
        return rng.choice([None, {port(): port() for _ in range(rng.randrange(3))}])

    def port():
        return rng.randrange(3)

    def fresh():
        return Tensor(f"t{rng.randrange(200)}", shape=(2, 8), dtype="int8")

    def alias():
        chosen = graph.steps.get(step(), Step("missing"))
        pair = Alias(rng.choice([*chosen.outputs, "x"]), rng.choice([*chosen.inputs, "x"]))
        graph.update_step(chosen.id, **{rng.choice(["views", "in_place", "parts"]): [pair]})

    name = f"s{rng.randrange(200)}"
    edits = {
        "tensor": lambda: graph.add_tensor(fresh().id, 8, source=rng.random() < 0.8),
        "inferred": lambda: graph.add_step(name, [tensor(), tensor()], op="add", after=some(step)),
        "given": lambda: graph.add_step(name, some(tensor), some(fresh), scratch=some(fresh)),
        "adopting": lambda: graph.add_step(name, [], some(tensor), scratch=some(tensor)),
        "connect": lambda: graph.connect(step(), tensor(), port()),
        "disconnect": lambda: graph.disconnect(step(), port()),
        "replace_input": lambda: graph.replace_input(step(), port(), tensor()),
        "replace_step": lambda: graph.replace_step(
            step(), Step("new", some(tensor)), inputs=ports(), outputs=ports()
        ),
        "remove_tensor": lambda: graph.remove_tensor(tensor()),
        "remove_step": lambda: graph.remove_step(step()),
        "clone_tensor": lambda: graph.clone_tensor(tensor()),
        "clone_step": lambda: graph.clone_step(step()),
        "flag": lambda: graph.update_tensor(tensor(), **{rng.choice(["source", "retain"]): True}),
        "after": lambda: graph.update_step(step(), after=some(step)),
        "alias": alias,
        "infer": lambda: graph.infer_shapes({tensor(): (rng.randrange(1, 3), 8)}),
        "prune": lambda: graph.prune(keep=some(tensor)),
        "sort": graph.sort,
    }
    return rng.choice(list(edits.items()))


def assert_ports_agree_with_steps(graph):
    steps = graph.steps.values()
    for tensor in graph.tensors:
        makers = [(s.id, port) for s in steps for port, t in enumerate(s.outputs) if t == tensor]
        readers = [(s.id, port) for s in steps for port, t in enumerate(s.inputs) if t == tensor]
        assert [graph.producer(tensor)] == (makers or [None])
        assert list(graph.consumers(tensor)) == readers
    # A fresh graph checks the wiring from nothing.
    afresh = Graph(graph.tensors.values(), steps)
    assert afresh._store.owners == graph._store.owners


def test_random_edits_keep_the_graph_consistent():
    done = Counter()
    for seed in range(60):
        rng, graph = random.Random(seed), diamond()
        for _ in range(60):
            before = graph.copy()
            name, edit = random_edit(graph, rng)
            try:
                edit()
                done[name] += 1
            except MemplanError:
                assert graph == before
            assert_ports_agree_with_steps(graph)
        made = {each for step in graph.steps.values() for each in step.outputs + step.scratch}
        for unmade in sorted(graph.tensors.keys() - made):
            graph.update_tensor(unmade, source=True)
        assert memplan.load(json.loads(json.dumps(graph_document(graph)))) == graph
    assert len(done) == 18
    assert min(done.values()) >= 10


def test_sort_takes_the_first_step_that_is_ready():
    for seed in range(100):
        rng = random.Random(seed)
        needs = {str(n): [str(m) for m in range(n) if rng.random() < 0.3] for n in range(8)}
        listed = rng.sample(list(needs), len(needs))
        steps = [Step(n, needs[n][::2], [n], after=needs[n][1::2]) for n in listed]
        graph = Graph([Tensor(n, 1) for n in needs], steps)
        expected = []
        while listed:
            expected.append(next(n for n in listed if set(needs[n]) <= set(expected)))
            listed.remove(expected[-1])
        graph.sort()
        assert list(graph.steps) == expected
