"""Rolling a run's statements into loops, which its steady state repeats with other numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

_LONGEST_BODY = 400  # statements: enough for a turn of a run that halves its image five times


class Statement(NamedTuple):
    """A line of C, with `{}` in place of each number that may change from turn to turn."""

    text: str
    numbers: tuple[int, ...]


def rolled(statements: Sequence[Statement]) -> Iterator[str]:
    """Yield lines that do the same, with the loop that saves the most at each point."""
    start = 0
    while start < len(statements):
        lengths = range(1, min(_LONGEST_BODY, (len(statements) - start) // 3) + 1)
        loops = ((length, _turns(statements, start, length)) for length in lengths)
        regular = (loop for loop in loops if loop[1] >= 3)  # any two turns differ by some step
        length, turns = max(regular, key=lambda loop: loop[0] * (loop[1] - 1), default=(1, 1))
        if turns == 1:
            yield statements[start].text.format(*statements[start].numbers)
        else:
            yield f"for (volatile int i = 0; i < {turns}; i++) {{"
            for at in range(start, start + length):
                terms = map(_term, statements[at].numbers, _steps(statements, at, length))
                yield "    " + statements[at].text.format(*terms)
            yield "}"
        start += length * turns


def _turns(statements: Sequence[Statement], start: int, length: int) -> int:
    at = start + length
    while at < len(statements) and statements[at].text == statements[at - length].text:
        earlier = at - 2 * length
        if earlier >= start and _steps(statements, earlier, length) != _steps(
            statements, at - length, length
        ):
            break
        at += 1
    return (at - start) // length


def _steps(statements: Sequence[Statement], at: int, length: int) -> list[int]:
    pairs = zip(statements[at].numbers, statements[at + length].numbers, strict=True)
    return [later - number for number, later in pairs]


def _term(number: int, step: int) -> str:
    times = "i" if abs(step) == 1 else f"{abs(step)} * i"
    if step and not number:
        return times if step > 0 else f"-{times}"
    return f"{number} {'+' if step > 0 else '-'} {times}" if step else str(number)
