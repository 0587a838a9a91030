"""Seeded models with branches, calls, scratch, state and unused tensors."""

import random

import numpy as np

from models.tflite_builder import Operator, Subgraph, build

WIDTHS = (3, 4, 8, 12, 20, 32)


def random_model(seed):
    return _Maker(seed).model()


def concatenation(axis):
    return "ConcatenationOptions", {"Axis": axis}


def branches(then, otherwise):
    return "IfOptions", {"ThenSubgraphIndex": then, "ElseSubgraphIndex": otherwise}


def handle(graph, name):
    output = graph.tensor("", [], "resource")
    options = "VarHandleOptions", {"SharedName": name, "Container": ""}
    graph.operators.append(Operator("VAR_HANDLE", [], [output], options))
    return output


def ints(graph, *values):
    return graph.constant("", np.array(values, np.int32))


class _Maker:
    """Every value is a float row of some width."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.subgraphs = [Subgraph()]
        self.functions = {}  # finished subgraphs, by the widths that they take and give

    def model(self):
        main = self.subgraphs[0]
        rows = [main.input(f"x{n}", [1, self.width()]) for n in range(self.random.randint(1, 2))]
        self.fill(main, rows, self.random.randint(3, 9), depth=0)
        main.outputs = list(dict.fromkeys([rows[-1], self.random.choice(rows)]))
        if self.random.random() < 0.15:
            main.tensor("unused", [self.random.choice([4, 400])])
        if self.random.random() < 0.1:
            self.subgraphs.append(Subgraph())
            self.subgraphs[-1].input("uncalled", [60])
        return build(*self.subgraphs)

    def width(self):
        return self.random.choice(WIDTHS)

    def floats(self, graph, *shape):
        return graph.constant("", self.numbers.uniform(-0.5, 0.5, shape).astype(np.float32))

    def fill(self, graph, rows, count, depth):
        kinds = [self.dense] * 4 + [self.unary, self.binary, self.reshaped, self.joined] * 2
        kinds += [self.centred, self.accumulated, self.with_variable]
        calls = [self.branch, self.loop] if depth < 2 else []
        for _ in range(count):
            kind, row = self.random.choice(kinds + calls), self.random.choice(rows[-4:])
            rows.append(kind(graph, row, depth if kind in calls else rows))

    def dense(self, graph, row, rows=None, width=None):
        width = width or self.width()
        weights = self.floats(graph, width, graph.tensors[row].shape[1])
        options = "FullyConnectedOptions", {}
        return graph.apply("FULLY_CONNECTED", [row, weights, -1], "", options, shape=[1, width])

    def unary(self, graph, row, rows):
        return graph.apply(self.random.choice(["TANH", "NEG", "LOGISTIC"]), [row])

    def binary(self, graph, row, rows):
        alike = [each for each in rows if graph.tensors[each].shape == graph.tensors[row].shape]
        return graph.apply(self.random.choice(["ADD", "MUL"]), [row, self.random.choice(alike)])

    def reshaped(self, graph, row, rows):
        shape = graph.tensors[row].shape
        return graph.apply("RESHAPE", [row, ints(graph, *shape)])

    def joined(self, graph, row, rows):
        parts = [row, self.random.choice(rows)]
        width = sum(graph.tensors[part].shape[1] for part in parts)
        return graph.apply("CONCATENATION", parts, "", concatenation(1), shape=[1, width])

    def centred(self, graph, row, rows):
        options = "ReducerOptions", {"KeepDims": True}
        mean = graph.apply("MEAN", [row, ints(graph, 1)], "", options, shape=[1, 1])
        return graph.apply("SUB", [row, mean])

    def accumulated(self, graph, row, rows):
        shape = graph.tensors[row].shape
        name = f"sum{shape[1]}"
        variable = handle(graph, name)
        old = graph.apply("READ_VARIABLE", [variable], shape=shape, dtype="float32")
        graph.operators.append(Operator("ASSIGN_VARIABLE", [handle(graph, name), row], []))
        return graph.apply("ADD", [old, row])

    def with_variable(self, graph, row, rows):
        variable = graph.tensor("", graph.tensors[row].shape, variable=True)
        return graph.apply("ADD", [row, variable])

    def function(self, takes, gives, depth):
        known = self.functions.setdefault((takes, gives), [])
        if known and self.random.random() < 0.6:
            return self.random.choice(known)
        graph, number = self.new_subgraph()
        rows = [graph.input("", [1, takes])]
        self.fill(graph, rows, self.random.randint(0, 3), depth + 1)
        fits = graph.tensors[rows[-1]].shape[1] == gives
        graph.outputs = [rows[-1] if fits else self.dense(graph, rows[-1], width=gives)]
        known.append(number)
        return number

    def new_subgraph(self):
        self.subgraphs.append(Subgraph())
        return self.subgraphs[-1], len(self.subgraphs) - 1

    def branch(self, graph, row, depth):
        takes, gives = graph.tensors[row].shape[1], self.random.choice(WIDTHS[:2])
        score = self.dense(graph, row, width=1)
        zero = graph.constant("", np.zeros((1, 1), np.float32))
        condition = graph.apply("LESS", [score, zero], dtype="bool")
        options = branches(*(self.function(takes, gives, depth) for _ in range(2)))
        return graph.apply("IF", [condition, row], "", options, shape=[1, gives], dtype="float32")

    def loop(self, graph, row, depth):
        shape = graph.tensors[row].shape
        (cond, cond_number), (body, body_number) = self.new_subgraph(), self.new_subgraph()
        count = cond.input("", [1], "int32")
        cond.input("", shape)
        cond.outputs = [cond.apply("LESS", [count, ints(cond, 2)], dtype="bool")]
        count, rows = body.input("", [1], "int32"), [body.input("", shape)]
        self.fill(body, rows, self.random.randint(0, 2), depth + 1)
        body.outputs = [
            body.apply("ADD", [count, ints(body, 1)]),
            self.dense(body, rows[-1], width=shape[1]),
        ]
        outputs = [graph.tensor("", [1], "int32"), graph.tensor("", shape)]
        fields = {"CondSubgraphIndex": cond_number, "BodySubgraphIndex": body_number}
        graph.operators.append(
            Operator("WHILE", [ints(graph, 0), row], outputs, ("WhileOptions", fields))
        )
        return outputs[1]
