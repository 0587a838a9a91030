"""The model as it was given, with what the options ask of its tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

from memplan.core.options import Options
from memplan.core.rules import PAIR_KINDS
from memplan.graph import Graph
from memplan.tflite.arena.runtime import TfliteMicro
from memplan.tflite.file.records import ARENA_ALIGNMENT, OperatorRecord, TensorRecord


class Original:
    """`graph` is the model's with the `options` applied. Tensors are known by their number."""

    def __init__(self, graph: Graph, options: Options) -> None:
        assert isinstance(graph.runtime, TfliteMicro)
        self.model, flat = graph.runtime.model, graph.runtime.flat
        self.graph, self.options, self.file, self.target = graph, options, flat.file, flat.target
        self.planned = {index: graph.tensors[id] for index, id in flat.planned.items()}
        main = self.file.subgraphs[0]
        own = {index: each for index, each in self.planned.items() if index in main.tensors}
        self.retained = {index for index, each in own.items() if each.retain}
        ruled = {id for each in own.values() for kind in PAIR_KINDS for id in getattr(each, kind)}
        self.pinned = {  # A rule on where these lie needs them whole.
            index
            for index, each in own.items()
            if each.fixed_offset is not None or each.states_rules or each.id in ruled
        }
        whole = {*main.inputs, *self.retained, *self.pinned}
        inner = (each.alignment for index, each in own.items() if index not in whole)
        # Bands of different tensors share bytes, so they all have one alignment.
        self.band_alignment = math.lcm(ARENA_ALIGNMENT, options.alignment or 1, *inner)
        self._room_in_earlier_banks = sum(bank.capacity or 0 for bank in graph.banks[:-1])

    def in_last_bank(self, peak: int) -> int:
        """Estimate the bytes of a head that the earlier banks leave to the last.

        A tensor lies in one bank with all its bands, so once one spills, much room goes unused.
        """
        room = self._room_in_earlier_banks
        return 0 if peak <= room else peak - room // 2

    def may_copy(self, operator: OperatorRecord) -> bool:
        """Whether its needs follow from its shapes. What a user gives holds for the whole."""
        ports = (self.planned.get(index) for index in operator.inputs + operator.outputs)
        return (
            operator.id not in self.options.scratch
            and not any(tensor and tensor.id in self.options.size for tensor in ports)
            and self.target.needs(operator, self.file.tensors) is not None
        )

    def is_faulty(self, operator: OperatorRecord, tensors: Sequence[TensorRecord]) -> bool:
        """Whether the kernel of any build is known to refuse these shapes, or to get them wrong."""
        if operator.id in self.options.scratch:
            return False
        needs = self.target.needs(operator, tensors)
        return bool(needs and needs.faults)
