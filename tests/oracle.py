"""Random small problems over all the constraints, and their optima by trying every offset."""

import math
import random

from benchmarks.generators import tiling
from memplan.core.rules import Rule, Window


def random_problem(seed):
    """A problem document, small enough for `optimum`."""
    rng = random.Random(seed)
    count, steps = rng.choice((1, 1, 2, 2, 3)), rng.randint(2, 6)
    scale = rng.choice((1, 1, 1, 2))
    aligned, pinned, cut = (rng.choice((0, 0.3, 0.6)) for _ in range(3))
    banks = []
    for index in range(count):
        bank = {"id": f"m{index}", "weight": rng.choice((1, 1, 2, 3))}
        if rng.random() < (0.9 if index < count - 1 else 0.4):
            bank["capacity"] = scale * rng.randint(2, 16 // count)
        if rng.random() < aligned / 2:
            bank["alignment"] = rng.choice((2, 3, 4))
        banks.append(bank)
    buffers = []
    for index in range(rng.randint(2, 8 - count)):
        first = rng.randrange(steps)
        size = 0 if rng.random() < 0.03 else rng.randint(1, 4)
        buffer = {"id": f"b{index}", "bytes": scale * size}
        buffer.update(first=first, last=rng.randint(first, steps - 1))
        if buffers and rng.random() < 0.15:
            twin = rng.choice(buffers)
            buffers.append({**twin, "id": buffer["id"], "fixed_offset": None})
            continue
        if rng.random() < aligned:
            buffer["alignment"] = rng.choice((2, 2, 3, 4))
        allowed = rng.sample(banks, rng.randint(1, count)) if rng.random() < 0.4 else banks
        buffer["banks"] = [bank["id"] for bank in allowed]
        if rng.random() < pinned / 2:
            _pin(rng, buffer, rng.choice(allowed), scale)
        if size and rng.random() < cut:
            buffer["pieces"] = [_piece(rng, buffer, scale) for _ in range(rng.randint(0, 3))]
        buffers.append(buffer)
    for item in buffers:
        item["accesses"] = rng.choice((None, 0, 1, 2, 3, 7))
    for item in banks:
        item["cost"] = rng.choice((None, None, 0, 1, 2, 5))
    return {"schema": 1, "banks": banks, "buffers": buffers}


def _pin(rng, buffer, bank, scale):
    buffer["fixed_bank"] = bank["id"]
    offset = _alignment(buffer, bank) * scale * rng.randint(0, 3)
    if offset <= 8 and offset + buffer["bytes"] <= bank.get("capacity", math.inf):
        buffer["fixed_offset"] = offset


def _piece(rng, buffer, scale):
    first = rng.randint(buffer["first"], buffer["last"])
    offset = rng.randrange(buffer["bytes"] // scale)
    size = rng.randint(1, buffer["bytes"] // scale - offset)
    last = rng.randint(first, buffer["last"])
    return {"first": first, "last": last, "offset": scale * offset, "bytes": scale * size}


def _alignment(buffer, bank):
    return math.lcm(buffer.get("alignment", 1), bank.get("alignment", 1))


def crowded_problem(seed, count=7, *, plain=False):
    """A problem document whose better banks are too small, so that traffic has a choice to make."""
    rng = random.Random(seed)
    banks = [{"id": f"m{index}", "capacity": rng.randint(4, 7)} for index in range(1 + seed % 2)]
    banks.append({"id": "slow", "cost": rng.randint(3, 9)})
    buffers = []
    for index in range(count):
        first = rng.randrange(4)
        buffer = {"id": f"b{index}", "bytes": rng.randint(1, 4), "accesses": rng.randint(0, 6)}
        buffer.update(first=first, last=first + rng.randrange(3), banks=[b["id"] for b in banks])
        if not plain:
            buffer["alignment"] = rng.choice((1, 1, 2, 3))
            if rng.random() < 0.2:
                buffer["pieces"] = [_piece(rng, buffer, 1) for _ in range(2)]
        buffers.append(buffer)
    return {"schema": 1, "banks": banks, "buffers": buffers}


def padded_problem(seed):
    """A problem document with one bank and mixed alignments, small enough for `optimum`."""
    rng = random.Random(seed)
    bank = {"id": "m", "alignment": rng.choice((1, 1, 1, 2))}
    buffers = []
    for index in range(5):
        first = rng.randrange(2)
        buffer = {"id": f"b{index}", "bytes": rng.randint(1, 6), "banks": ["m"]}
        buffer.update(first=first, last=first + rng.randrange(3))
        buffer["alignment"] = rng.choice((1, 2, 3, 4, 8))
        if rng.random() < 0.1:
            _pin(rng, buffer, bank, 1)
        if rng.random() < 0.2:
            buffer["pieces"] = [_piece(rng, buffer, 1) for _ in range(2)]
        buffers.append(buffer)
    return {"schema": 1, "banks": [bank], "buffers": buffers}


def planted_problem(seed, steps=10):
    """A problem document that fits its capacities with little or no room, by construction."""
    rng = random.Random(seed)
    heights = [rng.randint(6, 24) for _ in range(rng.choice((1, 1, 1, 2, 3)))]
    aligned, pinned, cut, dropped = (rng.choice((0, 0, 0.1, 0.3)) for _ in range(4))
    buffers = []
    for bank, height in enumerate(heights):
        tiles = tiling(rng, height, steps, 2, 4 / len(heights))
        while tiles:
            own = [tiles.pop(rng.randrange(len(tiles)))]
            if tiles and rng.random() < cut:
                own.append(tiles.pop(rng.randrange(len(tiles))))
            base = min(offset for _, _, offset, _ in own)
            pieces = [
                {"first": lower, "last": upper - 1, "offset": offset - base, "bytes": size}
                for lower, upper, offset, size in own
            ]
            buffer = {
                "id": f"b{len(buffers)}",
                "bytes": max(piece["offset"] + piece["bytes"] for piece in pieces),
                "first": min(piece["first"] for piece in pieces),
                "last": max(piece["last"] for piece in pieces),
                "pieces": pieces,
                "banks": [f"m{bank}"] if rng.random() < 0.3 else None,
            }
            if rng.random() < 2 * aligned:
                buffer["alignment"] = math.gcd(base, 12)
            if rng.random() < pinned / 2:
                buffer.update(fixed_bank=f"m{bank}", fixed_offset=base)
            if rng.random() >= dropped:
                buffers.append(buffer)
    banks = [{"id": f"m{bank}", "capacity": height} for bank, height in enumerate(heights)]
    return {"schema": 1, "banks": banks, "buffers": buffers}


def ruled_problem(seed):
    """A problem document small enough for `optimum`, and rules. Some are on parts of buffers."""
    rng, document = random.Random(f"rules {seed}"), random_problem(seed)
    buffers = document["buffers"] = document["buffers"][:5]
    for bank in document["banks"]:
        bank["capacity"] = bank.get("capacity", 14) + 2
    if len(buffers) < 4:
        del document["banks"][-1]["capacity"]
    ids, sizes = [b["id"] for b in buffers], [b["bytes"] for b in buffers]
    bank_rules = 2 * (len(document["banks"]) > 1 or seed % 16 == 0)
    return document, random_rules(rng, ids, sizes, bank_rules, rng.randint(1, 4))


def random_rules(rng, ids, sizes, bank_rules, count):
    parts = rng.choice((0, 0, 0.5))

    def window(row):
        start, end = 0, sizes[row]
        if rng.random() < parts:
            start, end = sorted(rng.randint(0, end) for _ in range(2))
        return Window(row, start, end - start, ids[row])

    kinds = ["same_offset", "apart", "apart", "boundary", "boundary"]
    rules = []
    for kind in rng.choices(kinds + ["same_bank", "other_bank"] * bank_rules, k=count):
        one, other = map(
            window, (rng.choices if parts or len(ids) < 2 else rng.sample)(range(len(ids)), k=2)
        )
        boundary = max(1, one.size + rng.choice((0, 0, 1, 1, 2, 3)) - (rng.random() < 0.03))
        rules.append(
            Rule(kind, one, None, boundary) if kind == "boundary" else Rule(kind, one, other)
        )
    return tuple(rules)


def scaled(document, factor):
    """Every count of bytes times `factor`, which multiplies the optimum by it too."""
    keys = ("bytes", "offset", "fixed_offset", "capacity", "alignment")
    if isinstance(document, list):
        return [scaled(each, factor) for each in document]
    if not isinstance(document, dict):
        return document
    return {
        key: value * factor if key in keys and value is not None else scaled(value, factor)
        for key, value in document.items()
    }


def optimum(document, kind, rules=()):
    """The least value of the objective, or None if no plan exists."""
    banks = document["banks"]
    ruled = {window.id for rule in rules for window in rule.windows}
    buffers = sorted(
        document["buffers"],
        key=lambda b: (b.get("fixed_offset") is None, b["id"] not in ruled, -b["bytes"]),
    )
    depths, where = {buffer["id"]: index for index, buffer in enumerate(buffers)}, {}
    due = [[] for _ in buffers]  # each rule is checked once its last buffer has a place
    for rule in rules:
        due[max(depths[window.id] for window in rule.windows)].append(rule)
    horizon = 8 + sum(b["bytes"] + max(_alignment(b, bank) for bank in banks) for b in buffers)
    horizon += sum(4 * rule.boundary + 12 for rule in rules)
    shapes = [_cells(buffer, horizon) for buffer in buffers]
    places = [_places(buffer, banks, horizon) for buffer in buffers]
    taken, peaks, best = [0] * len(banks), [0] * len(banks), None

    costs = [place if b.get("cost") is None else b["cost"] for place, b in enumerate(banks, 1)]
    moved = [b["bytes"] * (1 if b.get("accesses") is None else b["accesses"]) for b in buffers]
    # What each buffer's traffic costs where it lies, or at least if it is yet to be placed.
    least = [
        min((costs[b] for b, _ in own), default=0) * m for own, m in zip(places, moved, strict=True)
    ]
    traffic = least.copy()

    def value():
        if kind == "traffic":
            return (sum(traffic),)
        if kind == "spill":
            return tuple(reversed(peaks))
        return (sum(bank.get("weight", 1) * p for bank, p in zip(banks, peaks, strict=True)),)

    def place(index):
        nonlocal best
        if index == len(buffers):
            best = value()
            return
        for bank, offsets in places[index]:
            cells, peak = taken[bank], peaks[bank]
            traffic[index] = costs[bank] * moved[index]
            for offset in offsets:
                if cells & shapes[index] << offset:
                    continue
                peaks[bank] = max(peak, offset + buffers[index]["bytes"])
                if best is not None and value() >= best:
                    break
                where[buffers[index]["id"]] = bank, offset
                if not all(keeps(rule, where) for rule in due[index]):
                    continue
                taken[bank] = cells | shapes[index] << offset
                place(index + 1)
                if kind == "traffic" and "capacity" not in banks[bank] and not rules:
                    break  # a bank without end leaves the others room, wherever this one lies
            taken[bank], peaks[bank] = cells, peak
        traffic[index] = least[index]

    # Buffers that can escape to an unbounded bank cannot cause a failure, so try without them.
    bounded = [
        buffer
        for buffer, own in zip(buffers, places, strict=True)
        if buffer.get("fixed_offset") is not None or all("capacity" in banks[b] for b, _ in own)
    ]
    if len(bounded) < len(buffers) and optimum({**document, "buffers": bounded}, kind) is None:
        return None
    place(0)
    return best


def keeps(rule, where):
    """Whether the rule holds. `where` has each buffer's bank and offset, by id."""
    banks = [where[window.id][0] for window in rule.windows]
    starts = [where[window.id][1] + window.start for window in rule.windows]
    taken = [set(range(at, at + w.size)) for at, w in zip(starts, rule.windows, strict=True)]
    if rule.kind == "boundary":
        return len({byte // rule.boundary for byte in taken[0]}) <= 1
    if banks[0] != banks[1]:
        return rule.kind in ("other_bank", "apart")
    kept = {"same_offset": starts[0] == starts[1], "apart": not taken[0] & taken[1]}
    return kept.get(rule.kind, rule.kind == "same_bank")


def _cells(buffer, horizon):
    """A bit for each byte at each step."""
    whole = [{**buffer, "offset": 0}]
    cells = 0
    for piece in buffer.get("pieces", whole):
        for step in range(piece["first"], piece["last"] + 1):
            cells |= (2 ** piece["bytes"] - 1) << step * horizon + piece["offset"]
    return cells


def _places(buffer, banks, horizon):
    places = []
    for index, bank in enumerate(banks):
        if bank["id"] in buffer["banks"] and buffer.get("fixed_bank", bank["id"]) == bank["id"]:
            last = min(bank.get("capacity", horizon), horizon) - buffer["bytes"]
            offsets = range(0, last + 1, _alignment(buffer, bank))
            pin = buffer.get("fixed_offset")
            places.append((index, offsets if pin is None else [pin]))
    return places
