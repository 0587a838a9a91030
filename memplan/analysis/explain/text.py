"""What `explain` says. The HTML report shows the same tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from memplan.analysis.explain.result import (
    Conflict,
    Explanation,
    LeastCapacity,
    Remedy,
    count_bytes,
)
from memplan.core.verdict import Verdict, bank_phrase, bank_title
from memplan.report.blocks import Block, Lines, Table, percent
from memplan.report.peak import BankPeak, StepLoad

NEXT_STEPS = (
    "These steps are the next fullest. A change that does not lighten them too "
    "cannot bring the peak below them."
)
CERTIFICATE = "`memplan solve --proof FILE` saves this as a certificate that anyone can check."
_READERS = 3


def explanation_blocks(explanation: Explanation, top: int) -> Iterator[Block]:
    """Describe the explanation, with at most `top` buffers in each list."""
    yield _headline(explanation)
    yield Lines(explanation.verdict.sentences if explanation.verdict else ())
    yield Lines(explanation.plan_notes)
    if explanation.proof:
        yield Lines([f"Proof: {explanation.proof}", CERTIFICATE])
    for bank in explanation.banks:
        yield from _bank_blocks(explanation, bank, top)
    yield remedy_table(explanation)
    if explanation.conflict is not None:
        yield conflict_lines(explanation.conflict, top)
    yield from capacity_sentences(explanation)
    yield Lines(explanation.notes)


def step_name(at: BankPeak | StepLoad) -> str:
    return f"step {at.step}" + ("" if at.step_id is None else f" ({at.step_id!r})")


def live_table(bank: BankPeak, top: int) -> Table:
    """List the buffers that are live at the bank's peak."""
    in_graph = any(each.producer or each.readers for each in bank.buffers)
    rows = []
    for each in bank.buffers[:top]:
        row: dict[str, object] = {"buffer": each.id}
        if in_graph:
            more = len(each.readers) - _READERS
            readers = ", ".join(each.readers[:_READERS]) + f" and {more:,} more" * (more > 0)
            row |= {"producer": each.producer, "readers": readers or None}
        if bank.lines:
            row["source line"] = each.line
        row |= {"bytes": each.bytes, "offset": each.offset, "steps": f"{each.first}..{each.last}"}
        rows.append(row | {"share": percent(each.bytes, bank.peak)})
    return Table.of(
        rows, left=3 if in_graph else 2 if bank.lines else 1, omitted=len(bank.buffers) - len(rows)
    )


def lines_table(bank: BankPeak, top: int) -> Table:
    """List the lines of a recorded program that hold the bank's peak."""
    rows = [
        (each.line, each.bytes, each.buffers, percent(each.bytes, bank.peak))
        for each in bank.lines[:top]
    ]
    headers = ("source line", "bytes", "buffers", "share")
    return Table(headers, rows, omitted=len(bank.lines) - len(rows))


def next_steps_table(bank: BankPeak) -> Table:
    rows = [(step_name(each), each.live, bank.peak - each.live) for each in bank.next_steps]
    return Table(("next-highest steps", "live", "below the peak"), rows)


def remedy_table(explanation: Explanation, *, only_helpful: bool = False) -> Table:
    titles = [bank_title(bank.id, explanation.verdict) for bank in explanation.banks]
    remedies = [each for each in explanation.remedies if each.benefit or not only_helpful]
    return Table.of([_remedy_row(each, titles) for each in remedies])


def _remedy_row(remedy: Remedy, titles: Sequence[str]) -> dict[str, object]:
    gain = remedy.benefit
    amount = f"{gain:,}" if remedy.proved else f"at least {gain:,}"
    if not gain:
        amount = "none" if remedy.proved else "none found"
    row: dict[str, object] = {"what would help": remedy.action}
    if len(titles) == 1 and remedy.traffic_gain is None:
        return row | {
            "gain": amount,
            f"new {'head' if titles == ['head'] else 'peak'}": remedy.peaks[0],
        }
    if remedy.traffic_gain is None:
        row["gain"] = f"{amount} in {remedy.bank}" if gain else amount
    else:
        row["gain in traffic cost"] = amount
    rises = [
        f"{rise:,} more in {at}" for at, rise in zip(titles, remedy.growth, strict=True) if rise > 0
    ]
    row["but it needs"] = ", ".join(rises) or None
    return row | {"new peaks": " + ".join(f"{peak:,}" for peak in remedy.peaks)}


def _headline(explanation: Explanation) -> str:
    if explanation.peak is None:
        return f"{explanation.status}: {explanation.reason or 'no plan was found'}"
    objective = explanation.objective
    facts = [f"{'head' if explanation.verdict else 'peak'} {count_bytes(explanation.peak)}"]
    bound = explanation.lower_bound
    if objective is not None and objective.kind == "traffic":
        facts.append(f"traffic cost {objective.value[0]:,}")
        bound = objective.bound[0]
    if explanation.status != "optimal":
        facts.append(f"lower bound {bound:,}")
    return f"{explanation.status}: {', '.join(facts)}"


def _bank_blocks(explanation: Explanation, bank: BankPeak, top: int) -> Iterator[Block]:
    subject = bank_phrase(bank.id, explanation.verdict)
    limit = None if explanation.verdict else bank.capacity  # a model's verdict says if it fits
    capacity = "" if limit is None else f" of {limit:,}"
    heading = f"{subject[0].upper()}{subject[1:]}: peak {bank.peak:,}{capacity} bytes"
    if bank.step is None:
        yield f"{heading}; nothing is ever live in it"
        return
    full = "" if limit is None else f", {percent(bank.peak, limit)} full"
    lines = [
        f"{heading} at {step_name(bank)}{full}",
        f"{bank.live:,} live + {bank.padding:,} alignment padding + {bank.holes:,} in holes",
    ]
    if bank.traffic is not None:
        share = percent(bank.traffic, sum(each.traffic or 0 for each in explanation.banks))
        lines.append(f"It takes {share} of the traffic: {bank.traffic:,} bytes x accesses")
    yield Lines(lines)
    yield lines_table(bank, top)
    yield live_table(bank, top)
    if sum(each.bytes for each in bank.buffers) > bank.live:
        yield "Some of these share bytes, which count once."
    yield next_steps_table(bank)


def conflict_lines(conflict: Conflict, top: int) -> Lines:
    ending = "none can be dropped" if conflict.minimal else "the budget ended, so some may be spare"
    lines = [f"These cannot hold together; {ending}:"]
    rules = [member for member in conflict.members if member.kind != "buffer"]
    buffers = [member for member in conflict.members if member.kind == "buffer"]
    for members in (rules, buffers):
        lines += [f"  {member.text}" for member in members[:top]]
        if len(members) > top:
            lines.append(f"  {len(members) - top:,} more; `memplan explain --top N` lists them")
    return Lines(lines)


def capacity_sentences(explanation: Explanation) -> tuple[str, ...]:
    return tuple(_capacity_sentence(need, explanation.verdict) for need in explanation.capacities)


def _capacity_sentence(need: LeastCapacity, verdict: Verdict | None) -> str:
    """Room for a model's tensors is not yet room for the model, so its whole arena follows."""
    more = f"{need.needed:,} bytes, {need.needed - need.capacity:,} more than it has"
    company = "" if need.alone else ", if the other banks named here grow too"
    subject = "Everything fits" if verdict is None else "The tensors fit"
    sentence = f"{subject} with {bank_phrase(need.bank, verdict)} at {more}{company}."
    least = need.needed == need.lower_bound
    sentence += " No less would do." if least else f" It needs at least {need.lower_bound:,}."
    if verdict is None:
        return sentence
    if need.arena is None:
        return f"{sentence} The runtime's own bytes come on top; solve again for the arena."
    return f"{sentence} The whole arena is then {need.arena:,} bytes on {verdict.where}."
