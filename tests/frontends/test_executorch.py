"""What needs no ExecuTorch. The rest is in executorch/."""

import sys

import pytest

from memplan import MemplanError
from memplan.executorch import planner


@pytest.mark.parametrize(
    ("banks", "cause"),
    [({}, "mem_id"), ({0: 64}, "reserved"), ({"sram": 64}, "'sram'"), ({1: "lots"}, "lots")],
)
def test_bad_banks_are_refused_before_the_export(banks, cause):
    with pytest.raises(MemplanError, match=cause):
        planner(banks)


def test_without_executorch_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "executorch.exir.memory_planning", None)
    with pytest.raises(MemplanError, match=r"pip install executorch$"):
        planner()
