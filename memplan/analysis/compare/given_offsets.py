"""The plan that an input holds when every one of its buffers has an offset."""

from __future__ import annotations

import numpy as np

from memplan.analysis.explain.edits import Source
from memplan.core.options import Options
from memplan.core.plan import Plan
from memplan.core.problem import ARENA, NONE, with_banks
from memplan.graph import Graph


def given_plan(source: Source, options: Options) -> Plan | None:
    """Return the plan, unverified. A buffer that names no bank goes in the first it may use."""
    banks = with_banks(source.banks, options.bank) if source.banks[0] is ARENA else source.banks
    names = tuple(bank.id for bank in banks)
    if isinstance(source, Graph):
        tensors = [each for each in source.tensors.values() if options.weights or not each.constant]
        ids = [tensor.id for tensor in tensors]
        offsets = [NONE if each.fixed_offset is None else each.fixed_offset for each in tensors]
        offset = np.array(offsets, dtype=np.int64)
        homes = [tensor.fixed_bank or (tensor.banks or names)[0] for tensor in tensors]
        names = tuple(dict.fromkeys([*names, *homes]))
        bank = np.array([names.index(home) for home in homes], dtype=np.int64)
    else:
        ids, bank, offset = list(source.ids), source.first_bank, source.fixed_offset
    if not ids or (offset == NONE).any():
        return None
    unstated = np.full(len(ids), NONE, dtype=np.int64)
    return Plan(ids, names, bank, offset, unstated, unstated, unstated)
