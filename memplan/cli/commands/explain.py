"""`memplan explain`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from memplan.cli import console, options
from memplan.cli.interrupts import watch_interrupts
from memplan.cli.progress import live_progress
from memplan.cli.tables import show_table

if TYPE_CHECKING:
    from memplan.core.explanation import BankPeak, Explanation, LeastCapacity

EXAMPLES = [
    "memplan explain model.tflite",
    "memplan explain lifetimes.csv plan.json",
    "memplan explain model.onnx --capacity 256KiB",
]
_READERS = 3


@options.shared(options.BUDGET, options.SHAPING)
def command(
    source: options.Input,
    flags: options.Flags,
    plan: Annotated[
        str | None,
        typer.Argument(metavar="[PLAN]", help="The plan to explain. With none, solves first."),
    ] = None,
    top: Annotated[
        int, typer.Option(metavar="N", min=0, help="How many buffers to list in each table.")
    ] = 20,
    format: options.Format = None,
    as_json: options.Json = False,
) -> None:
    """Say what sets the peak and what would help, or why nothing fits.

    The budget covers all the solves together. Exits 1 if nothing fits, 2 if the plan is stale or
    invalid, and 3 if the budget ends with neither a plan nor a proof.
    """
    from memplan.api.study import explain
    from memplan.study.documents import to_json

    with watch_interrupts(), live_progress():
        explanation = explain(source, plan, format=format, **flags)
    if as_json:
        console.write(to_json(explanation))
    else:
        _show(explanation, top)
    console.finish(console.exit_code(explanation.status, interrupted=explanation.interrupted))


def _show(explanation: Explanation, top: int) -> None:
    if explanation.interrupted:
        console.tell("interrupted: what is known so far")
    if explanation.peak is None:
        console.say(f"{explanation.status}: {explanation.reason or 'no plan was found'}")
        _show_conflict(explanation, top)
        for need in explanation.capacities:
            console.say(f"\n{_capacity_sentence(need)}")
    else:
        bound = f", lower bound {explanation.lower_bound:,}" * (explanation.status != "optimal")
        console.say(f"{explanation.status}: peak {explanation.peak:,} bytes{bound}")
        for bank in explanation.banks:
            _show_bank(bank, top)
        _show_remedies(explanation)
    if explanation.notes:
        console.say("\n" + "\n".join(explanation.notes))


def _step(step: int, step_id: str | None) -> str:
    return f"step {step}" + ("" if step_id is None else f" ({step_id!r})")


def _show_bank(bank: BankPeak, top: int) -> None:
    capacity = "" if bank.capacity is None else f" of {bank.capacity:,}"
    heading = f"\nBank {bank.id!r}: peak {bank.peak:,}{capacity} bytes"
    if bank.step is None:
        console.say(f"{heading}; nothing is ever live in it")
        return
    console.say(f"{heading} at {_step(bank.step, bank.step_id)}")
    console.say(
        f"{bank.live:,} live + {bank.padding:,} alignment padding + {bank.holes:,} in holes"
    )

    in_graph = any(each.producer or each.readers for each in bank.buffers)
    rows = []
    for each in bank.buffers[:top]:
        more = len(each.readers) - _READERS
        readers = ", ".join(each.readers[:_READERS]) + f" and {more:,} more" * (more > 0)
        steps = (each.producer, readers or None) if in_graph else ()
        rows.append((each.id, *steps, each.bytes, each.offset, f"{each.first}..{each.last}"))
    named = ("buffer", "producer", "readers") if in_graph else ("buffer",)
    show_table((*named, "bytes", "offset", "steps"), rows, left=len(named), total=len(bank.buffers))
    if sum(each.bytes for each in bank.buffers) > bank.live:
        console.say("Some of these share bytes, which count once.")

    others = [
        (_step(each.step, each.step_id), each.live, bank.peak - each.live)
        for each in bank.next_steps
    ]
    show_table(("next-highest steps", "live", "below the peak"), others)


def _show_remedies(explanation: Explanation) -> None:
    several_banks = len(explanation.banks) > 1
    rows = []
    for each in explanation.remedies:
        gain = f"{each.gain:,}" if each.proved else f"at least {each.gain:,}"
        if not each.gain:
            gain = "none" if each.proved else "none found"
        bank = (each.bank if each.gain else None,) * several_banks
        rows.append((each.action, *bank, gain, " + ".join(f"{peak:,}" for peak in each.peaks)))
    headers = ("what would help", *("bank",) * several_banks, "gain", "new peak")
    show_table(headers, rows, left=1 + several_banks)


def _show_conflict(explanation: Explanation, top: int) -> None:
    conflict = explanation.conflict
    if conflict is None:
        return
    ending = "none can be dropped" if conflict.minimal else "the budget ended, so some may be spare"
    console.say(f"\nThese cannot hold together; {ending}:")
    rules = [member for member in conflict.members if member.kind != "buffer"]
    buffers = [member for member in conflict.members if member.kind == "buffer"]
    for members in (rules, buffers):
        for member in members[:top]:
            console.say(f"  {member.text}")
        if len(members) > top:
            console.say(f"  {len(members) - top:,} more; --top N lists them")


def _capacity_sentence(need: LeastCapacity) -> str:
    more = f"{need.needed:,} bytes, {need.needed - need.capacity:,} more than it has"
    company = "" if need.alone else ", if the other banks named here grow too"
    sentence = f"Everything fits with bank {need.bank!r} at {more}{company}."
    if need.needed == need.lower_bound:
        return f"{sentence} No less would do."
    return f"{sentence} It needs at least {need.lower_bound:,}."
