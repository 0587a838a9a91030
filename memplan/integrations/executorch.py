"""A memory planning algorithm for ExecuTorch's `MemoryPlanningPass`."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from memplan.core.extras import require
from memplan.core.options import Options, parse_options
from memplan.core.plan import Plan
from memplan.core.problem import NONE, Bank, Problem, make_problem
from memplan.core.units import quote
from memplan.core.validate import check_problem
from memplan.errors import MemplanError
from memplan.planner import solve
from memplan.verifier import check_plan

_log = logging.getLogger(__name__)

_Spec = Any  # executorch.exir.tensor.TensorSpec

_DEFAULT_BANK = 1
_LAST_BANK = 64


def planner(
    banks: Mapping[int, int | str | None] | None = None,
    *,
    work_limit: int = 10_000,
    seed: int = 0,
    workers: int = 1,
) -> Callable[..., list[int]]:
    """An algorithm for `MemoryPlanningPass`, or for a `MemoryPlanningAlgorithmSuite`.

    `banks` maps each `mem_id` that a tensor may take, best first, to its capacity: bytes, a text
    such as "64KiB", or `None` for no limit. The budget is work and not time, so that the same
    program always gets the same plan. If no plan fits, the pass raises `MemplanError`.
    """
    if banks is None:
        banks = {_DEFAULT_BANK: None}
    if not isinstance(banks, Mapping) or not banks:
        raise MemplanError("BankCount", 'banks must map a mem_id to a size, as in {1: "64KiB"}')
    for mem_id in banks:
        _check_mem_id(mem_id)
    bounded = {str(mem_id): size for mem_id, size in banks.items() if size is not None}
    sizes = parse_options(bank=bounded).bank
    options = parse_options(work_limit=work_limit, seed=seed, workers=workers)
    _runtime()
    return _Algorithm({mem_id: sizes.get(str(mem_id)) for mem_id in banks}, options)


def _runtime() -> ModuleType:
    return require("executorch.exir.memory_planning", "Planning an ExecuTorch program")


def _check_mem_id(mem_id: object) -> None:
    if type(mem_id) is not int or not 1 <= mem_id <= _LAST_BANK:
        fault = f"a mem_id is an integer from 1 to {_LAST_BANK} (0 is reserved for constants)"
        raise MemplanError("BankId", f"{fault}, not {quote(mem_id)}")


class _Allocation(list[int]):
    """The answer in both forms: the pass reads a list of bank sizes, a suite two attributes."""

    def __init__(self, bufsizes: list[int], spec_dict: dict[_Spec, Any]) -> None:
        super().__init__(bufsizes)
        self.bufsizes = bufsizes
        self.spec_dict = spec_dict


@dataclass
class _Storage:
    """A spec that owns its bytes, and the specs that live inside them, itself included."""

    owner: _Spec
    offsets: dict[_Spec, int]

    @property
    def preset(self) -> int | None:
        presets: set[int] = {spec.mem_id for spec in self.offsets} - {None}
        for mem_id in presets:
            _check_mem_id(mem_id)
        if len(presets) > 1:
            fault = f"shares its bytes among tensors that are preset to mem_id {sorted(presets)}"
            raise MemplanError("AllowedBanks", f"{_describe(self.owner)} {fault}")
        return min(presets, default=None)


@dataclass(frozen=True)
class _Margins:
    """Holds the bytes that a bank keeps free: at its start for subgraphs, at its end as padding."""

    reserved: Sequence[int]
    padding: int
    alignment: int

    def start(self, mem_id: int) -> int:
        below = self.reserved[mem_id] if mem_id < len(self.reserved) else 0
        return -(-below // self.alignment) * self.alignment

    def bank(self, mem_id: int, capacity: int | None) -> Bank:
        if capacity is not None:
            capacity = max(0, capacity - self.start(mem_id) - self.padding)
        return Bank(str(mem_id), capacity, self.alignment)


class _Algorithm:
    def __init__(self, capacities: dict[int, int | None], options: Options) -> None:
        self.__name__ = "memplan"
        self._capacities = capacities
        self._options = options

    def __call__(
        self,
        alignment: int,
        specs: Iterable[_Spec],
        graph_module: Any,
        graph_signature: Any,
        extra_padding: int = 0,
    ) -> _Allocation:
        runtime, specs = _runtime(), list(specs)
        for spec in specs:
            spec.realign(alignment)
        storages = _storages(specs, alignment)
        default = runtime.greedy(alignment, specs, graph_module, graph_signature, extra_padding)
        reserved = getattr(graph_module, "input_mem_buffer_sizes", None) or []
        margins = _Margins(reserved, extra_padding, alignment)
        capacities = self._capacities
        if specs and all(spec.device != runtime.DeviceType.CPU for spec in specs):
            capacities = {_DEFAULT_BANK: None}  # an accelerator's own memory is planned apart

        mem_ids = [*capacities, *filter(None, (each.preset for each in storages))]
        bufsizes = [*reserved, *[0] * (max(mem_ids) + 1 - len(reserved))]
        spec_dict = {}
        for banks, members in _groups(storages, capacities):
            problem = _problem(members, [margins.bank(*each) for each in banks.items()])
            plan = self._solve(problem, _default_plan(problem, members, default, margins), banks)
            for storage, placement in zip(members, plan.values(), strict=True):
                mem_id = int(placement.bank)
                start = margins.start(mem_id) + placement.offset
                if size := storage.owner.allocated_memory:
                    bufsizes[mem_id] = max(bufsizes[mem_id], start + size + extra_padding)
                else:
                    start = 0
                for spec, offset in storage.offsets.items():
                    spec_dict[spec] = runtime.SpecAllocResult(mem_id, 0, start + offset)

        for spec, place in spec_dict.items():
            spec.mem_id, spec.mem_obj_id, spec.mem_offset = place.mem_id, 0, place.mem_offset
        _log.info("banks of %s bytes; the default needs %s", bufsizes[1:], default.bufsizes[1:])
        return _Allocation(bufsizes, spec_dict)

    def _solve(self, problem: Problem, start: Plan | None, banks: dict[int, int | None]) -> Plan:
        result = solve(problem, self._options, start=start)
        if result.stats.interrupted:  # a plan cut short would differ from run to run
            raise KeyboardInterrupt
        if result.status == "infeasible":
            fault = f"the program's tensors do not fit the banks {banks}"
            raise MemplanError("Capacity", f"{fault}: {result.reason}")
        if result.status == "unknown":
            fault = f"no plan that fits the banks {banks} was found"
            raise MemplanError("Capacity", f"{fault}; raise work_limit, or a capacity")
        return result.plan


def _describe(spec: _Spec) -> str:
    return f"{spec.dtype} {list(spec.shape)} at nodes {spec.lifetime}"


def _storages(specs: Sequence[_Spec], alignment: int) -> list[_Storage]:
    storages = {spec: _Storage(spec, {}) for spec in specs if spec.storage_base is None}
    for spec in specs:
        owner, offset, seen = spec, 0, set()
        while owner.storage_base is not None and owner not in seen:
            seen.add(owner)
            owner, offset = owner.storage_base, offset + owner.storage_base_offset
        if owner not in storages:
            raise MemplanError("Alias", f"{_describe(spec)} lives in a tensor that is not planned")
        if offset % alignment or not 0 <= offset <= owner.allocated_memory - spec.allocated_memory:
            fault = f"is misaligned or out of bounds at byte {offset} of its storage_base"
            raise MemplanError("Alias", f"{_describe(spec)} {fault}")
        storages[owner].offsets[spec] = offset
    return sorted(storages.values(), key=lambda s: (s.owner.lifetime, s.owner.allocated_memory))


def _groups(
    storages: Sequence[_Storage], capacities: dict[int, int | None]
) -> list[tuple[dict[int, int | None], list[_Storage]]]:
    """Split the tensors into problems: one for the listed banks, one for each other preset bank."""
    members: dict[int | None, list[_Storage]] = {}
    for storage in storages:
        preset = storage.preset
        members.setdefault(None if preset in capacities else preset, []).append(storage)
    return [(capacities if key is None else {key: None}, each) for key, each in members.items()]


def _problem(storages: Sequence[_Storage], banks: Sequence[Bank]) -> Problem:
    index = {int(bank.id): position for position, bank in enumerate(banks)}
    problem = make_problem(
        ids=[f"{row}: {_describe(each.owner)}" for row, each in enumerate(storages)],
        lower=[min(spec.lifetime[0] for spec in each.offsets) for each in storages],
        upper=[max(spec.lifetime[1] for spec in each.offsets) + 1 for each in storages],
        size=[each.owner.allocated_memory for each in storages],
        fixed_bank=[index.get(each.preset or 0, NONE) for each in storages],
        banks=banks,
    )
    check_problem(problem, "the ExecuTorch program")
    return problem


def _default_plan(
    problem: Problem, storages: Sequence[_Storage], default: Any, margins: _Margins
) -> Plan | None:
    """Return ExecuTorch's own plan if it fits the banks. The search starts from it."""
    index = {int(bank.id): position for position, bank in enumerate(problem.banks)}
    places = [default.spec_dict[each.owner] for each in storages]
    if any(place.mem_id not in index for place in places):
        return None
    plan = Plan.of(
        problem,
        np.array([index[place.mem_id] for place in places], np.int64),
        np.array([place.mem_offset - margins.start(place.mem_id) for place in places], np.int64),
    )
    return plan if check_plan(problem, plan) else None
