"""The shapes that a file notes for its tensors. They are often stale, so inference comes first."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from memplan.frontends.onnx.bodies import Body, OnnxNode, bodies_in
from memplan.frontends.onnx.values import UNNAMED, Dimension, Open, ValueInfo, from_type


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
        self._input_dims = self._names(main.inputs)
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

    def hold_for(self, node: OnnxNode, values: Mapping[str, ValueInfo]) -> bool:
        """Tell whether all notes seem current, or else those of the node's own inputs are right."""
        # A computed constant, such as a list of sizes, can change though its shape does not.
        return self.current or all(
            each in self._literals or (each in self._confirmed and values[each].data is None)
            for each in node.reads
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
        shape = (UNNAMED,) * len(noted.shape) if value.shape is None else value.shape
        pairs = list(zip(shape, noted.shape, strict=False))
        if len(shape) != len(noted.shape) or any(
            isinstance(found, int) and isinstance(stated, int) and found != stated
            for found, stated in pairs
        ):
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

        shape = tuple(filled(*pair) for pair in pairs)
        if shape == noted.numbers:
            self._confirmed.add(tensor_id)
        learnt = value.shape is not None or trusted or any(each != UNNAMED for each in shape)
        return replace(value, shape=shape) if learnt else value
