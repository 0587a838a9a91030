"""Turns an exported program or a traced module into a graph, whose tensors are storages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind

from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.core.units import quote
from memplan.frontends.pytorch.dimensions import Dimensions
from memplan.frontends.pytorch.refusals import refuse
from memplan.frontends.pytorch.storages import FakeRun, NodeCall, Storage
from memplan.graph import Graph, bind_graph, check_dim_names
from memplan.graph.editing.store import free_id
from memplan.graph.items import Alias, Step, Tensor
from memplan.graph.sizes import known_dtype

_ALIGNMENT = 16
_PLACE = "the PyTorch program"


class TorchProgram:
    """A PyTorch program, which can be read as a graph for any values of its dimensions."""

    def __init__(self, source: Any) -> None:
        self._weights: dict[str, str | None] = {}  # by input: its name in the module
        self._copied_back: dict[int, str] = {}  # by output: the input that it is the new value of
        if isinstance(source, torch.export.ExportedProgram):
            self._module = source.graph_module
            self._read_signature(source.graph_signature)
        elif isinstance(source, torch.fx.GraphModule):
            self._module = source
        else:
            refuse(f"a {type(source).__name__} module has no graph until it is exported")
        inputs = self._module.graph.find_nodes(op="placeholder")
        self._examples = {node.name: _example(node) for node in inputs}
        ranges = getattr(source, "range_constraints", {})
        self._dimensions = Dimensions(self._examples, ranges, _PLACE)
        self._given: Options | None = None
        self._latest: tuple[dict[Any, int], FakeRun, set[Storage]] | None = None

    def __deepcopy__(self, _: object) -> TorchProgram:
        return self  # it is only read, and fake tensors cannot be copied

    def _read_signature(self, signature: Any) -> None:
        for spec in signature.input_specs:
            if spec.kind != InputKind.USER_INPUT:
                self._weights[spec.arg.name] = spec.target
        inputs = {target: name for name, target in self._weights.items()}
        for index, spec in enumerate(signature.output_specs):
            if spec.kind.name == "USER_INPUT_MUTATION":
                self._copied_back[index] = spec.target
            elif spec.kind.name.endswith("_MUTATION"):
                self._copied_back[index] = inputs[spec.target]

    def draft(self, options: Options) -> Graph:
        """Return the graph as far as it is known: with a dimension open, no tensor has a size."""
        self._given = self._given or options
        symbols = self._dimensions.bind(options.dim)
        sized = symbols.keys() == self._dimensions.traced.keys()
        run, results = self._run(self._dimensions.traced | symbols)
        written = {each for call in run.calls for each in call.writes}
        read = {each for call in run.calls for each in call.reads}
        tensors = []
        for storage in run.storages.values():
            constant = storage.weight and storage not in written
            if not constant or storage in read:
                size = run.most_bytes(storage) if sized else None
                shape, dtype = _shape_and_type(storage.tensor, size)
                kept = storage in results or (storage.source and storage in written)
                tensors.append(
                    Tensor(
                        storage.id,
                        bytes=size if shape is not None else options.size.get(storage.id, size),
                        shape=shape,
                        dtype=dtype,
                        source=storage.source and not constant,
                        retain=kept and not constant,
                        constant=constant,
                        alignment=options.alignment or _ALIGNMENT,
                    )
                )
        return Graph(tensors, _steps(run.calls, options.in_place), model=self, place=_PLACE)

    def graph(self, options: Options) -> Graph:
        """Return the graph with every size, or say what is missing."""
        options = options.sized_over(self._given or options)
        check_dim_names(options, self._dimensions.expressions, _PLACE)
        self._dimensions.check_bound(self._dimensions.bind(options.dim))
        draft = self.draft(options)
        if unsized := [each.id for each in draft.tensors.values() if each.bytes is None]:
            sizes = ", ".join(f"{quote(each)}: SIZE" for each in unsized[:8])
            raise MemplanError(
                "UnknownShape",
                f"{_PLACE}: the size of {quote(unsized[0])} depends on data. Bound it in the module"
                f" with torch._check(n <= LIMIT), or give the most bytes as size={{{sizes}}}",
            )
        graph = bind_graph(draft, Options(size=options.size, scratch=options.scratch))
        graph.model = self
        return graph

    def _run(self, symbols: dict[Any, int]) -> tuple[FakeRun, set[Storage]]:
        """Run the program, unless the latest run will do. Return its results' storages too."""
        if self._latest is None or self._latest[0] != symbols:
            run = FakeRun(symbols, _PLACE)
            inputs, outputs = run.program(self._module, self._examples, self._weights)
            results = set()
            for index, made in enumerate(outputs):
                if (name := self._copied_back.get(index)) is None:
                    results.update(made)
                else:  # a functional program leaves this to its caller
                    state = inputs[name]
                    run.calls.append(
                        NodeCall(f"{name}.copy_", "aten.copy_.default", "", state + made)
                    )
                    run.calls[-1].writes = state
            self._latest = symbols, run, results
        return self._latest[1:]


def _example(node: Any) -> Any:
    """Return the value that an input was traced with. Each tracer keeps it under its own key."""
    for key in ("val", "example_value"):
        if key in node.meta:
            return node.meta[key]
    if hasattr(noted := node.meta.get("tensor_meta"), "stride"):
        with torch._subclasses.FakeTensorMode():
            return torch.empty_strided(noted.shape, noted.stride, dtype=noted.dtype)
    if node.users and not node.args:
        refuse(f"the traced module does not know the shape of its input {quote(node.name)}")
    return node.args[0] if node.args else None


def _shape_and_type(tensor: Any, size: int | None) -> tuple[tuple[int, ...] | None, str | None]:
    """Describe a storage as the tensor that made it, if that tensor fills it in plain order."""
    dtype = known_dtype(str(tensor.dtype).removeprefix("torch."))
    static = all(isinstance(each, int) for each in (*tensor.shape, *tensor.stride()))
    if dtype and static and tensor.is_contiguous() and tensor.numel() * tensor.itemsize == size:
        return tuple(tensor.shape), dtype
    return None, None


def _steps(calls: Sequence[NodeCall], in_place: bool) -> Iterator[Step]:
    """Make a step of each call, with the order that writes and random numbers need as `after`."""
    ids: dict[NodeCall, str] = {}
    taken: set[str] = set()
    writer: dict[Storage, NodeCall] = {}
    readers: defaultdict[Storage, list[NodeCall]] = defaultdict(list)  # since it was last written
    drew: list[NodeCall] = []
    for call in calls:
        ids[call] = free_id(call.id, taken)
        taken.add(ids[call])
        earlier = call.needs + [writer[each] for each in call.reads if each in writer]
        for storage in call.writes:
            earlier += readers.pop(storage, ())
            writer[storage] = call
        for storage in call.reads:
            readers[storage].append(call)
        if call.random:
            earlier, drew = earlier + drew, [call]
        reusable = (each for each in call.reusable if in_place and not each.weight)
        yield Step(
            ids[call],
            inputs=_ids(call.reads),
            outputs=_ids(call.makes),
            scratch=_ids(call.scratch),
            updates=_ids(call.writes),
            op=call.op,
            attributes={"arguments": call.arguments},
            after=tuple(dict.fromkeys(ids[each] for each in earlier)),
            in_place=tuple(Alias(call.makes[0].id, each.id) for each in reusable),
        )


def _ids(storages: Sequence[Storage]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.id for each in storages))
