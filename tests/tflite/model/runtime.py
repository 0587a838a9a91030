"""The real TFLite Micro interpreter, and memplan's way from a model's bytes to new ones."""

import contextlib
import io
import itertools
import os
import re
import tempfile
from typing import NamedTuple

import numpy as np
import pytest

from memplan.core.options import parse_options
from memplan.graph.planning.prepared import Prepared
from memplan.tflite.model import check_tflite_output, read_tflite, write_tflite
from tests.graph import solving

runtime = pytest.importorskip("tflite_micro").runtime  # it has wheels for few platforms
schema = pytest.importorskip("tflite_micro.tensorflow.lite.micro.python.schema_py_generated")

TYPES = {number: name.lower() for name, number in vars(schema.TensorType).items()}


class Ran(NamedTuple):
    head: int
    outputs: list[bytes]


def unpack(model):
    return schema.ModelT.InitFromPackedBuf(model, 0)


def interpreter(model):
    copy = bytes(bytearray(model))  # a kernel's set-up may write into the model
    with contextlib.redirect_stdout(io.StringIO()):
        return runtime.Interpreter.from_bytes(copy, arena_size=4 << 20)


def reported_head(loaded):
    """The interpreter gives this figure only by printing it from C."""
    with tempfile.TemporaryFile() as log:
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            loaded.print_allocations()
        finally:
            os.dup2(saved, 2)
            os.close(saved)
        log.seek(0)
        return int(re.search(rb"Arena allocation head (\d+)", log.read())[1])


def run(model: bytes, invocations: int = 3) -> Ran:
    """Run on seeded inputs. The sign of the floats alternates, so an IF takes both branches."""
    loaded = interpreter(model)
    main = schema.Model.GetRootAs(model).Subgraphs(0)
    random = np.random.default_rng(0)
    outputs = []
    for invocation in range(invocations):
        for port in range(main.InputsLength()):
            details = loaded.get_input_details(port)
            shape, dtype = details["shape"], details["dtype"]
            if np.issubdtype(dtype, np.floating):
                values = random.uniform(0.1, 1, shape) * (-1) ** invocation
            elif dtype == np.bool_:
                values = random.integers(0, 2, shape)
            else:
                values = random.integers(-100, 100, shape)
            loaded.set_input(np.asarray(values).astype(dtype), port)
        loaded.invoke()
        outputs += [loaded.get_output(port).tobytes() for port in range(main.OutputsLength())]
    return Ran(reported_head(loaded), outputs)


def read(model, **keywords):
    return read_tflite(model, "model.tflite", parse_options(**keywords))


def write(graph, plan, options):
    check_tflite_output(graph, options)
    return write_tflite(Prepared(graph, options).layout(plan))


def plan(model, **keywords):
    """The result of a solve, and the model written with it."""
    options = parse_options(**{"workers": 1, "work_limit": 500} | keywords)
    graph = read(model)
    result = solving.solve(graph, options)
    return result, write(graph, result.plan, options)


def offline_plan(model):
    """The three numbers of the plan's header, and its offsets."""
    unpacked = unpack(model)
    (entry,) = [each for each in unpacked.metadata if each.name == b"OfflineMemoryAllocation"]
    numbers = unpacked.buffers[entry.buffer].data.view("<i4").tolist()
    return numbers[:3], numbers[3:]


def lifetimes(unpacked):
    """First and last use by subgraph and tensor, counted as the runtime counts them."""
    clock, spans = itertools.count(1), {}

    def visit(number, now):
        def use(tensors):
            for tensor in [] if tensors is None else tensors:
                spans.setdefault((number, tensor), [now, now])[1] = now

        subgraph = unpacked.subgraphs[number]
        use(subgraph.inputs)
        for operator in subgraph.operators or []:
            now = next(clock)
            use(operator.outputs)
            for role in ("then", "else", "cond", "body", "init"):
                callee = getattr(operator.builtinOptions, f"{role}SubgraphIndex", None)
                if callee is not None:
                    now = visit(callee, next(clock))
            use(operator.inputs)
            use(operator.outputs)
        use(subgraph.outputs)
        return now

    visit(0, 0)
    return spans


def rounded_size(tensor):
    count = int(np.prod(tensor.shape if tensor.shape is not None else []))
    return -(-np.dtype(TYPES[tensor.type]).itemsize * count // 16) * 16


def check_no_overlap(planned):
    """Equal outputs can be luck, so judge the written offsets without memplan's reader too."""
    unpacked, offsets = unpack(planned), iter(offline_plan(planned)[1])
    spans, placed = lifetimes(unpacked), []
    for number, subgraph in enumerate(unpacked.subgraphs):
        for index, tensor in enumerate(subgraph.tensors):
            if (offset := next(offsets)) != -1:
                size = rounded_size(tensor)
                placed.append((*spans.get((number, index), (-1, -1)), offset, offset + size))
    for a, b in itertools.combinations(placed, 2):
        assert a[1] < b[0] or b[1] < a[0] or a[3] <= b[2] or b[3] <= a[2]


def check_in_interpreter(model, invocations=3, **keywords):
    """Plan a model, and hold the outputs and both heads against the interpreter's."""
    result, planned = plan(model, target="host", **keywords)
    if not keywords.get("in_place"):
        check_no_overlap(planned)
    before, after = run(model, invocations), run(planned, invocations)
    assert after.outputs == before.outputs
    figures = result.details["tflite_micro"]
    assert (figures["head_before"], figures["head_after"]) == (before.head, after.head)
    return result, after.head
