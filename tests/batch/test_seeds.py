import time

import pytest

import memplan
from memplan.batch import driver
from memplan.batch.commands import Solved
from memplan.batch.driver import SeedAnswers
from memplan.batch.worker import STOPPED, Answer
from memplan.core.plan import Plan
from memplan.core.result import ObjectiveValue, Result
from tests.batch.support import many


def answer(peak, bound, status=None):
    status = status or ("unknown" if peak is None else "optimal" if peak == bound else "feasible")
    objective = ObjectiveValue("spill", () if peak is None else (peak,), (bound,))
    return Answer(Solved(Result(status, peak, bound, objective, (), Plan.empty())))


CRASH = Answer.failed("Crash", "died")


@pytest.mark.parametrize(
    ("answers", "expected", "decided"),
    [
        ([answer(12, 8), answer(10, 7), answer(None, 9)], ("feasible", 10, 9), False),
        ([answer(10, 8), answer(12, 10)], ("optimal", 10, 10), True),
        ([answer(None, 8), answer(None, 9, "infeasible")], ("infeasible", None, 9), True),
        ([CRASH, answer(10, 8)], ("feasible", 10, 8), False),
        ([CRASH, CRASH], "Crash", False),
        ([Answer.failed("Lifetime", "backwards")], "Lifetime", True),
        ([answer(10, 8), answer(None, 9, "infeasible")], "Internal", True),
        ([answer(10, 8), answer(12, 11)], "Internal", True),
    ],
)
def test_answers_merge_alike_in_either_order(answers, expected, decided):
    for order in (list(enumerate(answers)), list(enumerate(answers))[::-1]):
        race = SeedAnswers(len(answers), fit=False)
        for seed, each in order:
            race.add(seed, each)
        best, error = race.answer().result, race.answer().error
        result = best and best.figures
        assert expected == (
            error.code if error else (result.status, result.peak, result.lower_bound)
        )
        assert (race.decided, race.complete) == (decided, True)


def test_a_race_that_was_cut_short_is_not_complete():
    race = SeedAnswers(2, fit=False)
    race.add(0, answer(10, 8))
    race.add(1, STOPPED)
    assert (race.over, race.complete) == (True, False)


def test_a_proof_cancels_the_other_seeds_and_few_tasks_are_in_flight(tmp_path, monkeypatch):
    peaks = many(tmp_path / "in", 3)
    flying, counts, cancelled = set(), [], []

    class OnlySeedOneEnds:
        width = 4

        def __init__(self, size):
            self.close = flying.clear

        def run(self, task, stop):
            flying.add(key := (task.input, task.options.seed))
            counts.append(len(flying))
            deadline = time.monotonic() + 30
            while task.options.seed != 1 and not stop() and time.monotonic() < deadline:
                time.sleep(0.001)
            flying.remove(key)
            if task.options.seed == 1:
                return Answer(Solved(memplan.solve(task.input, workers=1)))
            cancelled.append(stop())
            return STOPPED

    monkeypatch.setattr(driver, "Pool", OnlySeedOneEnds)
    batch = memplan.run_batch(tmp_path / "in", tmp_path / "out", seeds=1000)
    assert [(job.status, job.peak) for job in batch.jobs] == [("optimal", peak) for peak in peaks]
    assert set(cancelled) == {True}
    assert max(counts) <= 4
    assert len(counts) < 30
