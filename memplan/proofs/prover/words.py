"""Puts a checked certificate's claim, and the gist of its proof, into sentences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from memplan.core.options import as_flags
from memplan.core.units import counted, quote
from memplan.proofs.certificate import Certificate, Least, StackLine
from memplan.proofs.checker.case import Case
from memplan.proofs.checker.graphs import GraphInput
from memplan.proofs.checker.inputs import Input
from memplan.proofs.checker.rules import closers_of, window_named
from memplan.proofs.prover.draft import buffers_in

_MOST_NAMED = 6
_QUESTIONS = {
    "lowest": "which of them lies lowest",
    "bank": "which bank each goes to",
    "alias": "which of them share bytes",
    "peak": "how full each bank gets",
}


def claim_in_words(source: Input, least: Least | None, options: Mapping[str, Any]) -> str:
    """Say what is proved, and under which options."""
    claim = "no plan exists" if least is None else f"no plan has {_better(source, least)}"
    if isinstance(source, GraphInput):
        claim += " in any order of the steps" if source.any_order else " in this order of the steps"
    return f"{claim}, with {as_flags(options)}" if options else claim


def proof_in_words(source: Input, certificate: Certificate) -> str:
    proof, least = certificate["proof"], certificate.get("least")
    noun = "tensor" if isinstance(source, GraphInput) else "buffer"
    end = "no plan exists" if least is None else f"no plan has {_better(source, least)}"
    last = proof[-1]
    if last["rule"] == "stack":
        return f"{_stack(source, last, least, noun)} So {end}."
    if last["rule"] == "no_place":
        size, _, _, pin, _ = source.buffer(last["buffer"])
        where = "" if pin is None else f", and is pinned at offset {pin:,}"
        return f"The {noun} {quote(last['buffer'])} has {size:,} bytes{where}. So {end}."
    if last["rule"] == "traffic":
        return f"Even with the busiest bytes in the cheapest banks that have room for them, {end}."
    names = list(dict.fromkeys(name for line in proof[::-1] for name in buffers_in(line)))
    if not names:
        return "No peak can be below 0 bytes."
    rules = Counter(line["rule"] for line in proof)
    questions = [question for rule, question in _QUESTIONS.items() if rule in rules]
    cases = sum(len(closers_of(line)) for line in proof)
    failure = "need more room than there is" if least is None else "cannot do better"
    return (
        f"No single step shows it. The proof rests on {counted(len(names), noun)}: "
        f"{_listed([quote(name) for name in sorted(names, key=source.rows.__getitem__)])}. "
        f"The proof splits into {cases:,} cases, by {_listed(questions)}. "
        f"In every case they {failure}. So {end}."
    )


def _stack(source: Input, line: StackLine, least: Least | None, noun: str) -> str:
    windows = [window_named(source, name) for name in line["buffers"]]
    windows.sort(key=lambda window: window.start - window.end)
    sizes = [f"{quote(name)} ({end - start:,})" for name, start, end in windows]
    total = sum(end - start for _, start, end in windows)
    case = Case(source, least)
    need, room = case.need_and_room(windows)
    when = "Before the first step" if line["step"] is None else f"At step {quote(line['step'])}"
    text = f"{when}, {_listed(sizes)} is live."
    if len(windows) > 1:
        text = (
            f"{when}, {counted(len(windows), noun)} are live and cannot share a byte: "
            f"{_listed(sizes)}. Together they are {total:,} bytes"
            + (f", and {need:,} with the padding that alignment forces." if need > total else ".")
        )
    if "weights" in line:
        return f"{text} In whatever order they lie, their alignments force padding beyond that."
    if least is None:
        return f"{text} There is room for {room:,}."
    if any(source.buffer(window.buffer).pin is not None for window in windows):
        return f"{text} With their pins, a better plan would leave them {room:,}."
    return text


def _better(source: Input, least: Least) -> str:
    kind, value = least["objective"], least["value"]
    if kind == "traffic":
        return f"a traffic cost below {value[0]:,}"
    if kind == "total":
        return f"a total of weight x peak below {value[0]:,}"
    if len(value) == 1:
        return f"a peak below {value[0]:,} bytes"
    pairs = zip(source.banks[::-1], value, strict=True)
    return "lower peaks than " + ", then ".join(
        f"{peak:,} in {quote(bank.id)}" for bank, peak in pairs
    )


def _listed(items: Sequence[str]) -> str:
    if len(items) > _MOST_NAMED + 1:
        items = [*items[:_MOST_NAMED], f"{len(items) - _MOST_NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
