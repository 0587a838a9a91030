import subprocess

from memplan.core.options import Options
from memplan.core.problem import ARENA
from memplan.core.solve import solve_buffers
from memplan.tflite.compile import check
from memplan.tflite.compile.placement import Moves, Placed, Timetable
from memplan.tflite.compile.source import Source
from memplan.tflite.targets import target_named

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wvla", "-Werror"]
SANITIZED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def quickly_placed(program, cut, *, moves=1, banks=()):
    timetable = Timetable(program, cut, list(Moves)[moves])
    problem = timetable.problem(banks or (ARENA,))
    result = solve_buffers(problem, Options(work_limit=30, workers=1, solver="search"))
    return Placed(timetable, problem, result.plan)


def write_traced(folder, model, placed, source=None):
    expected = check.interpreted(model.data, check.compared_tensors(model, placed))
    source = source or Source(model, placed, "model", target_named("reference"), traced=True)
    check.write_harness(folder, model, placed, source, expected)
    return expected


def run_and_compare(folder, model, placed, flags=("-O0", *SANITIZED)):
    expected = write_traced(folder, model, placed)
    command = ["cc", *STRICT, *flags, "model.c", "check.c", "-o", "check", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    subprocess.run([folder / "check"], cwd=folder, check=True)
    check.compare(model, (folder / "pieces").read_bytes(), expected)
    return expected
