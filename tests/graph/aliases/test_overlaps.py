"""An output may start `lead` bytes or more below an input that its step reads for the last time."""

import random
from collections import Counter

import pytest

import memplan
from memplan import Alias, Graph, MemplanError, Step, Tensor
from memplan.core.options import Options
from memplan.graph.planning.prepared import Prepared
from tests.graph.editing.support import refused
from tests.graph.planning.graphs import least_objective, overlapping, random_graph, transposed


def conv(lead=4, x=None, y=None):
    return Graph(
        [Tensor("x", 16, source=True, **x or {}), Tensor("y", 24, retain=True, **y or {})],
        [Step("conv", ("x",), ("y",), overlaps=(Alias("y", "x", lead=lead),))],
    )


@pytest.mark.parametrize(("lead", "peak"), [(0, 24), (4, 24), (12, 28), (24, 40), (99, 40)])
def test_the_peak_follows_the_lead(lead, peak):
    result = memplan.solve(conv(lead), workers=1)
    assert (result.status, result.peak) == ("optimal", peak)
    assert result.details["aliases"]["overlaps"] == (peak < 40)


@pytest.mark.parametrize(
    ("lead", "x", "valid"),
    [(4, 20, 1), (4, 30, 1), (4, 19, 0), (4, 1, 0), (4, 0, 1), (0, 16, 1), (0, 15, 0)],
)
def test_the_verifier_takes_the_lead_or_more(lead, x, valid):
    assert memplan.verify(conv(lead), {"x": x, "y": 16}).valid == valid


def test_the_distance_may_exceed_the_lead():
    result = memplan.solve(conv(x={"fixed_offset": 10}, y={"alignment": 16}), workers=1)
    assert (result.status, result.peak, result.plan["y"].offset) == ("optimal", 26, 0)


def test_a_kept_input_is_not_overlapped():
    assert memplan.solve(conv(), keep_inputs=True, workers=1).peak == 40


def test_a_long_chain_is_proved_at_every_distance():
    """Each output lies lower than its input or else jumps back up, which takes room."""
    count = 40
    tensors = [Tensor(f"t{at}", 100, source=not at) for at in range(count + 1)]
    steps = [
        Step(f"s{at}", (f"t{at}",), (f"t{at + 1}",), overlaps=[Alias(f"t{at + 1}", f"t{at}", 0, 2)])
        for at in range(count)
    ]
    result = memplan.solve(Graph(tensors, steps), workers=1, work_limit=2000)
    assert (result.status, result.peak) == ("optimal", 100 + 2 * count)


def test_the_explanation_counts_shared_bytes_once():
    graph = conv(12)
    layout = Prepared(graph, Options()).layout(memplan.solve(graph, workers=1).plan)
    assert layout.storages.size.tolist() == [28]


@pytest.mark.parametrize("lead", [0, 4])
def test_a_file_keeps_the_lead(tmp_path, lead):
    memplan.save(conv(lead), tmp_path / "graph.json")
    assert f'"lead": {lead}' in (tmp_path / "graph.json").read_text()
    assert memplan.load(tmp_path / "graph.json") == conv(lead)


def test_a_lead_must_be_stated_as_a_lead():
    with refused("Alias", "'conv'", "'lead'"):
        conv().update_step("conv", overlaps=[Alias("y", "x", 4)])
    step = {"id": "s", "inputs": [], "outputs": [], "overlaps": [{"output": "y", "input": "x"}]}
    with pytest.raises(MemplanError, match="lead"):
        memplan.load({"tensors": [], "steps": [step]})


def test_a_new_input_drops_the_overlap_and_a_clone_keeps_it():
    graph = conv()
    clone = graph.steps[graph.clone_step("conv")]
    assert clone.overlaps == (Alias(clone.outputs[0], "x", lead=4),)
    graph.replace_input("conv", 0, graph.add_tensor("other", 16, source=True))
    assert graph.steps["conv"].overlaps == ()


def check_against_brute_force(seed):
    chance = random.Random(seed)
    graph = random_graph(
        chance,
        chance.randint(1, 3),
        largest=chance.choice([3, 4]),
        aliases=chance.choice([0, 0.6]),
        constraints=chance.choice([0, 0, 0.15]),
        extras=0.3,
    )
    graph, reorder = overlapping(chance, transposed(chance, graph)), seed % 2 == 0
    if len(graph.tensors) > 5:
        return None
    try:
        result = memplan.solve(graph, reorder=reorder, workers=1, work_limit=20_000)
    except MemplanError:
        assert least_objective(graph, "spill", reorder=reorder) is None, seed
        return None
    value = result.objective.value or None
    assert least_objective(graph, "spill", reorder=reorder, to_beat=value) == value, seed
    return result.status


def test_optimal_holds_over_every_distance():
    statuses = Counter(map(check_against_brute_force, range(150)))
    assert statuses["optimal"] > 80 and not statuses["feasible"] + statuses["unknown"]
