"""Runs an FX graph on fake tensors, and notes the storages that each node makes, reads and writes.

The values that tracing leaves on the nodes will not do: they are symbolic, and they forget which
of them share a storage once a program is saved, or if it was traced on real tensors.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule, Node, map_arg
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from memplan.core.errors import MemplanError
from memplan.core.units import quote
from memplan.frontends.pytorch.dimensions import concrete
from memplan.graph.editing.store import free_id

_METADATA = re.compile(r"^prim::|::(sym_|is_contiguous|_assert_tensor_metadata|_assert_scalar)")


@dataclass(eq=False)
class Storage:
    """The bytes behind a tensor and all its views."""

    id: str
    tensor: Any  # the first that had it
    source: bool = False
    weight: bool = False  # a parameter, buffer or constant of the module


@dataclass(eq=False)
class NodeCall:
    """A node that touches data. One that only takes a view or reads a shape is no call."""

    id: str
    op: str
    arguments: str = ""
    reads: list[Storage] = field(default_factory=list)
    writes: list[Storage] = field(default_factory=list)  # those of `reads` that it changes
    makes: list[Storage] = field(default_factory=list)
    scratch: list[Storage] = field(default_factory=list)  # what its branches or its body make
    reusable: list[Storage] = field(default_factory=list)  # those of `reads` that it may overwrite
    needs: list[NodeCall] = field(default_factory=list)  # the calls whose numbers it takes
    random: bool = False


class FakeRun:
    """One pass over a graph, with a number for each dynamic dimension."""

    def __init__(self, symbols: Mapping[Any, int], place: str) -> None:
        self._symbols, self._place = symbols, place
        self._mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
        self.storages: dict[Any, Storage] = {}  # by PyTorch's own storage object
        self.calls: list[NodeCall] = []
        self._attributes: dict[int, Any] = {}  # by id() of a module's real tensor
        self._names: set[str] = set()
        self._prefix = ""
        self._numbers: dict[Node, list[NodeCall]] = {}  # the calls that a node's value comes from

    def program(
        self, module: Any, examples: Mapping[str, Any], weights: Iterable[str]
    ) -> tuple[dict[str, list[Storage]], list[list[Storage]]]:
        """Run the main graph. Return the storages of each input, and those of each output."""
        lifted = set(weights)
        with torch.inference_mode(False), torch.no_grad(), self._mode:
            inputs = {
                name: tree_map(partial(self._given, name, name in lifted), example)
                for name, example in examples.items()
            }
            outputs = self._graph(module, *inputs.values())
        flat = outputs if isinstance(outputs, list | tuple) else [outputs]
        return {name: self._of(each) for name, each in inputs.items()}, list(map(self._of, flat))

    def most_bytes(self, storage: Storage) -> int | None:
        """Return a storage's size, or the bound on one that depends on data, if there is one."""
        size = storage.tensor.untyped_storage().nbytes()
        if not isinstance(size, torch.SymInt):
            return int(size)
        most = self._mode.shape_env.bound_sympy(size.node.expr).upper
        return int(most) if most.is_Integer and most < 2**62 else None

    def _given(self, name: str, weight: bool, example: Any) -> Any:
        """Make a fake input or weight like the one that was traced."""
        if not isinstance(example, torch.Tensor):
            return concrete(example, self._symbols)
        self._check_dense(example, name)
        shape, strides = (
            [concrete(each, self._symbols) for each in sizes]
            for sizes in (example.shape, example.stride())
        )
        tensor = torch.empty_strided(shape, strides, dtype=example.dtype, device=example.device)
        self.storages[tensor.untyped_storage()] = Storage(self._name(name), tensor, True, weight)
        return tensor

    def _attribute(self, name: str, value: Any) -> Any:
        if isinstance(value, torch.Tensor) and id(value) not in self._attributes:
            self._attributes[id(value)] = self._given(name, True, value)
        return self._attributes.get(id(value), value)

    def _graph(self, module: Any, *inputs: Any) -> Any:
        values = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node in module.graph.nodes:
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            if node.op == "get_attr":
                values[node] = self._attribute(node.name, attrgetter(node.target)(module))
            elif node.op.startswith("call_"):
                try:
                    values[node] = self._node(module, node, args, dict(kwargs))
                except MemplanError:
                    raise
                except Exception as error:  # an operator may raise anything
                    cause = str(error).strip().partition("\n")[0][:300]
                    fault = f"node {quote(node.name)} cannot run on these shapes: {cause}"
                    raise MemplanError("Model", f"{self._place}: {fault}") from error
        return args[0]

    def _node(self, module: Any, node: Node, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        target, weights = node.target, {}
        op = str(target) if hasattr(target, "_schema") else getattr(target, "__name__", target)
        if node.op == "call_method":
            target = getattr(type(args[0]), target)
        elif node.op == "call_module":
            layer = module.get_submodule(target)
            if isinstance(layer, GraphModule):
                return self._graph(layer, *args)
            for name, weight in (*layer.named_parameters(), *layer.named_buffers()):
                weights[name] = self._attribute(f"{node.target}.{name}", weight)
            op = type(layer).__name__
            target = partial(_call_layer, layer, weights)
        elif op in ("wrap_with_autocast", "wrap_with_set_grad_enabled"):
            return target(*(partial(self._graph, a) if _is_graph(a) else a for a in args))
        elif op in ("wrap", "tag_activation_checkpoint", "invoke_subgraph"):
            return self._graph(args[0], *args[1 + (op == "invoke_subgraph") :])

        call = NodeCall(self._prefix + node.name, op, reads=self._of((args, kwargs, weights)))
        call.arguments = repr(tree_map(_described, (args, kwargs)))
        call.needs = [each for arg in node.all_input_nodes for each in self._numbers.get(arg, ())]
        watcher = _Watcher()
        if isinstance(target, torch._ops.HigherOrderOperator):
            self._bodies(call, args)
            result, watcher.reads_data = target(*args, **kwargs), True
            if op.endswith("_mutation"):  # a Triton kernel, which does not say what it writes
                watcher.written = _tensors(kwargs)
        else:
            with watcher:
                result = target(*args, **kwargs)
        call.writes += [each for each in self._of(watcher.written) if each in call.reads]
        call.random |= watcher.random
        self._add_outputs(call, result)
        if call.makes or call.writes or watcher.reads_data:
            if torch.Tag.pointwise in getattr(target, "tags", ()) and len(call.makes) == 1:
                call.reusable = self._laid_out_like(result, _tensors((args, kwargs)))
            self.calls.append(call)
            if len(_tensors(result)) < len(tree_leaves(result)):
                self._numbers[node] = [call]
        else:
            self._numbers[node] = list(dict.fromkeys(call.needs))
        return result

    def _bodies(self, call: NodeCall, args: Sequence[Any]) -> None:
        """Run the branches of a condition or the body of a loop, as parts of one call."""
        outer, prefix, self.calls = self.calls, self._prefix, []
        for label, body, inputs in self._runs(call, args):
            self._prefix = f"{call.id}.{label}."
            self._graph(body, *inputs)
        inner, self.calls, self._prefix = self.calls, outer, prefix
        call.scratch = [made for each in inner for made in each.makes + each.scratch]
        own = set(call.scratch)
        call.reads += [read for each in inner for read in each.reads if read not in own]
        call.writes = [written for each in inner for written in each.writes if written not in own]
        call.random = any(each.random for each in inner)
        call.arguments += repr([(each.op, each.arguments) for each in inner])

    def _runs(self, call: NodeCall, args: Sequence[Any]) -> list[tuple[str, Any, list[Any]]]:
        match call.op, args:
            case "cond", [_, true, false, operands]:
                return [("true", true, operands), ("false", false, operands)]
            case "while_loop", [test, body, carried, others]:
                return [("test", test, [*carried, *others]), ("body", body, [*carried, *others])]
            case "map_impl", [body, mapped, others]:
                return [("body", body, [*(each[0] for each in mapped), *others])]
            case "scan", [body, carried, scanned, others]:
                return [("body", body, [*carried, *(each[0] for each in scanned), *others])]
        # Flex attention's subgraphs are compiled into its kernel, and make no tensors.
        if any(map(_is_graph, args)) and not call.op.startswith("flex_attention"):
            fault = f"memplan cannot size the subgraph of {call.op} node {quote(call.id)}"
            raise MemplanError("Unsupported", f"{self._place}: {fault}")
        return []

    def _add_outputs(self, call: NodeCall, result: Any) -> None:
        for index, tensor in enumerate(tree_leaves(result)):
            if isinstance(tensor, torch.Tensor):
                self._check_dense(tensor, call.id)
                if tensor.untyped_storage() not in self.storages:
                    name = call.id if tensor is result else f"{call.id}[{index}]"
                    call.makes.append(Storage(self._name(name), tensor))
                    self.storages[tensor.untyped_storage()] = call.makes[-1]

    def _laid_out_like(self, output: Any, inputs: Sequence[Any]) -> list[Storage]:
        """List the inputs of which a pointwise kernel reads each element just where it writes."""
        unlike = self._of([each for each in inputs if _layout(each) != _layout(output)])
        return [each for each in self._of(inputs) if each not in unlike]

    def _of(self, value: Any) -> list[Storage]:
        found = (self.storages.get(each.untyped_storage()) for each in _tensors(value))
        return list(dict.fromkeys(filter(None, found)))

    def _name(self, wanted: str) -> str:
        name = free_id(wanted, self._names)
        self._names.add(name)
        return name

    def _check_dense(self, tensor: Any, name: str) -> None:
        if tensor.layout != torch.strided or tensor.is_nested:
            fault = f"{quote(name)} is a sparse or nested tensor, which memplan cannot size"
            raise MemplanError("Unsupported", f"{self._place}: {fault}")


class _Watcher(TorchDispatchMode):  # type: ignore[misc,unused-ignore]
    """Sees the ATen operators behind one node, whose schemas say what they write."""

    def __init__(self) -> None:
        super().__init__()
        self.written: list[Any] = []
        self.random = self.reads_data = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        formals = func._schema.arguments
        given = dict(zip((each.name for each in formals), args, strict=False)) | (kwargs or {})
        if torch.Tag.inplace_view not in func.tags:
            self.written += [given.get(each.name) for each in formals if each.is_write]
        if given.get("training"):  # batch normalization does not declare these
            self.written += [given.get("running_mean"), given.get("running_var")]
        if "attention" not in func.name() or given.get("dropout_p"):
            self.random |= torch.Tag.nondeterministic_seeded in func.tags
        result = func(*args, **(kwargs or {}))
        self.reads_data |= not _tensors(result) and not _METADATA.search(func.name())
        return result


def _call_layer(layer: Any, weights: dict[str, Any], /, *args: Any, **kwargs: Any) -> Any:
    return torch.func.functional_call(layer, weights, args, kwargs)


def _is_graph(value: Any) -> bool:
    return isinstance(value, GraphModule)


def _tensors(value: Any) -> list[Any]:
    return [each for each in tree_leaves(value) if isinstance(each, torch.Tensor)]


def _layout(tensor: Any) -> str:
    return f"{list(tensor.shape)} {tensor.stride()} {tensor.storage_offset()} {tensor.itemsize}"


def _described(argument: Any) -> str:
    if isinstance(argument, torch.Tensor):
        return _layout(argument)
    return "graph" if _is_graph(argument) else str(argument)
