"""Labels that fit their room in a monospaced font. `labels.js` applies the same rule in a page."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property

from rich.cells import cell_len, set_cell_size

from memplan.report.escape import one_line

_WORD = re.compile(r"[^\W_]+(?:[_.:-][0-9]+)*")  # a number stays with its word, as in `layer.3`
_INDEX = re.compile(r"(?<=\w)#[0-9]+\.[0-9]+$")  # makes a name unique, but says less than it
_LEAST_CUT = 7  # a shorter scrap of an id says nothing
_CELL_EMS = 0.62  # the width of a character


class Abbreviator:
    """Shortens ids to the words that tell each from the others.

    A model's ids tend to start alike and to end alike, as `net/conv_12/Relu6` does, so cutting
    either end may lose the layer. The words that the fewest ids share are kept instead.
    """

    def __init__(self, ids: Sequence[str]) -> None:
        self._ids = ids

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(word for each in self._ids for word in set(_WORD.findall(each)))

    def fitted(self, text: str, pixels: float, font_size: float) -> str:
        return self.shorten(one_line(text), _cells(pixels, font_size))

    def shorten(self, text: str, cells: int) -> str:
        if cell_len(text) <= cells:
            return text
        if cells < _LEAST_CUT:
            return ""
        text = _INDEX.sub("", text)
        words = list(_WORD.finditer(text))
        texts = [word[0] for word in words]
        rarest = sorted(dict.fromkeys(texts), key=self._counts.__getitem__)
        kept: set[int] = set()
        label = ""
        for word in rarest:
            kept.add(texts.index(word))
            longer = _joined(text, words, kept)
            if (excess := cell_len(longer) - cells) > 0:
                # Even the start of a word helps, unless most ids have that word.
                start = word[: -excess - 1]
                if label and len(start) > 1 and 2 * self._counts[word] <= len(self._ids):
                    label = longer.replace(word, f"{start}…", 1).replace("……", "…")
                break
            label = longer
        return label or _end_of(rarest[0] if rarest else text, cells)


def text_width(text: str, font_size: float) -> int:
    return int(cell_len(one_line(text)) * font_size * _CELL_EMS) + 1


def fitted(text: str, pixels: float, font_size: float) -> str:
    """Cut a name that stands alone, such as a title, keeping its end."""
    text, cells = one_line(text), _cells(pixels, font_size)
    if cell_len(text) <= cells:
        return text
    return _end_of(text, cells) if cells >= 10 else ""


def _cells(pixels: float, font_size: float) -> int:
    return int(pixels / (font_size * _CELL_EMS))


def _end_of(text: str, cells: int) -> str:
    return "…" + set_cell_size(text[::-1], cells - 1).rstrip()[::-1]


def _joined(text: str, words: Sequence[re.Match[str]], kept: Collection[int]) -> str:
    """Join the kept words. Neighbours keep what stood between them, and a gap gets an ellipsis."""
    return "".join(
        text[words[at - 1].end() : words[at].end()] if at - 1 in kept else f"…{words[at][0]}"
        for at in sorted(kept)
    )[1:]
