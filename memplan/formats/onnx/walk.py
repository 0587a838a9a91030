"""Walks through a model once, and infers every tensor's size under `--dim` and `--size`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from memplan.core.limits import MAX_SIZE
from memplan.core.options import Options
from memplan.core.sizes import element_count
from memplan.core.units import quote
from memplan.errors import MemplanError
from memplan.formats.onnx.bodies import Body, Node
from memplan.formats.onnx.constants import Constants
from memplan.formats.onnx.control import CONTROL_FLOW
from memplan.formats.onnx.file import LIBRARY_ERRORS, first_line, malformed
from memplan.formats.onnx.inference import Inference, without_rule
from memplan.formats.onnx.values import (
    MAX_RANK,
    TYPE_NAMES,
    UNNAMED,
    Dimension,
    Open,
    Origin,
    Value,
    from_type,
)

_VISITS_A_NODE = 16  # a loop's body is visited again when a shape changes, and loops nest
_SPARE_VISITS = 2_000


def bodies_in(body: Body) -> Iterator[Body]:
    yield body
    for node in body.nodes:
        for inner in node.bodies.values():
            yield from bodies_in(inner)


class Walk:
    """The result of one pass. `values` has every tensor, except in branches that cannot run."""

    def __init__(self, main: Body, opsets: Mapping[str, int], place: str, options: Options) -> None:
        self.values: dict[str, Value] = {}
        self.bound: set[str] = set()  # the names in `--dim` that the model has
        self._place, self._options, self._opsets = place, options, opsets
        file = Path(place)
        self._constants = Constants(opsets, file.parent if file.is_file() else None)
        self._inference = Inference(opsets, self._constants)
        nodes = sum(len(body.nodes) for body in bodies_in(main))
        self._visits_left = _SPARE_VISITS + _VISITS_A_NODE * nodes
        self._input_dims = {name for each in main.inputs for name in _names(main, each)}
        # Shapes saved while a dimension was still a number are stale, and never name it.
        noted = set(main.declared) - {*main.inputs, *main.outputs} or set(main.outputs)
        self._trust_file = self._input_dims <= {n for each in noted for n in _names(main, each)}
        inputs = [self._declared_input(main, each) for each in main.inputs]
        if any(UNNAMED in (each.shape or ()) for each in inputs):
            self._trust_file = False
        self._run(main, inputs)

    def _run(self, body: Body, inputs: Sequence[Value]) -> list[Value]:
        if len(inputs) != len(body.inputs):
            raise ValueError(f"its body has {len(body.inputs)} inputs, not {len(inputs)}")
        for tensor_id, weight in body.weights.items():
            self._settle(tensor_id, self._constants.weight(weight))
        for tensor_id, value in zip(body.inputs, inputs, strict=True):
            self._settle(tensor_id, value)
        self._visits_left -= len(body.nodes)
        if self._visits_left < 0:
            fault = "its loops are nested too deeply to work out their shapes"
            raise MemplanError("GraphLimit", f"{self._place}: {fault}")
        for node in body.nodes:
            for tensor_id, value in zip(node.outputs, self._outputs(node), strict=True):
                if tensor_id:
                    self._settle(tensor_id, self._with_declared(body, tensor_id, value))
        return [self.values[each] for each in body.outputs]

    def _outputs(self, node: Node) -> list[Value]:
        inputs = [self.values[each] if each else None for each in node.inputs]
        try:
            # Before version 9, Scan also ran over a batch.
            if node.op in CONTROL_FLOW and (node.op != "Scan" or self._opsets.get("", 0) >= 9):
                outputs = CONTROL_FLOW[node.op](node, inputs, self._run)
                if len(outputs) != len(node.outputs):
                    raise ValueError("its outputs are not those of its body")
                if all(each.constant for each in outputs):
                    return outputs
                return [replace(each, constant=False, data=None) for each in outputs]
            if not node.bodies:
                return self._inference.outputs(node, inputs)
            for body in node.bodies.values():
                self._run(body, [self._declared_input(body, each) for each in body.inputs])
            return without_rule(node, inputs)
        except LIBRARY_ERRORS as error:
            shapes = ", ".join(str(list(each.numbers or ())) for each in inputs[:8] if each)
            advice = "; check the values of --dim" if self.bound else ""
            fault = f"{node}, with inputs of shape {shapes or 'none'}, is not valid"
            raise malformed(self._place, f"{fault}: {first_line(error)}{advice}") from None

    def _declared_input(self, body: Body, tensor_id: str) -> Value:
        value = from_type(body.declared[tensor_id], self._dimension)
        origin = Origin("input", f"the file gives the input {quote(tensor_id)} no fixed size")
        return replace(value, origin=origin)

    def _dimension(self, name: str, most: int | None = None) -> Dimension:
        if name not in self._options.dim:
            return Open(name, most)
        self.bound.add(name)
        return self._options.dim[name]

    def _with_declared(self, body: Body, tensor_id: str, value: Value) -> Value:
        """Fill in from the file what inference left open, where the file can be believed."""
        if tensor_id not in body.declared:
            return value
        declared = from_type(body.declared[tensor_id], Open)
        if not value.element and value.container is None:
            value = replace(value, element=declared.element, container=declared.container)
        shape = value.shape
        if declared.shape is None:
            return value
        if shape is None:
            shape = (UNNAMED,) * len(declared.shape)
        pairs = list(zip(shape, declared.shape, strict=False))
        if len(shape) != len(declared.shape) or any(
            isinstance(found, int) and isinstance(noted, int) and found != noted
            for found, noted in pairs
        ):
            self._trust_file = False
            return value
        trusted = self._trust_file and value.origin is not None and value.origin.kind == "opaque"

        def filled(found: Dimension, noted: Dimension) -> Dimension:
            if isinstance(found, int):
                return found
            if isinstance(noted, int):
                return noted if trusted else found
            if noted.name in self._input_dims:
                return self._dimension(noted.name) if trusted else found
            return self._dimension(noted.name) if noted.name in self._options.dim else found

        shape = tuple(filled(*pair) for pair in pairs)
        learnt = value.shape is not None or trusted or any(each != UNNAMED for each in shape)
        return replace(value, shape=shape) if learnt else value

    def _settle(self, tensor_id: str, value: Value) -> None:
        """Name the tensor's new dimensions, apply the options to it, and check it."""
        where = f"{self._place}: tensor {quote(tensor_id)}"
        if value.element not in TYPE_NAMES:
            raise malformed(where, f"its element type, {value.element}, is unknown")
        if len(value.shape or ()) > MAX_RANK:
            raise MemplanError("GraphLimit", f"{where} has more than {MAX_RANK} dimensions")
        if value.shape is not None and value.numbers is None:
            shape = tuple(
                self._dimension(f"{tensor_id}.{axis}", each.most)
                if isinstance(each, Open) and not each.name
                else each
                for axis, each in enumerate(value.shape)
            )
            value = replace(value, shape=shape)
        if any(isinstance(each, int) and each < 0 for each in value.shape or ()):
            raise MemplanError("BufferSize", f"{where} has a negative dimension")
        if value.exact and (value.origin or value.most is not None):
            value = replace(value, origin=None, most=None)
        given = self._options.size.get(tensor_id)
        if given is not None:
            if value.exact and given < (value.bytes or 0):
                fault = f"needs {value.bytes} bytes, which is more than its --size of {given}"
                raise MemplanError("BufferSize", f"{where} {fault}")
            value = replace(value, most=given)
        if (value.bytes or 0) > MAX_SIZE:
            raise MemplanError("BufferSize", f"{where} is larger than the limit of 2^50 bytes")
        self.values[tensor_id] = _with_bounded_dimension(value)


def _with_bounded_dimension(value: Value) -> Value:
    """A bound on the bytes also bounds a lone open dimension, and so the tensors that share it."""
    if value.most is None or value.shape is None or value.bits is None:
        return value
    known = [each for each in value.shape if isinstance(each, int)]
    if len(known) != len(value.shape) - 1 or 0 in known:
        return value
    most = value.most * 8 // value.bits // element_count(known)
    shape = tuple(Open(each.name, most) if isinstance(each, Open) else each for each in value.shape)
    return replace(value, shape=shape)


def _names(body: Body, tensor_id: str) -> list[str]:
    declared = body.declared.get(tensor_id)
    shape = from_type(declared, Open).shape if declared else None
    return [each.name for each in shape or () if isinstance(each, Open) and each.name]
