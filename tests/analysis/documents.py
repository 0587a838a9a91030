"""Problems as JSON documents: written out, made at random, and judged byte by byte."""

from dataclasses import replace

import numpy as np

import memplan
from memplan.core.problem import Recording
from memplan.core.solvers.heuristics import HEURISTICS
from memplan.graph.planning.baseline import as_buffers
from memplan.graph.planning.prepared import Prepared


def buffer(id, size, first, last, **more):
    return {"id": id, "bytes": size, "first": first, "last": last, **more}


def problem(*buffers, **capacities):
    banks = [{"id": id, "capacity": capacity} for id, capacity in capacities.items()]
    return {"buffers": list(buffers), "banks": banks or None}


def crowd(count=7000):
    """So many buffers are live together that first fit takes quadratic time."""
    lower, length, size = np.random.default_rng(0).integers(1, count, (3, count))
    return memplan.Problem.from_arrays(lower, lower + 1 + length // 2, 1 + size % 999)


def recorded():
    """A program's allocations, of which 90 bytes are live at once, in 200 that it reserved."""
    loaded = memplan.Problem.from_arrays([0, 0, 1, 2], [3, 2, 2, 3], [40, 30, 20, 5])
    lines = {"1": "net.py:7 in forward", "2": "net.py:7 in forward", "3": "net.py:9 in loss"}
    return replace(loaded, recording=Recording("pytorch", 200, lines))


def random_document(chance, count, *, capacities=(None, 6, 9, 14)):
    banks = [
        {
            "id": f"m{index}",
            "capacity": chance.choice(capacities),
            "alignment": chance.choice([1, 1, 1, 2]),
            "weight": chance.randint(1, 2),
        }
        for index in range(chance.choice([1, 1, 2]))
    ]
    return {"banks": banks, "buffers": [_random(chance, f"b{n}", banks) for n in range(count)]}


def _random(chance, id, banks):
    first, size = chance.randint(0, 4), chance.choice([0, 1, 1, 2, 2, 3, 3, 4])
    made = buffer(id, size, first, first + chance.randint(0, 3))
    made["alignment"] = chance.choice([1, 1, 1, 2, 3, 4])
    bank = chance.choice(banks)
    if chance.random() < 0.2:
        made["banks"] = [bank["id"]]
    offset = made["alignment"] * bank["alignment"] * chance.randint(0, 2)
    if chance.random() < 0.15 and offset + size <= (bank["capacity"] or 99):
        made |= {"fixed_bank": bank["id"], "fixed_offset": offset}
    if size and chance.random() < 0.2:
        made["pieces"] = [
            {"first": step, "last": step, "offset": start, "bytes": chance.randint(1, size - start)}
            for step in chance.choices(range(first, made["last"] + 1), k=2)
            for start in [chance.randrange(size)]
        ]
    return made


def cells(each, offset):
    """The (step, byte) pairs that a buffer takes at this offset."""
    return {
        (step, offset + piece.get("offset", 0) + byte)
        for piece in each.get("pieces", [each])
        for step in range(piece["first"], piece["last"] + 1)
        for byte in range(piece["bytes"])
    }


def places(each, banks, reach):
    """Every (bank, offset) below `reach` that a buffer may take if it is alone."""
    return [
        (bank["id"], offset)
        for bank in banks
        if bank["id"] in each.get("banks", [bank["id"]])
        and each.get("fixed_bank", bank["id"]) == bank["id"]
        for offset in range(0, reach, each.get("alignment", 1))
        if offset % bank.get("alignment", 1) == 0
        and each.get("fixed_offset", offset) == offset
        and (bank.get("capacity") is None or offset + each["bytes"] <= bank["capacity"])
    ]


def is_valid(document, plan):
    taken = set()
    for each in document["buffers"]:
        bank, offset = plan[each["id"]].bank, plan[each["id"]].offset
        own = {(bank, cell) for cell in cells(each, offset)}
        if own & taken or (bank, offset) not in places(each, document["banks"], offset + 1):
            return False
        taken |= own
    return True


def has_plan(document):
    buffers = document["buffers"]
    reach = 20 + sum(each["bytes"] + 8 for each in buffers)
    choices = [
        [
            {(bank, cell) for cell in cells(each, offset)}
            for bank, offset in places(each, document["banks"], reach)
        ]
        for each in buffers
    ]
    choices.sort(key=len)

    def extend(done, taken):
        return done == len(choices) or any(
            extend(done + 1, taken | own) for own in choices[done] if not own & taken
        )

    return extend(0, set())


def heuristic_plan(source, options, method):
    prepared = as_buffers(Prepared(source, options))
    placed = HEURISTICS[method](prepared.problem)
    return None if placed is None else prepared.plan(*placed)
