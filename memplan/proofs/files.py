"""The `proof` argument of `solve` and of `verify`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memplan.core.errors import MemplanWarning
from memplan.core.plan import Plan
from memplan.core.result import Report, Result
from memplan.graph.planning.prepared import Prepared
from memplan.io.output import Content
from memplan.io.text import FilePath, place_of
from memplan.proofs.certificate_json import certificate_chunks, read_certificate
from memplan.proofs.proving import check_proof, with_proof

__all__ = ["proof_file", "verify_proof", "with_proof"]


def proof_file(result: Result, path: FilePath | None) -> dict[FilePath, Content]:
    """The file to write for a result's certificate, if it has one and a path is given."""
    if path is not None and result.proof is not None:
        return {path: certificate_chunks(result.proof)}
    if path is not None and Path(path).is_file():
        message = f"{place_of(path)} is left from an earlier run, and is not about this result"
        warnings.warn(message, MemplanWarning, stacklevel=3)
    return {}


def verify_proof(
    prepared: Prepared, plan: Plan | None, proof: FilePath | Mapping[str, Any]
) -> Report:
    """Check that a valid plan is optimal or, with no plan, that none exists."""
    value = None if plan is None else prepared.objective.value(prepared.completed(plan))
    return check_proof(prepared, read_certificate(proof), value)
