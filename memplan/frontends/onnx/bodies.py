"""Resolves each name in a model's graph and subgraphs to an id that is unique in the model."""

from __future__ import annotations

import hashlib
import math
from collections import ChainMap, Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import onnx

from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_ITEMS
from memplan.core.units import quote
from memplan.frontends.onnx.file import graphs_in, malformed, subgraphs
from memplan.graph import Graph, topological_order
from memplan.graph.items import Step, Tensor

Weight = onnx.TensorProto | onnx.SparseTensorProto


@dataclass(frozen=True)
class OnnxNode:
    """One operator. In `inputs` and `outputs`, an empty id is an optional one that is left out."""

    id: str
    index: int
    op: str  # with its domain in front, unless that is ONNX's own
    proto: onnx.NodeProto
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]  # JSON values
    bodies: dict[str, Body]
    captured: tuple[str, ...]  # outer tensors that the bodies read

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(filter(None, self.inputs + self.captured))

    def __str__(self) -> str:
        return f"{self.op} step {quote(self.id)}"


@dataclass(frozen=True)
class Body:
    inputs: tuple[str, ...]
    weights: dict[str, Weight]
    defaults: frozenset[str]  # the weights that are listed as inputs too
    nodes: tuple[OnnxNode, ...]  # in an order that can run
    outputs: tuple[str, ...]
    captured: tuple[str, ...]
    declared: dict[str, onnx.TypeProto]  # what the file says; it may be stale


def bodies_in(body: Body) -> Iterator[Body]:
    """Yield a body, then each body inside it."""
    yield body
    for node in body.nodes:
        for inner in node.bodies.values():
            yield from bodies_in(inner)


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def resolve(graph: onnx.GraphProto, place: str) -> Body:
    return _Resolver(graph, place).body(graph, ChainMap())


def _weights(graph: onnx.GraphProto) -> dict[str, Weight]:
    dense: dict[str, Weight] = {each.name: each for each in graph.initializer}
    return dense | {each.values.name: each for each in graph.sparse_initializer}


def _defined(graph: onnx.GraphProto) -> list[str]:
    """List the names that a graph defines: its inputs, its weights, then its nodes' outputs."""
    inputs = [each.name for each in graph.input]
    listed = set(inputs)
    weights = [name for name in _weights(graph) if name not in listed]
    return [name for name in inputs + weights if name] + [
        name for node in graph.node for name in node.output if name
    ]


class _Resolver:
    def __init__(self, graph: onnx.GraphProto, place: str) -> None:
        self._place = place
        graphs = list(graphs_in(graph))
        self._tensor_names = Counter(name for each in graphs for name in _defined(each))
        self._step_names = Counter(node.name for each in graphs for node in each.node)
        self._numbers = count()
        self._taken: set[str] = set()
        if self._tensor_names.total() > MAX_ITEMS:
            raise MemplanError("GraphLimit", f"{place}: it has more than {MAX_ITEMS:,} tensors")

    def body(self, graph: onnx.GraphProto, outer: ChainMap[str, str]) -> Body:
        number = next(self._numbers)
        own = self._ids(graph, number)
        scope = outer.new_child(own)
        used = {name for each in graphs_in(graph) for name in _used(each)}
        nodes = [self._node(node, number, at, scope, used) for at, node in enumerate(graph.node)]
        outputs = tuple(self._find(each.name, scope, "an output") for each in graph.output)
        weights = {own[name]: weight for name, weight in _weights(graph).items() if name}
        inputs = [self._find(each.name, scope, "an input") for each in graph.input]
        local = set(own.values())
        reads = dict.fromkeys([*(each for node in nodes for each in node.reads), *outputs])
        return Body(
            inputs=tuple(each for each in inputs if each not in weights),
            weights=weights,
            defaults=frozenset(weights.keys() & inputs),
            nodes=self._in_running_order(nodes),
            outputs=outputs,
            captured=tuple(each for each in reads if each not in local),
            declared={
                own[each.name]: each.type
                for each in (*graph.value_info, *graph.output, *graph.input)
                if each.name in own
            },
        )

    def _ids(self, graph: onnx.GraphProto, number: int) -> dict[str, str]:
        ids: dict[str, str] = {}
        for index, name in enumerate(_defined(graph)):
            self._check_text(name)
            if name in ids:
                raise MemplanError(
                    "OutputProducer", f"{self._place}: tensor {quote(name)} is made twice"
                )
            ids[name] = name if self._tensor_names[name] == 1 else f"{name}#{number}.{index}"
            if ids[name] in self._taken:
                raise MemplanError(
                    "TensorId", f"{self._place}: two tensors have the id {quote(ids[name])}"
                )
            self._taken.add(ids[name])
        return ids

    def _node(
        self,
        proto: onnx.NodeProto,
        number: int,
        index: int,
        scope: ChainMap[str, str],
        used: set[str],
    ) -> OnnxNode:
        names = (each.name for each in proto.attribute)
        for text in (proto.name, proto.op_type, proto.domain, *names):
            self._check_text(text)
        named = proto.name and self._step_names[proto.name] == 1
        node_id = proto.name if named else f"{proto.op_type}#{number}.{index}"
        if not proto.op_type:
            raise malformed(self._place, f"step {quote(node_id)} has no operator")
        proto.domain = domain_of(proto.domain)
        op = ".".join(filter(None, (proto.domain, proto.op_type)))
        reader = f"an input of step {quote(node_id)}"
        outputs = [name and scope[name] for name in proto.output]
        if op == "Dropout" and len(outputs) == 2 and proto.output[1] not in used:
            outputs[1] = ""
        bodies = {name: self.body(graph, scope) for name, graph in subgraphs(proto)}
        attributes = {each.name: _attribute(each) for each in proto.attribute}
        return OnnxNode(
            id=node_id,
            index=index,
            op=op,
            proto=proto,
            inputs=tuple(name and self._find(name, scope, reader) for name in proto.input),
            outputs=tuple(outputs),
            attributes=attributes | {name: _digest(body) for name, body in bodies.items()},
            bodies=bodies,
            captured=tuple(dict.fromkeys(i for body in bodies.values() for i in body.captured)),
        )

    def _find(self, name: str, scope: ChainMap[str, str], role: str) -> str:
        if name not in scope:
            raise MemplanError(
                "UnavailableInput", f"{self._place}: nothing makes {quote(name)}, which is {role}"
            )
        return scope[name]

    def _check_text(self, name: str | bytes) -> None:
        if isinstance(name, bytes):  # how protobuf returns a string that is not UTF-8
            raise malformed(self._place, f"the name {quote(name)} is not text: the file is damaged")

    def _in_running_order(self, nodes: list[OnnxNode]) -> tuple[OnnxNode, ...]:
        made_at = {each: node.index for node in nodes for each in node.outputs if each}
        if all(made_at.get(each, -1) < node.index for node in nodes for each in node.reads):
            return tuple(nodes)
        steps = [
            Step(
                node.id,
                inputs=tuple(each for each in node.reads if each in made_at),
                outputs=tuple(filter(None, node.outputs)),
            )
            for node in nodes
        ]
        wiring = Graph([Tensor(each, 0) for each in made_at], steps, place=self._place)
        by_id = {node.id: node for node in nodes}
        return tuple(by_id[each] for each in topological_order(wiring))


def _used(graph: onnx.GraphProto) -> Iterator[str]:
    yield from (each.name for each in graph.output)
    yield from (name for node in graph.node for name in node.input)


def _attribute(attribute: onnx.AttributeProto) -> Any:
    """Return an attribute as JSON. A tensor or a type becomes a digest, enough to compare it."""
    match attribute.type:
        case attribute.INT:
            return attribute.i
        case attribute.INTS:
            return list(attribute.ints)
        case attribute.FLOAT if math.isfinite(attribute.f):
            return attribute.f
        case attribute.FLOATS if all(map(math.isfinite, attribute.floats)):
            return list(attribute.floats)
        case attribute.STRING:
            return attribute.s.decode(errors="backslashreplace")
        case attribute.GRAPH:
            return None
    return hashlib.sha256(attribute.SerializeToString()).hexdigest()


def _digest(body: Body) -> str:
    """Hash a body's operators and wiring, but not its names, so that repeats can be found."""
    numbers: dict[str, int] = {}

    def numbered(ids: tuple[str, ...]) -> list[int]:
        return [numbers.setdefault(each, len(numbers)) for each in ids]

    border = numbered(("", *body.inputs, *body.captured))
    nodes = [
        (node.op, sorted(node.attributes.items()), numbered(node.reads), numbered(node.outputs))
        for node in body.nodes
    ]
    return hashlib.sha256(repr((border, nodes, numbered(body.outputs))).encode()).hexdigest()
