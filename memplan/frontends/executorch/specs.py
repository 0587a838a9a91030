"""Reads ExecuTorch's tensor specs: which share bytes, their names, and their devices."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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


@dataclass
class Storage:
    """A spec that owns its bytes, and the specs that live inside them, itself included."""

    owner: Spec
    offsets: dict[Spec, int]

    @property
    def preset(self) -> int | None:
        presets: set[int] = {spec.mem_id for spec in self.offsets} - {None}
        for mem_id in presets:
            check_mem_id(mem_id)
        if len(presets) > 1:
            fault = f"shares its bytes among tensors that are preset to mem_id {sorted(presets)}"
            raise MemplanError("AllowedBanks", f"{describe(self.owner)} {fault}")
        return min(presets, default=None)


def storages_of(specs: Sequence[Spec], alignment: int) -> list[Storage]:
    storages = {spec: Storage(spec, {}) for spec in specs if spec.storage_base is None}
    for spec in specs:
        owner, offset, seen = spec, 0, set()
        while owner.storage_base is not None and owner not in seen:
            seen.add(owner)
            owner, offset = owner.storage_base, offset + owner.storage_base_offset
        if owner not in storages:
            raise MemplanError("Alias", f"{describe(spec)} lives in a tensor that is not planned")
        if offset % alignment or not 0 <= offset <= owner.allocated_memory - spec.allocated_memory:
            fault = f"is misaligned or out of bounds at byte {offset} of its storage_base"
            raise MemplanError("Alias", f"{describe(spec)} {fault}")
        storages[owner].offsets[spec] = offset
    return sorted(storages.values(), key=lambda s: (s.owner.lifetime, s.owner.allocated_memory))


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
