"""The planner called as ExecuTorch calls it, on specs made here."""

import itertools
import random
from types import SimpleNamespace

import pytest
import torch
from executorch.exir.memory_planning import Verifier, greedy
from executorch.exir.tensor import TensorSpec

from memplan import MemplanError
from memplan.executorch import planner


def spec(size, first, last, mem_id=None, base=None, offset=0):
    made = TensorSpec(torch.uint8, torch.Size([size]))
    made.lifetime, made.mem_id = [first, last], mem_id
    made.storage_base, made.storage_base_offset = base, offset
    return made


def plan(specs, algorithm=None, *, alignment=16, reserved=(), padding=0):
    module = SimpleNamespace(input_mem_buffer_sizes=list(reserved))
    return (algorithm or planner())(alignment, specs, module, None, padding).bufsizes


def test_lifetimes_are_inclusive_and_sizes_are_realigned():
    assert plan([spec(1, 0, 1), spec(1, 1, 2), spec(1, 2, 3)], alignment=64) == [0, 128]


def test_empty_specs_take_no_room():
    assert plan([]) == plan([spec(0, 0, 1)]) == [0, 0]


def test_a_preset_bank_is_binding_and_takes_no_other_tensor():
    specs = [spec(64, 0, 0, mem_id=3), spec(32, 1, 1), spec(16, 2, 2, mem_id=2)]
    assert plan(specs, planner({1: None, 2: None})) == [0, 32, 16, 64]
    assert [each.mem_id for each in specs] == [3, 1, 2]


def test_subgraphs_and_padding_count_against_the_capacity():
    margins = {"reserved": [0, 48], "padding": 64}
    one = spec(32, 0, 0)
    assert plan([one], planner({1: 144}), **margins) == [0, 144]
    assert one.mem_offset == 48
    assert plan([spec(32, 0, 0)], planner({1: 143, 2: None}), **margins) == [0, 48, 96]


def test_an_alias_lives_in_its_base_and_keeps_it_alive():
    base = spec(128, 0, 1)
    window = spec(64, 1, 2, base=base, offset=32)
    inner = spec(16, 2, 5, mem_id=2, base=window, offset=16)
    assert plan([inner, window, base, spec(16, 4, 4, mem_id=2)]) == [0, 0, 144]
    assert (window.mem_offset - base.mem_offset, inner.mem_offset - base.mem_offset) == (32, 48)


@pytest.mark.parametrize(
    ("alias", "code"),
    [({"offset": 8}, "Alias"), ({"offset": 64}, "Alias"), ({"mem_id": 2}, "AllowedBanks")],
)
def test_an_impossible_alias_is_refused(alias, code):
    base = spec(64, 0, 1, mem_id=1)
    with pytest.raises(MemplanError) as raised:
        plan([base, spec(16, 1, 2, base=base, **alias)])
    assert raised.value.code == code


@pytest.mark.parametrize("seed", range(40))
def test_even_with_no_budget_no_bank_is_larger_than_the_defaults(seed):
    dice = random.Random(seed)
    specs = [
        spec(dice.randrange(500), first, first + dice.randrange(8), dice.choice([None, None, 1, 2]))
        for first in dice.choices(range(20), k=dice.randrange(1, 60))
    ]
    margins = {"reserved": [0, 32], "padding": dice.choice([0, 64])}
    default = plan(specs, greedy, **margins)
    planned = plan(specs, planner(work_limit=1), **margins)
    assert all(ours <= theirs for ours, theirs in zip(planned, default, strict=True))
    for one, other in itertools.combinations(specs, 2):
        assert not (Verifier.lifetime_overlap(one, other) and Verifier.storage_overlap(one, other))
    assert all(each.mem_offset + each.allocated_memory <= planned[each.mem_id] for each in specs)
