"""Finds certificates for `optimal` and `infeasible`. Each passes the checker before it is used."""

from __future__ import annotations

import json

from memplan.core.budget import Budget
from memplan.core.fields import SCHEMA
from memplan.proofs.certificate import MAX_CERTIFICATE_BYTES, Certificate, Least
from memplan.proofs.checker.inputs import Input, Refusal
from memplan.proofs.checker.rules import check_certificate
from memplan.proofs.prover.draft import NoProof, ProofDraft, Undecided
from memplan.proofs.prover.search import ProofSearch

__all__ = ["NoProof", "Undecided", "prove"]


def prove(source: Input, least: Least | None, budget: Budget) -> Certificate:
    """Certify that no plan is below `least` or, given None, that no plan exists.

    Raises `NoProof` if the budget ends first, or if the claim is false.
    """
    draft = ProofDraft(source, budget)
    proof = draft.finish(ProofSearch(draft, least).run())
    if len(json.dumps(proof)) > 0.9 * MAX_CERTIFICATE_BYTES:
        raise NoProof("the proof that was found is too long for a certificate")
    certificate: Certificate = {"schema": SCHEMA, "claim": "infeasible", "proof": proof}
    if least is not None:
        certificate = {"schema": SCHEMA, "claim": "optimal", "least": least, "proof": proof}
    try:
        check_certificate(source, certificate)
    except Refusal as refusal:
        raise NoProof(f"the checker refuses the proof that was found: {refusal}") from None
    return certificate
