"""Reads ExecuTorch's tensor specs: which share bytes, their names, and their devices."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from memplan.core.errors import MemplanError
from memplan.core.extras import require
from memplan.core.units import quote

Spec = Any  # executorch.exir.tensor.TensorSpec

_LAST_BANK = 64


def memory_planning() -> ModuleType:
    return require("executorch.exir.memory_planning", "Planning an ExecuTorch program")


def check_mem_id(mem_id: object) -> None:
    if type(mem_id) is not int or not 1 <= mem_id <= _LAST_BANK:
        fault = f"a mem_id is an integer from 1 to {_LAST_BANK} (0 is reserved for constants)"
        raise MemplanError("BankId", f"{fault}, not {quote(mem_id)}")


@dataclass(eq=False)
class SpecGroup:
    """The specs that share some bytes, each at its offset, from step `first` to step `last`."""

    name: str
    owner: Spec
    offsets: dict[Spec, int]
    first: int
    last: int
    preset: int | None  # the mem_id that it must have

    @property
    def size(self) -> int:
        return max(int(offset + spec.allocated_memory) for spec, offset in self.offsets.items())


def groups_of(specs: Sequence[Spec], names: Mapping[Spec, str], alignment: int) -> list[SpecGroup]:
    """Group the specs by the one whose bytes they live in."""
    groups: dict[Spec, dict[Spec, int]] = {spec: {} for spec in specs if spec.storage_base is None}
    for spec in specs:
        owner, offset, seen = spec, 0, set()
        while owner.storage_base is not None and owner not in seen:
            seen.add(owner)
            owner, offset = owner.storage_base, offset + owner.storage_base_offset
        if owner not in groups:
            raise MemplanError("Alias", f"{describe(spec)} lives in a tensor that is not planned")
        if offset % alignment or not 0 <= offset <= owner.allocated_memory - spec.allocated_memory:
            fault = f"is misaligned or out of bounds at byte {offset} of its storage_base"
            raise MemplanError("Alias", f"{describe(spec)} {fault}")
        groups[owner][spec] = offset
    owners = sorted(groups, key=lambda spec: (spec.lifetime, spec.allocated_memory))
    return [
        SpecGroup(
            names.get(owner, f"{row}: {describe(owner)}"),
            owner,
            groups[owner],
            first=min(spec.lifetime[0] for spec in groups[owner]),
            last=max(spec.lifetime[1] for spec in groups[owner]),
            preset=_preset(owner, groups[owner]),
        )
        for row, owner in enumerate(owners)
    ]


def _preset(owner: Spec, specs: Iterable[Spec]) -> int | None:
    presets: set[int] = {spec.mem_id for spec in specs} - {None}
    for mem_id in presets:
        check_mem_id(mem_id)
    if len(presets) > 1:
        fault = f"shares its bytes among tensors that are preset to mem_id {sorted(presets)}"
        raise MemplanError("AllowedBanks", f"{describe(owner)} {fault}")
    return min(presets, default=None)


def describe(spec: Spec) -> str:
    return f"{spec.dtype} {list(spec.shape)} at nodes {spec.lifetime}"


def names_of(graph_module: Any) -> dict[Spec, str]:
    """Name each spec after the node that makes it."""
    nodes = graph_module.graph.nodes if hasattr(graph_module, "graph") else ()
    names: dict[Spec, str] = {}
    # An `alloc` node shares its spec with the operator that fills it.
    for node in sorted(nodes, key=lambda node: node.name.startswith("alloc")):
        specs = memory_planning().get_node_tensor_specs(node)
        for index, spec in enumerate(specs):
            names.setdefault(spec, node.name if len(specs) == 1 else f"{node.name}[{index}]")
    return names


def accesses_of(graph_module: Any) -> Counter[Spec]:
    """Count the operators that read or write each spec, in a graph and in its subgraphs."""
    runtime = memory_planning()
    no_data = (runtime.memory.alloc, runtime.memory.view, operator.getitem)
    modules = graph_module.modules() if hasattr(graph_module, "graph") else ()
    counts: Counter[Spec] = Counter()
    for node in (node for each in modules if hasattr(each, "graph") for node in each.graph.nodes):
        if node.op == "call_function" and node.target not in no_data:
            touched = map(runtime.get_node_tensor_specs, (node, *node.all_input_nodes))
            counts.update({spec for specs in touched for spec in specs})
    return counts


def is_later_pool(specs: Sequence[Spec], graph_specs: Iterable[Spec]) -> bool:
    """Tell whether the specs get an accelerator's own memory, after the pool that has `banks`.

    Unless devices are planned apart, specs for another device are in the first pool too.
    """
    devices = {(spec.device, spec.device_index) for spec in specs}
    return all(device != memory_planning().DeviceType.CPU for device, _ in devices) and any(
        spec.mem_offset is not None and (spec.device, spec.device_index) not in devices
        for spec in graph_specs
        if devices
    )
