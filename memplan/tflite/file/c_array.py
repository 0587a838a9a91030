"""Finds a TFLite model in C source, where firmware keeps it as an array or a string."""

from __future__ import annotations

import codecs
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.limits import MAX_MODEL_BYTES
from memplan.core.units import quote
from memplan.io.signatures import C_ARRAY
from memplan.io.text import FilePath, place_of, read_bytes
from memplan.tflite.file.parse import is_model

_SUFFIXES = (".cc", ".cpp", ".cxx", ".c", ".h", ".hpp", ".inc", ".ino")
_IDENTIFIER = slice(4, 8)
_NO_IDENTIFIER = re.compile(rb"[\x04-\xfc]\0\0\0", re.DOTALL)  # then only a near root is seen
_WIDTHS = (1, 2, 4, 8)  # some tools write words, to get the alignment for free
_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?'  # one that is never closed ends with its line
_COMMENT_OR_LITERAL = re.compile(
    rf"#[ \t]*endif\b|//[^\n]*|/\*.*?(?:\*/|\Z)|{_STRING}|'(?:[^'\\\n]|\\.[0-9a-fA-F]{{0,2}})'",
    re.DOTALL,
)
# The last form is what `xxd -i` writes from a pipe, to be included between braces.
_INITIALISER = re.compile(
    rf'(?P<strings>(?:{_STRING}\s*)++)|(?:\{{(?P<list>[^{{}}"]*+)(?!["{{])(?P<closed>\}})?)'
    r'|\A(?P<bare>\s*[0-9][^{};"]*+)\Z',
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]+)|([0-7]{1,3})|(.))", re.DOTALL)
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_NUMBER = re.compile(
    r"\s*(?:\([\w\s:]*\)\s*)?(-?)(0[xX][0-9a-fA-F]+|0[bB][01]+|[0-9]{1,20})[uUlL]*\s*"
)
_DECLARED = re.compile(r"(\w+)\s*(?:\[\s*[^\]]*\][^;=]*=?|=)[\s{]*\Z")
_LONGEST_DECLARATION = 400


def tflite_bytes(path: FilePath) -> bytes:
    """Return the TFLite model in a file: the file itself, or the array in its C source."""
    data = read_bytes(path, MAX_MODEL_BYTES)
    is_source = Path(path).suffix.lower() in _SUFFIXES or re.match(C_ARRAY, data, re.DOTALL)
    return model_in_source(data, place_of(path)) if is_source and not is_model(data) else data


def model_in_source(data: bytes, place: str) -> bytes:
    """Return the bytes of the one array in the source that holds a TFLite model."""
    text = _without_comments(data)
    models = dict(_models(text, place))
    if not models:
        raise MemplanError("Model", f"{place}: no array in it holds a TFLite model{_advice(text)}")
    if len(models) > 1:
        names = ", ".join(map(quote, list(models.values())[:8]))
        fault = (
            f"it holds {len(models)} models ({names}); copy the one to plan to a file of its own"
        )
        raise MemplanError("Model", f"{place}: {fault}")
    ((model, name),) = models.items()
    stated = re.search(rf"\b({name}_(?:len|length|size))\s*=\s*([0-9]{{1,20}})[uUlL]*\s*;", text)
    if stated and int(stated[2]) != len(model):
        warnings.warn(
            f"{place}: {stated[1]} is {stated[2]}, but the array has {len(model)} bytes;"
            " the whole array is read, as TFLite Micro reads it",
            MemplanWarning,
            stacklevel=2,
        )
    return model


def _without_comments(data: bytes) -> str:
    """Drop the comments, and write each character constant as its number. Lines stay in place.

    `#endif` goes too, as one may follow the opening brace of an array that is declared two ways.
    """
    # PowerShell saves `xxd -i model.tflite > model.cc` as UTF-16.
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    data = data.decode("utf-16", "replace").encode() if wide else data.removeprefix(codecs.BOM_UTF8)

    def plain(match: re.Match[str]) -> str:
        token = match[0]
        if token[0] == "'":
            return str(_unescaped(token[1:-1])[0])
        return token if token[0] == '"' else " " + "\n" * token.count("\n")

    text = data.decode("latin-1").replace("\r\n", "\n").replace("\r", "\n")
    return _COMMENT_OR_LITERAL.sub(plain, text.replace("\\\n", ""))


def _models(text: str, place: str) -> Iterator[tuple[bytes, str]]:
    """Yield the content and the name of each array or string that starts as a model does."""
    for match in _INITIALISER.finditer(text):
        if match["strings"]:
            literals = re.findall(_STRING, match["strings"], re.DOTALL)
            content = b"".join(_unescaped(each[1:-1]) for each in literals)
            if is_model(content):
                yield content, _name_before(match)
        elif width := _width(listed := match["list"] or match["bare"] or ""):
            name = _name_before(match)
            if match["list"] and not match["closed"]:
                fault = f"the array {quote(name)} has no closing brace: the file is cut off"
                raise MemplanError("Syntax", f"{place}: {fault}")
            try:
                yield _packed(listed.rstrip().removesuffix(",").split(","), width), name
            except ValueError as error:
                (item,) = error.args
                at = match.start() + f",{listed.rstrip()},".index(f",{item},") + len(item.rstrip())
                line = text.count("\n", 0, at) + 1
                fault = f"{quote(item.strip())} in the array {quote(name)} is not a byte's value"
                raise MemplanError("Syntax", f"{place}: line {line}: {fault}") from None
        elif is_model(content := _unmarked(listed)):
            yield content, _name_before(match)


def _unmarked(listed: str) -> bytes:
    """The bytes of a list that may be a model without its identifier, or else none."""
    with suppress(ValueError):
        if _NO_IDENTIFIER.match(_packed(listed.split(",", 4)[:4], 1)):
            return _packed(listed.rstrip().removesuffix(",").split(","), 1)
    return b""


def _width(listed: str) -> int | None:
    """Return the bytes per item with which the list starts as a TFLite model does, if any."""
    items = listed.split(",", _IDENTIFIER.stop)
    for width in _WIDTHS:
        try:
            if _packed(items[: _IDENTIFIER.stop // width], width)[_IDENTIFIER] == b"TFL3":
                return width
        except ValueError:
            continue
    return None


def _packed(items: list[str], width: int) -> bytes:
    """Encode numbers as little-endian words. A ValueError holds the first item that is none."""
    words = {}
    for item in dict.fromkeys(items):
        if (number := _NUMBER.fullmatch(item)) is None:
            raise ValueError(item)
        sign, digits = number.groups()
        try:
            value = int(sign + digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
            words[item] = value.to_bytes(width, "little", signed=value < 0)
        except (OverflowError, ValueError):
            raise ValueError(item) from None
    return b"".join(map(words.__getitem__, items))


def _unescaped(literal: str) -> bytes:
    def character(match: re.Match[str]) -> str:
        hexadecimal, octal, other = match.groups()
        if other is not None:
            return _CONTROLS.get(other, other)
        return chr((int(hexadecimal, 16) if hexadecimal else int(octal, 8)) % 256)

    return _ESCAPE.sub(character, literal).encode("latin-1")


def _name_before(initialiser: re.Match[str]) -> str:
    start = initialiser.start()
    declared = _DECLARED.search(initialiser.string[max(start - _LONGEST_DECLARATION, 0) : start])
    return declared[1] if declared else "model"


def _advice(text: str) -> str:
    if re.search(r"edge-impulse-sdk|\bEI_CLASSIFIER_", text) and "INCBIN" not in text:
        return (
            "; it is Edge Impulse's compiled source, or a part of it. Give the TensorFlow Lite file"
            " (.lite) from the project's dashboard, or export the library without the EON Compiler"
            " and give the model in its folder tflite-model"
        )
    if re.search(r"\bINCBIN\b|\.incbin\b|#\s*embed\b|\{\s*#\s*include\b", text):
        return "; it includes its data from another file, so give that file"
    if re.search(r"\bextern\b[^;{=]{0,200}\[\w*\][^;{=]{0,200};", text):
        return "; it only declares an array, so give the .cc or .c file that defines it"
    return ": none has the identifier TFL3 in its bytes 4 to 7"
