import _thread
import csv
import subprocess
import sys
import threading

import numpy as np
import pytest

import memplan
from benchmarks.generators import banked, mirrored, tight, training
from memplan.core.budget import Budget
from memplan.core.options import Options
from memplan.core.solvers import solve_problem
from memplan.core.solvers.cpsat.solver import SubproblemSolver
from memplan.core.solvers.portfolio import TaskResult


def of_rows(rows):
    return memplan.Problem.from_arrays(*np.array(rows).T)


def places(result):
    return result.plan.bank.tolist(), result.plan.offset.tolist(), result.found_by, result.proved_by


@pytest.mark.parametrize("seed", [1, 2, 6])
def test_a_proof_gives_the_same_plan_with_any_workers(seed):
    results = [memplan.solve(of_rows(tight(seed)), workers=n, time_limit=60) for n in (1, 2, 2, 5)]
    assert {(result.status, result.peak) for result in results} == {("optimal", 1024)}
    assert all(places(result) == places(results[0]) for result in results)


@pytest.mark.parametrize("objective", ["spill", "total"])
def test_a_work_limit_gives_the_same_plan_with_any_workers(objective):
    problem = memplan.load(banked(1))
    results = [
        memplan.solve(problem, objective=objective, workers=n, work_limit=250) for n in (1, 2, 4)
    ]
    assert results[0].status == "feasible"
    assert all(places(result) == places(results[0]) for result in results)
    assert len({result.objective for result in results}) == 1


def test_it_is_never_worse_than_greedy():
    for seed in range(5):
        problem = of_rows(tight(seed))
        greedy = memplan.solve(problem, solver="greedy")
        for work in (0, 3):
            result = memplan.solve(problem, work_limit=work)
            assert result.peak <= greedy.peak <= result.stats.greedy_peaks[0]


def test_no_time_at_all_still_gives_a_plan():
    for rows in (tight(0), training(0, 20_000)):
        assert memplan.solve(of_rows(rows), time_limit=0).peak is not None


def test_greedy_without_room_proves_nothing(cases):
    result = memplan.solve(memplan.load(cases / "greedy_n8.csv"), solver="greedy", capacity=51)
    assert (result.status, result.peak) == ("unknown", None)


@pytest.mark.parametrize("solver", ["auto", "cpsat"])
def test_ctrl_c_keeps_the_plan_and_leaves_no_thread(solver):
    before, budget = threading.enumerate(), Budget(60, None)
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    outcome = solve_problem(of_rows(tight(0)), Options(solver=solver), budget)
    timer.join()
    assert budget.interrupted and outcome.bound.status(tuple(outcome.plan.peaks())) == "feasible"
    assert threading.enumerate() == before


def test_a_hard_core_in_a_large_problem_raises_the_bound(cases):
    with (cases / "gap_n10_4_5.csv").open() as file:
        core = [[int(row[k]) for k in ("lower", "upper", "size")] for row in csv.DictReader(file)]
    end = max(upper for _, upper, _ in core)
    chain = [(step, step + 2, 1) for step in range(end, end + 4000)]
    result = memplan.solve(of_rows([*core, *chain, (0, end + 4000, 3)]), work_limit=5000)
    assert (result.status, result.peak, result.proved_by) == ("optimal", 8, "search")


def test_many_hard_components_are_solved_one_by_one():
    rows = [
        (lower + 1000 * copy, upper + 1000 * copy, size)
        for copy in range(30)
        for lower, upper, size in mirrored(tight(4), copy)
    ]
    result = memplan.solve(of_rows(rows), work_limit=20_000)
    assert (result.status, result.peak) == ("optimal", 1024)


def test_a_valid_hint_is_the_first_plan(tmp_path):
    rows = tight(4)
    best = memplan.solve(of_rows(rows))
    lines = [f"{i},{a},{b},{s},{best.plan[str(i)].offset}" for i, (a, b, s) in enumerate(rows)]
    path = tmp_path / "hinted.csv"
    path.write_text("\n".join(["id,lower,upper,size,hint", *lines]))
    result = memplan.solve(memplan.load(path), work_limit=0)
    assert (result.status, result.found_by) == ("optimal", "hint")


def test_hints_that_collide_are_only_hints(tmp_path):
    path = tmp_path / "hinted.csv"
    path.write_text("id,lower,upper,size,alignment,hint\na,0,2,3,4,1\nb,1,3,3,1,0\nc,0,3,3,1,2\n")
    assert memplan.solve(memplan.load(path)).peak == 9


def test_the_reason_names_the_pins_or_the_need(cases):
    buffers = [
        {"id": name, "bytes": 8, "first": 0, "last": 1, "fixed_offset": offset}
        for name, offset in (("dma", 0), ("fifo", 4))
    ]
    buffers.append({"id": "free", "bytes": 1, "first": 0, "last": 0})
    reason = memplan.solve(memplan.load({"buffers": buffers})).reason
    assert "'dma'" in reason and "'fifo'" in reason and "collide" in reason
    assert (
        "at least 51 " in memplan.solve(memplan.load(cases / "greedy_n8.csv"), capacity=50).reason
    )
    assert (
        "at least 5 " in memplan.solve(memplan.load(cases / "gap_n10_4_5.csv"), capacity=4).reason
    )


def test_alignments_whose_multiples_overflow_are_refused():
    buffers = [
        {"id": f"b{i}", "bytes": 1, "first": 0, "last": 0, "alignment": 2**30} for i in range(9)
    ]
    problem = memplan.load({"banks": [{"id": "odd", "alignment": 2**30 - 1}], "buffers": buffers})
    with pytest.raises(memplan.MemplanError) as error:
        memplan.solve(problem)
    assert error.value.code == "Alignment"


def test_a_proof_that_a_plan_contradicts_is_an_internal_error(cases, monkeypatch):
    monkeypatch.setattr(SubproblemSolver, "solve", lambda *_: TaskResult(refuted=(10**6,)))
    with pytest.raises(memplan.core.errors.InternalError):
        memplan.solve(memplan.load(cases / "greedy_n8.csv"), solver="cpsat")


def test_the_kernel_alone_imports_no_ortools(cases):
    script = (
        "import memplan, sys\n"
        "for path in sys.argv[1:]: assert memplan.solve(memplan.load(path)).status == 'optimal'\n"
        "assert 'ortools' not in sys.modules"
    )
    paths = [cases / "hole_below.csv", cases / "planted" / "tight_101.csv"]
    subprocess.run([sys.executable, "-c", script, *paths], check=True)


@pytest.mark.parametrize("name", "ABCDEFGHIJK")
def test_the_hard_problems_fit(corpus, name):
    problem = memplan.load(corpus / "hard" / f"{name}.1048576.csv")
    assert memplan.solve(problem, capacity="1MiB", fit=True, work_limit=5000).peak <= 2**20


@pytest.mark.parametrize("name", ["G_1", "resnet50", "Y_1", "S_1", "pangu_2.6B"])
def test_the_large_problems_are_proved(corpus, name):
    problem = memplan.load(corpus / "large" / f"{name}.csv")
    assert memplan.solve(problem, work_limit=10_000).status == "optimal"


def test_engines_that_are_left_at_exit_print_nothing():
    script = (
        "import gc, memplan\n"
        "from benchmarks.generators import aligned\n"
        "gc.disable()\n"
        "memplan.solve(aligned(1, 200), solver='search', work_limit=80)\n"
        "gc.freeze()"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr == b""
