"""Rules between tensors, on graphs with too many orders and aliases to try them all."""

import pytest

import memplan
from memplan import Alias, Graph, MemplanError, Step, Tensor


def sums(count, **rules):
    """Independent sums `z = x + y`, each of which may overwrite either input."""
    tensors, steps = [], []
    for n in range(count):
        x, y, z = f"x{n}", f"y{n}", f"z{n}"
        own = {key: tuple(each.format(n=n) for each in ids) for key, ids in rules.items()}
        tensors += [Tensor(x, 8, source=True), Tensor(y, 8, source=True), Tensor(z, 8, **own)]
        steps.append(Step(f"add{n}", (x, y), (z,), in_place=(Alias(z, x), Alias(z, y))))
    return Graph(tensors, steps)


@pytest.mark.parametrize("reorder", [False, True])
def test_same_offset_chooses_the_input_that_is_overwritten(reorder):
    result = memplan.solve(sums(20, same_offset=["y{n}"]), reorder=reorder, work_limit=300)
    assert (result.status, result.peak) == ("optimal", 320)
    assert all(result.plan[f"z{n}"].offset == result.plan[f"y{n}"].offset for n in range(20))


@pytest.mark.parametrize(
    "rule",
    [{"boundary": 4}, {"other_bank": ["z1"]}, {"same_offset": ["z1"], "apart": ["z1"]}],
)
def test_rules_that_cannot_hold_are_infeasible_in_every_order(rule):
    result = memplan.solve(sums(20), reorder=True, constraints={"z0": rule}, work_limit=300)
    assert result.status == "infeasible"


def test_tensors_that_are_kept_apart_bound_every_order():
    tensors = [Tensor(f"t{n}", 8) for n in range(12)]
    graph = Graph(tensors, [Step(f"make {each.id}", outputs=(each.id,)) for each in tensors])
    apart = {"t[012]": {"apart": ["t[012]"]}}
    result = memplan.solve(graph, reorder=True, constraints=apart, work_limit=300)
    assert (result.status, result.peak) == ("optimal", 24)


def test_shared_repeats_cannot_be_kept_apart():
    graph = Graph()
    x = graph.add_tensor("x", shape=(8,), dtype="int8", source=True)
    for n in range(2):
        (inner,) = graph.add_step(f"relu{n}", [x], op="relu")
        (x,) = graph.add_step(f"softmax{n}", [inner], op="softmax")
    apart = {"relu0": {"apart": ["relu1"]}}
    assert memplan.solve(graph, constraints=apart).peak == 24
    result = memplan.solve(graph, constraints=apart, share_repeats=True)
    assert result.status == "infeasible" and "'relu0' and 'relu1' share no byte" in result.reason


def test_a_rule_that_names_no_tensor_is_neither_valid_nor_saved(tmp_path):
    graph = sums(1, apart=["x1"])
    for use in (graph.validate, lambda: memplan.save(graph, tmp_path / "graph.json")):
        with pytest.raises(MemplanError, match="apart of 'z0' names the unknown tensor 'x1'"):
            use()


def test_a_tensor_cannot_follow_a_constant_that_is_not_planned():
    def graph(**rule):
        return Graph([Tensor("w", 8, constant=True), Tensor("x", 4, source=True, **rule)])

    assert memplan.solve(graph(other_bank=("w",), apart=("w",))).peak == 4
    assert memplan.solve(graph(same_bank=("w",)), weights="arena").peak == 12
    with pytest.raises(MemplanError, match="planned only with --weights"):
        memplan.solve(graph(same_bank=("w",)))
