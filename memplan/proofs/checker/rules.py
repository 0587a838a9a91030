"""The rules of a proof, and the walk that checks each line of it once."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

from memplan.proofs.certificate import (
    CapacityPrice,
    Cases,
    Certificate,
    Line,
    StackLine,
    Traffic,
    WindowName,
)
from memplan.proofs.checker.case import UNBOUNDED, Case
from memplan.proofs.checker.inputs import AliasChoice, ByteRange, Input, Refusal
from memplan.proofs.checker.weights import address_weights

# The steps that a check may take, set by hand. The prover's certificates must stay within them.
_WORK_TO_START = 200_000
_WORK_PER_BUFFER = 200
_WORK_PER_ENTRY = 5000
_MOST_WORK = 5 * 10**7  # about a minute


def check_certificate(source: Input, certificate: Certificate) -> None:
    """Raise `Refusal` unless the certificate proves its claim for this input."""
    least, proof = certificate.get("least"), certificate["proof"]
    if (least is None) != (certificate["claim"] == "infeasible"):
        raise Refusal("the claim `optimal` needs the key `least`, and `infeasible` takes none")
    if least and len(least["value"]) != (len(source.banks) if least["objective"] == "spill" else 1):
        raise Refusal(f"its value does not suit an input with {len(source.banks)} bank(s)")
    entries = sum(1 + len(each) for line in proof for each in line.values() if type(each) is list)
    allowance = min(_WORK_TO_START + _WORK_PER_ENTRY * (entries + len(proof)), _MOST_WORK)
    source.work_limit = source.work + _WORK_PER_BUFFER * len(source.rows) + allowance
    check_line(proof, len(proof) - 1, Case(source, least))


def check_line(proof: Sequence[Line], last: int, start: Case) -> None:
    """Raise `Refusal` unless the line `last` shows that no plan is in the case `start`."""
    checked: dict[int, Case | None] = {}
    waiting: list[tuple[int, Case, Case | None]] = [(last, start.copy(), None)]
    while waiting:
        number, case, context = waiting.pop()
        line = proof[number]
        try:
            if "given" in line:
                # A lemma is proved once, from its own premises and what was known before any lemma.
                context = context or case
                if not _hold(line["given"], case) or checked.get(number) is context:
                    continue
                case = _assuming(line["given"], context)
            if number in checked:
                raise Refusal("it is used twice, but is no lemma of both places")
            checked[number] = context
            cases = _apply(line, case)
            if case.impossible:
                continue
            closers = closers_of(line)
            if len(closers) != len(cases):
                raise Refusal(f"it needs {len(cases)} cases")
            for place, (closer, each) in enumerate(zip(closers, cases, strict=True)):
                each.settle()
                if each.impossible:
                    continue
                if closer is None or closer >= number:
                    raise Refusal(f"no earlier line closes its case {place}")
                waiting.append((closer, each, context))
        except Refusal as refusal:
            raise Refusal(f"proof[{number}] ({line['rule']}): {refusal}") from None


def closers_of(line: Line) -> Cases:
    return cast(Cases, line.get("cases", []))


def split_case(line: Line, case: Case) -> list[Case]:
    """Split a case as the line says. Every plan in it is in one of those returned."""
    source = case.source
    if line["rule"] == "lowest":
        return _lowest([window_named(source, name) for name in line["buffers"]], case)
    yes, no = case.copy(), case.copy()
    if line["rule"] == "bank":
        name, bank = _known(source, line["buffer"]), frozenset([_bank(source, line["bank"])])
        yes.keep_to(name, bank)
        no.keep_to(name, no.banks_of(name) - bank)
    elif line["rule"] == "peak":
        yes.bound_peak(_bank(source, line["bank"]), 0, line["bytes"] - 1)
        no.bound_peak(_bank(source, line["bank"]), line["bytes"], UNBOUNDED)
    elif line["rule"] == "alias":
        link = AliasChoice(line["kind"], line["output"], line["input"], line["distance"])
        if link not in source.links.get(link.output, ()):
            raise Refusal(f"the input lets {link.output!r} have no such alias")
        yes.use(link)
        no.unused |= {link}
    return [yes, no]


def traffic_margin(line: Traffic, case: Case) -> int:
    """By how much, times `scale`, every plan in the case costs more than a better plan could.

    A plan pays no more at these prices than it would to fill each bank, so that much is taken off.
    """
    source, scale = case.source, line["scale"]
    if case.least is None or case.least["objective"] != "traffic":
        raise Refusal("the claim is not about traffic")
    costs = [place if b.cost is None else b.cost for place, b in enumerate(source.banks, 1)]
    bills: dict[str, list[int]] = {}
    source.spend(len(source.rows) * len(costs))
    for name in source.rows:
        bill = bills.setdefault(case.locate(name)[0], [0] * len(costs))
        for bank, cost in enumerate(costs):
            bill[bank] += scale * cost * source.buffer(name).traffic
    margin = -scale * (case.least["value"][0] - 1)
    for priced in line["tolls"]:
        bank = _bank(source, priced["bank"])
        margin -= priced["price"] * case.ceilings[bank]
        for name, start, end in _apart(priced, case):
            bills[case.locate(name)[0]][bank] += priced["price"] * (end - start)
    for anchor, bill in bills.items():
        margin += min((bill[bank] for bank in case.groups[anchor].banks), default=0)
    return margin


def _apply(line: Line, case: Case) -> list[Case]:
    """Return the cases that the line leaves open."""
    fault = None
    if line["rule"] == "stack":
        weighing = address_weights(tuple(line["weights"])) if "weights" in line else None
        need, room = case.need_and_room(_apart(line, case), weighing)
        fault = None if need > room else f"they need {need:,}, and can have {room:,}"
    elif line["rule"] == "no_place":
        case.locate(_known(case.source, line["buffer"]))
        fault = f"{line['buffer']!r} has a place"
    elif line["rule"] == "cycle":
        anchors = [case.locate(_known(case.source, name))[0] for name in line["buffers"]]
        case.source.spend(len(case.orders))
        rise = {(lower, upper): distance for lower, upper, distance in sorted(case.orders)}
        around = list(pairwise([*anchors, anchors[0]]))
        if not all(pair in rise for pair in around) or sum(rise[pair] for pair in around) <= 0:
            fault = "the buffers do not lie above each other in a cycle"
    elif line["rule"] == "traffic":
        fault = None if traffic_margin(line, case) > 0 else "the traffic can cost less"
    else:
        return split_case(line, case)
    if fault is not None and not case.impossible:
        raise Refusal(fault)
    return []


def _lowest(windows: Sequence[ByteRange], case: Case) -> list[Case]:
    anchors = {case.locate(window.buffer)[0] for window in windows}
    banks = {bank for anchor in anchors for bank in case.groups[anchor].banks}
    if len(anchors) > 1 and len(banks) > 1:
        raise Refusal("the buffers are not known to be in one bank")
    cases = [case.copy() for _ in windows]
    for lowest, each in zip(windows, cases, strict=True):
        for other in windows:
            if other is not lowest:
                apart = case.source.conflict(lowest, other, case.unused)
                edge = lowest.end if apart else lowest.start
                each.order(lowest.buffer, other.buffer, edge - other.start)
    return cases


def _hold(given: dict[str, int], case: Case) -> bool:
    """Insist on a lemma's premises. Return False if the case has no plan in any event."""
    for name, least in given.items():
        anchor, shift = case.locate(_known(case.source, name))
        if case.low[anchor] + shift < least and not case.impossible:
            raise Refusal(f"{name!r} is not known to start at {least:,} or above")
    return not case.impossible


def _assuming(given: dict[str, int], context: Case) -> Case:
    case = context.copy()
    for name, least in given.items():
        anchor, shift = case.locate(name)
        case.bound_offset(anchor, least - shift, UNBOUNDED)
    case.settle()
    return case


def _apart(line: StackLine | CapacityPrice, case: Case) -> list[ByteRange]:
    windows = [window_named(case.source, name) for name in line["buffers"]]
    if not case.source.are_apart(windows, line["step"], case.unused):
        raise Refusal(f"the buffers are not all live and apart at step {line['step']!r}")
    return windows


def window_named(source: Input, name: WindowName) -> ByteRange:
    buffer = name if isinstance(name, str) else name[0]
    size = source.buffer(_known(source, buffer)).size
    start, end = (0, size) if isinstance(name, str) else (name[1], name[1] + name[2])
    if not 0 <= start < end <= size:
        raise Refusal(f"it names no bytes of {buffer!r}, or some that it does not have")
    return ByteRange(buffer, start, end)


def _known(source: Input, name: str) -> str:
    if name not in source.rows:
        raise Refusal(f"the input plans no {name!r}")
    return name


def _bank(source: Input, name: str) -> int:
    for index, bank in enumerate(source.banks):
        if bank.id == name:
            return index
    raise Refusal(f"the input has no bank {name!r}")
