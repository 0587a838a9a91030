import runpy
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

import memplan
from tests.cli.run import run
from tests.frontends.onnx.build import assert_real_sizes, read, real_tensors, session, sizes
from tests.frontends.onnx.fixtures import download

MODELS = Path(__file__).parents[3] / "models"
ENCODER = MODELS / "encoder.onnx"
SENTENCE = {"batch_size": 1, "sequence_length": 128}
TOKENS = {
    name: np.ones((1, 128), np.int64) for name in ("input_ids", "attention_mask", "token_type_ids")
}

# name: the optimum, and the optimum with --in-place
LIGHT = {
    "resnet50": (9_633_792, 7_225_344),
    "densenet121": (8_429_568, 7_225_344),
    "squeezenet": (6_308_352, 3_928_576),
    "bvlc_alexnet": (2_239_488, 2_239_488),
    "inception_v1": (6_422_528, 4_646_400),
    "inception_v2": (6_422_528, 4_014_080),
    "shufflenet": (3_110_912, 3_110_912),
    "vgg19": (25_690_112, 25_690_112),
    "zfnet512": (9_124_608, 9_124_608),
}


@pytest.mark.parametrize("name", LIGHT)
def test_a_light_network_is_proved_optimal(light_networks, name):
    graph = memplan.load(light_networks / f"light_{name}.onnx")
    results = [memplan.solve(graph, in_place=flag, workers=1) for flag in (False, True)]
    assert [(each.status, each.peak) for each in results] == [("optimal", p) for p in LIGHT[name]]


@pytest.mark.parametrize("file", ["onnx/model.onnx", "onnx/model_quantized.onnx"])
def test_minilm_has_the_sizes_of_a_real_run(file):
    path = download("Xenova/all-MiniLM-L6-v2", file)
    graph = read(path.read_bytes(), dim=SENTENCE)
    real = real_tensors(onnx.load(path), TOKENS)
    assert assert_real_sizes(graph, real) > 300
    for name in real.keys() & graph.tensors.keys():
        assert graph.tensors[name].bytes == real[name].nbytes


def test_minilm_with_fused_operators_has_the_sizes_of_a_real_run(minilm, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(minilm, options)
    model = onnx.load(tmp_path / "fused.onnx")
    graph = read(model, dim=SENTENCE)
    assert any(step.op.startswith("com.microsoft.") for step in graph.steps.values())
    assert_real_sizes(graph, real_tensors(model, TOKENS))


def test_minilm_is_planned_from_the_command_line(minilm):
    assert "--dim batch_size=N --dim sequence_length=N" in run("solve", minilm).err
    flags = "--dim batch_size=1 --dim sequence_length=128 --workers 1 --json"
    assert run("solve", minilm, *flags.split()).json["status"] == "optimal"


def test_the_example_is_what_its_script_makes():
    model = onnx.load(ENCODER)
    assert model == runpy.run_path(str(MODELS / "make_encoder.py"))["build"]()
    onnx.checker.check_model(model, full_check=True)


@pytest.mark.parametrize("in_place", [False, True])
def test_the_example_runs_inside_its_arena(in_place):
    model, tokens = onnx.load(ENCODER), np.arange(24).reshape(2, 12)
    dim = {"batch": 2, "length": 12}
    result = memplan.solve(ENCODER, dim=dim, in_place=in_place, workers=1)
    assert result.peak < sum(sizes(model, dim=dim).values()) / 4
    arena = np.zeros(result.peak, np.uint8)
    values = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}

    def store(name, array):
        values[name] = array
        if name in result.plan:
            values[name] = np.ndarray(array.shape, array.dtype, arena, result.plan[name].offset)
            values[name][...] = array

    store("tokens", tokens)
    for node in model.graph.node:
        (output,) = ReferenceEvaluator(node).run(None, {name: values[name] for name in node.input})
        store(node.output[0], output)
    (expected,) = session(model).run(None, {"tokens": tokens})
    np.testing.assert_allclose(values["layer2"], expected, atol=1e-5)


def test_a_plan_remembers_its_dimensions(tmp_path):
    plan, graph = tmp_path / "plan.json", tmp_path / "graph.json"
    dims = ["--dim", "batch=1", "--dim", "length=8"]
    solved = run("solve", ENCODER, *dims, "--workers", 1, "-o", plan, "--json")
    assert run("verify", ENCODER, plan).code == 0
    assert run("convert", ENCODER, "--to", "graph", "-o", graph).code == 2
    assert run("convert", ENCODER, *dims, "--to", "graph", "-o", graph).code == 0
    assert run("solve", graph, "--workers", 1, "--json").json["peak"] == solved.json["peak"]
