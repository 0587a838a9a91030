"""A toy machine that runs a graph at a plan's addresses, one byte at a time.

It knows nothing of lifetimes or of who may share with whom. Each byte written is a new token, and a
run fails when a load finds another token than the one that was stored for it.

Its kernels are as careless as a graph allows. They store their results first and load their inputs
afterwards. Only for one input that the step lists, and that lies as listed, do they load first.
"""

import itertools


def runs_correctly(graph, start, order):
    """`start` gives each tensor's address, in one bank."""
    memory, expected, tokens = {}, {}, itertools.count()

    def cells(name):
        return range(start[name], start[name] + graph.tensors[name].bytes)

    def loads(name):
        """The addresses that a kernel loads for the elements of a tensor, in their order."""
        tensor = graph.tensors[name]
        if tensor.strides is None:
            return list(cells(name))
        axes = zip(tensor.shape, tensor.strides, strict=True)
        steps = itertools.product(*(range(0, count * stride, stride) for count, stride in axes))
        return [start[name] + sum(each) for each in steps]

    def store(name, skipped=()):
        stored = {cell: next(tokens) for cell in cells(name) if cell not in skipped}
        expected[name] = [stored.get(cell, before.get(cell)) for cell in cells(name)]
        memory.update(stored)
        return stored

    def intact(name, state):
        return [state.get(cell) for cell in cells(name)] == expected[name]

    def loaded_first(step, output):
        size = graph.tensors[output].bytes
        return [
            loads(each.input)
            for each in step.in_place
            if each.output == output
            and start[output] == start[each.input]
            and size <= graph.tensors[each.input].bytes
        ] + [
            loads(each.input)
            for each in step.overlaps
            if each.output == output and start[output] + each.lead <= start[each.input]
        ]

    before = {}
    sources = [each.id for each in graph.tensors.values() if each.source]
    for name in sources:
        store(name)
    read = {name for step in graph.steps.values() for name in step.inputs}
    due = [name for name in sources if name not in read]  # these last for the first step
    for step in map(graph.steps.get, order):
        before, views = dict(memory), {each.output: each for each in step.views}
        if not all(intact(name, before) for name in step.inputs):
            return False
        for name in (*step.outputs, *step.scratch):
            due.append(name)
            if view := views.get(name):
                expected[name] = expected[view.input][view.offset :][: len(cells(name))]
                if start[name] != start[view.input] + view.offset:
                    return False
                continue
            there = [
                cells(each.input)
                for each in step.parts
                if each.output == name and start[each.input] == start[name] + each.offset
            ]
            stored = store(name, set(itertools.chain(*there)))
            spoilt = [loads(each) for each in step.inputs if stored.keys() & set(cells(each))]
            if not any(
                all(s == first for s in spoilt) for first in [[], *loaded_first(step, name)]
            ):
                return False
        if not all(intact(name, memory) for name in due):
            return False
        due = []
    return all(intact(each.id, memory) for each in graph.tensors.values() if each.retain)
