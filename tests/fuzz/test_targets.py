"""A few cases of each target, so that `make fuzz` still reaches both of its outcomes."""

import pytest

from tests.fuzz.targets import TARGETS, run_case


@pytest.mark.parametrize("target", TARGETS)
def test_some_cases_are_accepted_and_some_refused(target, tmp_path):
    outcomes = set()
    for seed in range(100):
        outcomes.add(run_case(target, seed, tmp_path))
        if len(outcomes) == 2:
            break
    assert outcomes == {True, False}
