"""Walks through a model once, and infers every tensor's size under `--dim` and `--size`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import Path

import onnx

from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_SIZE
from memplan.core.options import Options
from memplan.core.units import quote
from memplan.frontends.onnx.bodies import Body, OnnxNode, bodies_in
from memplan.frontends.onnx.constants import Constants
from memplan.frontends.onnx.control import CannotRunError, run_if, run_loop, run_scan
from memplan.frontends.onnx.file import LIBRARY_ERRORS, first_line, flag, malformed
from memplan.frontends.onnx.inference import Inference, ShapeError, without_rule
from memplan.frontends.onnx.noted import NotedShapes
from memplan.frontends.onnx.operators import DATA_DEPENDENT, SHAPED_BY_SHAPES
from memplan.frontends.onnx.values import (
    MAX_RANK,
    TYPE_NAMES,
    Dimension,
    Inputs,
    Open,
    Origin,
    ValueInfo,
    from_type,
)
from memplan.graph.sizes import element_count

_VISITS_A_NODE = 16  # a loop's body is visited again when a shape changes, and loops nest
_SPARE_VISITS = 2_000  # so that a small model may nest deeply, in well under a second


class ShapeWalk:
    """The result of one pass. `values` has every tensor, except in branches that cannot run."""

    def __init__(
        self,
        main: Body,
        opsets: Mapping[str, int],
        defaults: Collection[str],
        place: str,
        options: Options,
    ) -> None:
        """`defaults` are the weights that are also inputs, so that a caller may replace them."""
        self._defaults = defaults
        # The defaults on which a size rests. One whose shape is open is such a size itself.
        self.assumed = {
            each for each in defaults if from_type(main.declared[each], Open).numbers is None
        }
        self.values: dict[str, ValueInfo] = {}
        self.bound: set[str] = set()  # the names in `--dim` that the model has
        self.doubts: dict[str, str] = {}  # by step: why its sizes are not those of plain inference
        self.left_out: dict[int, str] = {}  # by id() of a branch: the sentence that says why
        self._place, self._opsets = place, opsets
        self._dims, self._sizes = dict(options.dim), options.size
        file = Path(place)
        self._constants = Constants(file.parent if file.is_file() else None)
        self._inference = Inference(opsets, self._constants)
        nodes = sum(len(body.nodes) for body in bodies_in(main))
        self._visits_left = _SPARE_VISITS + _VISITS_A_NODE * nodes
        self._noted = NotedShapes(main, self._dims, self._dimension)
        self._resized: list[str] = []  # the inputs whose fixed shape `--dim` has changed
        for tensor_id in main.inputs:
            self._name_dims_given_by_axis(main, tensor_id)
        inputs = [self._declared_input(main, each) for each in main.inputs]
        believed = self._noted.current
        self._run(main, inputs)
        if believed and self.doubts and not self._noted.current:
            # A note proved stale only after others had been believed.
            self.doubts.clear()
            self._run(main, inputs)

    def _run(self, body: Body, inputs: Sequence[ValueInfo]) -> list[ValueInfo]:
        if len(inputs) != len(body.inputs):
            raise ValueError(f"its body has {len(body.inputs)} inputs, not {len(inputs)}")
        self.left_out.pop(id(body), None)  # a loop may come back to a branch with other shapes
        for tensor_id, weight in body.weights.items():
            value = self._constants.weight(weight)
            if tensor_id in self._defaults:
                value = replace(value, defaults=frozenset([tensor_id]))
            self._settle(tensor_id, value)
        for tensor_id, value in zip(body.inputs, inputs, strict=True):
            self._settle(tensor_id, value)
        self._visits_left -= len(body.nodes)
        if self._visits_left < 0:
            fault = "its loops are nested too deeply to work out their shapes"
            raise MemplanError("GraphLimit", f"{self._place}: {fault}")
        for node in body.nodes:
            given = [self.values[each] if each else None for each in node.inputs]
            try:
                outputs = self._outputs(node, given)
            except LIBRARY_ERRORS as error:
                outputs = self._despite(error, node, given)
            outputs = self._traced(node, given, outputs)
            for tensor_id, value in zip(node.outputs, outputs, strict=True):
                if tensor_id:
                    self._settle(tensor_id, self._completed(node, tensor_id, value))
        return [self.values[each] for each in body.outputs]

    def _outputs(self, node: OnnxNode, inputs: Inputs) -> list[ValueInfo]:
        if node.op == "If":
            outputs = run_if(node, inputs, self._run_inner, self._leave_out)
        elif node.op == "Loop":
            outputs = run_loop(node, inputs, self._run_inner)
        elif node.op == "Scan" and self._opsets[""] >= 9:  # earlier, it also ran over a batch
            outputs = run_scan(node, inputs, self._run_inner)
        elif not node.bodies:
            return self._inference.outputs(node, inputs)
        else:
            for body in node.bodies.values():
                self._run(body, [self._declared_input(body, each) for each in body.inputs])
            return without_rule(node, inputs)
        if len(outputs) != len(node.outputs):
            raise ValueError("its outputs are not those of its body")
        if all(each.constant for each in outputs):
            return outputs
        return [replace(each, constant=False, data=None) for each in outputs]

    def _run_inner(self, body: Body, inputs: Sequence[ValueInfo]) -> list[ValueInfo]:
        return self._run(body, [replace(each, shape_varies=bool(self.bound)) for each in inputs])

    def _traced(self, node: OnnxNode, inputs: Inputs, outputs: list[ValueInfo]) -> list[ValueInfo]:
        """Mark what the outputs take from a `--dim` or from an input's default."""
        reads = [self.values[each] for each in node.reads]
        shape_varies = any(each.shape_varies for each in reads)
        data_varies = any(each.data_varies for each in reads)
        defaults = frozenset[str]().union(*(each.defaults for each in reads))
        if node.op in ("Shape", "Size"):
            shape_varies, data_varies, defaults = False, shape_varies, defaults & self.assumed
        elif data_varies and not shape_varies:
            shape_varies = not all(each.constant and each.short for each in outputs) or (
                self._sized_by(node, inputs, outputs, [each for each in reads if each.data_varies])
            )
        for each in reads:
            if each.defaults - self.assumed and self._sized_by(node, inputs, outputs, [each]):
                self.assumed |= each.defaults
        if not (shape_varies or data_varies or defaults):
            return outputs
        return [
            replace(
                each,
                shape_varies=shape_varies or each.shape_varies,
                data_varies=data_varies or each.data_varies,
                defaults=each.defaults | defaults if each.constant else frozenset(),
            )
            for each in outputs
        ]

    def _sized_by(
        self,
        node: OnnxNode,
        inputs: Inputs,
        outputs: list[ValueInfo],
        suspects: Sequence[ValueInfo],
    ) -> bool:
        """Tell whether an output's shape would be unknown without the contents of these inputs."""
        if node.op in SHAPED_BY_SHAPES or all(each.data is None for each in suspects):
            return False
        if node.bodies:
            return node.op == "Loop" and inputs[0] in suspects
        hidden = [
            replace(i, constant=False, data=None) if i and i in suspects else i for i in inputs
        ]
        try:
            pairs = zip(outputs, self._inference.outputs(node, hidden), strict=True)
            return any(seen.shape != blind.shape for seen, blind in pairs)
        except LIBRARY_ERRORS:
            return False

    def _leave_out(self, branch: Body, name: str, error: CannotRunError) -> None:
        for body in bodies_in(branch):
            self.left_out.pop(id(body), None)
            for node in body.nodes:
                self.doubts.pop(node.id, None)
            for tensor_id in (*body.inputs, *(i for node in body.nodes for i in node.outputs)):
                self.values.pop(tensor_id, None)
        self.left_out[id(branch)] = f"The plan leaves out {name}, which cannot run: {error.cause}."

    def _despite(self, error: Exception, node: OnnxNode, inputs: Inputs) -> list[ValueInfo]:
        """Size the outputs of a node that onnx refuses, or refuse it too."""
        nonstandard = isinstance(error, onnx.checker.ValidationError)
        if not nonstandard and not isinstance(error, onnx.shape_inference.InferenceError):
            raise self._refusal(error, node, inputs) from None
        nearest = self._inference.nearest_standard(node, inputs) if nonstandard else None
        # Shapes that do not fit may be a toolchain's extension, unless `--dim` has made them so.
        excusable = nonstandard or not self.bound or "rank" in str(error)
        # What was noted while tracing one input is no bound for another.
        varies = node.op in DATA_DEPENDENT or any(
            each.origin and each.origin.kind == "data" for each in nearest or ()
        )
        trusted = [
            excusable and not varies and self._noted.holds(node, each, self.values)
            for each in node.outputs
        ]
        if nearest and not varies and not all(trusted) and self._may_exceed_standard(node):
            nearest = None
        unknown = ValueInfo(origin=Origin("data", f"{node} is not standard ONNX"))
        outputs = [
            _safer(guess, self._noted.completed(tensor_id, unknown, trust))
            for tensor_id, guess, trust in zip(
                node.outputs, nearest or repeat(unknown), trusted, strict=False
            )
        ]
        unsized = [
            tensor_id
            for tensor_id, value in zip(node.outputs, outputs, strict=True)
            if tensor_id and not value.exact and tensor_id not in self._sizes
        ]
        if unsized and not nearest:
            raise self._refusal(error, node, inputs, unsized) from None
        self.doubts[node.id] = f"{node} is not standard ONNX ({first_line(error)})"
        return outputs

    def _may_exceed_standard(self, node: OnnxNode) -> bool:
        """Tell whether the notes, stale or not, show larger outputs than the standard gives."""
        then = [self._noted.as_noted(i, self.values[i]) if i else None for i in node.inputs]
        standard = self._inference.nearest_standard(node, then) or ()
        return any(map(self._noted.exceeds, node.outputs, standard))

    def _refusal(
        self, error: Exception, node: OnnxNode, inputs: Inputs, unsized: Sequence[str] = ()
    ) -> MemplanError:
        shapes = ", ".join(str(list(each.numbers or ())) for each in inputs[:8] if each) or "none"
        cause = f"{node}, with inputs of shape {shapes}, is not valid: {first_line(error)}"
        message = f"{self._place}: {cause}"
        flags = " ".join(flag("--size", each, "SIZE") for each in unsized[:8])
        if flags and (not self.bound or isinstance(error, onnx.checker.ValidationError)):
            message += f"; if your runtime accepts it, add {flags}"
        elif self._resized:
            message += (
                "; check that the values of --dim agree. If they do, the model has the old shape"
                f" of its input {quote(self._resized[0])} built in,"
                " so export it again with the new shape or with a dynamic axis"
            )
        elif self.bound:
            message += "; check the values of --dim"
        if not isinstance(error, ShapeError | onnx.shape_inference.InferenceError):
            return MemplanError("Model", message)
        refusal = CannotRunError("Model", message)
        refusal.cause = cause
        return refusal

    def _completed(self, node: OnnxNode, tensor_id: str, value: ValueInfo) -> ValueInfo:
        """Fill in from the file's notes what inference left open, unless data is the cause."""
        origin = value.origin
        opaque = origin is not None and origin.kind == "opaque"
        trusted = opaque and self._noted.holds(node, tensor_id, self.values)
        completed = self._noted.completed(tensor_id, value, trusted)
        if origin and trusted and completed.exact:
            self.doubts.setdefault(node.id, origin.sentence)
        if self.bound and completed.shape != value.shape:
            return replace(completed, shape_varies=True)
        return completed

    def _name_dims_given_by_axis(self, body: Body, tensor_id: str) -> None:
        """Let `--dim INPUT.AXIS=N` stand for the name that the axis has."""
        for axis, each in enumerate(from_type(body.declared[tensor_id], Open).shape or ()):
            given = self._dims.get(f"{tensor_id}.{axis}")
            if given is not None and isinstance(each, Open) and each.name:
                self._dims.setdefault(each.name, given)

    def _declared_input(self, body: Body, tensor_id: str) -> ValueInfo:
        value = from_type(body.declared[tensor_id], self._dimension)
        origin = Origin("input", f"the file gives the input {quote(tensor_id)} no fixed size")
        if value.shape is None:
            return replace(value, origin=origin)
        shape = tuple(
            self._dimension(name) if (name := f"{tensor_id}.{axis}") in self._dims else each
            for axis, each in enumerate(value.shape)
        )
        if any(
            isinstance(old, int) and old != new for old, new in zip(value.shape, shape, strict=True)
        ):
            self._resized.append(tensor_id)
            self._noted.current = False
        varies = shape != from_type(body.declared[tensor_id], Open).shape
        return replace(value, shape=shape, origin=origin, shape_varies=varies)

    def _dimension(self, name: str, most: int | None = None) -> Dimension:
        if name not in self._dims:
            return Open(name, most)
        self.bound.add(name)
        return self._dims[name]

    def _settle(self, tensor_id: str, value: ValueInfo) -> None:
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
            value = replace(value, shape=shape, shape_varies=value.shape_varies or bool(self.bound))
        if any(isinstance(each, int) and each < 0 for each in value.shape or ()):
            raise MemplanError("BufferSize", f"{where} has a negative dimension")
        if value.exact and (value.origin or value.most is not None):
            value = replace(value, origin=None, most=None)
        given = self._sizes.get(tensor_id)
        if given is not None:
            if value.exact and given < (value.bytes or 0):
                fault = f"needs {value.bytes} bytes, which is more than its --size of {given}"
                raise MemplanError("BufferSize", f"{where} {fault}")
            value = replace(value, most=given)
        if (value.bytes or 0) > MAX_SIZE:
            raise MemplanError("BufferSize", f"{where} is larger than the limit of 2^50 bytes")
        self.values[tensor_id] = _with_bounded_dimension(value)


def _safer(guess: ValueInfo, noted: ValueInfo) -> ValueInfo:
    """Choose between the output of the nearest standard node and what the file notes for it."""
    if noted.element and noted.element != guess.element:
        guess = replace(guess, element=noted.element, data=None)
    if noted.exact and (not guess.exact or (noted.bytes or 0) > (guess.bytes or 0)):
        return noted
    return guess


def _with_bounded_dimension(value: ValueInfo) -> ValueInfo:
    """A bound on the bytes also bounds a lone open dimension, and so the tensors that share it."""
    if value.most is None or value.shape is None or value.bits is None:
        return value
    known = [each for each in value.shape if isinstance(each, int)]
    if len(known) != len(value.shape) - 1 or 0 in known:
        return value
    most = value.most * 8 // value.bits // element_count(known)
    shape = tuple(Open(each.name, most) if isinstance(each, Open) else each for each in value.shape)
    return replace(value, shape=shape)
