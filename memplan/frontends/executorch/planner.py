"""A memory planning algorithm for ExecuTorch's `MemoryPlanningPass`."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from memplan.core.errors import MemplanError
from memplan.core.options import Options, parse_options
from memplan.core.plan import Plan
from memplan.core.problem import NONE, Bank, Problem, check_problem, make_problem
from memplan.core.result import Result
from memplan.core.solve import solve_buffers
from memplan.core.verifier import check_plan
from memplan.frontends.executorch.specs import (
    Spec,
    Storage,
    check_mem_id,
    describe,
    is_later_pool,
    memory_planning,
    names_of,
    storages_of,
)

_log = logging.getLogger(__name__)

_DEFAULT_BANK = 1


def planner(
    banks: Mapping[int, int | str | None] | None = None,
    *,
    work_limit: int = 10_000,
    seed: int = 0,
    workers: int = 1,
) -> Algorithm:
    """An algorithm for `MemoryPlanningPass`, or for a `MemoryPlanningAlgorithmSuite`.

    `banks` maps each `mem_id` that a tensor may take, best first, to its capacity: bytes, a text
    such as "64KiB", or `None` for no limit. The budget is work and not time, so that the same
    program always gets the same plan. If no plan fits, the pass raises `MemplanError`.

    After the export, the algorithm's `problem` and `result` are what `memplan.explain`,
    `memplan.diff` and `memplan.export` take.
    """
    if banks is None:
        banks = {_DEFAULT_BANK: None}
    if not isinstance(banks, Mapping) or not banks:
        raise MemplanError("BankCount", 'banks must map a mem_id to a size, as in {1: "64KiB"}')
    for mem_id in banks:
        check_mem_id(mem_id)
    bounded = {str(mem_id): size for mem_id, size in banks.items() if size is not None}
    sizes = parse_options(bank=bounded).bank
    options = parse_options(work_limit=work_limit, seed=seed, workers=workers)
    memory_planning()
    return Algorithm({mem_id: sizes.get(str(mem_id)) for mem_id in banks}, options)


class _Allocation(list[int]):
    """The answer in both forms: the pass reads a list of bank sizes, a suite two attributes."""

    def __init__(self, bufsizes: list[int], spec_dict: dict[Spec, Any], usual: int) -> None:
        """A suite wants lists of one length, so empty banks beyond the `usual` ones are cut."""
        super().__init__(bufsizes)
        used = max((place.mem_id for place in spec_dict.values()), default=0)
        last = max((mem_id for mem_id, size in enumerate(bufsizes) if size), default=0)
        self.bufsizes = bufsizes[: max(usual, used + 1, last + 1)]
        self.spec_dict = spec_dict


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


class Solve(NamedTuple):
    problem: Problem
    result: Result


class Algorithm:
    """What `planner` returns. It keeps each problem that it has solved, or failed to fit."""

    def __init__(self, capacities: dict[int, int | None], options: Options) -> None:
        self.__name__ = "memplan"
        self._capacities = capacities
        self._options = options
        self.solves: list[Solve] = []  # of each subgraph, method and device, in the order planned
        self.problem: Problem | None = None  # the tensors in `banks` of the latest method
        self.result: Result | None = None

    def __call__(
        self,
        alignment: int,
        specs: Iterable[Spec],
        graph_module: Any,
        graph_signature: Any,
        extra_padding: int = 0,
    ) -> _Allocation:
        runtime, specs = memory_planning(), list(specs)
        for spec in specs:
            spec.realign(alignment)
        storages = storages_of(specs, alignment)
        default = runtime.greedy(alignment, specs, graph_module, graph_signature, extra_padding)
        reserved = getattr(graph_module, "input_mem_buffer_sizes", None) or []
        margins = _Margins(reserved, extra_padding, alignment)
        names = names_of(graph_module)
        capacities = self._capacities
        if is_later_pool(specs, names):
            capacities = {_DEFAULT_BANK: None}

        mem_ids = [*capacities, *filter(None, (each.preset for each in storages))]
        bufsizes = [*reserved, *[0] * (max(mem_ids) + 1 - len(reserved))]
        spec_dict = {}
        for banks, members in _groups(storages, capacities):
            problem = _problem(members, names, [margins.bank(*each) for each in banks.items()])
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
        allocation = _Allocation(bufsizes, spec_dict, len(default.bufsizes))
        _check_suite(allocation, inspect.currentframe())
        return allocation

    def _solve(self, problem: Problem, start: Plan | None, banks: dict[int, int | None]) -> Plan:
        result = solve_buffers(problem, self._options, start=start)
        if result.stats.interrupted:  # a plan cut short would differ from run to run
            raise KeyboardInterrupt
        self.solves.append(Solve(problem, result))
        if banks is self._capacities:
            self.problem, self.result = problem, result
        if result.status == "infeasible":
            fault = f"the program's tensors do not fit the banks {banks}"
            raise MemplanError("Capacity", f"{fault}: {result.reason}")
        if result.status == "unknown":
            fault = f"no plan that fits the banks {banks} was found"
            raise MemplanError("Capacity", f"{fault}; raise work_limit, or a capacity")
        return result.plan


def _check_suite(allocation: _Allocation, frame: FrameType | None) -> None:
    """Explain what a calling suite would only assert: its algorithms must use the same banks."""
    caller = frame.f_back.f_locals if frame and frame.f_back else {}
    earlier = caller.get("mem_algo_results", {}).values()
    if any(len(each.bufsizes) != len(allocation.bufsizes) for each in earlier):
        raise MemplanError(
            "BankCount",
            "this program needs banks that the suite's other algorithms do not use;"
            " give planner() alone, as it starts from the default plan anyway",
        )


def _groups(
    storages: Sequence[Storage], capacities: dict[int, int | None]
) -> list[tuple[dict[int, int | None], list[Storage]]]:
    """Split the tensors into problems: one for the listed banks, one for each other preset bank."""
    members: dict[int | None, list[Storage]] = {}
    for storage in storages:
        preset = storage.preset
        members.setdefault(None if preset in capacities else preset, []).append(storage)
    return [(capacities if key is None else {key: None}, each) for key, each in members.items()]


def _problem(
    storages: Sequence[Storage], names: Mapping[Spec, str], banks: Sequence[Bank]
) -> Problem:
    index = {int(bank.id): position for position, bank in enumerate(banks)}
    problem = make_problem(
        ids=[
            names.get(each.owner, f"{row}: {describe(each.owner)}")
            for row, each in enumerate(storages)
        ],
        lower=[min(spec.lifetime[0] for spec in each.offsets) for each in storages],
        upper=[max(spec.lifetime[1] for spec in each.offsets) + 1 for each in storages],
        size=[each.owner.allocated_memory for each in storages],
        fixed_bank=[index.get(each.preset or 0, NONE) for each in storages],
        banks=banks,
    )
    check_problem(problem, "the ExecuTorch program")
    return problem


def _default_plan(
    problem: Problem, storages: Sequence[Storage], default: Any, margins: _Margins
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
