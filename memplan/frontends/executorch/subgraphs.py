"""Puts the tensors of a method and of its `cond`, `map` and `scan` subgraphs on one timeline.

ExecuTorch itself plans every subgraph from offset 0. But its runtime hands a branch's result on by
pointer, so the next subgraph overwrites it. Here, each tensor lives until the last use of any name
that may point to it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from memplan.core.errors import MemplanError
from memplan.core.units import quote
from memplan.frontends.executorch.specs import Spec, SpecGroup, memory_planning

Node = Any  # torch.fx.Node


def has_subgraphs(graph_module: Any) -> bool:
    return hasattr(graph_module, "graph") and any(map(_bodies, graph_module.graph.nodes))


class Inlined:
    """The groups of specs in a method and its subgraphs, with lifetimes that can be compared."""

    def __init__(
        self, method: Any, own: Sequence[SpecGroup], inner: Mapping[Any, Sequence[SpecGroup]]
    ) -> None:
        """`own` are the method's groups, and `inner` has those of each subgraph."""
        self._inner = dict(inner)
        self._clock = self._subgraph_nodes = 0
        self._group: dict[Spec, SpecGroup] = {}
        self._targets: dict[Spec, list[Spec]] = {}  # the other specs that one may point to
        self._last_use: dict[Spec, int] = {}
        self._returns_operand = False
        self._add(method, own, "")
        for spec, last in self._last_use.items():
            for target in self._targets.get(spec, ()):
                if group := self._group.get(target):
                    group.last = max(group.last, last)
        self.groups = list(dict.fromkeys(self._group.values()))

    @property
    def defeats_default(self) -> bool:
        """Whether a plan that takes the subgraphs one by one could overwrite a result."""
        return self._subgraph_nodes > 1 or self._returns_operand

    def _add(self, module: Any, groups: Sequence[SpecGroup], prefix: str) -> None:
        """Give each node a step, and its subgraphs the steps that follow."""
        groups = [
            replace(each, name=prefix + each.name, offsets=dict(each.offsets))
            for each in groups
            if each.owner not in self._targets
        ]
        self._group |= {spec: group for group in groups for spec in group.offsets}
        firsts, lasts, returned = [], [], []
        for node in module.graph.nodes:
            firsts.append(self._clock)
            self._clock += 1
            self._subgraph_nodes += bool(_bodies(node))
            for label, body, operands in _bodies(node):
                outputs = self._add_body(module, body, operands, f"{prefix}{node.name}.{label}.")
                if node.target.__name__ == "cond":
                    for result, output in zip(_specs(node), outputs, strict=True):
                        self._point(result, output)
                        returned.append((result, output))
            lasts.append(self._clock - 1)
            if node.target is memory_planning().memory.view and _specs(node)[0] in self._targets:
                _view_at_run_time(node)
            for spec in (each for read in node.all_input_nodes for each in _specs(read)):
                self._last_use[spec] = lasts[-1]
        for group in groups:
            group.first, group.last = firsts[group.first], lasts[group.last]
        self._build_results_in_place(returned, set(groups))

    def _add_body(self, module: Any, name: Node, operands: list[Any], prefix: str) -> list[Spec]:
        """Add one subgraph, and return the specs of its outputs."""
        body = getattr(module, name.target)
        if body not in self._inner:
            fault = f"memplan was not asked to plan the subgraph {quote(name.target)} once"
            raise MemplanError("Unsupported", f"{fault}, so it cannot plan the graph around it")
        inputs = body.graph.find_nodes(op="placeholder")
        for placeholder, operand in zip(inputs, operands, strict=True):
            if operand is not None:
                for spec, outer in zip(_specs(placeholder), _specs(operand), strict=False):
                    spec.mem_id = spec.mem_offset = None  # it is another name for the operand
                    self._point(spec, outer)
        self._add(body, self._inner.pop(body), prefix)
        outputs = [each for node in body.graph.output_node().args[0] for each in _specs(node)]
        own = {spec for placeholder in inputs for spec in _specs(placeholder)}
        self._returns_operand |= not own.isdisjoint(outputs)
        return outputs

    def _point(self, spec: Spec, target: Spec) -> None:
        self._targets.setdefault(spec, []).extend([target, *self._targets.get(target, ())])

    def _build_results_in_place(
        self, returned: list[tuple[Spec, Spec]], outer: set[SpecGroup]
    ) -> None:
        """Let a branch's output use the bytes of the `cond`'s result, which nothing else writes."""
        for result, output in returned:
            whole, part = self._group.get(result), self._group.get(output)
            if whole and part and part not in outer and part.preset in (None, whole.preset):
                whole.offsets |= part.offsets
                self._group |= dict.fromkeys(part.offsets, whole)


def _bodies(node: Node) -> list[tuple[str, Node, list[Any]]]:
    """List a node's subgraphs, each with the node behind each input, or None for a slice."""
    match getattr(node.target, "__name__", None), node.args:
        case "cond", [_, true, false, operands]:
            return [("true", true, [*operands]), ("false", false, [*operands])]
        case "map_impl", [body, mapped, others]:
            return [("body", body, [*(None for _ in mapped), *others])]
        case "scan", [body, carried, scanned, others]:  # the state is kept in the node's results
            return [("body", body, [*(node for _ in carried), *(None for _ in scanned), *others])]
    return []


def _specs(node: Any) -> list[Spec]:
    return list(memory_planning().get_node_tensor_specs(node)) if hasattr(node, "meta") else []


def _view_at_run_time(node: Node) -> None:
    """Make a view follow its base's pointer. With an offset, it would be fixed at the export."""
    view = node.meta["spec"]
    node.meta["spec"] = memory_planning().TensorSpec(view.dtype, node.meta["val"].shape)
