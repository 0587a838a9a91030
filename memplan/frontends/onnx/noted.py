"""The shapes that a file notes for its tensors. They are often stale, so inference comes first."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import repeat

from memplan.frontends.onnx.bodies import Body, OnnxNode, bodies_in
from memplan.frontends.onnx.values import MAX_RANK, UNNAMED, Dimension, Open, ValueInfo, from_type
from memplan.graph.sizes import element_count


class NotedShapes:
    """Decides which of the file's notes still hold, as a walk finds them right or wrong."""

    def __init__(
        self, main: Body, dims: Mapping[str, int], dimension: Callable[[str], Dimension]
    ) -> None:
        """`dimension` gives the value that `--dim` has for a name, or else an open dimension."""
        self._noted = {
            tensor_id: from_type(declared, Open)
            for body in bodies_in(main)
            for tensor_id, declared in body.declared.items()
        }
        self._literals: set[str] = set()
        for body in bodies_in(main):
            made = (i for node in body.nodes if node.op == "Constant" for i in node.outputs)
            self._literals.update(body.weights, made)
        self._dims, self._dimension = dims, dimension
        self._inputs = set(main.inputs)
        input_axes = {f"{i}.{axis}" for i in main.inputs for axis in range(MAX_RANK)}
        self._input_dims = self._names(main.inputs)
        self._open_dims = self._input_dims | (dims.keys() - input_axes)
        self._confirmed: set[str] = set()  # the tensors whose noted shape is the true one
        # Shapes saved while a dimension was still a number are stale, and never name it.
        inner = main.declared.keys() - {*main.inputs, *main.outputs}
        self.current = self._input_dims <= self._names(inner or main.outputs) and not any(
            UNNAMED in (self._noted[each].shape or ()) for each in main.inputs
        )

    def _names(self, tensor_ids: Iterable[str]) -> set[str]:
        shapes = (self._noted[each].shape or () for each in tensor_ids if each in self._noted)
        return {
            each.name for shape in shapes for each in shape if isinstance(each, Open) and each.name
        }

    def holds(self, node: OnnxNode, output: str, values: Mapping[str, ValueInfo]) -> bool:
        """Tell whether an output's note was made for the inputs that its node has now.

        If a `--dim` reaches an input, the note must name it too: a number may be left from tracing.
        """
        named = self._names([output])

        def accounted_for(read: str) -> bool:
            value = values[read]
            right = read in self._confirmed or (self.current and read in self._inputs)
            # A computed constant, such as a list of sizes, can change though its shape does not.
            if right and value.data is None and self._names([read]) <= named:
                return True
            varies = value.shape_varies or value.data_varies
            return self.current and (not varies or self._open_dims <= named)

        return all(each in self._literals or accounted_for(each) for each in node.reads)

    def as_noted(self, tensor_id: str, value: ValueInfo) -> ValueInfo:
        """Return a value with the shape that it had when the notes were made, if that is known."""
        if not value.shape_varies and (self.current or value.constant):
            return value
        return replace(value, shape=self._noted.get(tensor_id, ValueInfo()).shape, data=None)

    def exceeds(self, tensor_id: str, value: ValueInfo) -> bool:
        """Tell whether the tensor's note gives another shape, which may have more elements."""
        if not self._contradicts(tensor_id, value):
            return False
        noted, found = self._noted[tensor_id].numbers, value.numbers
        return noted is None or found is None or element_count(noted) > element_count(found)

    def _contradicts(self, tensor_id: str, value: ValueInfo) -> bool:
        noted = self._noted.get(tensor_id, ValueInfo()).shape
        if noted is None or value.shape is None:
            return False
        return len(value.shape) != len(noted) or any(
            isinstance(found, int) and isinstance(stated, int) and found != stated
            for found, stated in zip(value.shape, noted, strict=True)
        )

    def completed(self, tensor_id: str, value: ValueInfo, trusted: bool) -> ValueInfo:
        """Fill in what inference left open: the type always, and the shape if it is `trusted`."""
        noted = self._noted.get(tensor_id)
        if noted is None:
            return value
        if not value.element and value.container is None:
            value = replace(value, element=noted.element, container=noted.container)
        if noted.shape is None:
            return value
        self._confirmed.discard(tensor_id)  # a loop may come back with another shape
        if self._contradicts(tensor_id, value):
            self.current = False
            return value

        def filled(found: Dimension, stated: Dimension) -> Dimension:
            if isinstance(found, int):
                return found
            if isinstance(stated, int):
                return stated if trusted else found
            if stated.name in self._input_dims:
                return self._dimension(stated.name) if trusted else found
            return self._dimension(stated.name) if stated.name in self._dims else found

        shape = tuple(map(filled, value.shape or repeat(UNNAMED), noted.shape))
        if shape == tuple(
            self._dims.get(i.name) if isinstance(i, Open) else i for i in noted.shape
        ):
            self._confirmed.add(tensor_id)
        learnt = value.shape is not None or trusted or any(each != UNNAMED for each in shape)
        return replace(value, shape=shape) if learnt else value
