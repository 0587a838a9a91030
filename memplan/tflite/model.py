"""Reading a model as a graph, and writing it back with a plan that is safe and no worse."""

from __future__ import annotations

import warnings

from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.options import Options
from memplan.core.problem import with_banks
from memplan.graph import Graph, check_dim_names
from memplan.graph.layout import Layout
from memplan.tflite.arena.description import verdict
from memplan.tflite.arena.runtime import TfliteMicro
from memplan.tflite.arena.sizes import unknown_size, with_prepared_shapes
from memplan.tflite.file.inline import with_weights_inline
from memplan.tflite.file.parse import parse_model
from memplan.tflite.file.patch import with_plan
from memplan.tflite.file.records import MAX_ARENA, ModelFile


class TfliteModel:
    """A model file, which gives a graph for any options."""

    def __init__(self, data: bytes, place: str, options: Options) -> None:
        self._file = read_model_file(data, place)
        self._given = options
        self._latest: TfliteMicro | None = None
        self._warned: set[str] = set()

    def runtime(self, options: Options) -> TfliteMicro:
        """The model on the target, as far as it is known: some tensors may have no size."""
        check_dim_names(options, (), self._file.place)
        options = options.sized_over(self._given)
        key = Options(
            target=options.target,
            constraints=options.constraints,
            size=options.size,
            scratch=options.scratch,
            alignment=options.alignment,
            in_place=options.in_place,
            keep_inputs=options.keep_inputs,
        )
        if self._latest is None or self._latest.options != key:
            self._latest = runtime = TfliteMicro(self._file, key)
            runtime.flat.graph.model, runtime.flat.graph.runtime = self, runtime
            for warning in runtime.warnings:
                if warning not in self._warned:
                    warnings.warn(warning, MemplanWarning, stacklevel=2)
            self._warned.update(runtime.warnings)
        return self._latest

    def graph(self, options: Options) -> Graph:
        flat = self.runtime(options).flat
        if flat.unknown:
            raise unknown_size(flat.file, flat.unknown)
        return flat.graph


def read_model_file(data: bytes, place: str) -> ModelFile:
    """Read a model as the runtime will see it once memplan has written it."""
    file = parse_model(data, place)
    if any(tensor.buffer in file.appended_buffers for tensor in file.tensors):
        warnings.warn(
            f"{place}: the weights are stored after the flatbuffer, where TFLite Micro does not"
            " look, so it would compute garbage. The figures are for the model that memplan"
            " writes, which has them inline.",
            MemplanWarning,
            stacklevel=2,
        )
        file = parse_model(with_weights_inline(file), place)
    return with_prepared_shapes(file)


def read_tflite(data: bytes, place: str, options: Options) -> Graph:
    model = TfliteModel(data, place, options)
    graph = model.runtime(options).flat.graph.copy()  # users may edit it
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
    planned, run = comparison.planned.run, comparison.written.run
    if fault := (planned if planned.head > MAX_ARENA else run).fault:
        raise _refusal(fault)
    if comparison.is_surprise:
        warnings.warn(verdict(comparison), MemplanWarning, stacklevel=2)
    return with_plan(graph.runtime.flat.file, graph.runtime.offline_plan(run), run.order)


def _refusal(reason: str) -> MemplanError:
    return MemplanError("Export", f"cannot write a TFLite model: {reason}")
