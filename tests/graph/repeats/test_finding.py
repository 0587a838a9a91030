import itertools
import random

import pytest

import memplan
from memplan import Alias, Graph, Step, Tensor
from tests.cli.run import run
from tests.graph.editing.support import refused


def wired(rows):
    """A row is an op and how far back each of its inputs was made. Step n makes tensor n + 1."""
    tensors = [Tensor(str(n), 8, source=n == 0) for n in range(len(rows) + 1)]
    steps = [
        Step(f"s{n}", [str(max(0, n + 1 - back)) for back in backs], [str(n + 1)], op=op)
        for n, (op, *backs) in enumerate(rows)
    ]
    return Graph(tensors, steps)


def chain(ops):
    return wired([(op, 1) for op in ops])


def found(graph, **options):
    return [(each.length, list(each.starts)) for each in memplan.repeats(graph, **options)]


BLOCK = [("conv", 1), ("relu", 1), ("conv", 1), ("add", 1, 4), ("relu", 1)]


@pytest.mark.parametrize("stem", [["stem"], ["conv"], ["conv", "relu"], ["conv", "relu", "pool"]])
@pytest.mark.parametrize("head", [[], ["conv"], ["pool", "dense"]])
def test_twelve_residual_blocks_are_one_repeat(stem, head):
    graph = wired([*((op, 1) for op in stem), *BLOCK * 12, *((op, 1) for op in head)])
    assert found(graph) == [(5, [len(stem) + 5 * n for n in range(12)])]


def test_wiring_alone_is_enough():
    graph = wired([(None, 1), *[(None, 1), (None, 1), (None, 1, 3)] * 12])
    assert found(graph) == [(3, list(range(1, 37, 3)))]


def test_borders_and_working_set():
    graph = wired([("stem", 1), *BLOCK * 2])
    (repeat,) = memplan.repeats(graph)
    second = repeat.instances[1]
    assert (second.inputs, second.outputs, second.inner) == (("6",), ("11",), ("7", "8", "9", "10"))
    assert (repeat.value, repeat.working_set) == (5, 16)
    graph.update_tensor("2", retain=True)
    assert memplan.repeats(graph)[0].instances[1].outputs == ("7", "11")


def test_what_a_view_takes_out_of_a_run_is_not_inner():
    graph = chain("abab")
    for n in (1, 3):
        graph.update_step(f"s{n}", views=[Alias(str(n + 1), str(n))])
    (repeat,) = memplan.repeats(graph)
    assert (repeat.instances[0].inner, repeat.working_set) == ((), 0)


@pytest.mark.parametrize(
    "change",
    [
        lambda graph: graph.update_step("s8", op="other"),
        lambda graph: graph.update_step("s8", attributes={"stride": 2}),
        lambda graph: graph.update_tensor("8", bytes=9),
        lambda graph: graph.replace_input("s9", 1, "7"),
        lambda graph: graph.update_step("s9", inputs=graph.steps["s9"].inputs[::-1]),
    ],
)
def test_a_block_that_differs_is_left_out(change):
    graph = wired([("stem", 1), *BLOCK * 12, ("head", 1)])
    change(graph)
    length, starts = found(graph)[0]
    assert (length, len(starts)) == (5, 11)
    assert not any(start <= 6 and start + length > 9 for start in starts)


def test_the_most_valuable_is_first():
    graph = chain("abc1abc2abc3xy4xy")
    assert found(graph) == [(3, [0, 4, 8]), (2, [12, 15])]
    for step in ("s12", "s15"):
        graph.update_step(step, value=10)
    assert found(graph) == [(2, [12, 15]), (3, [0, 4, 8])]


def test_min_length():
    assert found(chain("a1a2a")) == found(chain("")) == []
    assert found(chain("a1a2a"), min_length=1) == [(1, [0, 2, 4])]
    assert found(chain("ab" * 6), min_length=3) == [(4, [0, 4, 8])]
    with refused("Option", "--min-length"):
        found(chain("a"), min_length=0)


def signature(steps):
    numbers = {}
    return tuple(
        (step.op, tuple(numbers.setdefault(t, len(numbers)) for t in step.inputs + step.outputs))
        for step in steps
    )


def best_value(steps):
    best = 0
    for length in range(2, len(steps) // 2 + 1):
        apart = {}
        for start in range(len(steps) - length + 1):
            starts = apart.setdefault(signature(steps[start : start + length]), [])
            if not starts or start >= starts[-1] + length:
                starts.append(start)
        best = max(best, *((len(starts) - 1) * length for starts in apart.values()))
    return best


def test_runs_are_equal_and_apart_and_the_first_is_the_best_there_is():
    for seed in range(300):
        rng = random.Random(seed)

        def row(rng=rng):
            return (rng.choice("ab"), 1, *rng.choice([(), (), (2,), (3,), (7,), (99,)]))

        blocks = [[row() for _ in range(rng.randint(1, 5))] for _ in range(3)]
        graph = wired([each for _ in range(rng.randint(2, 9)) for each in rng.choice(blocks)])
        steps, repeats = list(graph.steps.values()), memplan.repeats(graph)
        used = [s for repeat in repeats for run in repeat.instances for s in run.steps]
        assert len(used) == len(set(used))
        for repeat in repeats:
            assert len({signature(steps[s : s + repeat.length]) for s in repeat.starts}) == 1
        values = [repeat.value for repeat in repeats]
        assert values == sorted(values, reverse=True)
        assert max(values, default=0) == best_value(steps), seed


def test_large_graphs_keep_their_long_repeats():
    rng = random.Random(0)
    layer = [(rng.choice("abc"), 1, rng.randint(1, 9)) for _ in range(3000)]
    stem = [(f"stem{n}", 1) for n in range(9)]
    assert found(wired([*stem, *layer, *layer]), min_length=100) == [(3000, [9, 3009])]


def test_the_layers_of_minilm(minilm):
    repeat = memplan.repeats(minilm, dim={"batch_size": 1, "sequence_length": 128})[0]
    assert len(repeat.starts) == 6
    assert all(b - a == repeat.length for a, b in itertools.pairwise(repeat.starts))
    for layer, instance in enumerate(repeat.instances):
        assert all(f"/layer.{layer}/" in step for step in instance.steps)


def test_the_command(tmp_path, cases):
    path = tmp_path / "blocks.json"
    memplan.save(wired([("stem", 1), *BLOCK * 3]), path)
    (repeat,) = run("repeats", path, "--json").json["repeats"]
    assert (repeat["length"], repeat["starts"]) == (5, [1, 6, 11])
    assert "3 runs of 5 steps" in run("repeats", path).out
    assert run("repeats", cases / "chain.json").out == "no repeats\n"
    ran = run("repeats", cases / "gaps.csv")
    assert ran.code == 2
    assert "no steps" in ran.err
