"""One damaged file for each kind of reader, taken as far through memplan as it goes."""

import json
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import onnx

import memplan
from memplan import MemplanError
from memplan.batch.discovery import find_jobs
from memplan.core.options import Options
from tests.frontends import test_onednn
from tests.frontends.onnx import test_control, test_model, test_rules
from tests.frontends.onnx.build import parse
from tests.fuzz.damage import damage_message, damaged_bytes, damaged_json, damaged_lines
from tests.tflite.model.random_models import random_model

ROOT = Path(__file__).parents[2]
SAVED, CASES = ROOT / "tests/io/saved/schema1", ROOT / "tests/cases"
PLANS = {
    "problem.plan.json": "problem.json",
    "problem.plan.csv": "problem.json",
    "rows.plan.csv": "problem.csv",
    "graph.plan.json": "graph.json",
}
BUDGET = {"work_limit": 5, "time_limit": 2, "workers": 1}
OPTIONS = {"alignment": 24, "objective": "total", "bank": {"sram": 64, "dram": 2**40}}
GRAPH_OPTIONS = dict.fromkeys(["reorder", "in_place", "share_repeats", "keep_inputs"], True)


def csv(rng, folder):
    sample = rng.choice([*sorted(CASES.glob("*.csv")), *[SAVED / "problem.csv"] * 8])
    _use(_damaged(sample, rng, folder), rng, offsets=rng.choice(["pin", "hint"]))


def problem(rng, folder):
    _use(_damaged(rng.choice(_documents("buffers")), rng, folder), rng)


def trace(rng, folder):
    _use(_damaged(rng.choice(_documents("events")), rng, folder), rng)


def graph(rng, folder):
    sample = rng.choice(_documents("steps"))
    dim = {"n": 2} if sample.parent == SAVED else None
    _use(_damaged(sample, rng, folder), rng, dim=dim, **_some(GRAPH_OPTIONS, rng))


def plan(rng, folder):
    name = rng.choice(sorted(PLANS))
    source, path = SAVED / PLANS[name], _damaged(SAVED / name, rng, folder)
    with suppress(MemplanError):
        memplan.diff(SAVED / name, path, max_growth="1%", output=folder / "diff.md")
    if memplan.verify(source, path):
        memplan.explain(source, path, **BUDGET)
        memplan.export(source, path, folder / rng.choice(["plan.h", "plan.svg"]))


def constraints(rng, folder):
    rules = {
        "t*": {"alignment": 8, "banks": ["sram", "dram"]},
        "x": {"retain": True, "fixed_bank": "dram", "fixed_offset": "1KiB"},
    }
    path = _written(folder / "constraints.json", damaged_json(json.dumps(rules), rng))
    _use(SAVED / "graph.json", rng, folder, constraints=path, dim={"n": 2}, bank=OPTIONS["bank"])


def scratch(rng, folder):
    sizes = {"dense": [16, "1KiB"], "relu": 8}
    path = _written(folder / "scratch.json", damaged_json(json.dumps(sizes), rng))
    _use(SAVED / "graph.json", rng, folder, scratch=path, dim={"n": 2})


def scenario(rng, folder):
    text = rng.choice(sorted(ROOT.glob("scenarios/*.toml"))).read_text()
    for model in ROOT.glob("models/*"):
        (folder / model.name).touch()  # listing the jobs reads none of them
    path = _written(folder / "case.toml", damaged_lines(text.replace("../models/", ""), rng))
    find_jobs([path], Options())


def tflite(rng, folder):
    samples = [_random_model(rng.randrange(64))] * 9
    sample = rng.choice([*samples, *(each.read_bytes() for each in sorted(CASES.glob("tflite/*")))])
    path = _written(folder / "case.tflite", damaged_bytes(sample, rng))
    _use(path, rng, **_some(GRAPH_OPTIONS, rng))


def onnx_model(rng, folder):
    model = onnx.ModelProto.FromString(rng.choice(_onnx_models()))
    if rng.random() < 0.2:
        data = damaged_bytes(model.SerializeToString(), rng)
    else:
        damage_message(model, rng, _onnx_operators())
        data = model.SerializeToString()
    options = _some(GRAPH_OPTIONS | {"weights": "arena"}, rng)
    _use(_written(folder / "case.onnx", data), rng, **options)


def onednn(rng, folder):
    path = _written(folder / "case.json", damaged_json(rng.choice(_onednn_graphs()), rng))
    _use(path, rng, **_some(GRAPH_OPTIONS | {"weights": "arena"}, rng))


READERS = {
    "csv": csv,
    "problem": problem,
    "trace": trace,
    "graph": graph,
    "plan": plan,
    "constraints": constraints,
    "scratch": scratch,
    "scenario": scenario,
    "tflite": tflite,
    "onnx": onnx_model,
    "onednn": onednn,
}


def _use(path, rng, folder=None, **options):
    """Only the solve may refuse. What it accepts must be written, read back and found valid."""
    folder = folder or path.parent
    result = memplan.solve(path, **BUDGET | _some(OPTIONS, rng) | options)
    if result.peak is None:
        return
    memplan.save(result, folder / "plan.json")
    try:
        report = memplan.verify(path, folder / "plan.json")
    except MemplanError as error:
        raise AssertionError("memplan refuses its own plan") from error
    assert report, report.findings
    with suppress(MemplanError):
        if path.suffix == ".tflite":
            memplan.export(path, result, folder / "planned.tflite")
        elif rng.random() < 0.5:
            memplan.export(path, result, folder / rng.choice(["plan.h", "plan.svg"]))
        else:
            memplan.save(memplan.load(path), folder / rng.choice(["copy.json", "copy.csv"]))


def _some(options, rng):
    return {name: value for name, value in options.items() if rng.random() < 0.2}


def _damaged(sample, rng, folder):
    damage = damaged_json if sample.suffix == ".json" else damaged_lines
    return _written(folder / f"case{sample.suffix}", damage(sample.read_text("utf-8"), rng))


def _written(path, data):
    path.write_bytes(data)
    return path


_random_model = cache(random_model)


@cache
def _documents(key):
    saved = [SAVED / f"{kind}.json" for kind in ("problem", "trace", "graph")]
    paths = [*saved * 3, *sorted(CASES.glob("*.json")), ROOT / "models/banks.json"]
    return [path for path in paths if key in json.loads(path.read_bytes())]


@cache
def _onnx_models():
    texts = [test_control.BRANCHES, test_control.loop(), test_model.WEIGHTED, test_model.FILTER]
    models = [parse(text) for text in texts] * 10
    for op, call, outputs, inputs, opset in test_rules.ALL:
        text = f"g ({inputs}) => (y) <int32 five = {{5}}> {{ {outputs} = {op}{call} }}"
        models.append(parse(text, opset))
    encoder = onnx.load(ROOT / "models/encoder.onnx")
    for value in (*encoder.graph.input, *encoder.graph.output):
        for dimension in value.type.tensor_type.shape.dim:
            dimension.dim_value = dimension.dim_value or 2
    return [model.SerializeToString() for model in (*models, *[encoder] * 10)]


@cache
def _onnx_operators():
    standard = [schema.name for schema in onnx.defs.get_all_schemas()]
    return sorted({*standard, *(case[0] for case in test_rules.CASES)})


@cache
def _onednn_graphs():
    tensor, graphs = test_onednn.tensor, []
    for kind, shapes, attributes, expected in test_onednn.INFERRED:
        inputs = [tensor(n, shape) for n, shape in enumerate(shapes)]
        outputs = [tensor(10 + n) for n in range(len(expected))]
        first = test_onednn.op(kind, inputs, outputs, **attributes)
        then = test_onednn.op("ReLU", outputs[:1], [tensor(20)])
        graphs.append(json.dumps(test_onednn.document(first, then)))
    if corpus := os.environ.get("MEMPLAN_CORPUS"):
        graphs += [path.read_text() for path in sorted(Path(corpus).glob("onednn/*.json"))]
    return graphs
