"""Reading a model as a graph, and writing it back with a plan that is safe and no worse."""

from __future__ import annotations

import warnings

from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.result import Result
from memplan.core.units import quote
from memplan.errors import MemplanError, MemplanWarning
from memplan.formats.tflite.parse import parse_model
from memplan.formats.tflite.patch import with_plan
from memplan.formats.tflite.planning import Solve, notes, solve_for_runtime
from memplan.graph import Graph, check_dim_names
from memplan.runtimes.tflite_micro.deployment import Deployment, deploy, offline_offsets
from memplan.runtimes.tflite_micro.flatten import FlatModel, flatten
from memplan.runtimes.tflite_micro.model_file import MAX_ARENA
from memplan.runtimes.tflite_micro.sizes import unknown_size, with_prepared_shapes
from memplan.verifier.play import check_order, play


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
            flat.graph.model = self
            latest = self._latest = key, flat
        return latest[1]

    def flat(self, options: Options) -> FlatModel:
        flat = self.draft(options)
        if flat.unknown:
            raise unknown_size(flat.file, flat.unknown)
        return flat

    def graph(self, options: Options) -> Graph:
        return self.flat(options).graph

    def solve(self, options: Options, solve: Solve) -> Result:
        return solve_for_runtime(self.flat(options), options.sized_over(self._given), solve)


def read_tflite(data: bytes, place: str, options: Options) -> Graph:
    model = TfliteModel(data, place, options)
    graph = model.draft(options).graph.copy()  # users may edit it
    graph.model = model
    return graph


def check_tflite_output(source: object, options: Options) -> None:
    """Refuse, before any solve, what a .tflite file cannot hold."""
    _model_of(source, options)


def write_tflite(graph: Graph, plan: Plan, options: Options) -> bytes:
    """The model with anyone's plan. If that is worse than none, the runtime plans as before."""
    flat, deployment = _checked_deployment(graph, plan, options)
    if deployment.planned.head > deployment.unplanned.head:
        warnings.warn(deployment.verdict, MemplanWarning, stacklevel=2)
    run = deployment.written
    return with_plan(flat.file, offline_offsets(flat, run), run.order)


def head_notes(graph: Graph, plan: Plan, options: Options) -> tuple[str, ...]:
    """The head before and after `write_tflite`, and what those figures leave out."""
    return tuple(notes(*_checked_deployment(graph, plan, options), options))


def _refusal(reason: str) -> MemplanError:
    return MemplanError("Export", f"cannot write a .tflite file: {reason}")


def _model_of(source: object, options: Options, banks: int = 1) -> TfliteModel:
    model = source.model if isinstance(source, Graph) else None
    if not isinstance(model, TfliteModel):
        raise _refusal("the input must be a .tflite model, and not edited since it was read")
    if max(banks, len(options.bank)) > 1:
        raise _refusal("the plan has several banks, but TFLite Micro's offline plan has one arena")
    if options.weights is not None:
        raise _refusal("--weights plans the constants, but TFLite Micro reads them from the file")
    return model


def _checked_deployment(graph: Graph, plan: Plan, options: Options) -> tuple[FlatModel, Deployment]:
    flat = _model_of(graph, options, len(plan.bank_ids)).flat(options)
    if len(plan.rows) < len(plan):
        raise _refusal("the plan places a tensor twice")
    for id in plan:
        if id not in flat.graph.tensors or flat.graph.tensors[id].constant:
            raise _refusal(f"the plan places {quote(id)}, which is not in this model's arena")
    for id in flat.planned.values():
        if id not in plan.rows or not 0 <= plan[id].offset <= MAX_ARENA:
            raise _refusal(f"the plan gives {quote(id)} no offset from 0 to 2 GiB")
    order = tuple(flat.graph.steps) if plan.order is None else plan.order
    report = check_order(flat.graph, order)
    for finding in report.findings or play(flat.graph, plan, order).findings:
        raise _refusal(f"the plan is invalid: {finding.message}")
    deployment = deploy(flat, plan, options)
    if deployment.written.fault is not None:
        raise _refusal(deployment.written.fault)
    return flat, deployment
