import pytest

from memplan import Alias, Bank, Graph, MemplanError, Step, Tensor
from memplan.core.options import Options
from tests.graph import solving

TWO_BANKS = (Bank("near", 64), Bank("far"))


def solve(graph, **options):
    return solving.solve(graph, Options(workers=1, **options))


def offsets(result):
    return {each.id: each.offset for each in result.plan.values()}


def sliced(x=None, v=None, offset=4, banks=None):
    return Graph(
        [Tensor("x", 16, **{"source": True} | (x or {})), Tensor("v", 8, **v or {})],
        [Step("slice", ("x",), ("v",), views=(Alias("v", "x", offset),))],
        banks,
    )


def relu(x=None, y=None, banks=None):
    return Graph(
        [Tensor("x", 8, source=True, **x or {}), Tensor("y", 8, retain=True, **y or {})],
        [Step("relu", ("x",), ("y",), in_place=(Alias("y", "x"),))],
        banks,
    )


def concat(*parts):
    return Graph(
        [Tensor("a", 8, source=True), Tensor("b", 8, source=True), Tensor("y", 16, retain=True)],
        [Step("cat", ("a", "b"), ("y",), parts=tuple(Alias("y", *part) for part in parts))],
    )


def test_a_live_view_keeps_only_its_own_bytes():
    graph = sliced(offset=0)
    graph.add_tensor("y", 8, retain=True)
    graph.add_step("use", inputs=["v"], outputs=["y"])
    assert offsets(solve(graph)) == {"x": 0, "v": 0, "y": 8}


def test_an_aligned_view_moves_its_input():
    result = solve(sliced(v={"alignment": 16}))
    assert (result.status, offsets(result)) == ("optimal", {"x": 12, "v": 16})


def test_a_pinned_view_moves_its_input():
    assert offsets(solve(sliced(v={"fixed_offset": 40}))) == {"x": 36, "v": 40}


@pytest.mark.parametrize(
    ("graph", "code"),
    [
        (sliced({"fixed_offset": 0}, {"fixed_offset": 8}), "FixedOffset"),
        (sliced(v={"fixed_offset": 2}), "FixedOffset"),
        (sliced({"alignment": 8}, {"fixed_offset": 8}), "FixedOffset"),
        (sliced(v={"fixed_offset": 56}, banks=[Bank("near", 64)]), "FixedOffset"),
        (sliced({"banks": ("near",)}, {"fixed_bank": "far"}, banks=TWO_BANKS), "AllowedBanks"),
        (sliced({"alignment": 8}, {"alignment": 8}), "Alignment"),
        (sliced(banks=[Bank("near", alignment=8)]), "Alignment"),
        (sliced(offset=9), "Alias"),
    ],
)
def test_a_view_that_cannot_be_is_explained(graph, code):
    with pytest.raises(MemplanError) as caught:
        solve(graph)
    assert caught.value.code == code
    assert all(name in caught.value.message for name in ("'slice'", "'v'", "'x'"))


def test_a_view_avoids_a_bank_that_cannot_hold_its_offset():
    result = solve(sliced(banks=[Bank("near", alignment=8), Bank("far")]))
    assert (result.status, result.plan["v"].bank) == ("optimal", "far")


def test_a_view_of_a_constant_is_planned_only_with_the_weights():
    graph = sliced({"source": False, "constant": True}, banks=TWO_BANKS)
    assert len(solve(graph).plan) == 0
    placed = solve(graph, weights="far").plan["v"]
    assert (placed.bank, placed.offset) == ("far", 4)


def test_a_planned_constant_is_never_overwritten():
    graph = relu()
    graph.update_tensor("x", source=False, constant=True)
    assert solve(graph, weights="arena").peak == 16


@pytest.mark.parametrize(("keep_inputs", "peak"), [(False, 8), (True, 16)])
def test_a_kept_input_is_never_overwritten(keep_inputs, peak):
    result = solve(relu(), keep_inputs=keep_inputs)
    assert (result.status, result.peak) == ("optimal", peak)


@pytest.mark.parametrize(
    ("graph", "why"),
    [
        (relu({"fixed_offset": 0}, {"fixed_offset": 8}), "the pins 0 and 8"),
        (relu({"fixed_bank": "near"}, {"fixed_bank": "far"}, TWO_BANKS), "'near'"),
    ],
)
def test_an_alias_that_pins_or_banks_rule_out_is_explained(graph, why):
    result = solve(graph)
    assert (result.status, result.peak) == ("optimal", 16)
    assert "'relu'" in result.notes[0] and why in result.notes[0]


def test_in_place_is_left_where_it_hurts():
    graph = relu({"fixed_offset": 8})
    graph.add_tensor("z", 8, retain=True, fixed_offset=8)
    graph.add_step("next", inputs=["y"], outputs=["z"])
    result = solve(graph)
    assert (result.status, offsets(result)) == ("optimal", {"x": 8, "y": 0, "z": 8})


def test_parts_are_built_inside_the_output():
    result = solve(concat(("a", 8), ("b", 0)))
    assert (result.status, offsets(result)) == ("optimal", {"a": 8, "b": 0, "y": 0})
    assert result.details["aliases"] == {"views": 0, "in_place": 0, "parts": 2}


def test_one_input_is_built_in_only_one_of_its_windows():
    result = solve(concat(("a", 0), ("a", 8)))
    assert (result.status, result.peak) == ("optimal", 24)


def test_parts_may_not_overlap():
    with pytest.raises(MemplanError, match="step 'cat': the parts 'a' and 'b' overlap"):
        solve(concat(("a", 0), ("b", 4)))


def test_many_slices_are_changed_and_joined_where_they_lie():
    count = 300
    tensors = [Tensor("x", 4 * count, source=True), Tensor("y", 4 * count, retain=True)]
    tensors += [Tensor(f"{kind}{at}", 4) for kind in "vr" for at in range(count)]
    views = tuple(Alias(f"v{at}", "x", 4 * at) for at in range(count))
    parts = tuple(Alias("y", f"r{at}", 4 * at) for at in range(count))
    steps = [Step("split", ("x",), tuple(view.output for view in views), views=views)]
    steps += [
        Step(f"relu{at}", (f"v{at}",), (f"r{at}",), in_place=(Alias(f"r{at}", f"v{at}"),))
        for at in range(count)
    ]
    steps.append(Step("cat", tuple(part.input for part in parts), ("y",), parts=parts))
    result = solve(Graph(tensors, steps))
    assert (result.status, result.peak) == ("optimal", 4 * count)
