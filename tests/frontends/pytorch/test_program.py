"""PyTorch programs as graphs, against the storages of a real run."""

import io
from collections import Counter

import pytest
import torch
from torch import nn
from torch.export import Dim, export
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.shape_prop import ShapeProp
from torch.utils._pytree import tree_leaves

import memplan
from memplan import MemplanError


class Module(nn.Module):
    def __init__(self, function, **buffers):
        super().__init__()
        self.function = function
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)

    def forward(self, *inputs):
        return self.function(*inputs, **dict(self.named_buffers()))


def exported(function, *inputs, **buffers):
    return export(Module(function, **buffers), inputs)


def sizes(source, **options):
    return {name: each.bytes for name, each in memplan.solve(source, **options).plan.items()}


def reloaded(program):
    torch.export.save(program, file := io.BytesIO())
    return torch.export.load(io.BytesIO(file.getvalue()))


def network():
    torch.manual_seed(0)
    convolution = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    encoder = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=True)
    return nn.Sequential(*convolution, nn.Flatten(2), encoder), torch.randn(2, 3, 10, 10)


def training_step(mode):
    model, x = network()

    def step(weights, buffers, x):
        loss = torch.func.functional_call(model, (weights, buffers), x).square().mean()
        gradients = torch.autograd.grad(loss, list(weights.values()))
        with torch.no_grad():
            torch._foreach_add_(list(weights.values()), gradients, alpha=-0.1)
        return loss

    inputs = dict(model.named_parameters()), dict(model.named_buffers()), x
    return make_fx(step, tracing_mode=mode)(*inputs), inputs


def run_in_arena(module, inputs, **options):
    """Run the plan's steps on real tensors, and keep each storage at its offset in one arena."""
    result = memplan.solve(module, **options)
    arena = torch.zeros(result.peak, dtype=torch.uint8)
    homes = {}  # holding the storages keeps their addresses distinct

    def placed(name, tensor):
        if not isinstance(tensor, torch.Tensor):
            return tensor
        storage = tensor.untyped_storage()
        if storage.data_ptr() == arena.data_ptr():
            assert name not in result.plan
            return tensor
        if storage not in homes:
            place = homes[storage] = result.plan[name]
            assert place.bytes == storage.nbytes()
            arena[place.offset :][: place.bytes] = torch.empty(0, dtype=torch.uint8).set_(storage)
        start = homes[storage].offset // tensor.itemsize + tensor.storage_offset()
        view = torch.empty(0, dtype=tensor.dtype)
        return view.set_(arena.untyped_storage(), start, tensor.shape, tensor.stride())

    class InArena(torch.fx.Interpreter):
        def run_node(self, node):
            value = super().run_node(node)
            if isinstance(value, tuple | list) and node.op != "output":
                return [placed(f"{node.name}[{at}]", each) for at, each in enumerate(value)]
            made = node.op == "placeholder" or node.name in result.plan
            return placed(node.name, value) if made else value

    with torch.no_grad():
        output = InArena(module).run(*inputs)
    assert len(homes) == len(result.plan)
    return output, result


@pytest.mark.parametrize("mode", ["real", "fake"])
def test_a_training_step_runs_inside_its_arena(mode):
    module, inputs = training_step(mode)
    loss, result = run_in_arena(module, inputs)
    with torch.no_grad():
        torch.testing.assert_close(loss, module(*inputs))
    assert result.status == "optimal"
    assert result.peak < sum(each.bytes for each in result.plan.values()) / 2
    graph = memplan.load(module)
    state = [each for each in graph.tensors.values() if each.is_state]
    assert len(state) == len(tree_leaves(inputs[:2]))


def chain(x):
    wide = x.repeat(1, 4)
    part = wide.t()[:2]
    wide.relu_()
    return x.exp().sum() + part.sum()


@pytest.mark.parametrize(
    "trace",
    [
        lambda x: exported(chain, x),
        lambda x: reloaded(exported(chain, x)),
        lambda x: exported(chain, x).module(),
        lambda x: make_fx(chain)(x),
        lambda x: make_fx(chain, tracing_mode="fake")(x),
    ],
)
def test_a_view_keeps_its_storage_alive_and_a_mutation_makes_none(trace):
    graph = memplan.load(trace(torch.ones(4, 4)))
    assert [each.bytes for each in graph.tensors.values()] == [64, 256, 64, 4, 4, 4]
    assert graph.steps["relu_"].updates == ("repeat",)
    assert graph.steps["sum_2"].inputs == ("repeat",)
    assert memplan.solve(graph).peak == 64 + 256 + 64


def test_a_new_order_keeps_reads_and_writes_of_one_storage_in_order():
    def function(x):
        wide = x.repeat(64)
        before = wide.cos()
        wide.add_(torch.rand(1))
        return before, wide.sum(), torch.rand(1)

    steps = memplan.load(exported(function, torch.ones(4))).steps
    assert (steps["add_"].after, steps["sum_1"].after) == (("cos",), ("add_",))
    assert steps["rand_1"].after == ("rand",)


@pytest.mark.parametrize("functional", [False, True])
def test_a_buffer_is_a_weight_unless_the_program_writes_it(functional):
    def function(x, cache, table):
        cache[1].add_(x * table)
        return cache.sum()

    program = exported(function, torch.ones(4), cache=torch.zeros(8, 4), table=torch.ones(4))
    graph = memplan.load(program.run_decompositions() if functional else program)
    assert graph.tensors["b_table"].constant
    assert graph.tensors["b_cache"].is_state
    assert [each.updates for each in graph.steps.values() if each.updates] == [("b_cache",)]
    assert "b_table" not in sizes(graph)
    assert sizes(graph, weights="arena")["b_table"] == 16


def test_a_symbolic_trace_is_planned_once_it_has_shapes_and_is_left_unchanged():
    model, x = network()
    module = torch.fx.symbolic_trace(model)
    with pytest.raises(MemplanError, match=r"input 'input_1'.*\n.*torch.export.export"):
        memplan.solve(module)
    ShapeProp(module).propagate(x)
    before = {name: each.clone() for name, each in module.state_dict().items()}
    graph = memplan.load(module)
    assert graph.tensors["_0"].shape == (2, 8, 8, 8)
    assert graph.tensors["1.running_mean"].is_state
    assert memplan.solve(graph).status == "optimal"
    torch.testing.assert_close(module.state_dict(), before)


def test_a_module_gets_the_two_lines_that_plan_it():
    module = nn.Linear(4, 4)
    with pytest.raises(MemplanError) as raised:
        memplan.solve(module)
    names = {"torch": torch, "memplan": memplan, "module": module}
    names["example_inputs"] = (torch.ones(4),)
    for line in raised.value.message.splitlines()[-2:]:
        exec(line.strip(), names)
    assert names["result"].peak == 32


@pytest.fixture(scope="module")
def dynamic():
    class Pair(nn.Module):
        def forward(self, x, y):
            return torch.cat([x, y]).sin()

    batch = Dim("batch", max=64)
    shapes = {"x": {0: batch}, "y": {0: 2 * batch}}
    return export(Pair(), (torch.ones(3, 4), torch.ones(6, 4)), dynamic_shapes=shapes)


def test_a_dimension_is_bound_by_its_name_or_by_any_axis_that_has_it(dynamic):
    expected = {"x": 80, "y": 160, "cat": 240, "sin": 240}
    for dim in ({"batch": 5}, {"x.0": 5}, {"y.0": 10}):
        assert sizes(dynamic, dim=dim) == sizes(memplan.load(dynamic, dim=dim)) == expected
    assert sizes(reloaded(dynamic), dim={"x.0": 5}) == expected
    assert sizes(memplan.load(dynamic), dim={"batch": 1})["sin"] == 48
    assert memplan.solve(dynamic, largest="batch", capacity=1000).largest.value == 10


@pytest.mark.parametrize(
    ("dim", "cause"),
    [
        ({}, r"'batch' \(from 0 to 64\); add a keyword such as dim=\{'batch': 3\}"),
        ({"batch": 65}, "cannot be 65"),
        ({"y.0": 7}, "cannot be 7"),
        ({"x.0": 2, "y.0": 2}, "cannot be 2"),
        ({"btach": 2}, "did you mean 'batch'"),
    ],
)
def test_a_missing_or_impossible_dimension_is_refused(dynamic, dim, cause):
    with pytest.raises(MemplanError, match=cause):
        memplan.solve(dynamic, dim=dim)


def test_a_size_that_depends_on_data_is_planned_at_its_bound_or_asked_for():
    assert sizes(exported(lambda x: x.nonzero() * 2, torch.zeros(3, 5)))["mul"] == 15 * 2 * 8

    def filled(count, limit=None):
        length = count.item()
        if limit:
            torch._check(length <= limit)
        return torch.ones(length)

    assert sizes(exported(lambda n: filled(n, 100), torch.tensor(3)))["ones"] == 400
    program = exported(filled, torch.tensor(3))
    with pytest.raises(MemplanError, match="'ones' depends on data"):
        memplan.solve(program)
    assert sizes(program, size={"ones": 64})["ones"] == 64
    assert memplan.load(program).steps["ones"].after == ("item",)


def test_the_tensors_of_branches_and_loops_are_counted():
    def function(x):
        def wide(t):
            return t.repeat(100).view(100, 4).sum(0)

        picked = torch.cond(x.sum() > 0, wide, lambda t: t.cos(), (x,))
        return torch.while_loop(lambda t: t.sum() < 9, lambda t: (wide(t),), (picked,))

    plan = sizes(exported(function, torch.ones(4)))
    assert plan["cond.true.repeat"] == plan["while_loop.body.repeat"] == 1600


def test_the_nodes_under_no_grad_and_autocast_are_steps():
    def function(x):
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            return (x @ x).exp()

    assert Counter(sizes(exported(function, torch.ones(8, 8))).values()) == {256: 1, 128: 2}


def test_in_place_overwrites_only_an_input_with_the_outputs_layout():
    def function(x):
        y = x.exp()
        return (y + y.t()).sin().double()

    graph = memplan.load(program := exported(function, torch.ones(8, 8)))
    options = memplan.core.options.Options(in_place=True)
    steps = graph.model.graph(options).steps.values()
    assert [each.id for each in steps if each.in_place] == ["exp", "sin"]
    simple = exported(lambda x: x.exp().sin(), torch.ones(8, 8))
    assert [memplan.solve(simple, in_place=flag).peak for flag in (False, True)] == [512, 256]
    assert memplan.verify(program, memplan.solve(program, in_place=True))


def test_a_training_step_is_scheduled_below_its_peak():
    module, _ = training_step("fake")
    capacity = memplan.solve(module).peak * 2 // 3
    schedule = memplan.schedule(module, capacity=capacity, work_limit=2000)
    assert schedule.moved >= schedule.lower_bound > 0
