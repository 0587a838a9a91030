"""The checker must accept no false claim, whatever the certificate says."""

import itertools
import random
from dataclasses import replace

import pytest

import memplan
from memplan import Alias, Graph, Step, Tensor
from memplan.core.budget import Budget
from memplan.proofs.certificate_json import read_certificate
from memplan.proofs.checker.case import Case
from memplan.proofs.checker.graphs import GraphInput
from memplan.proofs.checker.inputs import ByteRange, ProblemInput, Refusal
from memplan.proofs.checker.rules import check_certificate, check_line, split_case
from memplan.proofs.checker.weights import AddressWeights
from memplan.proofs.prover import Undecided, prove
from memplan.proofs.prover.timeline import LiveWindows
from tests.graph.planning.graphs import Reference, legal_orders
from tests.oracle import padded_problem
from tests.proofs.support import (
    GraphCase,
    ProblemCase,
    check_certificates,
    claiming,
    false_claims,
    least,
)


def test_problems_get_certificates_for_true_claims_alone():
    proofs = [check_certificates(ProblemCase.random(seed), seed)["proof"] for seed in range(90)]
    used = {line["rule"] for proof in proofs for line in proof}
    assert used >= {"stack", "no_place", "traffic", "bank", "peak", "lowest"}


def test_graphs_get_certificates_for_true_claims_alone():
    proofs = [check_certificates(GraphCase.random(seed), seed)["proof"] for seed in range(90)]
    assert "alias" in {line["rule"] for proof in proofs for line in proof}


def test_a_certificate_for_every_order_holds_in_every_order():
    cases = [GraphCase.random(seed, reorder=True, most_tensors=5) for seed in range(50)]
    assert sum(check_certificates(case, 0) is not None for case in cases) > 30


def test_a_models_certificate_covers_its_plans_without_views_too():
    for seed in range(0, 90, 3):
        graph = GraphCase.random(seed).graph
        copying = graph.copy(steps=[replace(step, views=()) for step in graph.steps.values()])
        values = [GraphCase(each, "spill").best() for each in (graph, copying)]
        source = GraphInput(graph, constants=False, any_order=False, optional_views=True)
        for value in false_claims(min(filter(None, values), default=None)):
            with pytest.raises(Undecided):
                prove(source, least("spill", value), Budget(None, 10_000))


def test_bytes_that_some_valid_plan_shares_are_never_called_apart():
    shared = 0
    for seed in range(150):
        graph = GraphCase.random(seed).graph
        order = random.Random(seed).choice(list(legal_orders(graph)))
        if (where := Reference(graph, order).best("spill")[1]) is None:
            continue
        held = [
            ((where[name][0], where[name][1] + at), ByteRange(name, at, at + 1))
            for name, tensor in graph.tensors.items()
            for at in range(tensor.bytes)
        ]
        sources = (
            GraphInput(graph.copy(order=order), constants=False, any_order=False),
            GraphInput(graph, constants=False, any_order=True),
            GraphInput(graph, constants=False, any_order=True, optional_views=True),
        )
        for (address, one), (same, other) in itertools.combinations(held, 2):
            for source, step in (
                itertools.product(sources, [None, *order]) if address == same else ()
            ):
                shared += source.is_live(one, step) and source.is_live(other, step)
                assert not source.are_apart([one, other], step, frozenset()), seed
    assert shared > 300


def test_no_weights_make_a_stack_that_fits_overflow():
    tight = 0
    for seed in range(60):
        case, chance = ProblemCase(padded_problem(seed), "spill"), random.Random(seed)
        if (best := case.best()) is None:
            continue
        source = case.source()
        fitting = Case(source, least("spill", (best[0] + 1,)))
        for windows in [LiveWindows(source).apart(time, frozenset()) for time in (0, 1)]:
            for _ in range(30 * bool(windows)):
                weights = [chance.randint(0, 2) for _ in range(chance.choice([1, 2, 3, 4, 8]))]
                need, room = fitting.need_and_room(windows, AddressWeights(tuple(weights)))
                assert need <= room, seed
                tight += 0 < need == room
    assert tight > 100


def test_mixed_alignments_are_certified_in_one_line():
    buffers = [
        {"id": str(size), "bytes": size, "first": 0, "last": 0, "alignment": 4 ** (size % 3 + 1)}
        for size in range(101, 400, 20)
    ]
    result = memplan.solve({"buffers": buffers}, proof=True, workers=1)
    assert result.peak > sum(each["bytes"] for each in buffers)
    (line,) = result.proof["proof"]
    assert "weights" in line


TWO = {
    "banks": [{"id": "near", "capacity": 4}, {"id": "far", "capacity": 4}],
    "buffers": [
        {"id": "a", "bytes": 4, "first": 0, "last": 1},
        {"id": "b", "bytes": 4, "first": 1, "last": 2},
        {"id": "c", "bytes": 4, "first": 2, "last": 2},
    ],
}
IN_NEAR = {"rule": "bank", "buffer": "a", "bank": "near"}


def stack(*buffers, step=1, **more):
    return {"rule": "stack", "step": step, "buffers": list(buffers), **more}


@pytest.mark.parametrize(
    ("proof", "reason"),
    [
        ([stack("a", "b")], "need 8, and can have 8"),
        ([stack("a", "b", weights=[1, 0, 2])], "need 6, and can have 8"),
        ([stack("a", "b", "b")], "not all live and apart"),
        ([stack("a", "b", ["b", 1, 2])], "not all live and apart"),
        ([stack("a", "b", "c")], "not all live and apart"),
        ([stack("a", "b", step="1")], "not all live and apart"),
        ([stack("a", ["b", 0, 5])], "does not have"),
        ([stack("a", "z")], "plans no 'z'"),
        ([stack("a", "b", given={"a": 1})], "not known to start at 1"),
        ([{"rule": "no_place", "buffer": "a"}], "has a place"),
        ([{"rule": "cycle", "buffers": ["a", "b"]}], "cycle"),
        ([{"rule": "traffic", "scale": 1, "tolls": []}], "not about traffic"),
        ([{"rule": "lowest", "buffers": ["a", "b"], "cases": [None, None]}], "in one bank"),
        ([{**IN_NEAR, "cases": []}], "needs 2 cases"),
        ([{**IN_NEAR, "cases": [0, 0]}], "no earlier line"),
        ([{**IN_NEAR, "cases": [None, None]}], "no earlier line"),
        ([{**IN_NEAR, "bank": "z", "cases": [None, None]}], "no bank 'z'"),
        (
            [
                {
                    "rule": "alias",
                    "kind": "parts",
                    "output": "a",
                    "input": "b",
                    "distance": 0,
                    "cases": [],
                }
            ],
            "no such alias",
        ),
    ],
)
def test_a_refusal_names_the_line_and_the_fault(proof, reason):
    certificate = read_certificate({"schema": 1, "claim": "infeasible", "proof": proof})
    with pytest.raises(Refusal, match=rf"proof\[0\].*{reason}"):
        check_certificate(ProblemInput(memplan.load(TWO)), certificate)


@pytest.mark.parametrize("lemma", [{}, {"given": {}}])
def test_a_line_that_closes_one_case_does_not_close_its_sibling(lemma):
    """Both buffers in one bank overflow it, but that says nothing of one in each."""
    for first in ([0, 1], [1, 0]):
        proof = [
            stack("a", "b", **lemma),
            {"rule": "bank", "buffer": "b", "bank": "near", "cases": [0, 0]},
            {**IN_NEAR, "cases": first},
        ]
        with pytest.raises(Refusal):
            check_certificate(ProblemInput(memplan.load(TWO)), claiming({"proof": proof}, "", None))


def test_a_cycle_closes_a_case_only_if_it_rises():
    pieces = [{"first": at, "last": at, "offset": 2 * at, "bytes": 1} for at in (0, 1)]
    hook = {"id": "a", "bytes": 3, "first": 0, "last": 1, "pieces": pieces}
    source = ProblemInput(
        memplan.load({"buffers": [hook, {"id": "b", "bytes": 1, "first": 0, "last": 1}]})
    )
    cycle = [{"rule": "cycle", "buffers": ["a", "b"]}]

    def case(*picks):
        found = Case(source, None)
        for offset, pick in zip((0, 2), picks, strict=True):
            found = split_case({"rule": "lowest", "buffers": [["a", offset, 1], "b"]}, found)[pick]
        return found

    check_line(cycle, 0, case(1, 0))  # below the low piece, and above the high one
    with pytest.raises(Refusal, match="cycle"):
        check_line(cycle, 0, case(0, 1))  # between the two


def test_a_certificate_that_would_take_too_long_is_refused():
    """Each concatenation holds the one before twice over, at ever different offsets."""
    tensors, steps = [Tensor("t0", 2, source=True)], []
    for n in range(40):
        size = tensors[-1].bytes
        tensors.append(Tensor(f"t{n + 1}", 2 * size + 1))
        parts = [Alias(f"t{n + 1}", f"t{n}", offset) for offset in (0, size + 1)]
        steps.append(Step(f"s{n}", [f"t{n}"] * 2, [f"t{n + 1}"], parts=parts))
    source = GraphInput(Graph(tensors, steps), constants=False, any_order=False)
    with pytest.raises(Refusal, match="far more work"):
        check_certificate(source, claiming({"proof": [stack("t40", step="s39")]}, "", None))
