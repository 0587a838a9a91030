"""The arena that TFLite models need on a chip, and the check of the plan inside a model."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.options import Options
from memplan.core.result import Report
from memplan.formats import read_input
from memplan.graph import Graph
from memplan.graph.planning.prepared import Prepared
from memplan.io.option_files import read_options
from memplan.io.text import FilePath, place_of
from memplan.loading import Source, read_source
from memplan.tflite.arena.replay import replay
from memplan.tflite.arena.result import Arena, ModelArena
from memplan.tflite.arena.runtime import TfliteMicro
from memplan.tflite.arena.use import Tenant, shared_arena_use
from memplan.tflite.model import TfliteModel, read_tflite

Model = FilePath | bytes | Graph


def arena(
    models: Model | Sequence[Model],
    *,
    target: str | None = None,
    capacity: int | str | None = None,
    size: Mapping[str, int | str] | None = None,
    scratch: Mapping[str, Sequence[int | str]] | FilePath | None = None,
) -> Arena:
    """Work out the arena that TFLite Micro needs for a model, or for several that share one.

    A model is a path, its bytes or a loaded graph. Each counts as it is, with any plan that it
    holds. `size` and `scratch` supply what a single model does not say, as they do for `solve`.
    """
    options = read_options(target=target, capacity=capacity, size=size, scratch=scratch)
    listed = (
        list(models)
        if isinstance(models, Sequence) and not isinstance(models, str | bytes | bytearray)
        else [models]
    )
    if not listed:
        raise MemplanError("Option", "there is no model to measure")
    if len(listed) > 1 and (options.size or options.scratch):
        raise MemplanError("Option", "--size and --scratch name the parts of one model only")
    runtimes = [_runtime(_loaded(model, options), options) for model in listed]
    if len({each.target for each in runtimes}) > 1:
        raise MemplanError("Option", "the models were loaded for different targets; name one")
    tenants = [each.tenant(each.held.run) for each in runtimes]
    shared = shared_arena_use(tenants, runtimes[0].flat.target)
    rows = tuple(map(_model_arena, listed, runtimes, tenants))
    notes = tuple(dict.fromkeys(shared.notes))
    return Arena(runtimes[0].target, rows, shared.arena, options.capacity, notes)


def verify_held_plan(source: Source, keywords: Mapping[str, Any], format: str | None) -> Report:
    """Check the offline plan inside a TFLite model, as the target would run it."""
    loaded, options = read_source(source, keywords, format)
    if not (isinstance(loaded, Graph) and isinstance(loaded.model, TfliteModel)):
        raise MemplanError("Usage", "give a plan to verify; only a TFLite model can hold its own")
    runtime = _runtime(loaded, options)
    if runtime.flat.file.plan is None:
        raise MemplanError(
            "NoPlan",
            f"{runtime.flat.file.place}: holds no offline plan, so the runtime places its tensors"
            " itself; `memplan solve MODEL -o planned.tflite` adds one",
        )
    asked = Prepared(loaded, options).shaped
    assert isinstance(asked, Graph)
    return runtime.held.check(asked)


def _loaded(model: Model, options: Options) -> Graph:
    if isinstance(model, bytes | bytearray):
        return read_tflite(bytes(model), "the model", options)
    loaded = model if isinstance(model, Graph) else read_input(model, options)
    if not (isinstance(loaded, Graph) and isinstance(loaded.model, TfliteModel)):
        name = "the graph" if isinstance(model, Graph | Mapping) else place_of(model)
        raise MemplanError(
            "Format",
            f"{name}: not a TFLite model as it was read, and only those have a TFLite Micro arena;"
            " `memplan solve` gives the peak of any input",
        )
    return loaded


def _runtime(loaded: Graph, options: Options) -> TfliteMicro:
    assert isinstance(loaded.model, TfliteModel)
    return loaded.model.runtime(read_source(loaded, options.shaping())[1])


def _model_arena(model: Model, runtime: TfliteMicro, tenant: Tenant) -> ModelArena:
    held, file = runtime.held, runtime.flat.file
    use = shared_arena_use([tenant], runtime.flat.target)
    bare = replay(held.flat, held.flat.graph, held.run.order, held.fixed, scratch=False)
    tensors = min(use.head, bare.head)
    faults = list(runtime.warnings)
    if held.fixed and not (report := held.check(held.flat.graph)):
        faults.append(
            f"{file.place}: the plan in the model is not safe on the target {runtime.target}:"
            f" {report.findings[0].message}. `memplan verify` lists every fault."
        )
        warnings.warn(faults[-1], MemplanWarning, stacklevel=3)
    return ModelArena(
        input=os.fspath(model) if isinstance(model, str | os.PathLike) else file.place,
        head=use.head,
        tail=use.tail,
        arena=use.arena,
        tensors=tensors,
        scratch=use.head - tensors,
        tail_parts=use.tail_parts,
        set_up=use.set_up,
        flash=len(file.data),
        planned=file.plan is not None,
        without_rule=use.without_rule,
        warnings=tuple(faults),
    )
