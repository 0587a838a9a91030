"""Designs that the search would seldom choose, and that must be right all the same."""

import random

from memplan.tflite.compile.lowering import lower
from memplan.tflite.compile.runs import Pace, Run
from memplan.tflite.compile.search import Cut, PricedRun
from memplan.tflite.file.parse import parse_model
from memplan.tflite.targets import target_named


def lowered(data, target="reference", *, keep=False, stream=False):
    model = parse_model(data, "the model")
    return model, lower(model, target_named(target), keep_inputs=keep, stream_input=stream)


def random_cut(program, seed):
    chance, runs, stop = random.Random(seed), [], len(program.layers)
    while stop:
        run = Run(program, stop)
        while not run.paces or (run.can_grow and chance.random() < 0.8):
            kernels = program.layers[run.first - 1].kernels
            kernel = chance.choice([*kernels, *kernels[1:], *kernels[1:]])
            run.prepend(Pace(kernel, chance.choice([1, 1, 2, 3, kernel.rows])))
        paces = tuple(reversed(run.paces.values()))
        runs.append(
            PricedRun(run.first, paces, run.own_bytes, run.instructions, (*run.overlaps(),))
        )
        stop = run.first
    return Cut((*runs[::-1],), 0, 0)
