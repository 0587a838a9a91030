"""Install memplan into clean environments outside the checkout, and use each from there."""

import argparse
import json
import shutil
import subprocess
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
OUTPUTS = ("plan.json", "plan.h", "plan.svg", "plan.html")


def check(source, problem, folder):
    def run(program, *args):
        command = [folder / "env/bin" / program, *args]
        return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout

    venv.create(folder / "env", with_pip=True)
    run("pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt", source)
    (package,) = folder.glob("env/lib/*/site-packages/memplan")
    assert (package / "py.typed").exists()

    outputs = [word for name in OUTPUTS for word in ("-o", name)]
    result = json.loads(run("memplan", "solve", problem, "--json", *outputs))
    assert result["status"] == "optimal", result["status"]
    run("memplan", "verify", problem, "plan.json")

    # These must need no extra.
    shutil.copy(ROOT / "models/gestures.tflite", folder)
    run("memplan", "solve", "gestures.tflite", "-o", "planned.tflite")
    for command, output in ("arena", "gestures.h"), ("compile", "compiled"):
        run("memplan", command, "gestures.tflite", "--target", "cortex-m7", "-o", output)
    assert any(Path(run("memplan", "cmake-dir").decode().strip()).glob("*.cmake"))
    run("memplan", "batch", "gestures.tflite", "-o", "plans")
    return result["peak"]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.installed", description=__doc__)
    parser.add_argument("problem", type=Path, help="must be solved to optimal")
    parser.add_argument("sources", nargs="+", help="a wheel, an sdist or a git URL")
    args = parser.parse_args()
    for source in args.sources:
        found = source if "://" in source else Path(source).resolve()
        with tempfile.TemporaryDirectory() as folder:
            peak = check(found, args.problem.resolve(), Path(folder))
        print(f"{source}: {args.problem.name} is optimal at {peak:,}", flush=True)


if __name__ == "__main__":
    main()
