"""Fuzz the readers and the kernel's boundary. Every case must give a result or a clean refusal.

A case depends on its target and seed alone. Each target runs in a process of its own, so that a
crash, a hang or a runaway allocation is a finding like any other.
"""

import argparse
import multiprocessing
import random
import sys
import time
import traceback
from pathlib import Path

import psutil

from tests.fuzz.targets import TARGETS, run_case

FOLDER = Path("build/fuzz")
MAX_CASE_SECONDS = 30
MAX_MEMORY = 3 * 2**30
SEED, ACCEPTED, FINDINGS = range(3)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=20, help="for each target")
    parser.add_argument("--seed", type=int, default=random.randrange(10**12), help="the first")
    parser.add_argument("--replay", type=int, metavar="SEED", help=f"one case, left in {FOLDER}")
    args = parser.parse_args()
    if unknown := set(args.targets) - set(TARGETS):
        parser.error(f"unknown targets: {', '.join(sorted(unknown))}")

    findings = 0
    for target in args.targets or TARGETS:
        (FOLDER / target).mkdir(parents=True, exist_ok=True)
        if args.replay is not None:
            print("accepted" if run_case(target, args.replay, FOLDER / target) else "refused")
            continue
        end, accepted, found = fuzz(target, args.seed, time.time() + args.seconds)
        cases = end - args.seed
        print(f"{target}: {cases:,} cases, {accepted:,} accepted, {found} findings", flush=True)
        findings += found
    return 1 if findings else 0


def fuzz(target, first, deadline):
    state = multiprocessing.RawArray("q", [first, 0, 0])
    while time.time() < deadline:
        worker = multiprocessing.Process(target=work, args=(target, state, deadline), daemon=True)
        worker.start()
        if trouble := watch(worker, state):
            worker.kill()
            worker.join()
            report(target, state, trouble)
            state[SEED] += 1
    return tuple(state)


def watch(worker, state):
    process, seed, since = psutil.Process(worker.pid), None, 0
    while worker.is_alive():
        if state[SEED] != seed:
            seed, since = state[SEED], time.monotonic()
        if time.monotonic() - since > MAX_CASE_SECONDS:
            return f"no answer in {MAX_CASE_SECONDS} s"
        if process.memory_info().rss > MAX_MEMORY:
            return f"more than {MAX_MEMORY >> 30} GiB of memory"
        worker.join(0.1)
    return f"the process ended with code {worker.exitcode}" if worker.exitcode else None


def work(target, state, deadline):
    seen = set()
    while time.time() < deadline:
        try:
            state[ACCEPTED] += run_case(target, state[SEED], FOLDER / target)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = type(error), *((frame.filename, frame.lineno) for frame in frames[-2:])
            if place not in seen:
                seen.add(place)
                report(target, state, traceback.format_exc(limit=-3))
        state[SEED] += 1


def report(target, state, trouble):
    state[FINDINGS] += 1
    print(f"\nFINDING: {target} --replay {state[SEED]}\n{trouble}", flush=True)


if __name__ == "__main__":
    sys.exit(main())
