"""Finds, checks and words the certificate for an input under its options."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from memplan.core.bound import Bound
from memplan.core.budget import Budget
from memplan.core.errors import MemplanWarning
from memplan.core.objective import Value
from memplan.core.options import Options, as_flags
from memplan.core.plan import Plan
from memplan.core.problem import Problem
from memplan.core.result import Finding, Report, Result
from memplan.graph import topological_order
from memplan.graph.planning.prepared import Prepared
from memplan.io.output import Content
from memplan.io.text import FilePath, place_of
from memplan.proofs.certificate import NO_PROOF, Certificate, Least
from memplan.proofs.certificate_json import certificate_chunks, read_certificate
from memplan.proofs.checker.graphs import GraphInput
from memplan.proofs.checker.inputs import Input, ProblemInput, Refusal
from memplan.proofs.checker.rules import check_certificate
from memplan.proofs.prover import NoProof, Undecided, prove
from memplan.proofs.prover.words import claim_in_words, proof_in_words

# Set by hand.
_SMALL = 24  # with so few buffers, the prover may settle what the solvers left open
_WORK_FOR_WORDS = 300  # for the proof that `explain` puts into words
_SECONDS_FOR_WORDS = 1.0


def with_proof(prepared: Prepared, result: Result) -> Result:
    """Add a certificate to a result, or warn that there is none and say why.

    The search gets the work and the time that the solve left, and at least half of the time limit.
    """
    options, seconds = prepared.options, prepared.options.seconds
    if seconds is not None:
        seconds = max(seconds - result.stats.solve_seconds, seconds / 2)
    work = None if options.work_limit is None else options.work_limit - result.stats.work
    unproved = result.status not in ("optimal", "infeasible")
    try:
        if result.stats.interrupted:
            raise NoProof("the solve was interrupted")
        if (
            unproved
            and len(prepared.objective.problem) > _SMALL
            and not _ended_early(options, result)
        ):
            raise Undecided
        source, budget = _checkers_input(prepared), Budget(seconds, work)
        *claim, proof = prove(source, _least(result), budget).items()
    except KeyboardInterrupt:
        _warn("the search for one was interrupted")
        return replace(result, stats=replace(result.stats, interrupted=True))
    except NoProof as failure:
        _warn(_why_none(prepared, result, failure))
        return result
    if unproved:
        result = result.under(_proved_bound(prepared, result))
    return replace(result, proof=dict([*claim, ("options", options.shaping()), proof]))


def check_proof(prepared: Prepared, certificate: Certificate, value: Value | None) -> Report:
    """Check that a valid plan with this value is optimal or, given None, that no plan exists."""
    kind, least = prepared.options.objective, certificate.get("least")
    source = _checkers_input(prepared)
    try:
        if value is None and least is not None:
            raise Refusal("it says that some plan is optimal, so give that plan too")
        if value is not None and least is None:
            raise Refusal("it says that no plan exists, but this plan is valid")
        if least is not None and least["objective"] != kind:
            raise Refusal(f"it is about the objective {least['objective']}, and not {kind}")
        if least is not None and value is not None and tuple(least["value"]) != value:
            raise Refusal(f"it is for a plan of value {least['value']}, but this has {list(value)}")
        check_certificate(source, certificate)
    except Refusal as refusal:
        hint = _other_options(certificate.get("options") or {}, prepared.options.shaping())
        message = f"the certificate is refused: {refusal}{hint}"
        return Report((Finding("Proof", None, None, message),))
    return Report(proved=claim_in_words(source, least, prepared.options.shaping()))


def short_proof(prepared: Prepared, result: Result, budget: Budget | None = None) -> str | None:
    """Say why a result is optimal or infeasible, if a checked proof is found in a moment."""
    if result.status not in ("optimal", "infeasible"):
        return None
    source = _checkers_input(prepared)
    budget = (budget or Budget(None, None)).part(_SECONDS_FOR_WORDS, _WORK_FOR_WORDS)
    try:
        certificate = prove(source, _least(result), budget)
    except NoProof:
        return None
    return proof_in_words(source, certificate)


def _ended_early(options: Options, result: Result) -> bool:
    """Whether the solvers gave up with most of their budget left."""
    seconds, work = options.seconds, options.work_limit
    return (seconds is None or result.stats.solve_seconds < seconds / 2) and (
        work is None or result.stats.work < work / 2
    )


def _checkers_input(prepared: Prepared) -> Input:
    shaped, options = prepared.shaped, prepared.options
    if isinstance(shaped, Problem):
        return ProblemInput(shaped)
    return GraphInput(
        shaped.copy(order=topological_order(shaped)) if options.reorder else shaped,
        constants=options.weights is not None,
        any_order=options.reorder,
        optional_views=prepared.is_model,  # its plans without --in-place stay valid with it
    )


def _least(result: Result) -> Least | None:
    if result.peak is None:
        return None
    return {"objective": result.objective.kind, "value": list(result.objective.value)}


def _proved_bound(prepared: Prepared, result: Result) -> Bound:
    if result.peak is None:
        return result.bound.join(Bound((), 0, "prover", "a proof by cases leaves no plan"))
    value = result.objective.value
    return result.bound.join(Bound(value, prepared.objective.least_bytes(value), "prover"))


def _why_none(prepared: Prepared, result: Result, failure: NoProof) -> str:
    if result.stats.interrupted:
        return str(failure)
    if result.status not in ("optimal", "infeasible"):
        return f"the result is {result.status}; only optimal and infeasible can be certified"
    if prepared.options.reorder:
        return (
            "with --reorder, a certificate can count only tensors that are live together in every "
            "order, and here that is not enough. For a proof about one order, solve without it"
        )
    if prepared.objective.problem.rules:
        return "the result may rest on rules between buffers, which a certificate cannot use"
    if prepared.options.share_repeats and isinstance(failure, Undecided):
        return "the result rests on --share-repeats, which a certificate cannot use"
    return str(failure)


def _other_options(made_with: Mapping[str, Any], checked_with: Mapping[str, Any]) -> str:
    if made_with == checked_with:
        return ""
    return (
        f". It was made with {as_flags(made_with)}, and checked with {as_flags(checked_with)}. "
        "A certificate's own options are never applied: type those that you mean"
    )


def _warn(reason: str) -> None:
    warnings.warn(f"{NO_PROOF}: {reason}", MemplanWarning, stacklevel=4)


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
