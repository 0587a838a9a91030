"""Reading a model as a graph, and writing it back with a plan that is safe and no worse."""

from __future__ import annotations

import warnings

from memplan.core.layout import Layout
from memplan.core.options import Options
from memplan.core.problem import NONE, with_banks
from memplan.errors import MemplanError, MemplanWarning
from memplan.formats.tflite.parse import parse_model
from memplan.formats.tflite.patch import with_plan
from memplan.graph import Graph, check_dim_names
from memplan.runtimes.tflite_micro.flatten import FlatModel, flatten
from memplan.runtimes.tflite_micro.model_file import MAX_ARENA
from memplan.runtimes.tflite_micro.runtime import TfliteMicro
from memplan.runtimes.tflite_micro.sizes import unknown_size, with_prepared_shapes


class TfliteModel:
    def __init__(self, data: bytes, place: str, options: Options) -> None:
        self._file = with_prepared_shapes(parse_model(data, place))
        self._given = options
        self._latest: tuple[Options, FlatModel] | None = None

    def draft(self, options: Options) -> FlatModel:
        """The model as far as it is known: some tensors may have no size."""
        check_dim_names(options, (), self._file.place)
        options = options.sized_over(self._given)
        key = Options(
            size=options.size,
            scratch=options.scratch,
            alignment=options.alignment,
            in_place=options.in_place,
            keep_inputs=options.keep_inputs,
        )
        latest = self._latest
        if latest is None or latest[0] != key:
            flat = flatten(self._file, key)
            flat.graph.model, flat.graph.runtime = self, TfliteMicro(flat, key)
            latest = self._latest = key, flat
        return latest[1]

    def flat(self, options: Options) -> FlatModel:
        flat = self.draft(options)
        if flat.unknown:
            raise unknown_size(flat.file, flat.unknown)
        return flat

    def graph(self, options: Options) -> Graph:
        return self.flat(options).graph


def read_tflite(data: bytes, place: str, options: Options) -> Graph:
    model = TfliteModel(data, place, options)
    graph = model.draft(options).graph.copy()  # users may edit it
    graph.model = model
    return graph


def check_tflite_output(source: object, options: Options) -> None:
    """Refuse, before any solve, what a .tflite file cannot hold."""
    if not (isinstance(source, Graph) and isinstance(source.model, TfliteModel)):
        raise _refusal("the input must be a .tflite model, and not edited since it was read")
    if len(with_banks(source.banks, options.bank)) > 1:
        raise _refusal("the plan has several banks, but TFLite Micro's offline plan has one arena")
    if options.weights is not None:
        raise _refusal("--weights plans the constants, but TFLite Micro reads them from the file")


def write_tflite(layout: Layout) -> bytes:
    """Put a plan into its model, unless the model needs less as it is.

    The layout's input and options must have passed `check_tflite_output`.
    """
    graph = layout.graph
    assert isinstance(graph, Graph) and isinstance(graph.runtime, TfliteMicro)
    comparison = graph.runtime.compare(graph, layout.plan)
    run, file = comparison.written, graph.runtime.flat.file
    if fault := (comparison.planned if comparison.planned.head > MAX_ARENA else run).fault:
        raise _refusal(fault)
    if comparison.planned.head > comparison.given.head:
        warnings.warn(comparison.verdict, MemplanWarning, stacklevel=2)
    return with_plan(file, [run.fixed.get(tensor.id, NONE) for tensor in file.tensors], run.order)


def _refusal(reason: str) -> MemplanError:
    return MemplanError("Export", f"cannot write a .tflite file: {reason}")
