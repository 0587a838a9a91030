"""Builds the error for unknown sizes: which tensor, why, and the flag that settles it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.core.units import quote
from memplan.frontends.onnx.bodies import Body, OnnxNode, bodies_in
from memplan.frontends.onnx.file import flag
from memplan.frontends.onnx.values import Open, ValueInfo
from memplan.frontends.onnx.walk import ShapeWalk
from memplan.graph import check_dim_names
from memplan.graph.sizes import element_count

_MOST_LISTED = 8
_SUBSETS = ("Compress", "Slice", "Split")  # each output is a part of the first input


def unknown_shape(
    main: Body, values: Mapping[str, ValueInfo], unsized: Sequence[str], place: str
) -> MemplanError:
    inputs = [each for each in main.inputs if values[each].bytes is None]
    sentences = list(_about_inputs(inputs, values))
    if not sentences:
        makers = {i: node for body in bodies_in(main) for node in body.nodes for i in node.outputs}
        pending = set(unsized)
        # A tensor that follows from another unknown one may be settled by that one's flag.
        first = [i for i in unsized if i not in makers or pending.isdisjoint(_sources(makers[i]))]
        culprit, *others = first[:_MOST_LISTED] or unsized[:1]
        sentences = [_about_tensor(culprit, makers.get(culprit), values)]
        if others:
            flags = " ".join(flag("--size", each, "SIZE") for each in others)
            sentences.append(f"Others may need a flag too: {flags}")
        if len(unsized) > 1:
            sentences.append(f"In all, {len(unsized)} tensors have no known size yet")
    return MemplanError("UnknownShape", f"{place}: {'. '.join(sentences)}")


def check_dims(main: Body, walk: ShapeWalk, options: Options, place: str) -> None:
    """Refuse a `--dim` that the model lacks, and say how to resize an input that is fixed."""
    try:
        check_dim_names(options, walk.bound, place)
    except MemplanError as error:
        fixed = [each for each in main.inputs if walk.values[each].numbers][:_MOST_LISTED]
        if walk.bound or not fixed:
            raise
        shape = list(walk.values[fixed[0]].shape or ())
        flags = " ".join(flag("--dim", f"{each}.0", "N") for each in fixed)
        advice = (
            f"the model's shapes are fixed, and its input {quote(fixed[0])} is {shape}."
            f" To resize one, name the input and its axis, as in {flags}"
        )
        raise MemplanError(error.code, f"{error.message}; {advice}") from None


def _sources(node: OnnxNode) -> list[str]:
    return [*node.reads, *(each for body in node.bodies.values() for each in body.outputs)]


def _open_names(value: ValueInfo) -> list[str]:
    return [each.name for each in value.shape or () if isinstance(each, Open) and each.most is None]


def _about_inputs(inputs: Sequence[str], values: Mapping[str, ValueInfo]) -> Iterator[str]:
    unbound: dict[str, str] = {}
    shapeless = []
    for tensor_id in inputs:
        value = values[tensor_id]
        if value.shape is None or value.bits is None:
            shapeless.append(tensor_id)
        for name in _open_names(value):
            unbound.setdefault(name, tensor_id)
    if unbound:
        names = ", ".join(f"{quote(name)} (in input {quote(i)})" for name, i in unbound.items())
        flags = " ".join(flag("--dim", name, "N") for name in unbound)
        nameless = dict.fromkeys(i for name, i in unbound.items() if name.startswith(f"{i}."))
        sizes = " ".join(flag("--size", each, "SIZE") for each in nameless)
        other = f", or bound an input whose dimensions have no names with {sizes}" if sizes else ""
        yield f"no value is given for {names}; add {flags}{other}"
    if shapeless:
        flags = " ".join(flag("--size", each, "SIZE") for each in shapeless)
        yield f"the file gives no size for input {', '.join(map(quote, shapeless))}; add {flags}"


def _about_tensor(tensor_id: str, maker: OnnxNode | None, values: Mapping[str, ValueInfo]) -> str:
    value = values[tensor_id]
    subject = f"tensor {quote(tensor_id)}" + (f", made by {maker}," if maker else "")
    cause = f": {value.origin.sentence}" if value.origin else ""
    advice = f"add {flag('--size', tensor_id, 'SIZE')} with the most that it can need"
    for source in maker.reads if maker and maker.op == "NonZero" else ():
        if (shape := values[source].numbers) is not None:
            advice += f" ({8 * max(1, len(shape)) * element_count(shape)} is always enough)"
    if maker and maker.op in _SUBSETS and (whole := values[maker.reads[0]].bytes) is not None:
        advice += f" ({whole} is always enough)"
    if value.bits is not None and (names := _open_names(value)):
        flags = " ".join(flag("--dim", name, "N") for name in dict.fromkeys(names))
        advice += f", or {flags} to plan for exactly that shape"
    return f"{subject} has no known size{cause}; {advice}"
