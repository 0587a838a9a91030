"""Random inputs with their optima by brute force, and ways to tempt the checker with them."""

import copy
import itertools
import random
from dataclasses import replace

import memplan
from memplan.core.budget import Budget
from memplan.graph.items import Alias
from memplan.proofs.certificate_json import read_certificate
from memplan.proofs.checker.graphs import GraphInput
from memplan.proofs.checker.inputs import ProblemInput, Refusal
from memplan.proofs.checker.rules import check_certificate
from memplan.proofs.prover import Undecided, prove
from tests.graph.planning.graphs import least_objective, overlapping, random_graph, transposed
from tests.oracle import crowded_problem, optimum, padded_problem, random_problem

KINDS = ("spill", "total", "traffic")
MAKERS = (
    *((random_problem, kind) for kind in KINDS),
    (crowded_problem, "traffic"),
    (padded_problem, "spill"),
)


class ProblemCase:
    def __init__(self, document, kind):
        self.document, self.kind = document, kind

    @classmethod
    def random(cls, seed):
        make, kind = MAKERS[seed % len(MAKERS)]
        return cls(make(seed), kind)

    reorder = False

    def loaded(self):
        return memplan.load(self.document)

    def source(self):
        return ProblemInput(self.loaded())

    def best(self):
        return optimum(self.document, self.kind)

    def eased(self, chance):
        document = copy.deepcopy(self.document)
        buffer, bank = chance.choice(document["buffers"]), chance.choice(document["banks"])
        way = chance.randrange(8)
        if way == 0 and "capacity" in bank:
            bank["capacity"] += 1
        elif way == 1:
            buffer["alignment"] = bank["alignment"] = 1
        elif way == 2:
            buffer.pop("fixed_offset", None)
        elif way == 3 and not buffer.get("fixed_offset"):
            buffer.pop("fixed_offset", None)
            buffer.pop("fixed_bank", None)
            buffer["banks"] = [each["id"] for each in document["banks"]]
        elif way == 4:
            buffer["accesses"], bank["weight"] = 0, 1
        elif buffer.get("pieces"):
            buffer["pieces"].pop()
        elif way == 5 and "pieces" not in buffer:
            buffer["first"] = buffer["last"]
        elif "pieces" not in buffer:
            buffer["bytes"] = max(0, buffer["bytes"] - 1)
        return ProblemCase(document, self.kind)


class GraphCase:
    def __init__(self, graph, kind, reorder=False):
        self.graph, self.kind, self.reorder = graph, kind, reorder

    @classmethod
    def random(cls, seed, *, reorder=False, most_tensors=6):
        chance = random.Random(seed)
        while True:
            often = chance.choice([0, 0, 0.15])
            graph = random_graph(chance, chance.randint(1, 4), aliases=0.7, constraints=often)
            graph = overlapping(chance, transposed(chance, graph), chance.choice([0, 0.4]))
            if len(graph.tensors) <= most_tensors:
                return cls(graph, KINDS[seed % 3], reorder)

    def loaded(self):
        return self.graph

    def source(self):
        return GraphInput(self.graph, constants=False, any_order=self.reorder)

    def best(self):
        graph = self.graph
        if self.kind != "traffic":
            return least_objective(graph, self.kind, reorder=self.reorder)
        tensors, cost = graph.tensors.values(), {b.id: n for n, b in enumerate(graph.banks, 1)}
        touched = [{*step.inputs, *step.outputs, *step.scratch} for step in graph.steps.values()]
        moved = [each.bytes * sum(each.id in names for names in touched) for each in tensors]

        def price(banks):
            return sum(size * cost[bank] for size, bank in zip(moved, banks, strict=True))

        choices = [[each.fixed_bank] if each.fixed_bank else list(cost) for each in tensors]
        for banks in sorted(itertools.product(*choices), key=price):
            fixed = [replace(t, fixed_bank=bank) for t, bank in zip(tensors, banks, strict=True)]
            if least_objective(graph.copy(tensors=fixed), "spill", reorder=self.reorder):
                return (price(banks),)
        return None

    def eased(self, chance):
        tensors, steps = dict(self.graph.tensors), dict(self.graph.steps)
        tensor, step = chance.choice(list(tensors.values())), chance.choice(list(steps.values()))
        way = chance.randrange(5)
        views = {view.output for view in step.views}
        pairs = [(out, each) for out in step.outputs if out not in views for each in step.inputs]
        if way == 0:
            tensors[tensor.id] = replace(tensor, retain=False, alignment=1, fixed_offset=None)
        elif way == 1 and pairs:
            steps[step.id] = replace(step, in_place=(*step.in_place, Alias(*chance.choice(pairs))))
        elif way == 2 and pairs:
            overlap = Alias(*chance.choice(pairs), lead=chance.randint(0, 1))
            steps[step.id] = replace(step, overlaps=(overlap,))
        elif way == 3:
            tensors = {name: replace(each, strides=None) for name, each in tensors.items()}
        graph = self.graph.copy(tensors=tensors.values(), steps=steps.values())
        return GraphCase(graph, self.kind, self.reorder or way == 4)


def least(kind, value):
    return None if value is None else {"objective": kind, "value": list(value)}


def claiming(certificate, kind, value):
    claim = "infeasible" if value is None else "optimal"
    return {**certificate, "claim": claim, "least": least(kind, value)}


def accepts(case, certificate):
    try:
        check_certificate(case.source(), read_certificate(certificate))
    except (Refusal, memplan.MemplanError):
        return False
    return True


def false_claims(value):
    """The claims that are barely false, if this is the optimum."""
    if value is None:
        return []
    return [
        None,
        *((*value[:at], value[at] + 1, *[0] * (len(value) - at - 1)) for at in range(len(value))),
    ]


def mutated(chance, certificate):
    """Change, drop or double one value somewhere in the proof."""
    certificate = copy.deepcopy(certificate)
    spots, leaves = [], [None, 0, 1]

    def walk(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            if isinstance(node[key], tuple):
                node[key] = list(node[key])
            spots.append((node, key))
            (walk if isinstance(node[key], dict | list) else leaves.append)(node[key])

    walk(certificate["proof"])
    node, key = chance.choice(spots)
    way = chance.randrange(4)
    if way == 0:
        del node[key]
    elif way == 1 and isinstance(node, list):
        node.insert(key, copy.deepcopy(node[key]))
    elif type(node[key]) is int:
        node[key] += chance.choice([-2, -1, 1, 2])
    else:
        node[key] = chance.choice([each for each in leaves if isinstance(each, str)])
    return certificate


def check_certificates(case, seed, mutations=6):
    """Return the certificate of the true claim, having seen that no false claim gets through."""
    chance, best = random.Random(seed), case.best()
    try:
        certificate = prove(case.source(), least(case.kind, best), Budget(None, 10_000))
    except Undecided:
        assert case.reorder, seed
        certificate = None
    for value in false_claims(best):
        try:
            prove(case.source(), least(case.kind, value), Budget(None, 10_000))
        except Undecided:
            pass
        else:
            raise AssertionError(f"seed {seed}: a false claim is certified")
        if certificate is not None:
            false = claiming(certificate, case.kind, value)
            assert not accepts(case, false), seed
            assert not any(accepts(case, mutated(chance, false)) for _ in range(mutations)), seed
    for easier in [case.eased(chance), case.eased(chance)] if certificate else []:
        if accepts(easier, certificate):
            found = easier.best()
            assert found is None or (best is not None and found >= best), seed
    return certificate
