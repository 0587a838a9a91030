"""`memplan.arena`: the arena that TFLite models need on a chip, as they are."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.core.units import quote
from memplan.core.verdict import Verdict
from memplan.graph import Graph
from memplan.io.option_files import read_options
from memplan.io.output import checked_outputs, write_all
from memplan.io.text import FilePath, place_of
from memplan.tflite.arena.judging import RUNTIME, BuildFigures, TargetModel, verdict_of
from memplan.tflite.arena.replay import head_without_scratch
from memplan.tflite.arena.use import shared_arena_use
from memplan.tflite.file.c_array import tflite_bytes
from memplan.tflite.file.parse import parse_model
from memplan.tflite.model import TfliteModel
from memplan.tflite.targets import CHIPS
from memplan.tflite.targets.target import Build

Model = FilePath | bytes | Graph


@dataclass(frozen=True)
class ModelArena:
    """What one model needs in an arena of its own, on the build where it needs the most.

    The figures of the arena are `None` if the model does not run.

    Attributes:
        input: The model's path.
        operators: The distinct kinds of its operators, which firmware must register.
        flash: The bytes of the model itself.
        planned: Whether it holds an offline plan.
        verdict: Whether it runs, and in how much.
        arena: The least size at which the runtime can set it up; `None` if that is not known.
        build: The build that the other figures are for.
        head: `tensors` and `scratch` together.
        tensors: The bytes that the tensors take.
        scratch: What the kernels' scratch adds to that.
        tail: The sum of `tail_parts`.
        tail_parts: The runtime's structures and the variables, by purpose.
        set_up: The most that is in use while the runtime sets the model up.
    """

    input: str
    operators: tuple[str, ...]
    flash: int
    planned: bool
    verdict: Verdict
    arena: int | None = None
    build: str | None = None
    head: int | None = None
    tensors: int | None = None
    scratch: int | None = None
    tail: int | None = None
    tail_parts: Mapping[str, int] | None = None
    set_up: int | None = None


@dataclass(frozen=True)
class Arena:
    """What models need if they share one arena, and are set up in this order.

    Attributes:
        models: What each needs alone.
        verdict: Whether they all run, and in how much.
    """

    models: tuple[ModelArena, ...]
    verdict: Verdict

    @property
    def target(self) -> str | None:
        """The chip or the build, or `None` for every chip."""
        return self.verdict.target

    @property
    def arena(self) -> int | None:
        """The bytes that are enough. `None` if a model does not run, or has a part of no size."""
        return self.verdict.arena

    @property
    def capacity(self) -> int | None:
        """The capacity that was given."""
        return self.verdict.capacity

    @property
    def fits(self) -> bool:
        """Whether the models are known to run, within any capacity."""
        return self.verdict.status == "runs"

    def to_json(self) -> dict[str, Any]:
        """What `memplan arena --json` prints."""
        models = [{**vars(each), **_as_json(each.verdict)} for each in self.models]
        for each in models:
            del each["verdict"]
        return {**_as_json(self.verdict), "capacity": self.capacity, "models": models}


def arena(
    models: Model | Sequence[Model],
    *,
    target: str | None = None,
    capacity: int | str | None = None,
    alignment: int | str | None = None,
    size: Mapping[str, int | str] | Sequence[str] | None = None,
    scratch: Mapping[str, Any] | FilePath | None = None,
    output: FilePath | Sequence[FilePath] = (),
    prefix: str | None = None,
) -> Arena:
    """Work out the arena that TFLite Micro needs for a model, or for several that share one.

    Args:
        models: Paths, bytes or loaded graphs. Each counts as it is, with any plan that it holds.
        target: The chip or the build. Without it, the verdict covers every chip.
        capacity: The most that the whole arena may take.
        alignment: What the model was planned with, if the arena needs more than 16.
        size: The most that a tensor of a single model can need, by id.
        scratch: What some kernels of a single model need, by operator, or such a JSON file.
        output: The firmware's header (`.h`) or the model as a C array (`.cc`, `.cpp`, `.c`).
            Nothing is written for a model that fails or does not fit.
        prefix: Starts every name in those files.

    Returns:
        The verdict on the models together, and each one's figures.

    Raises:
        MemplanError: If a model or an option cannot be read.
    """
    options = read_options(
        target=target, capacity=capacity, alignment=alignment, size=size, scratch=scratch
    )
    several = isinstance(models, Sequence) and not isinstance(models, str | bytes | bytearray)
    listed: list[Any] = list(models) if several else [models]  # type: ignore[arg-type]
    if not listed:
        raise MemplanError("Option", "there is no model to measure")
    if len(listed) > 1 and (options.size or options.scratch):
        raise MemplanError("Option", "--size and --scratch name the parts of one model only")
    suffixes = (".h",) if len(listed) > 1 else (".h", ".cc", ".cpp", ".c")
    paths = checked_outputs(output, suffixes, inputs=(*listed, scratch))
    loaded = [_loaded(model, options) for model in listed]
    if len({each.target for each in loaded}) > 1:
        raise MemplanError("Option", "the models were loaded for different targets; name one")
    rows = tuple(map(_model_arena, listed, loaded))
    found = Arena(rows, _shared_verdict(loaded, rows, options.capacity))
    if paths and found.verdict.exit_code != 1:
        from memplan.tflite.firmware.files import given_content

        write_all(
            {each: given_content(loaded, found.verdict, each, prefix, paths) for each in paths}
        )
    return found


def _loaded(model: Model, options: Options) -> TargetModel:
    if isinstance(model, bytes | bytearray):
        return TargetModel(parse_model(bytes(model), "the model"), options)
    if isinstance(model, str | os.PathLike):
        return TargetModel(parse_model(tflite_bytes(model), place_of(model)), options)
    if isinstance(model, Graph) and isinstance(model.model, TfliteModel):
        return model.model.runtime(options).model
    raise MemplanError(
        "Format",
        "the graph is not a TFLite model as it was read, and only those have a TFLite Micro arena;"
        " `memplan solve` gives the peak of any input",
    )


def _shared_verdict(
    models: Sequence[TargetModel], rows: Sequence[ModelArena], capacity: int | None
) -> Verdict:
    if len(models) == 1:
        return models[0].verdict_as_given(capacity)

    stateful = tuple(
        f"Model {n}: it keeps {quote(min(state))} in the head from run to run, where the other"
        " models overwrite it. Give it an arena of its own."
        for n, (each, row) in enumerate(zip(models, rows, strict=True), 1)
        if not row.verdict.faults and (state := each.held.flat.state)
    )

    def on(build: Build) -> BuildFigures:
        figures = [each.given_figures[build] for each in models]
        named = enumerate(figures, 1)
        if faults := tuple(f"Model {n}: {fault}" for n, each in named for fault in each.faults):
            return BuildFigures(None, faults, any(each.unsafe for each in figures))
        if stateful:
            return BuildFigures(None, stateful)
        tenants = [each.tenant(build, each.held.run) for each in models]
        return BuildFigures(shared_arena_use(tenants, build), ())

    alignment = math.lcm(*(row.verdict.alignment for row in rows))
    unknowns = tuple(f"Model {n}: {it}" for n, each in enumerate(models, 1) for it in each.unknowns)
    common = Verdict(RUNTIME, None, alignment=alignment, capacity=capacity, unknowns=unknowns)
    figures = {build: on(build) for build in models[0].builds}
    return verdict_of(models[0].target, figures, common)


def _model_arena(source: Model, model: TargetModel) -> ModelArena:
    file, verdict = model.given, model.verdict_as_given(None)
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else file.place
    found = ModelArena(name, model.operators, len(file.data), file.plan is not None, verdict)
    if verdict.faults:
        return found
    failing = {chip.target for chip in verdict.chips if chip.faults}
    chips = [model.target] if model.target else [each for each in CHIPS if each.name not in failing]
    uses = {build.behaviour: each.use for build, each in model.given_figures.items() if each.use}
    build = max((b for chip in chips for b in chip.builds), key=lambda b: uses[b.behaviour].arena)
    use = uses[build.behaviour]
    tensors = min(use.head, head_without_scratch(model.held.flat, model.held.run))
    return replace(
        found,
        arena=verdict.arena,
        build=build.name,
        head=use.head,
        tensors=tensors,
        scratch=use.head - tensors,
        tail=use.tail,
        tail_parts=use.tail_parts,
        set_up=use.set_up,
    )


def _as_json(verdict: Verdict) -> dict[str, Any]:
    """The verdict's keys for a model that stays as it is, and so has no before and after."""
    document = verdict.to_json()
    for key in ("arena_before", "arena_after", "head_after"):
        del document[key]
    chips = {"chips": list(map(_as_json, verdict.chips))} if verdict.chips else {}
    return {"target": verdict.target, "arena": verdict.arena, **document, **chips}
