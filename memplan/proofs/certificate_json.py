"""Reads and writes certificates as JSON, with one line of the proof on each line of the file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from memplan.core.checked import checked
from memplan.core.errors import MemplanError
from memplan.core.units import quote
from memplan.io.json_writer import document_chunks
from memplan.io.text import FilePath, check_schema, outline, parse_object, place_of, read_bytes
from memplan.proofs.certificate import MAX_CERTIFICATE_BYTES, Certificate


def read_certificate(source: FilePath | Mapping[str, Any]) -> Certificate:
    """Read a file or a dict, and check its form. Whether it proves anything is not checked."""
    place, document = "certificate", source
    if isinstance(document, str | os.PathLike):
        place = place_of(document)
        document = parse_object(read_bytes(document, MAX_CERTIFICATE_BYTES), place)
    if not isinstance(document, Mapping):
        raise MemplanError("Format", f"a certificate is a path or a dict, not {quote(source)}")
    check_schema(document, place)
    if "proof" not in document and "claim" not in document:
        raise MemplanError("Schema", f"{place}: not a certificate; `solve --proof FILE` writes one")
    return checked(Certificate, outline(document), place)


def certificate_chunks(certificate: Mapping[str, Any]) -> Iterator[bytes]:
    return document_chunks(certificate)
