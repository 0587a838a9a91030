import pytest

import memplan
from memplan import Alias, Graph, MemplanError, Step, Tensor


def branches(*, state=False, updates=()):
    """`big` is cheapest when it runs last, but it reads what `write` may change."""
    tensors = [
        Tensor("s", 4, source=True, retain=state),
        Tensor("v", 4),
        *(Tensor(name, size) for name, size in (("a", 50), ("b", 100), ("c", 1), ("y", 1))),
    ]
    steps = [
        Step("view", ("s",), ("v",), views=(Alias("v", "s"),)),
        Step("big", ("s",), ("a",)),
        Step("write", ("v",), ("b",), updates=updates),
        Step("small", ("b",), ("c",)),
        Step("join", ("a", "c"), ("y",)),
    ]
    return Graph(tensors, steps)


@pytest.mark.parametrize("given", [{"updates": ("v",)}, {"state": True}])
def test_no_read_moves_across_a_write_of_the_same_bytes(given):
    free = memplan.solve(branches(), reorder=True)
    assert free.order.index("write") < free.order.index("big")
    result = memplan.solve(branches(**given), reorder=True)
    assert result.order.index("big") < result.order.index("write")
    report = memplan.verify(branches(**given), free.plan)
    assert [each.code for each in report.findings] == ["Order"]


def test_an_input_that_is_only_kept_is_not_written():
    result = memplan.solve(branches(), reorder=True, keep_inputs=True)
    assert result.order.index("write") < result.order.index("big")


def test_a_tensor_that_is_updated_is_no_part_of_another():
    def peak(updates):
        tensors = [Tensor("x", 8, source=True), Tensor("y", 8, retain=True)]
        copy = Step("copy", ("x",), ("y",), parts=(Alias("y", "x"),))
        return memplan.solve(Graph(tensors, [copy, Step("add", ("x",), updates=updates)])).peak

    assert (peak(()), peak(("x",))) == (8, 16)


def test_updates_are_saved_checked_and_kept_by_edits(tmp_path):
    graph = branches(updates=("v",))
    memplan.save(graph, tmp_path / "graph.json")
    assert memplan.load(tmp_path / "graph.json") == graph
    graph.remove_step("join")
    graph.remove_step("small")
    graph.update_tensor("a", retain=True)
    assert graph.prune() == ()
    graph.disconnect("write", 0)
    assert graph.steps["write"].updates == ()
    document = {
        "tensors": [{"id": "x", "bytes": 1, "source": True}],
        "steps": [{"id": "f", "updates": ["x"]}],
    }
    with pytest.raises(MemplanError, match="updates 'x', but does not read it"):
        memplan.load(document)


def test_a_step_that_updates_its_input_repeats_none_that_does_not():
    def starts(*updating):
        tensors = [Tensor(f"t{n}", 4, source=not n) for n in range(5)]
        steps = [
            Step(f"s{n}", (f"t{n}",), (f"t{n + 1}",), updates=(f"t{n}",) * (n in updating))
            for n in range(4)
        ]
        return [list(each.starts) for each in memplan.repeats(Graph(tensors, steps))]

    assert (starts(0, 2), starts(0)) == ([[0, 2]], [])
