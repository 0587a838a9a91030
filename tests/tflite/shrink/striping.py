"""Stripes chosen at random, so that tests reach the cuts that the search would pass over."""

import random

from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.graph.planning.prepared import Prepared
from memplan.tflite.file.records import MAX_ARENA
from memplan.tflite.model import read_tflite
from memplan.tflite.shrink.cuts import Cutter
from memplan.tflite.shrink.planning import planned, prepared_draft
from memplan.tflite.shrink.rewrites.network import LEANNESS, Network
from memplan.tflite.shrink.rewrites.original import Original
from memplan.tflite.shrink.rewrites.run import FusedRun, Progression, can_stripe
from memplan.tflite.shrink.rewrites.simplify import simplify
from memplan.tflite.shrink.rewrites.stripes import with_stripes


def network_of(model, target="host", *, overlap=False, **keywords):
    options = Options(target=target, in_place=True, solver="greedy", workers=1, **keywords)
    original = Original(Prepared(read_tflite(model, "model", options), options).shaped, options)
    return Network(original, simplify(original)[0], overlap=overlap)


def random_stripes(network, seed):
    chance, chosen, start = random.Random(seed), [], 0
    while start < len(network.operators):
        stops = range(start + 1, len(network.operators) + 1)
        stops = [stop for stop in stops if can_stripe(network, start, stop)]
        if not stops:
            start += 1
            continue
        stop = chance.choice([stops[-1], *stops[len(stops) // 2 :]])
        padded, recomputed = (
            frozenset(at for at in range(start, stop) if chance.random() < share)
            for share in (0.5, chance.choice([0, 0.4, 1]))
        )
        run = FusedRun(
            start, stop, padded, recomputed, chance.random() < 0.5, lean=LEANNESS[seed // 2 % 3]
        )
        clock = Progression(network, run).clock
        inner = chance.sample(range(1, clock), min(clock - 1, chance.choice([1, 2, 3, 5, 12])))
        stripes = Cutter(network, run, lambda _: None).stripes([0, *sorted(inner), clock])
        if stripes.cost.peak < MAX_ARENA:
            chosen.append(stripes)
        start = stop
    return chosen


def plan_of(network, stripes):
    budget, draft = Budget(None, None), with_stripes(network, stripes)
    return planned(prepared_draft(draft, network.original, budget, overlap=network.overlap), budget)
