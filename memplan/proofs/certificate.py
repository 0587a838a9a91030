"""The format of a certificate: a claim about every plan of an input, and its proof by cases.

docs/proofs.md says what each rule means.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from memplan.core.fields import Id, Schema
from memplan.core.options import ObjectiveKind

NO_PROOF = "no certificate"  # how a warning that there is none begins
MAX_CERTIFICATE_BYTES = 2**26
MAX_LOWEST = 64  # the check of a `lowest` line takes the square of its length
MAX_WEIGHTS = 1024

_closed = with_config(ConfigDict(extra="forbid"))

Number = Annotated[int, Field(strict=True, ge=0, le=2**192)]
StepName = Annotated[int, Field(strict=True, ge=-(2**63), le=2**63)] | Id | None
"""A time of a problem or the id of a graph's step. None is the moment before the first step."""

WindowName = Id | tuple[Id, Number, Number]
"""A whole buffer, or some bytes of it as its id, their offset and their number."""

Cases = list[Number | None]
"""The earlier line that closes each case, or None for a case that contradicts itself."""


@_closed
class _Line(TypedDict):
    given: NotRequired[dict[Id, Number]]


class StackLine(_Line):
    """These buffers are live at one step, and there is no room for them all."""

    rule: Literal["stack"]
    step: StepName
    buffers: Annotated[list[WindowName], Field(min_length=1)]
    weights: NotRequired[Annotated[list[Number], Field(min_length=1, max_length=MAX_WEIGHTS)]]


class NoPlace(_Line):
    """No bank and offset are left for this buffer."""

    rule: Literal["no_place"]
    buffer: Id


class Cycle(_Line):
    """Each of these buffers lies above the one before it, and the first above the last."""

    rule: Literal["cycle"]
    buffers: Annotated[list[Id], Field(min_length=1)]


@_closed
class CapacityPrice(TypedDict):
    """A price on each byte that these buffers, live at one step, take in one bank."""

    bank: Id
    step: StepName
    buffers: list[WindowName]
    price: Number


class Traffic(_Line):
    """The traffic costs at least as much as is claimed."""

    rule: Literal["traffic"]
    scale: Annotated[int, Field(strict=True, ge=1, le=2**64)]
    tolls: list[CapacityPrice]


class BankSplit(_Line):
    """The buffer is in this bank, or it is not."""

    rule: Literal["bank"]
    buffer: Id
    bank: Id
    cases: Cases


class PeakSplit(_Line):
    """The bank's peak is below so many bytes, or it is not."""

    rule: Literal["peak"]
    bank: Id
    bytes: Number
    cases: Cases


class AliasSplit(_Line):
    """The plan uses this alias of a step, or it does not."""

    rule: Literal["alias"]
    kind: Literal["views", "in_place", "parts", "overlaps"]
    output: Id
    input: Id
    distance: Number
    cases: Cases


class Lowest(_Line):
    """One of these buffers, which share a bank, starts lowest. There is a case for each."""

    rule: Literal["lowest"]
    buffers: Annotated[list[WindowName], Field(min_length=1, max_length=MAX_LOWEST)]
    cases: Cases


Line = StackLine | NoPlace | Cycle | Traffic | BankSplit | PeakSplit | AliasSplit | Lowest


@_closed
class Least(TypedDict):
    """No plan has a value of this objective below `value`."""

    objective: ObjectiveKind
    value: Annotated[list[Number], Field(min_length=1)]


@_closed
class Certificate(TypedDict):
    """A proof that no plan is better than `least` or, without that key, that no plan exists."""

    schema: Schema
    claim: Literal["optimal", "infeasible"]
    least: NotRequired[Least | None]
    options: NotRequired[dict[str, Any] | None]  # for the reader: a checker never applies them
    proof: Annotated[
        list[Annotated[Line, Field(discriminator="rule")]], Field(min_length=1, fail_fast=True)
    ]
