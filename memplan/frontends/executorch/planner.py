"""A memory planning algorithm for ExecuTorch's `MemoryPlanningPass`."""

from __future__ import annotations

import inspect
import logging
import traceback
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from memplan.core.errors import MemplanError
from memplan.core.options import ObjectiveKind, Options, parse_options
from memplan.core.plan import Plan
from memplan.core.problem import NONE, Bank, Problem, check_problem, make_problem, traffic_of
from memplan.core.result import Result
from memplan.core.solve import solve_buffers
from memplan.core.verifier import check_plan
from memplan.frontends.executorch.specs import (
    Spec,
    SpecGroup,
    accesses_of,
    check_mem_id,
    groups_of,
    is_later_pool,
    memory_planning,
    names_of,
)
from memplan.frontends.executorch.subgraphs import Inlined, has_subgraphs

_log = logging.getLogger(__name__)

_DEFAULT_BANK = 1


def planner(
    banks: Mapping[int, int | str | None] | None = None,
    *,
    objective: ObjectiveKind = "spill",
    work_limit: int = 10_000,
    seed: int = 0,
    workers: int = 1,
) -> Algorithm:
    """Make an algorithm for ExecuTorch's `MemoryPlanningPass`.

    Args:
        banks: Each `mem_id` that a tensor may take, best first, with its capacity: bytes, a text
            such as "64KiB", or `None` for no limit. The default is `{1: None}`.
        objective: What to minimise over several banks, as in `memplan.solve`.
        work_limit: How long to search on each method. A unit takes about a millisecond, but it is
            counted and not timed, so the same program always gets the same plan.
        seed: The seed of the search.
        workers: The number of threads.

    Returns:
        The algorithm. After the export, its `problem` and `result` are what `memplan.explain`,
        `memplan.diff` and `memplan.export` take.

    Raises:
        MemplanError: An argument is bad, or ExecuTorch is not installed. If no plan fits, it is
            the export that raises this error, with the code `Capacity`.
    """
    if banks is None:
        banks = {_DEFAULT_BANK: None}
    if not isinstance(banks, Mapping) or not banks:
        raise MemplanError("BankCount", 'banks must map a mem_id to a size, as in {1: "64KiB"}')
    for mem_id in banks:
        check_mem_id(mem_id)
    bounded = {str(mem_id): size for mem_id, size in banks.items() if size is not None}
    sizes = parse_options(bank=bounded).bank
    options = parse_options(objective=objective, work_limit=work_limit, seed=seed, workers=workers)
    memory_planning()
    return Algorithm({mem_id: sizes.get(str(mem_id)) for mem_id in banks}, options)


class _AlgorithmResult(list[int]):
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
    """Holds the bytes that a bank keeps free: at its start if asked to, at its end as padding."""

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
        self._subgraphs: WeakKeyDictionary[Any, list[SpecGroup]] = WeakKeyDictionary()
        self._padding = 0  # the most that a subgraph of the next method asks for
        self.solves: list[Solve] = []  # of each method and device, in the order planned
        self.problem: Problem | None = None  # the tensors in `banks` of the latest method
        self.result: Result | None = None

    def __call__(
        self,
        alignment: int,
        specs: Iterable[Spec],
        graph_module: Any,
        graph_signature: Any,
        extra_padding: int = 0,
    ) -> _AlgorithmResult:
        runtime, specs = memory_planning(), list(specs)
        for spec in specs:
            spec.realign(alignment)
        names = names_of(graph_module)
        groups = groups_of(specs, names, alignment)
        default = runtime.greedy(alignment, specs, graph_module, graph_signature, extra_padding)
        reserved = getattr(graph_module, "input_mem_buffer_sizes", None) or []
        frames = [frame for frame, _ in traceback.walk_stack(inspect.currentframe())]
        caller = frames[1].f_locals
        # Only the stack tells a subgraph from a method. Its method comes later, and plans it too.
        if any(frame.f_code.co_name == "_handle_submodule" for frame in frames):
            self._subgraphs.setdefault(graph_module, []).extend(groups)
            self._padding = max(self._padding, extra_padding)
            return _applied(default.bufsizes, default.spec_dict, specs, len(default.bufsizes))

        start = default
        if reserved and has_subgraphs(graph_module):
            inlined = Inlined(graph_module, groups, self._subgraphs)
            _check_no_rival(inlined, caller)
            groups, reserved, start = inlined.groups, [], None
        margins = _Margins(reserved, max(extra_padding, self._padding), alignment)
        self._padding = 0
        capacities = self._capacities
        if is_later_pool(specs, names):
            capacities = {_DEFAULT_BANK: None}
        bufsizes, places = self._place(
            groups, accesses_of(graph_module), capacities, margins, start
        )

        _log.info("banks of %s bytes; the default needs %s", bufsizes[1:], default.bufsizes[1:])
        # A suite applies the plan that it picks, and its other algorithms build on the subgraphs'.
        applied = specs if "mem_algo_results" in caller else places
        allocation = _applied(bufsizes, places, applied, len(default.bufsizes))
        _check_same_banks(allocation, caller)
        return allocation

    def _place(
        self,
        groups: Sequence[SpecGroup],
        accesses: Mapping[Spec, int],
        capacities: dict[int, int | None],
        margins: _Margins,
        start: Any,
    ) -> tuple[list[int], dict[Spec, Any]]:
        """Return the banks' sizes and each spec's place. `start` is ExecuTorch's plan, if any."""
        mem_ids = [*capacities, *filter(None, (each.preset for each in groups))]
        bufsizes = [*margins.reserved, *[0] * (max(mem_ids) + 1 - len(margins.reserved))]
        places = {}
        for banks, members in _split(groups, capacities):
            problem = _problem(members, accesses, [margins.bank(*each) for each in banks.items()])
            hint = start and _default_plan(problem, members, start, margins)
            plan = self._solve(problem, hint, banks)
            for group, placement in zip(members, plan.values(), strict=True):
                mem_id = int(placement.bank)
                at = margins.start(mem_id) + placement.offset if group.size else 0
                if group.size:
                    bufsizes[mem_id] = max(bufsizes[mem_id], at + group.size + margins.padding)
                for spec, offset in group.offsets.items():
                    places[spec] = memory_planning().SpecAllocResult(mem_id, 0, at + offset)
        return bufsizes, places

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


def _applied(
    bufsizes: list[int], places: dict[Spec, Any], specs: Iterable[Spec], usual: int
) -> _AlgorithmResult:
    """Write these specs' places into them, and return the answer for ExecuTorch."""
    for spec in specs:
        place = places[spec]
        spec.mem_id, spec.mem_obj_id = place.mem_id, place.mem_obj_id
        spec.mem_offset = place.mem_offset
    return _AlgorithmResult(bufsizes, places, usual)


def _check_no_rival(inlined: Inlined, caller: Mapping[str, Any]) -> None:
    """Refuse a suite that could pick a smaller plan in which a result is overwritten."""
    if inlined.defeats_default and len(getattr(caller.get("self"), "algo_list", ())) > 1:
        raise MemplanError(
            "Unsupported",
            "the suite's other algorithms would overwrite the result of a torch.cond in this"
            " program; give planner() alone",
        )


def _check_same_banks(allocation: _AlgorithmResult, caller: Mapping[str, Any]) -> None:
    """Explain what a calling suite would only assert: its algorithms must use the same banks."""
    earlier = caller.get("mem_algo_results", {}).values()
    if any(len(each.bufsizes) != len(allocation.bufsizes) for each in earlier):
        raise MemplanError(
            "BankCount",
            "this program needs banks that the suite's other algorithms do not use;"
            " give planner() alone, as it starts from the default plan anyway",
        )


def _split(
    groups: Sequence[SpecGroup], capacities: dict[int, int | None]
) -> list[tuple[dict[int, int | None], list[SpecGroup]]]:
    """Split the tensors into problems: one for the listed banks, one for each other preset bank."""
    members: dict[int | None, list[SpecGroup]] = {}
    for group in groups:
        preset = group.preset
        members.setdefault(None if preset in capacities else preset, []).append(group)
    return [(capacities if key is None else {key: None}, each) for key, each in members.items()]


def _problem(
    groups: Sequence[SpecGroup], accesses: Mapping[Spec, int], banks: Sequence[Bank]
) -> Problem:
    index = {int(bank.id): position for position, bank in enumerate(banks)}
    sizes = [each.size for each in groups]
    counts = [sum(accesses[spec] for spec in each.offsets) or 1 for each in groups]
    problem = make_problem(
        ids=[each.name for each in groups],
        lower=[each.first for each in groups],
        upper=[each.last + 1 for each in groups],
        size=sizes,
        traffic=traffic_of(sizes, counts),
        fixed_bank=[index.get(each.preset or 0, NONE) for each in groups],
        banks=banks,
    )
    check_problem(problem, "the ExecuTorch program")
    return problem


def _default_plan(
    problem: Problem, groups: Sequence[SpecGroup], default: Any, margins: _Margins
) -> Plan | None:
    """Return ExecuTorch's own plan if it fits the banks. The search starts from it."""
    index = {int(bank.id): position for position, bank in enumerate(problem.banks)}
    places = [default.spec_dict[each.owner] for each in groups]
    if any(place.mem_id not in index for place in places):
        return None
    plan = Plan.of(
        problem,
        np.array([index[place.mem_id] for place in places], np.int64),
        np.array([place.mem_offset - margins.start(place.mem_id) for place in places], np.int64),
    )
    return plan if check_plan(problem, plan) else None
