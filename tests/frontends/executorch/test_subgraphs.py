"""Programs with `cond`, `map` and `scan`, run in the real runtime down every path."""

import itertools

import pytest
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.memory_planning import MemoryPlanningAlgorithmSuite, greedy
from executorch.exir.passes import MemoryPlanningPass
from executorch.runtime import Runtime
from torch import cond, nn
from torch._higher_order_ops.map import map as mapped
from torch._higher_order_ops.scan import scan

from benchmarks.torch_networks import bank_sizes, export
from memplan import MemplanError
from memplan.executorch import planner


def wave(p, x):
    return cond(p.sum() > 0, lambda t: t.sin() * t, lambda t: t.cos() - t * t, (x,))


def one(x, p, q):
    return wave(p, x * 2) + x.exp() + q


def two(x, p, q):
    return wave(p, x) + wave(q, x * 3) * 5


def chained(x, p, q):
    first = wave(p, x)
    return first, wave(q, first), wave(p - q, x + 1)


def nested(x, p, q):
    def both(t, q):
        return wave(q, t) - wave(-q, t + 1)

    first = cond(p.sum() > 0, both, lambda t, q: wave(q, t * 2), (x, q))
    return first + cond(q.sum() > 0, both, lambda t, p: t.tanh(), (first, p))


def several_results(x, p, q):
    a, b = cond(p.sum() > 0, lambda t: (t.sin(), t.cos()), lambda t: (t + 1, t.exp() * t), (x,))
    return wave(q, a) + a * b


def viewed(x, p, q):
    first = cond(p.sum() > 0, lambda t: t.view(-1).sin(), lambda t: t.view(-1) * 2, (x + 1,))
    return first.view(2, -1).exp() + wave(q, x).view(2, -1)


def operand_returned(x, p, q):
    first = cond(p.sum() > 0, lambda t: t.clone(), lambda t: t.sin(), (x * 2,))
    return wave(q, (x.exp() + x.cos()).tanh()).view(-1) + first.view(-1)


def then_map(x, p, q):
    first = wave(p, x)
    return first + mapped(lambda row, y: row.exp() * y.view(4, 4).sum() + row.cos(), x, x[0] * q)


def in_map(x, p, q):
    return mapped(lambda row, p, q: wave(p, row) + wave(q, row * 2), x, p, q) + wave(p, x)


def then_scan(x, p, q):
    def step(total, row):
        new = total.view(4, 4).sin().view(-1) + row
        return new, new.cos()

    first = wave(p, x)
    total, rows = scan(step, x[0] * q, x)
    return first + rows + total


class Module(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, p, q):
        return self.function(x, p, q)


X = torch.linspace(-1, 1, 64).view(4, 16).clone()
PATHS = [
    (X, torch.tensor([p]), torch.tensor([q])) for p, q in itertools.product((1.0, -2.0), repeat=2)
]


def exported(function, algorithm):
    return export(Module(function), PATHS[0], algorithm)


def assert_right(function, program):
    loaded = Runtime.get().load_program(program.buffer)
    method = loaded.load_method("forward")
    for inputs in PATHS:
        with torch.compiler.set_stance("force_eager"):
            expected = function(*inputs)
        expected = list(expected) if isinstance(expected, tuple) else [expected]
        torch.testing.assert_close(list(method.execute(inputs)), expected)


@pytest.mark.parametrize(
    "function",
    [two, chained, nested, several_results, viewed, then_map, in_map, then_scan],
)
def test_every_path_gives_the_outputs_of_eager_pytorch(function):
    assert_right(function, exported(function, planner()))


def test_a_branch_that_a_pass_has_emptied_keeps_its_operand_alive():
    edge = to_edge(torch.export.export(Module(operand_returned), PATHS[0]))
    branch = next(edge.exported_program().graph_module.children())
    operand, copy, _ = branch.graph.nodes
    copy.replace_all_uses_with(operand)
    branch.graph.erase_node(copy)
    branch.recompile()
    config = ExecutorchBackendConfig(memory_planning_pass=MemoryPlanningPass(planner()))
    assert_right(operand_returned, edge.to_executorch(config))


def test_the_default_planner_gets_two_conditions_wrong():
    with pytest.raises(AssertionError, match="not close"):
        assert_right(two, exported(two, None))


def test_subgraphs_share_bytes_with_the_method_and_count_against_its_capacity():
    algorithm = planner()
    (size,) = bank_sizes(exported(two, algorithm))
    assert size == algorithm.result.peak < bank_sizes(exported(two, None))[0]
    assert "cond.true.aten_sin_default" in algorithm.result.plan
    with pytest.raises(MemplanError, match="do not fit"):
        exported(two, planner({1: size - 1}))
    program = exported(nested, planner({1: size // 2, 2: None}))
    assert 0 < bank_sizes(program)[0] <= size // 2
    assert_right(nested, program)


def test_a_suite_may_not_pick_a_plan_that_overwrites_a_result():
    assert_right(two, exported(two, MemoryPlanningAlgorithmSuite([planner()])))
    assert_right(one, exported(one, MemoryPlanningAlgorithmSuite([greedy, planner()])))
    with pytest.raises(MemplanError, match=r"give planner\(\) alone"):
        exported(two, MemoryPlanningAlgorithmSuite([planner(), greedy]))
