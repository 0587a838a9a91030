"""`memplan verify`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated

import typer

from memplan.cli import console, options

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
    valid and 1 if it is not. With --proof, it exits 0 only if the certificate holds too.
    """
    from memplan.verifying import verify

    report = verify(source, plan, format=format, proof=proof, **flags)
    if as_json:
        findings = [asdict(finding) for finding in report.findings]
        proved = {} if proof is None else {"proved": report.proved}
        console.print_json({"valid": report.valid, "findings": findings, **proved})
    else:
        if report.proved is not None:
            console.say(f"{'valid, and optimal' if plan else 'infeasible'}: {report.proved}")
        elif any(finding.code == "Proof" for finding in report.findings):
            console.say("valid, but not proved optimal" if plan else "not proved infeasible")
        else:
            console.say("valid" if report.valid else "invalid")
        for finding in report.findings:
            console.say(f"  {finding.code}: {finding.message}")
    console.finish(console.OK if report.valid else console.FAILED)
