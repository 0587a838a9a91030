"""The compiled module: sound problems with extreme numbers, and now and then a bad argument."""

import math

import _memplan_kernel as native
import numpy as np

import memplan
from tests.fuzz.damage import EDGES

REFUSALS = (ValueError, TypeError, OverflowError)
TIMES = (1, 1, 2**20, 2**56)
SCALES = (1, 1, 1, 16, 2**20 + 1, 2**46)
ALIGNMENTS = ([1], [1], [1, 2, 4], [1, 3, 8], [1, 64, 2**30], [1, 2**30 - 1, 2**30])


def random_problem(rng):
    """A valid problem in the JSON format."""
    scale, tick, alignments = rng.choice(SCALES), rng.choice(TIMES), rng.choice(ALIGNMENTS)
    steps, pins, pieces = rng.choice([2, 8, 30]), rng.choice([0, 0, 0.1]), rng.choice([0, 0, 0.4])
    banks = [
        {
            "id": f"m{number}",
            "alignment": rng.choice([1, 1, *alignments]),
            "weight": rng.choice([1, 2, 7]),
            "cost": rng.choice([None, None, 0, 5, 2**30]),
            "capacity": rng.choice([None, 2**50, min(2**50, scale * rng.randint(1, 200))]),
        }
        for number in range(rng.choice([1, 1, 1, 2, 2, 3, 5, 64]))
    ]
    buffers = []
    for number in range(rng.choice([0, 1, 3, 6, 12, 25, 60])):
        first, last = sorted(rng.choices(range(steps), k=2))
        size = max(0, scale * rng.randint(0, 15) - rng.choice([0, 0, 0, 1]))
        buffer = {"id": str(number), "bytes": size, "first": first * tick, "last": last * tick}
        buffer["alignment"] = rng.choice(alignments)
        if rng.random() < pins:
            bank = rng.choice(banks)
            step = math.lcm(buffer["alignment"], bank["alignment"])
            offset = rng.randint(0, min(2**50, scale * 30) // step) * step
            buffer |= {"fixed_bank": bank["id"], "fixed_offset": offset}
        elif rng.random() < 0.3:
            buffer["banks"] = [bank["id"] for bank in rng.sample(banks, rng.randint(1, len(banks)))]
        if size and rng.random() < pieces:
            buffer["pieces"] = [_piece(rng, first, last, tick, size) for _ in range(3)]
        buffer["accesses"] = rng.choice([None, 0, 3, 2**50])
        buffers.append(buffer)
    for _ in range(rng.choice([0, 0, 1, 5]) if buffers else 0):
        one, other = rng.choices(buffers, k=2)
        kind = rng.choice(["same_bank", "other_bank", "same_offset", "apart", "apart", "boundary"])
        period = min(2**50, one["bytes"] + rng.choice([1, 64, scale, 2**50]))
        one[kind] = period if kind == "boundary" else [other["id"]]
    return {"banks": banks, "buffers": buffers}


def _piece(rng, first, last, tick, size):
    first, last = sorted(rng.choices(range(first, last + 1), k=2))
    low, high = sorted(rng.sample(range(size + 1), 2))
    return {"first": first * tick, "last": last * tick, "offset": low, "bytes": high - low}


def engines(rng, folder):
    """The planner raises if the verifier rejects a plan, or a proof contradicts one."""
    result = memplan.solve(
        random_problem(rng),
        solver=rng.choice(["auto", "search", "search", "cpsat"]),
        objective=rng.choice(["spill", "total", "traffic"]),
        fit=rng.random() < 0.2,
        seed=rng.getrandbits(63),
        workers=rng.choice([1, 2]),
        work_limit=rng.choice([0, 2, 20]),
        time_limit=2,
    )
    assert result.peak is None or result.lower_bound <= result.peak


def kernel(rng, folder):
    Session(rng).run()


class Session:
    """Calls everything in the module, in any order, on one problem."""

    def __init__(self, rng):
        self.rng = rng
        self.problem = memplan.load(random_problem(rng))
        self.spoiling = rng.choice([0, 0.01, 0.05])
        self.used = set()  # the names that have answered

    def run(self):
        problem, rng = self.problem, self.rng
        pieces = vars(problem.rectangles).values()
        self.call(native, "disjoint", *pieces)
        columns = problem.size, problem.alignment, problem.fixed_offset, problem.usable
        alignments = [bank.alignment for bank in problem.banks]
        self.instance = self.call(
            native, "Instance", *columns, *pieces, alignments, self.rule_table()
        )
        if self.instance is None:
            return
        self.read(self.instance, "keeps_handovers")
        self.instance.keeps_handovers = self.coin()
        # Well formed, though every buffer that is not pinned overlaps the others.
        self.plan = (
            np.array([int(mask).bit_length() - 1 for mask in problem.usable], dtype=np.int64),
            problem.fixed_offset.clip(0),
        )
        uses = ["facts", "first_fit", "sweep", "refute", "fitting", "skyline", "repair"]
        uses += ["ejection", "stitching", "traffic", "slide"]
        for use in rng.choices(uses, k=6):
            getattr(self, use)()

    def facts(self):
        for name in ("unit", "horizon"):
            assert self.read(self.instance, name) >= 0
        for name in ("largest_component", "suits_ejection", "suits_stitching", "suits_bank_search"):
            self.call(self.instance, name)
        self.call(self.instance, "make_potentials", self.effort())
        self.call(self.instance, "colliding_pins")
        self.call(self.instance, "live_bound", self.rng.getrandbits(len(self.problem.banks)))

    def first_fit(self):
        order = np.array(self.rng.sample(range(len(self.problem)), len(self.problem)), np.int64)
        hints = self.rng.choice([self.plan, (order[:0], order[:0])])
        arguments = self.capacities(), order, self.coin(), False, *hints, self.effort()
        self.keep(self.call(self.instance, "first_fit", *arguments))

    def sweep(self):
        self.keep(self.call(self.instance, "sweep", self.capacities(), self.seed(), self.effort()))

    def slide(self):
        self.call(self.instance, "highest_offsets", *self.plan, self.capacities(), self.effort())
        self.keep(self.call(self.instance, "sink", *self.plan, self.effort()))

    def rule_table(self):
        rng, size, rows = self.rng, self.problem.size.tolist(), []
        for _ in range(rng.choice([0, 0, 1, 5]) if len(size) > 1 else 0):
            kind, (one, other) = rng.randrange(4), rng.sample(range(len(size)), 2)
            last = (other, 0, size[other]) if kind < 3 else (size[one] + rng.choice(SCALES), 0, 0)
            start = rng.choice([0, 0, size[one] // 2])
            rows.append((kind, one, start, size[one] - start, *last))
        return np.array(rows, np.int64).reshape(-1, 7)

    def refute(self):
        arguments = self.capacities(), *self.plan, self.rng.randint(0, 40), self.seed()
        self.call(self.instance, "refute_near_overflow", *arguments, self.pruning(), self.effort())

    def fitting(self):
        settings = self.seed(), self.rng.choice([0.0, 0.5, 1.0]), self.pruning(), self.coin()
        start = self.instance, self.capacities(), *self.plan
        if fitting := self.call(native, "Fitting", *start, *settings):
            for _ in range(self.rng.randrange(4)):
                self.call(fitting, "run", self.effort())
                self.read(fitting, "exhausted")
            self.keep(self.call(fitting, "plan"))

    def skyline(self):
        if skyline := self.call(native, "Skyline", self.instance, self.seed(), self.effort()):
            for name in self.rng.choices(["run", "run", "reweigh", "forget"], k=5):
                if name == "run":
                    power = self.rng.choice([-4.0, 0.0, 0.3, 4.0])
                    self.keep(self.call(skyline, name, self.capacities(), power, self.effort()))
                else:
                    self.call(
                        skyline, name, *[self.rng.choice([0.0, 0.3, 100.0])] * (name == "reweigh")
                    )

    def repair(self):
        if repair := self.call(native, "Repair", self.instance, self.seed()):
            for _ in range(2):
                self.keep(self.call(repair, "run", self.capacities(), *self.plan, self.effort()))

    def ejection(self, prices=None):
        self.first_fit()
        start = self.instance, self.capacities(), *self.plan, self.seed()
        if ejection := self.call(native, "Ejection", *start, prices, self.effort()):
            for _ in range(2):
                temperature = self.rng.choice([0.0, 0.1, 1e6])
                self.keep(self.call(ejection, "run", temperature, self.effort()))

    def stitching(self):
        self.first_fit()
        start = self.instance, self.capacities(), *self.plan, self.seed()
        if stitching := self.call(native, "Stitching", *start, self.effort()):
            self.call(stitching, "run", self.effort())
            self.keep(self.call(stitching, "plan", self.effort()))

    def traffic(self):
        rng = self.rng
        costs = sorted(rng.choice([0, 1, 9, 2**30]) for _ in self.problem.banks)
        most = self.read(native, "MOST_COST") // max(1, costs[-1]) // max(1, len(self.problem))
        weights = np.array([rng.choice([0, 1, most]) for _ in self.problem.ids], np.int64)
        prices = self.call(native, "BankPrices", self.instance, self.capacities(), weights, costs)
        if prices is None:
            return
        self.call(prices, "improve", rng.choice([0, 100, 2**58]), self.effort())
        self.call(prices, "bound")
        self.ejection(prices)
        if search := self.call(native, "BankSearch", prices, self.read(native, "ALL_BANK_PRUNING")):
            for _ in range(3):
                self.call(search, "next", 2**58, self.effort())
                self.call(search, "banks")
                self.call(search, "bound")

    def keep(self, plan):
        self.plan = plan or self.plan

    def coin(self):
        return self.rng.random() < 0.5

    def seed(self):
        return self.rng.getrandbits(64)

    def pruning(self):
        return self.rng.choice([native.ALL_PRUNING, self.rng.getrandbits(32)])

    def capacities(self):
        bound = self.instance.live_bound(2 ** len(self.problem.banks) - 1)
        near = bound // self.rng.choice([1, len(self.problem.banks)])
        choices = [0, 2**62, near, near, near + 1, near + near // 8, near * 2]
        return [self.rng.choice(choices) for _ in self.problem.banks]

    def effort(self):
        """Its arguments are not spoilt, as they bound the time of the case."""
        seconds = self.rng.choice([*[math.inf] * 8, 0.0, -1.0, math.nan])
        stop = native.Stop(seconds)
        if self.rng.random() < 0.05:
            self.call(stop, "request")
        effort = native.Effort(self.rng.choice([-(2**63), 0, 100, *[10**6] * 6]), stop)
        self.used |= {"Stop", "Effort"}
        self.read(effort, "used")
        return effort

    def read(self, owner, name):
        self.used.add(name if owner is native else f"{type(owner).__name__}.{name}")
        return getattr(owner, name)

    def call(self, owner, name, *arguments):
        """The result, or None for a refusal."""
        given = [self.spoilt(x) if self.rng.random() < self.spoiling else x for x in arguments]
        try:
            result = getattr(owner, name)(*given)
        except REFUSALS:
            return None
        self.read(owner, name)
        return result

    def spoilt(self, value):
        rng = self.rng
        if rng.random() < 0.1:
            return rng.choice([None, "x", [], 2**64, np.zeros((2, 2), np.int64)])
        if isinstance(value, np.ndarray):
            changed = value.copy()
            if len(value):
                changed.view(np.int64)[rng.randrange(len(value))] = rng.choice([*EDGES, 2**61])
            reshaped = value[1:], value[::-1], value.repeat(2), value.repeat(2)[::2]
            return rng.choice([*[changed] * 8, *reshaped, value.astype(np.int32)])
        if isinstance(value, list):
            return rng.choice([value[1:], value * 2, [rng.choice(EDGES), *value[1:]]])
        if isinstance(value, float):
            return rng.choice([math.nan, math.inf, -math.inf, -1e-9, 1e300])
        return rng.choice([*EDGES, 2**64 - 1]) if isinstance(value, int) else None
