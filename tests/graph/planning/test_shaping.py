import warnings

import numpy as np
import pytest

import memplan
from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.options import parse_options
from memplan.core.problem import ARENA, NONE, Bank, Pieces, make_problem
from memplan.core.shaping import shape_problem, warn_if_all_pinned
from memplan.graph import Graph
from memplan.graph.items import Step, Tensor
from memplan.graph.planning.shaping import shape_graph

IDS = ["conv1/out", "conv2/out", "x[0]"]
TWO_BANKS = [Bank("sram", 64, alignment=2, weight=3), Bank("dram")]


def problem(banks=(ARENA,), **columns):
    return make_problem(IDS, [0, 1, 2], [2, 3, 6], [8, 8, 4], banks=banks, **columns)


def shaped(source, **keywords):
    shape = shape_graph if isinstance(source, Graph) else shape_problem
    return shape(source, parse_options(**keywords))


def refusal(source, **keywords):
    with pytest.raises(MemplanError) as caught:
        shaped(source, **keywords)
    return caught.value


def graph(banks=None, /, **y):
    tensors = [
        Tensor("x", 8, source=True),
        Tensor("w", 32, constant=True),
        Tensor("tmp", 4),
        Tensor("y", 8, **y),
    ]
    return Graph(tensors, [Step("conv", ("x", "w"), ("y",), ("tmp",))], banks)


def column(source, name):
    return [getattr(tensor, name) for tensor in source.tensors.values()]


@pytest.mark.parametrize("make", [problem, graph])
class TestBanks:
    def test_no_option_changes_nothing(self, make):
        source = make()
        assert shaped(source, time_limit=1, objective="total") is source

    def test_capacity_is_that_of_the_only_bank(self, make):
        assert shaped(make(), capacity="1KiB").banks == (Bank("arena", 1024),)
        assert shaped(make(TWO_BANKS[:1]), capacity=0).banks == (Bank("sram", 0, 2, 3),)

    def test_capacity_must_have_one_meaning(self, make):
        assert "--bank ID=SIZE" in refusal(make(TWO_BANKS), capacity=8).message
        assert "not both" in refusal(make(), capacity=8, bank={"sram": 8}).message

    def test_a_bank_replaces_the_implicit_arena(self, make):
        assert shaped(make(), bank=["b=8", "a=16"]).banks == (Bank("b", 8), Bank("a", 16))

    def test_listed_banks_stay(self, make):
        banks = shaped(make(TWO_BANKS), bank=["flash=8", "sram=32"]).banks
        assert banks == (Bank("sram", 32, 2, 3), Bank("dram"), Bank("flash", 8))
        assert len(shaped(make([Bank("arena")]), bank=["flash=8"]).banks) == 2

    def test_too_many_banks(self, make):
        assert refusal(make(), bank={f"b{n}": 8 for n in range(65)}).code == "BankCount"

    @pytest.mark.parametrize("entry", [{"banks": ["no"]}, {"fixed_bank": "no"}, {"banks": []}])
    def test_constraints_name_real_banks(self, make, entry):
        assert refusal(make(), constraints={"*": entry}).code == "AllowedBanks"


def test_a_pin_keeps_its_bank_when_another_is_added():
    pinned = problem(banks=TWO_BANKS[:1], fixed_offset=[8, NONE, NONE])
    assert shaped(pinned, bank=["dram=64"]).usable.tolist() == [1, 3, 3]
    pinned = graph(TWO_BANKS[:1], fixed_offset=8)
    assert shaped(pinned, bank=["dram=64"]).tensors["y"].fixed_bank == "sram"


def test_a_pin_in_the_arena_needs_one_bank_to_go_to():
    pinned = problem(fixed_offset=[8, NONE, NONE])
    assert shaped(pinned, bank=["sram=64"]).fixed_offset[0] == 8
    assert refusal(pinned, bank=["sram=64", "dram=64"]).code == "FixedOffset"


def test_a_buffer_that_names_the_arena_follows_it():
    named = problem(allowed=[1, 2**64 - 1, 2**64 - 1], fixed_bank=[NONE, 0, NONE])
    assert shaped(named, bank=["sram=64", "arena=64"]).usable.tolist() == [2, 2, 3]
    assert refusal(named, bank=["sram=64"]).code == "AllowedBanks"


@pytest.mark.parametrize("keywords", [{"capacity": 12}, {"alignment": 16}])
def test_pins_are_checked_again(keywords):
    assert refusal(problem(fixed_offset=[8, NONE, NONE]), **keywords).code == "FixedOffset"


def test_alignment_adds_to_a_buffers_own():
    assert shaped(problem(alignment=[1, 6, 8]), alignment=4).alignment.tolist() == [4, 12, 8]
    assert column(shaped(graph(alignment=6), alignment=4), "alignment") == [4, 4, 4, 12]


def test_alignments_cannot_overflow():
    huge = {"*" * n: {"alignment": 2**30 - n} for n in range(1, 6)}
    assert refusal(problem(), constraints=huge).code == "Alignment"


def test_offsets_become_hints_or_go():
    source = problem(
        banks=TWO_BANKS,
        fixed_bank=[1, 1, NONE],
        fixed_offset=[8, 16, NONE],
        hint_bank=[1, NONE, 0],
        hint_offset=[NONE, NONE, 4],
    )
    hinted, ignored = shaped(source, offsets="hint"), shaped(source, offsets="ignore")
    assert (hinted.hint_bank.tolist(), hinted.hint_offset.tolist()) == ([1, 1, 0], [8, 16, 4])
    assert ignored.hint_offset.tolist() == [NONE] * 3
    for lifted in (hinted, ignored):
        assert lifted.fixed_offset.tolist() == [NONE] * 3
        assert lifted.fixed_bank.tolist() == [NONE, 1, NONE]
    assert shaped(graph(fixed_offset=8), offsets="ignore").tensors["y"].fixed_offset is None


def test_pinning_everything_is_worth_a_warning():
    with pytest.warns(MemplanWarning, match="--offsets hint"):
        warn_if_all_pinned(problem(fixed_offset=[0, 8, 16]), parse_options())
    with warnings.catch_warnings(action="error"):
        warn_if_all_pinned(problem(fixed_offset=[0, 8, NONE]), parse_options())
        warn_if_all_pinned(problem(fixed_offset=[0, 8, 16]), parse_options(offsets="hint"))


def test_an_id_outranks_a_glob_and_is_never_one():
    constraints = {
        "x[0]": {"banks": ["sram"], "fixed_offset": 12, "alignment": 3},
        "*": {"banks": ["dram"], "alignment": 2},
        "conv2*": {"banks": ["sram", "dram"]},
    }
    result = shaped(problem(banks=TWO_BANKS), constraints=constraints)
    assert result.usable.tolist() == [2, 3, 1]
    assert result.alignment.tolist() == [2, 2, 6]
    assert result.fixed_offset.tolist() == [NONE, NONE, 12]


def test_constraints_never_widen_a_buffers_banks():
    source = problem(banks=TWO_BANKS, allowed=[1, 3, 3])
    assert shaped(source, constraints={"*": {"banks": ["dram", "sram"]}}).usable[0] == 1
    for narrow in (source, graph(TWO_BANKS, banks=("sram",))):
        assert refusal(narrow, constraints={"*": {"banks": ["dram"]}}).code == "AllowedBanks"


def test_a_pattern_must_match_something_that_is_planned():
    error = refusal(problem(), constraints={"Conv1/out": {"alignment": 4}})
    assert (error.code, "did you mean 'conv1/out'" in error.message) == ("Constraints", True)
    assert "--weights" in refusal(graph(), constraints={"w": {"alignment": 4}}).message


def test_a_retained_buffer_lasts_to_the_end_whole():
    pieces = Pieces(*np.array([[0, 0, 2, 0, 4], [1, 1, 3, 0, 8], [2, 2, 6, 0, 4]]).T)
    result = shaped(problem(pieces=pieces), constraints={"conv1/*": {"retain": True}})
    assert result.upper.tolist() == [6, 3, 6]
    assert np.array(list(vars(result.pieces).values())).T.tolist()[:2] == [
        [0, 0, 2, 0, 4],
        [0, 2, 6, 0, 8],
    ]


def test_retaining_tensors():
    assert column(shaped(graph(), keep_inputs=True), "retain") == [True, False, False, False]
    everything = shaped(graph(), constraints={"*": {"retain": True}})
    assert column(everything, "retain") == [True, False, False, True]


def test_weights_have_their_bank_to_themselves():
    result = shaped(graph(TWO_BANKS), bank=["flash=64"], weights="flash")
    others = ("sram", "dram")
    assert column(result, "banks") == [others, ("flash",), others, others]
    assert column(shaped(graph(), weights="arena"), "banks") == [None] * 4
    assert refusal(graph(), weights="flash").code == "BankId"


def test_a_tensor_may_name_another_bank_than_weights_would_give_it():
    result = shaped(
        graph(TWO_BANKS, fixed_bank="dram"), weights="dram", constraints={"w": {"banks": ["sram"]}}
    )
    assert column(result, "banks") == [("sram",), ("sram",), ("sram",), None]


@pytest.mark.parametrize(
    "keywords",
    [
        {"keep_inputs": True},
        {"weights": "arena"},
        {"dim": {"batch": 1}},
        {"size": {"x": 1}},
        {"scratch": {"conv": [1]}},
        {"reorder": True},
        {"in_place": True},
        {"share_repeats": True},
    ],
)
def test_an_option_for_graphs_is_refused_for_a_problem(keywords):
    flag = "--" + next(iter(keywords)).replace("_", "-")
    assert refusal(problem(), **keywords).message.startswith(f"{flag} needs a graph")


def test_costs_and_accesses_come_from_flags_and_constraints():
    problem = memplan.Problem.from_arrays([0, 0], [1, 1], [8, 8], ids=["cold", "hot"])
    options = {"bank": {"a": 8, "b": 8}, "constraints": {"hot": {"accesses": 5}}}
    for costs, bank, value in (({}, "a", 56), ({"a": 3}, "b", 104)):
        result = memplan.solve(problem, objective="traffic", bank_cost=costs, **options)
        assert (result.plan["hot"].bank, result.objective.value) == (bank, (value,))
        assert memplan.verify(problem, result, bank_cost={"b": 20}).valid
        assert sorted(each.traffic for each in result.banks) == [8, 40]
    with pytest.raises(MemplanError, match="--bank-cost: unknown bank 'c'"):
        memplan.solve(problem, bank_cost={"c": 1}, **options)
