"""Reading a model as a graph, and writing it back with a plan that is safe and no worse."""

from __future__ import annotations

import warnings

from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.options import Options
from memplan.core.verdict import Verdict
from memplan.graph import Graph, check_dim_names
from memplan.graph.layout import Layout
from memplan.tflite.arena.banks import needs_planner
from memplan.tflite.arena.judging import TargetModel, as_written
from memplan.tflite.arena.placement import MISREAD
from memplan.tflite.arena.refusals import is_flex
from memplan.tflite.arena.runtime import TfliteMicro
from memplan.tflite.arena.sizes import unknown_size
from memplan.tflite.file.parse import parse_model
from memplan.tflite.file.records import MAX_ARENA, ModelFile


class TfliteModel:
    """A model file, which gives a graph for any options."""

    def __init__(self, data: bytes, place: str, options: Options) -> None:
        self.file = parse_model(data, place)
        self._given = options
        self._latest: TfliteMicro | None = None

    def runtime(self, options: Options) -> TfliteMicro:
        """The model on the target, as far as it is known: some tensors may have no size."""
        check_dim_names(options, (), self.file.place)
        options = options.sized_over(self._given)
        key = Options(
            target=options.target,
            constraints=options.constraints,
            bank=options.bank,
            weights=options.weights,
            size=options.size,
            scratch=options.scratch,
            alignment=options.alignment,
            in_place=options.in_place,
            keep_inputs=options.keep_inputs,
            reuse_inputs=options.reuse_inputs,
        )
        if self._latest is None or self._latest.options != key:
            self._latest = runtime = TfliteMicro(TargetModel(self.file, key))
            runtime.flat.graph.model, runtime.flat.graph.runtime = self, runtime
        return self._latest

    def graph(self, options: Options) -> Graph:
        """The model's graph, in which every tensor has a size."""
        model = self.runtime(options).model
        if not model.flat.unknown:
            return model.flat.graph
        # Sizes would only lead to a plan for a model that cannot run.
        if model.target is not None or any(map(is_flex, model.file.operators)):
            refuse_if_it_fails(model.verdict_as_given(None), self.file.place)
        raise unknown_size(model.file, model.flat.unknown)


def read_model_file(data: bytes, place: str) -> ModelFile:
    """Read a model as the runtime will see it once memplan has written it."""
    return as_written(parse_model(data, place))


def read_tflite(data: bytes, place: str, options: Options) -> Graph:
    """Read a model as a graph that may be edited."""
    model = TfliteModel(data, place, options)
    graph = model.runtime(options).flat.graph.copy()
    graph.model = model
    return graph


def check_tflite_output(source: object, options: Options) -> None:
    """Refuse, before any solve, what a .tflite file cannot hold."""
    if not (isinstance(source, Graph) and isinstance(source.model, TfliteModel)):
        raise _refusal("the input must be a .tflite model, and not edited since it was read")
    if options.weights is not None:
        raise _refusal("--weights plans the constants, but TFLite Micro reads them from the file")


def write_tflite(layout: Layout) -> bytes:
    """Put a plan into its model, unless the model needs less as it is.

    The layout's input and options must have passed `check_tflite_output`.
    """
    graph = layout.graph
    assert isinstance(graph, Graph) and isinstance(graph.runtime, TfliteMicro) and layout.verdict
    if sum(layout.plan.peaks()) > MAX_ARENA:
        raise _refusal(
            f"the plan's peak is too large: the runtime has room for {MAX_ARENA:,} bytes"
        )
    if needs_planner(graph, layout.plan):
        written = graph.runtime.written(graph, layout.plan)
    else:
        comparison = graph.runtime.compare(graph, layout.plan)
        if (written := comparison.written).fault is not None:
            raise _refusal(f"{written.fault}.{f' {MISREAD}' * comparison.partial}")
        if comparison.is_surprise:
            warnings.warn(comparison.summary, MemplanWarning, stacklevel=2)
    refuse_if_it_fails(layout.verdict, written.file.place)
    return written.to_bytes()


def refuse_if_it_fails(verdict: Verdict, place: str) -> None:
    """Raise `CannotRun` if the model is known not to run, or not to fit."""
    if verdict.exit_code == 1:
        raise MemplanError("CannotRun", f"{place}: {' '.join(verdict.sentences)}")


def _refusal(reason: str) -> MemplanError:
    return MemplanError("Export", f"cannot write a TFLite model: {reason}")
