"""Banks, alignment, constraints and sizes hold for the rewritten model."""

import pytest

import memplan
from tests.tflite.model.runtime import run
from tests.tflite.shrink.networks import finished, net_of, valid_convolution
from tests.tflite.targets.operators import records

QUICK = {"target": "host", "work_limit": 200, "workers": 1}


def funnel():
    """Two large tensors, `wide` and `wider`, between a small input and a small output."""
    net, x = net_of(shape=(1, 40, 18, 1))
    for name, channels in ("wide", 24), ("wider", 32), ("output", 2):
        x = valid_convolution(net, x, channels=channels)
        net.graph.tensors[x].name = name
    return finished(net, x)


MODEL = funnel()


def shrunk(*outputs, **options):
    result = memplan.shrink(MODEL, outputs, **QUICK, **options)
    assert "stripes" in {rewrite.kind for rewrite in result.rewrites}
    assert run(result.model).outputs == run(MODEL).outputs
    return result


def offsets(result):
    file = records(result.model)
    return {tensor.id: at for tensor, at in zip(file.tensors, file.plan, strict=True) if at >= 0}


@pytest.mark.parametrize("option", [{"alignment": 64}, {"constraints": {"*": {"alignment": 64}}}])
def test_every_band_is_aligned(option):
    result = shrunk(**option)
    assert result.verdict.alignment == 64
    assert not any(offset % 64 for offset in offsets(result).values())
    assert result.arena_after < 0.7 * result.arena_before


def test_a_camera_keeps_its_pinned_input():
    result = shrunk(constraints={"input": {"fixed_offset": 256}}, keep_inputs=True)
    placed = offsets(result)
    assert placed["input"] == 256
    assert result.arena_after < 0.7 * result.arena_before


@pytest.mark.parametrize("rule", [{"retain": True}, {"fixed_offset": 0}, {"apart": ["input"]}])
def test_a_tensor_with_a_rule_stays_whole(rule):
    assert "wide" not in offsets(shrunk())
    placed = offsets(shrunk(constraints={"wide": rule}))
    assert placed["wide"] == rule.get("fixed_offset", placed["wide"])
    if "apart" in rule:
        assert not placed["wide"] - 40 * 18 < placed["input"] < placed["wide"] + 38 * 16 * 24


def test_a_given_size_counts_under_the_new_numbers():
    result = shrunk(size={"output": 6000})
    assert result.head_after >= 6000
    assert (
        memplan.arena(result.model, target="host", size={"output": 6000}).arena
        == result.arena_after
    )


def test_bands_move_the_head_into_the_fast_bank(tmp_path):
    header, page = tmp_path / "model.h", tmp_path / "page.html"
    result = shrunk(header, page, bank={"dtcm": "20KiB", "sram": "64KiB"})
    assert result.fits
    assert result.head_after <= result.verdict.banks["dtcm"] <= 20 * 1024
    assert "MicroMemoryPlanner" in header.read_text()
    assert "1,073," not in page.read_text()

    crowded = memplan.shrink(
        MODEL, tmp_path / "x.h", bank={"dtcm": "1KiB", "sram": "4KiB"}, **QUICK
    )
    assert (crowded.verdict.status, (tmp_path / "x.h").exists()) == ("too_large", False)


def test_bands_stay_in_the_banks_of_their_tensor():
    banks = {"dtcm": "20KiB", "sram": "64KiB"}
    slow = shrunk(bank=banks, constraints={"wide*": {"banks": ["sram"]}})
    assert slow.verdict.banks["dtcm"] < 2000
    fast = shrunk(bank=banks, constraints={"*": {"banks": ["dtcm"]}})  # only bands make this fit
    assert fast.fits


def test_one_bank_is_a_capacity():
    assert (
        shrunk(bank={"sram": "30KiB"}).arena_after
        == shrunk(capacity="30KiB").arena_after
        <= 30 * 1024
    )


def test_pins_that_collide_leave_no_model():
    with pytest.raises(memplan.MemplanError) as raised:
        memplan.shrink(MODEL, constraints={"wide*": {"fixed_offset": 0, "retain": True}}, **QUICK)
    assert raised.value.code == "CannotRun"
