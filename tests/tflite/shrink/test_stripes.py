"""Random networks in random stripes, against the real interpreter."""

from collections import Counter

import pytest

from memplan.core.options import Options
from memplan.tflite.arena.judging import judge
from memplan.tflite.shrink.rewrites.draft import NEW
from memplan.tflite.shrink.rewrites.stripes import with_stripes
from memplan.tflite.shrink.rewrites.writing import write_draft
from memplan.tflite.windows import multiply_adds
from tests.tflite.model.runtime import run
from tests.tflite.shrink.networks import TYPES, random_network
from tests.tflite.shrink.striping import network_of, plan_of, random_stripes
from tests.tflite.targets.operators import every_operator, records

SEEDS = range(60)


@pytest.mark.parametrize("seed", SEEDS)
def test_stripes_change_no_output_bit_with_their_plan_or_without(seed):
    model = random_network(seed)
    network = network_of(model, overlap=seed % 4 == 0)
    stripes = random_stripes(network, seed)
    new = plan_of(network, stripes)

    expected, with_plan = run(model, 2), run(new.written.to_bytes(), 2)
    assert with_plan.outputs == expected.outputs
    assert run(write_draft(with_stripes(network, stripes)), 2).outputs == expected.outputs
    assert with_plan.head == new.head

    # What the search was told is what was written.
    operators, tensors = new.file.operators, new.file.tensors
    assert len(operators) == len(network.operators) + sum(each.cost.operators for each in stripes)
    work = sum(multiply_adds(operator, tensors) for operator in operators)
    assert work == sum(network.work) + sum(each.cost.work for each in stripes)
    instructions = sum(each.instructions for each in (*network.own, *(it.cost for it in stripes)))
    assert new.instructions == pytest.approx(instructions, rel=0.01)


def test_the_seeds_stripe_every_kind_of_layer():
    striped = Counter()
    for seed in SEEDS:
        network = network_of(random_network(seed))
        for each in random_stripes(network, seed):
            striped.update(op.name for op in network.operators[each.run.start : each.run.stop])
    kinds = """
        ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE LEAKY_RELU
        MAX_POOL_2D MEAN MUL PAD PRELU RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SLICE
        STRIDED_SLICE SUB TRANSPOSE TRANSPOSE_CONV
    """
    assert set(kinds.split()) <= striped.keys()


@pytest.mark.parametrize("dtype", TYPES)
def test_every_operator_that_has_bands_gives_the_same_bits_in_them(dtype):
    striped = set()
    for label, model in every_operator(dtype).items():
        if len(records(model).operators) != 1 or judge(model, label, Options(target="host")).faults:
            continue
        if label.startswith(("LOGICAL", "RSQRT")):  # the random inputs are not theirs
            continue
        network = network_of(model)
        if stripes := random_stripes(network, 0):
            striped.add(label)
            assert (
                run(plan_of(network, stripes).written.to_bytes()).outputs == run(model).outputs
            ), label
    assert {"ADD", "EXPAND_DIMS", "FULLY_CONNECTED", "SOFTMAX", "TANH"} <= striped
    assert not {"MEAN", "MIRROR_PAD", "RESIZE_BILINEAR", "CIRCULAR_BUFFER"} & striped


def test_the_seeds_cut_bands_with_each_kind_of_operator():
    cuts = set()
    for seed in SEEDS[:12]:
        network = network_of(random_network(seed))
        draft = with_stripes(network, random_stripes(network, seed))
        cuts |= {each.name for each in draft.operators if each.position == NEW}
    assert cuts == {"CONCATENATION", "GATHER", "SLICE", "STRIDED_SLICE"}


def test_weights_and_their_quantization_are_shared_by_the_copies():
    model = random_network(3)
    network = network_of(model)
    before, after = network.model, plan_of(network, random_stripes(network, 3)).file
    filters = [
        [file.tensors[each.inputs[1]].buffer for each in file.operators if each.name == "CONV_2D"]
        for file in (before, after)
    ]
    assert len(filters[1]) > len(filters[0])
    assert set(filters[1]) == set(filters[0])
    assert after.data.endswith(model)
    assert len(after.data) - len(model) < 200 * len(after.operators)
