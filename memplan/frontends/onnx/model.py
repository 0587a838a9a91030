"""Turns an ONNX model into a graph. A node that computes only constants gets no step."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping

from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.options import Options
from memplan.core.units import quote
from memplan.frontends.onnx.aliases import with_aliases
from memplan.frontends.onnx.bodies import OnnxNode, bodies_in, domain_of, resolve
from memplan.frontends.onnx.file import malformed, parse_model
from memplan.frontends.onnx.unknown import check_dims, unknown_shape
from memplan.frontends.onnx.values import DTYPES, ValueInfo
from memplan.frontends.onnx.walk import ShapeWalk
from memplan.graph import Graph, bind_graph
from memplan.graph.items import Step, Tensor

_ALIGNMENT = 16
_MOST_NAMED = 8


class OnnxModel:
    def __init__(self, data: bytes, place: str, options: Options) -> None:
        proto = parse_model(data, place)
        self._place, self._given = place, options
        self._main = resolve(proto.graph, place)
        self._opsets = {domain_of(each.domain): each.version for each in proto.opset_import}
        for domain, version in self._opsets.items():
            if not isinstance(domain, str) or not 0 <= version < 2**31:
                raise malformed(place, f"its operator set {quote(domain)} is damaged")
        self._opsets.setdefault("", 1)
        # Before IR version 4, every weight had to be listed as an input.
        self._defaults = self._main.defaults if proto.ir_version >= 4 else ()
        self._latest: tuple[Options, ShapeWalk] | None = None
        self._warned = False

    def draft(self, options: Options) -> Graph:
        """Return the graph as far as it is known: some tensors may have no size yet."""
        values = self._walk(options).values
        main = self._main
        steps = []
        for node in main.nodes:
            if not _is_constant(node, values):
                step = _step(node, values)
                steps.append(with_aliases(step, node, values) if options.in_place else step)
        used = {i for step in steps for i in step.inputs + step.outputs + step.scratch}
        sources, results = set(main.inputs), set(main.outputs)
        used |= sources | results
        tensors = [
            Tensor(
                tensor_id,
                bytes=value.bytes,
                shape=value.numbers if value.exact else None,
                dtype=DTYPES[value.element] if value.exact else None,
                source=tensor_id in sources,
                retain=tensor_id in results and not value.precomputed,
                constant=value.precomputed,
                alignment=options.alignment or _ALIGNMENT,
            )
            for tensor_id, value in values.items()
            if tensor_id in used
        ]
        graph = Graph(tensors, steps, model=self, place=self._place)
        graph.notes = tuple(self._notes(self._walk(options)))
        return graph

    def graph(self, options: Options) -> Graph:
        options = options.sized_over(self._given)
        draft = self.draft(options)
        unsized = [each.id for each in draft.tensors.values() if each.bytes is None]
        if unsized:
            raise unknown_shape(self._main, self._walk(options).values, unsized, self._place)
        check_dims(self._main, self._walk(options), options, self._place)
        self._warn_of_doubts(self._walk(options))
        graph = bind_graph(draft, Options(scratch=options.scratch))
        graph.model = self
        return graph

    def _notes(self, walk: ShapeWalk) -> Iterator[str]:
        yield from walk.left_out.values()
        if assumed := sorted(walk.assumed):
            names = ", ".join(map(quote, assumed[:_MOST_NAMED]))
            more = f" and {len(assumed) - _MOST_NAMED} more" * (len(assumed) > _MOST_NAMED)
            yield (
                f"Sizes follow from the default value of input {names}{more},"
                " so the plan holds only for a caller that keeps that default."
            )
        if any(node.index != position for position, node in enumerate(self._main.nodes)):
            yield "The file's nodes are not in an order that can run. Run them in the plan's order."

    def _warn_of_doubts(self, walk: ShapeWalk) -> None:
        if not walk.doubts or self._warned:
            return
        self._warned = True
        first, *others = walk.doubts.values()
        more = f", and likewise for {len(others)} more" if others else ""
        warnings.warn(
            f"{self._place}: {first}{more}. The sizes there come from the shapes noted in the file,"
            " or else from the nearest standard operator; if your runtime needs more, give --size",
            MemplanWarning,
            stacklevel=2,
        )

    def _walk(self, options: Options) -> ShapeWalk:
        options = options.sized_over(self._given)
        sizing = Options(dim=options.dim, size=options.size)
        latest = self._latest
        if latest is None or latest[0] != sizing:
            walk = ShapeWalk(self._main, self._opsets, self._defaults, self._place, sizing)
            if missing := [name for name in sizing.size if name not in walk.values]:
                fault = f"--size names {quote(missing[0])}, but there is no such tensor"
                raise MemplanError("TensorId", f"{self._place}: {fault}")
            latest = self._latest = sizing, walk
        return latest[1]


def _is_constant(node: OnnxNode, values: Mapping[str, ValueInfo]) -> bool:
    outputs = [values[each] for each in node.outputs if each]
    return bool(outputs) and all(each.precomputed for each in outputs)


def _inner_tensors(node: OnnxNode) -> Iterator[tuple[str, bool]]:
    """Yield each tensor in the node's bodies, and whether they define it or only read it."""
    for outermost in node.bodies.values():
        for body in bodies_in(outermost):
            made = (each for inner in body.nodes for each in inner.outputs)
            yield from ((each, True) for each in (*body.inputs, *made))
            read = (each for inner in body.nodes for each in inner.inputs)
            yield from ((each, False) for each in (*read, *body.outputs))


def _step(node: OnnxNode, values: Mapping[str, ValueInfo]) -> Step:
    """Make a node's step. What its bodies read are inputs, and what they make is scratch."""
    inner = [(each, held) for each, held in _inner_tensors(node) if each in values]
    weights = {each: None for each, held in inner if values[each].precomputed and not held}
    return Step(
        node.id,
        inputs=node.reads + tuple(each for each in weights if each not in node.captured),
        outputs=tuple(filter(None, node.outputs)),
        scratch=tuple(each for each, held in inner if held and not values[each].precomputed),
        op=node.op,
        attributes=node.attributes,
    )
