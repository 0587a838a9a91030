"""`memplan verify`."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from memplan.cli import console, options

if TYPE_CHECKING:
    from memplan.core.result import Report

EXAMPLES = [
    "memplan verify lifetimes.csv plan.json",
    "memplan verify lifetimes.csv their_plan.csv --capacity 1MiB --json",
    "memplan verify lifetimes.csv plan.json --proof proof.json",
    "memplan verify planned.tflite --target cortex-m7",
]


@options.shared(options.SHAPING)
def command(
    source: options.Input,
    flags: options.Flags,
    plan: Annotated[
        str | None,
        typer.Argument(
            metavar="[PLAN]",
            help="A .json or .csv plan, from any tool. Without it, the plan inside a TFLite model.",
        ),
    ] = None,
    proof: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="A certificate that the plan is optimal or, with no PLAN, that no plan exists.",
        ),
    ] = None,
    format: options.Format = None,
    as_json: options.Json = False,
) -> None:
    """Check a plan against its input, or the plan inside a TFLite model.

    The options that the plan records apply, unless they are typed anew. Exits 0 if the plan is
    valid and 1 if it is not. With --proof, it exits 0 only if the certificate holds too. A TFLite
    model must also run, on the target or without one on some chip; exit 3 means that memplan
    needs to be told more.
    """
    from memplan.verifying import verify

    report = verify(source, plan, format=format, proof=proof, **flags)
    verdict, code = report.verdict, console.OK if report.valid else console.FAILED
    if verdict is not None and (verdict.is_asked_for or plan is None):
        code = code or verdict.exit_code
    if as_json:
        findings = [asdict(finding) for finding in report.findings]
        more = {
            **({} if proof is None else {"proved": report.proved}),
            **({"options": report.recorded} if report.recorded else {}),
            **({} if verdict is None else {"details": verdict.to_details()}),
        }
        console.print_json({"valid": report.valid, "findings": findings, **more})
    else:
        console.say(_headline(report, has_plan=plan is not None, runs=code == console.OK))
        for finding in report.findings:
            console.say(f"  {finding.code}: {finding.message}")
        said = {finding.message for finding in report.findings}
        for sentence in verdict.sentences if verdict and (report or verdict.exit_code) else ():
            if sentence not in said:
                console.say(sentence)
    console.finish(code)


def _headline(report: Report, *, has_plan: bool, runs: bool) -> str:
    from memplan.core.options import as_flags

    under = f" under the plan's own options {as_flags(report.recorded)}" * bool(report.recorded)
    if report.proved is not None:
        return f"{f'valid{under}, and optimal' if has_plan else 'infeasible'}: {report.proved}"
    if any(finding.code == "Proof" for finding in report.findings):
        return f"valid{under}, but not proved optimal" if has_plan else "not proved infeasible"
    if report.valid and not runs:
        return f"the offsets are valid{under}, but that is not enough"
    return f"{'valid' if report.valid else 'invalid'}{under}"
