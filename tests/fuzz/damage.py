"""Seeded damage that mostly keeps a file's outer syntax, so that it reaches the deeper checks."""

import copy
import json
import re
import struct

from tests.io.test_mutations import VALUES, damaged_text, damaged_value

EDGES = [-(2**63), -(2**31), -2, -1, 0, 1, 2, 3, 7, 64, 2**30, 2**31 - 1, 2**50, 2**62, 2**63 - 1]
_ODD = [*VALUES, *EDGES, 2**64, "\ud800", "\0", "*", "[", "x" * 2000, "²", "1KiB", "0x10", 1e-300]
_TOKEN = re.compile(r'"[^"\n]*"|[\w.@:*-]+|\[[^\[\]\n]*\]|\{[^{}\n]*\}')


def damaged_bytes(data, rng):
    data = bytearray(data)
    for _ in _few(rng):
        word = rng.randrange(len(data) // 4) * 4
        if rng.random() < 0.4:
            data[rng.randrange(len(data))] = rng.choice([0, 1, 127, 128, 255, rng.randrange(256)])
        else:
            nudged = struct.unpack_from("<I", data, word)[0] + rng.choice([-4, -1, 1, 4])
            struct.pack_into("<I", data, word, rng.choice([nudged, rng.choice(EDGES)]) % 2**32)
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.02 else data)


def damaged_lines(text, rng):
    """For CSV and TOML."""
    if rng.random() < 0.25:
        return _encoded(damaged_text(text, rng), rng)
    for _ in _few(rng):
        tokens = list(_TOKEN.finditer(text))
        old = rng.choice(tokens)
        new = rng.choice([rng.choice(tokens)[0], rng.choice(EDGES), json.dumps(rng.choice(_ODD))])
        text = f"{text[: old.start()]}{new}{text[old.end() :]}"
    lines = text.splitlines(keepends=True)
    if rng.random() < 0.2:
        lines.insert(rng.randrange(len(lines)), rng.choice(lines))
    return _encoded("".join(lines), rng)


def damaged_json(text, rng):
    if rng.random() < 0.2:
        return _encoded(rng.choice([damaged_text, damaged_value])(text, rng), rng)
    document = json.loads(text)
    for _ in _few(rng):
        if slots := list(_slots(document)):
            _damage_slot(*rng.choice(slots), slots, rng)
    return json.dumps(document).encode()


def _slots(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _slots(node[key])


def _damage_slot(node, key, slots, rng):
    old = node[key]
    other, other_key = rng.choice([(n, k) for n, k in slots if type(n[k]) is type(old)])
    match rng.randrange(6):
        case 0:
            del node[key]
        case 1:
            node[key] = copy.deepcopy(rng.choice(_ODD))
        case 2 | 3 if type(old) is int:
            node[key] = rng.choice([old - 1, old + 1, old * 2, rng.choice(EDGES)])
        case 4 if isinstance(node, list):
            node.insert(rng.randrange(len(node)), copy.deepcopy(old))
        case 4 if isinstance(other, dict):
            node[other_key] = copy.deepcopy(other[other_key])
        case _:
            node[key] = copy.deepcopy(other[other_key])


def damage_message(message, rng, words):
    """Change fields of a Protocol Buffers message in place. `words` are further texts to use."""
    for _ in _few(rng):
        fields = list(_fields(message))
        owner, field = rng.choice(fields)
        held = getattr(owner, field.name)
        if rng.random() < 0.1:
            owner.ClearField(field.name)
        elif not field.is_repeated:
            if field.message_type is None:
                setattr(owner, field.name, _scalar(field, held, fields, rng, words))
        elif rng.random() < 0.2:
            del held[rng.randrange(len(held))]
        elif field.message_type is not None or rng.random() < 0.2:
            held.append(rng.choice(held))
        else:
            at = rng.randrange(len(held))
            held[at] = _scalar(field, held[at], fields, rng, words)


def _fields(message):
    for field, held in message.ListFields():
        yield message, field
        if field.message_type is not None:
            for inner in held if field.is_repeated else [held]:
                yield from _fields(inner)


def _scalar(field, old, fields, rng, words):
    if field.enum_type is not None:
        return rng.choice(field.enum_type.values).number
    if isinstance(old, str):
        texts = [getattr(owner, each.name) for owner, each in fields if each.name == "name"]
        return rng.choice(words if field.name == "op_type" else ["", *texts])
    if isinstance(old, bytes):
        return damaged_bytes(old, rng) if len(old) >= 4 else rng.randbytes(3)
    if isinstance(old, float):
        return rng.choice([0.0, -1.0, 1e30, float("inf"), float("nan")])
    limit = 2**31 if field.cpp_type == field.CPPTYPE_INT32 else 2**63
    choices = [old - 1, old + 1, rng.randrange(28), rng.choice(EDGES)]
    return max(-limit, min(limit - 1, rng.choice(choices)))


def _encoded(text, rng):
    return text.encode(rng.choice(["utf-8"] * 30 + ["utf-8-sig", "utf-16", "cp1252"]), "replace")


def _few(rng):
    return range(rng.choice([1, 1, 1, 1, 2, 3]))
