"""A few cases of each target, so that `make fuzz` still reaches what it is meant to."""

import random
from contextlib import suppress

import _memplan_kernel as native
import pytest

from memplan import MemplanError
from tests.fuzz.boundary import Session
from tests.fuzz.readers import READERS
from tests.fuzz.targets import run_case


@pytest.mark.parametrize("target", READERS)
def test_some_cases_are_accepted_and_some_refused(target, tmp_path):
    outcomes = set()
    for seed in range(100):
        outcomes.add(run_case(target, seed, tmp_path))
        if len(outcomes) == 2:
            break
    assert outcomes == {True, False}


def test_the_engines_answer_extreme_problems(tmp_path):
    assert sum(run_case("engines", seed, tmp_path) for seed in range(20)) > 10


def test_everything_in_the_compiled_module_is_fuzzed():
    def public(owner):
        return {name for name in vars(owner) if name[0] != "_" and not name.isupper()}

    names = public(native) - {"Verdict"}
    classes = [getattr(native, name) for name in names if name[0].isupper()]
    names |= {f"{kind.__name__}.{name}" for kind in classes for name in public(kind)}
    for seed in range(40):
        with suppress(MemplanError):
            session = Session(random.Random(seed))
            session.run()
            names -= session.used
    assert names == set()
