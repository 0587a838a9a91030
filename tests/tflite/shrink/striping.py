"""Stripes chosen at random, so that tests reach the cuts that the search would pass over."""

import random

from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.tflite.file.records import MAX_ARENA
from memplan.tflite.model import read_model_file
from memplan.tflite.shrink.cuts import Cutter
from memplan.tflite.shrink.planning import graph_of, plan
from memplan.tflite.shrink.rewrites.network import Network
from memplan.tflite.shrink.rewrites.run import Progression, Run, can_stripe
from memplan.tflite.shrink.rewrites.simplify import simplify
from memplan.tflite.shrink.rewrites.stripes import with_stripes
from memplan.tflite.targets import target_named


def network_of(model, target="host", *, overlap=False):
    simplified, _ = simplify(read_model_file(model, "model.tflite"), target_named(target))
    return Network(simplified, target_named(target), overlap=overlap, keep_inputs=False)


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
        run = Run(start, stop, padded, recomputed, upward=chance.random() < 0.5)
        clock = Progression(network, run).clock
        inner = chance.sample(range(1, clock), min(clock - 1, chance.choice([1, 2, 3, 5, 12])))
        stripes = Cutter(network, run, Budget(None, None)).stripes([0, *sorted(inner), clock])
        if stripes.cost.peak < MAX_ARENA:
            chosen.append(stripes)
        start = stop
    return chosen


def planned(network, stripes):
    budget = Budget(None, None)
    reading = Options(target=network.target.name, in_place=True)
    graph = graph_of(with_stripes(network, stripes), reading, budget, overlap=network.overlap)
    return plan(graph, Options(solver="greedy", workers=1), budget)
