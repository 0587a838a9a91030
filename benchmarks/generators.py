"""Seeded problems to tune on: tight packings with a known optimum, banks, training traces."""

import math
import random

import numpy as np

TIGHT_OPTIMUM = 1024
LONG_OPTIMUM = 4096
SCRATCHPAD_TRAFFIC = 2048
BANK_HEIGHTS = (1024, 2048, 4096)


def tiling(rng, height, steps, mean_length, layers, together=0.0):
    """(lower, upper, offset, size) tiles that fill the rectangle: each freed gap is cut anew.

    A share `together` of them end with the tile under them, so that more gaps merge.
    """
    tiles, live = [], []
    for now in range(steps):
        live = sorted((tile for tile in live if tile[1] > now), key=lambda tile: tile[2])
        lows = [0, *(offset + size for _, _, offset, size in live)]
        highs = [*(offset for _, _, offset, _ in live), height]
        ends = [now, *(upper for _, upper, _, _ in live)]
        for low, high, end in zip(lows, highs, ends, strict=True):
            while low < high:
                size = min(high - low, 1 + int(rng.expovariate(layers / height)))
                length = 1 + int(rng.expovariate(1 / mean_length) * rng.choice((0.1, 0.6, 2.3)))
                if not together or end == now or rng.random() >= together:
                    end = min(steps, now + length)
                tiles.append((now, end, low, size))
                live.append(tiles[-1])
                low += size
    return tiles


def _thinned(rng, tiles, full_step, dropped):
    """Drops tiles at random, but none at `full_step`, which keeps the optimum known."""
    return [tile for tile in tiles if tile[0] <= full_step < tile[1] or rng.random() >= dropped]


def tight(seed, buffers=(100, 400)):
    """(lower, upper, size) rows whose least peak is TIGHT_OPTIMUM."""
    rng = random.Random(seed)
    while True:
        steps = rng.choice((150, 150, 250))
        tiles = tiling(rng, TIGHT_OPTIMUM, steps, rng.uniform(6, 12), rng.uniform(2, 7))
        tiles = _thinned(rng, tiles, rng.randrange(steps), rng.uniform(0.1, 0.2))
        if buffers[0] <= len(tiles) <= buffers[1]:
            rng.shuffle(tiles)
            return [(lower, upper, size) for lower, upper, _, size in tiles]


def long_tight(seed, steps):
    """(lower, upper, size) rows, about 1.4 for each step, whose least peak is LONG_OPTIMUM."""
    rng = random.Random(seed)
    tiles = tiling(rng, LONG_OPTIMUM, steps, 6.5, 3, 0.18)
    tiles = _thinned(rng, tiles, rng.randrange(steps), 0.08)
    rng.shuffle(tiles)
    return [(lower, upper, size) for lower, upper, _, size in tiles]


def chain(seed, count):
    """(lower, upper, size) rows: each buffer is made from the one before, and a few live longer."""
    rng = random.Random(seed)
    lengths = rng.choices((2, 3, 4), (8, 1, 1), k=count)
    return [(step, step + length, rng.randint(1, 1024)) for step, length in enumerate(lengths)]


def aligned(seed, count):
    """A problem with mixed alignments and no known optimum, with 15 to 45 buffers live at once."""
    rng = random.Random(seed)
    buffers = []
    for row in range(count):
        first = rng.randrange(count // 3)
        buffer = {"id": f"b{row}", "bytes": rng.randint(1, 1024), "first": first}
        buffer["last"] = first + int(rng.expovariate(1 / 10))
        buffers.append({**buffer, "alignment": rng.choice((1, 4, 16, 64, 128))})
    return {"schema": 1, "buffers": buffers}


def few_in_banks(seed, count=24):
    """A small problem in four banks of rising weight, of which the last is unbounded."""
    banks = [{"id": f"m{n}", "capacity": 1500, "weight": 1 + n} for n in range(3)]
    return {**aligned(seed, count), "banks": [*banks, {"id": "m3", "weight": 5}]}


def interlocking(seed, count=14):
    """A small problem whose buffers each take three windows of their bytes, at different times."""
    rng, problem = random.Random(seed), aligned(seed, count)
    for buffer in problem["buffers"]:
        buffer["alignment"], buffer["pieces"] = 1, []
        for _ in range(3):
            first, last = sorted(rng.randint(buffer["first"], buffer["last"]) for _ in range(2))
            low, high = sorted(rng.sample(range(buffer["bytes"] + 1), 2))
            piece = {"first": first, "last": last, "offset": low, "bytes": high - low}
            buffer["pieces"].append(piece)
    return problem


def scratchpad(seed, steps=80):
    """A problem with a small fast bank, which can take SCRATCHPAD_TRAFFIC for each step, no more.

    One tiling fills it at the highest rate of accesses. Half of the other buffers have that rate.
    """
    rng = random.Random(seed)
    tiles = [(*tile, 2) for tile in tiling(rng, 1024, steps, 6, 3.5, 0.18)]
    decoys = _thinned(rng, tiling(rng, 2048, steps, 6, 6, 0.18), rng.randrange(steps), 0.08)
    tiles += [(*tile, rng.choice((1, 2))) for tile in decoys]
    rng.shuffle(tiles)
    return {
        "schema": 1,
        "banks": [{"id": "fast", "capacity": 1024}, {"id": "slow", "capacity": 102400, "cost": 10}],
        "buffers": [
            {"id": f"b{row}", "bytes": size, "first": lower, "last": upper - 1}
            | {"accesses": rate * (upper - lower)}
            for row, (lower, upper, _, size, rate) in enumerate(tiles)
        ],
    }


def banked(seed, steps=80, layers=2.2, together=0.0):
    """A problem in three banks with 5% of room, whose least total is sum(BANK_HEIGHTS)."""
    rng = random.Random(seed)
    full_step = rng.randrange(steps)
    buffers = []
    for bank, height in enumerate(BANK_HEIGHTS):
        tiles = _thinned(rng, tiling(rng, height, steps, 6, layers, together), full_step, 0.25)
        for lower, upper, offset, size in tiles:
            alignment = math.gcd(offset, rng.choice((1, 4, 16, 64)))
            buffer = {"bytes": size, "first": lower, "last": upper - 1}
            buffer["alignment"] = max(each for each in (1, 4, 16, 64) if each <= alignment)
            if rng.random() < 0.27:
                buffer["banks"] = [f"bank{bank}"]
            if rng.random() < 0.04:
                buffer.update(fixed_bank=f"bank{bank}", fixed_offset=offset)
            buffers.append(buffer)
    rng.shuffle(buffers)
    return {
        "schema": 1,
        "banks": [
            {"id": f"bank{bank}", "capacity": int(height * 1.05)}
            for bank, height in enumerate(BANK_HEIGHTS)
        ],
        "buffers": [{"id": f"b{row}", **buffer} for row, buffer in enumerate(buffers)],
    }


def ruled(seed, steps=80, rules=100):
    """A problem in three banks with 10% of room, and rules that a known packing keeps.

    Its least total is sum(BANK_HEIGHTS). Most rules are between buffers that are near in time.
    """
    rng = random.Random(seed)
    full_step = rng.randrange(steps)
    tiles = [
        (*tile, bank)
        for bank, height in enumerate(BANK_HEIGHTS)
        for tile in _thinned(rng, tiling(rng, height, steps, 6, 4, 0.18), full_step, 0.25)
    ]
    rng.shuffle(tiles)
    lower, upper, offset, size, bank = np.array(tiles).T
    buffers = [
        {"id": f"b{row}", "bytes": tile[3], "first": tile[0], "last": tile[1] - 1}
        for row, tile in enumerate(tiles)
    ]
    gap = np.maximum(lower[:, None] - upper, lower - upper[:, None])
    above = offset[:, None] >= offset + size
    together, others = bank[:, None] == bank, ~np.eye(len(tiles), dtype=bool)
    kept = {
        "same_bank": (0.1, together & (gap < 0)),
        "other_bank": (0.2, ~together & (gap < 0)),
        "same_offset": (0.1, together & (offset[:, None] == offset)),
        "apart": (0.3, together & (above | above.T) & (gap >= 0) & (gap < 4)),
    }
    for kind, (share, pairs) in kept.items():
        for one, other in rng.sample(np.argwhere(pairs & others).tolist(), int(share * rules)):
            buffers[one].setdefault(kind, []).append(f"b{other}")
    in_one_page = (offset // 512 == (offset + size - 1) // 512) & (size >= 64)
    for row in rng.sample(np.flatnonzero(in_one_page).tolist(), int(0.3 * rules)):
        buffers[row]["boundary"] = 512
    banks = [{"id": f"bank{n}", "capacity": int(1.1 * h)} for n, h in enumerate(BANK_HEIGHTS)]
    return {"schema": 1, "banks": banks, "buffers": buffers}


def training(seed, buffers):
    """(lower, upper, size) rows: nested saved activations among short temporaries."""
    rng = np.random.default_rng(seed)
    saved = buffers // 5
    steps = 2 * (buffers - saved) // 3
    forward = np.sort(rng.integers(0, steps // 2, saved))
    backward = np.maximum(steps - forward + rng.integers(-20, 21, saved), forward + 1)
    born = rng.integers(0, steps, buffers - saved)
    lower = np.concatenate([forward, born])
    upper = np.concatenate([backward, born + rng.geometric(0.2, len(born))])
    size = np.exp(rng.uniform(math.log(256), math.log(2**24), buffers)).astype(np.int64)
    return np.column_stack([lower, upper, size])[rng.permutation(buffers)].tolist()


def mirrored(rows, seed):
    """The same problem backwards in time, with its rows shuffled."""
    end = max(upper for _, upper, _ in rows)
    rows = [(end - upper, end - lower, size) for lower, upper, size in rows]
    random.Random(seed).shuffle(rows)
    return rows
