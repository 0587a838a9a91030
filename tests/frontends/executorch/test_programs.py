"""Programs exported with the planner, and run in the real runtime."""

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.memory_planning import (
    MemoryPlanningAlgorithmSuite,
    Verifier,
    get_node_tensor_specs,
    greedy,
)
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.schema import DeviceType
from executorch.runtime import Runtime
from torch import nn

import memplan
from benchmarks.torch_networks import bank_sizes, decoder, export, resnet18
from memplan import MemplanError
from memplan.executorch import planner


class Branches(nn.Module):
    def forward(self, x):
        before = x.exp()
        picked = torch.cond(x.sum() > 0, lambda t: t.sin() * t, lambda t: t.cos() - t * t, (x * 2,))
        return picked + before


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(64))

    def forward(self, x):
        self.total.add_(x.sin())
        return (self.total * 2).tanh() + x


def small():
    torch.manual_seed(0)
    layers = [nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 32), nn.Tanh(), nn.Linear(32, 128)]
    return nn.Sequential(*layers).eval(), (torch.randn(16, 64),)


def assert_matches_eager(program, network, *calls):
    loaded = Runtime.get().load_program(program.buffer)
    method = loaded.load_method("forward")
    for inputs in calls:
        with torch.no_grad():
            expected = network(*inputs)
        torch.testing.assert_close(method.execute(inputs)[0], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("make", "saving"), [(resnet18, 0.32), (decoder, 0.12)])
def test_a_network_runs_in_less_memory(make, saving):
    network, inputs = make(128)
    program = export(network, inputs, planner())
    assert sum(bank_sizes(program)) <= (1 - saving) * sum(bank_sizes(export(network, inputs)))
    exported = program.exported_program()
    verifier = Verifier(exported.graph_module, True, True, True, exported.graph_signature)
    assert verifier.verify_storage_reuse() > 0
    assert_matches_eager(program, network, inputs)


def test_the_same_program_gets_the_same_bytes():
    assert len({bytes(export(*small(), planner({1: "20KiB", 2: None})).buffer) for _ in "abc"}) == 1


def test_it_also_works_inside_a_suite():
    suites = [MemoryPlanningAlgorithmSuite(each) for each in ([planner()], [greedy, planner()])]
    sizes = [bank_sizes(export(*small(), each)) for each in (planner(), *suites)]
    assert sizes[0] == sizes[1] == sizes[2]


@pytest.mark.parametrize(
    "banks", [{1: "20KiB", 2: "256KiB"}, {3: "20KiB", 1: None}, {1: "1MiB", 2: "1MiB"}]
)
def test_a_program_runs_in_several_banks(banks):
    network, inputs = small()
    program = export(network, inputs, planner(banks))
    best, other = (bank_sizes(program)[mem_id - 1] for mem_id in banks)
    assert (0 < best <= 20 * 1024 and other > 0) if "20KiB" in banks.values() else other == 0
    assert_matches_eager(program, network, inputs)


def test_banks_that_are_too_small_stop_the_export():
    with pytest.raises(MemplanError, match="do not fit"):
        export(*small(), planner({1: "1KiB"}))


@pytest.mark.parametrize("banks", [None, {1: 1024, 2: None}])
def test_a_branch_does_not_overwrite_what_is_live_outside_it(banks):
    x = torch.rand(128)
    program = export(Branches(), (x,), planner(banks))
    assert bank_sizes(program)[0] <= (1024 if banks else bank_sizes(export(Branches(), (x,)))[0])
    assert_matches_eager(program, Branches(), (x,), (-x,))


def test_state_survives_between_calls():
    x = torch.rand(64)
    assert_matches_eager(export(Counter(), (x,), planner()), Counter(), (x,), (x * 2,), (x * 3,))


def test_a_delegated_program_runs():
    network, inputs = small()
    program = export(network, inputs, planner(), partitioner=[XnnpackPartitioner()])
    assert_matches_eager(program, network, inputs)


@pytest.mark.parametrize("order", [1, -1])
def test_a_suite_with_the_default_takes_two_banks_when_the_first_is_enough(order):
    suite = MemoryPlanningAlgorithmSuite([greedy, planner({1: "1MiB", 2: None})][::order])
    network, inputs = small()
    assert_matches_eager(export(network, inputs, suite), network, inputs)


def test_a_suite_whose_default_cannot_use_the_second_bank_says_so():
    banks = {1: "20KiB", 2: None}
    with pytest.raises(MemplanError, match=r"give planner\(\) alone"):
        export(*small(), MemoryPlanningAlgorithmSuite([greedy, planner(banks)]))
    for members in ([planner(banks)], [planner(banks), greedy]):
        network, inputs = small()
        program = export(network, inputs, MemoryPlanningAlgorithmSuite(members))
        assert 0 < bank_sizes(program)[0] <= 20 * 1024
        assert_matches_eager(program, network, inputs)


def planned_with_devices(algorithm, on_device, *, apart):
    """The sizes of the banks, when the tensors of some nodes are for an accelerator."""

    class Pass(MemoryPlanningPass):
        def run(self, graph_module, graph_signature=None):
            for node in filter(on_device, graph_module.graph.nodes):
                for spec in get_node_tensor_specs(node):
                    spec.device = DeviceType.CUDA
            self.enable_non_cpu_memory_planning = apart
            return super().run(graph_module, graph_signature)

    edge = to_edge(torch.export.export(*small()))
    return bank_sizes(
        edge.to_executorch(ExecutorchBackendConfig(memory_planning_pass=Pass(algorithm)))
    )


@pytest.mark.parametrize("apart", [False, True])
def test_capacities_hold_when_every_tensor_is_for_another_device(apart):
    with pytest.raises(MemplanError, match="do not fit"):
        planned_with_devices(planner({1: "1KiB"}), lambda node: True, apart=apart)


def test_an_accelerators_own_pool_is_not_held_to_the_capacities():
    algorithm = planner({1: "4KiB"})
    host, device = planned_with_devices(
        algorithm, lambda node: node.op == "call_function", apart=True
    )
    assert host == algorithm.result.peak == 4096 < device


def test_the_problem_and_the_result_can_be_explained_compared_and_drawn(tmp_path):
    roomy, tight, hopeless = planner(), planner({1: "20KiB", 2: None}), planner({1: "1KiB"})
    assert bank_sizes(export(*small(), roomy)) == [roomy.result.peak]
    export(*small(), tight)
    assert "aten_relu_default" in roomy.result.plan
    assert memplan.explain(roomy.problem, roomy.result).peak == roomy.result.peak
    memplan.diff(roomy.result, tight.result, output=tmp_path / "diff.md")
    memplan.export(tight.problem, tight.result, tmp_path / "plan.svg")
    for name in ("diff.md", "plan.svg"):
        assert "aten" in (tmp_path / name).read_text()
    with pytest.raises(MemplanError):
        export(*small(), hopeless)
    assert memplan.explain(hopeless.problem).status == "infeasible"


def test_the_objective_decides_what_goes_into_the_best_bank():
    spill, traffic = (
        planner({1: "20KiB", 2: None}, objective=kind) for kind in ("spill", "traffic")
    )
    network, inputs = small()
    for algorithm in (spill, traffic):
        assert_matches_eager(export(network, inputs, algorithm), network, inputs)
    problem, plan = traffic.problem, traffic.result.plan
    relu = problem.ids.index("aten_relu_default")
    assert problem.bytes_moved[relu] == 2 * problem.size[relu]  # one write and one read
    costs = [(problem.bytes_moved * (each.bank + 1)).sum() for each in (plan, spill.result.plan)]
    assert traffic.result.objective.value == (costs[0],)
    assert costs[0] < costs[1]
