"""Escapes users' text, so that no terminal, Markdown page or C compiler acts on it."""

from __future__ import annotations

import html
import re

# Controls, line separators, marks that reverse the text around them, and what XML forbids.
_UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# An underscore inside a word is no emphasis; the last two branches would start a link.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_MENTION = re.compile(r"(?<!\w)@(?=\w)")
# A quoted id comes first, so that its own backticks stay.
_CODE = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1)[^\\])*\1|`(?P<code>[^`]+)`""")
# A question mark may start a trigraph, and a star may open or close a comment.
_C_SPECIAL = re.compile(rb'[^ -~]|["\\?*]')


def one_line(text: str) -> str:
    r"""Spell out each control character, such as `\n` or `\x1b`."""
    return _UNSHOWABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def prose(sentence: str) -> str:
    """Escape a sentence for HTML, and set what it has between backticks as code."""

    def spelled(found: re.Match[str]) -> str:
        return found[0] if found["code"] is None else f"<code>{found['code']}</code>"

    return _CODE.sub(spelled, html.escape(one_line(sentence), quote=False))


def markdown(text: str) -> str:
    """Escape the text for use within a line or a table cell of Markdown."""
    escaped = html.escape(_MARKDOWN.sub(r"\\\g<0>", one_line(text)), quote=False)
    # A backslash does not stop a code host from notifying @name; a zero-width space does.
    return _MENTION.sub("@&#8203;", escaped)


def c_string(text: str) -> str:
    """Spell the text as an ASCII C string literal, which is safe inside a comment too."""
    raw = text.encode(errors="surrogatepass")
    return '"' + _C_SPECIAL.sub(lambda found: b"\\%03o" % ord(found[0]), raw).decode() + '"'
