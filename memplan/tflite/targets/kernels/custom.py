"""The custom operators that come with the runtime: signal processing, detection and decoding."""

from __future__ import annotations

import math

from memplan.core.limits import MAX_ITEMS
from memplan.tflite.targets.kernels.rule import Effect, Needs, Node, Rule, element_bytes, fixed

_PRUNED = 2
_DECODER_POINTERS = {0: 9, 1: 7, _PRUNED: 10}  # a decoder's size, by the code of its method


def _ring(node: Node, samples: int) -> int:
    """A ring buffer stores each 16-bit sample twice."""
    return node.by_width(24, 40) + 4 * samples


def _per_row(node: Node, size: int, lists: int, row_rank: int = 1) -> list[int]:
    """A buffer for each row of the input, and `lists` lists of pointers to those buffers."""
    rows = max(math.prod(node.input(0).shape[:-row_rank]), 0)
    if rows > MAX_ITEMS:
        raise OverflowError(rows)
    return [node.pointer * rows] * lists + [size] * rows


def _delay(node: Node) -> Needs:
    samples = node.input(0).shape[-1] + node.custom_option("delay_length")
    return Needs([node.by_width(20, 32)], _per_row(node, _ring(node, samples), lists=2))


def _framer(node: Node) -> Needs:
    size, step = node.custom_option("frame_size"), node.custom_option("frame_step")
    ring = _ring(node, -(-size // step) * step)
    return Needs([node.by_width(28, 40)], _per_row(node, ring, lists=2))


def _overlap_add(node: Node) -> Needs:
    frame = node.input(0).shape[-1] * element_bytes(node.input(0))
    return Needs([node.by_width(24, 32)], _per_row(node, frame, lists=1, row_rank=2))


def _stacker(node: Node) -> Needs:
    frames = 1 + sum(node.custom_option(f"stacker_{side}_context") for side in ("left", "right"))
    return Needs([node.by_width(36, 56), _ring(node, frames * node.custom_option("num_channels"))])


def _fft_tables(node: Node) -> int:
    """The twiddle factors and the work area of a real FFT, which runs at half the length."""
    half = node.custom_option("fft_length") // 2
    return 264 + 3 * node.pointer + 2 * element_bytes(node.input(0)) * (half + half * 3 // 2)


def _rfft(node: Node) -> Needs:
    frame = node.custom_option("fft_length") * element_bytes(node.input(0))
    return Needs([node.by_width(32, 48), _fft_tables(node)], scratch=[frame])


def _irfft(node: Node) -> Needs:
    header = 2 * node.pointer if node.input(0).dtype == "float32" else 0
    return Needs([node.by_width(24, 32), header + _fft_tables(node)])


def _detection(node: Node) -> Needs:
    boxes, scores = node.input(0).shape[1], node.input(1).shape
    most, classes = node.custom_option("max_detections"), node.custom_option("num_classes")
    words_per_box = (1, 1, most, most, 1, most, max(classes, most), min(boxes, most))
    scratch = [boxes, 16 * boxes, 4 * scores[1] * scores[2]]
    scratch += [4 * words * boxes for words in words_per_box]
    return Needs([112], scratch=scratch, borrowed=node.inputs())


def _decode(node: Node) -> Needs:
    lasting = [node.pointer * len(node.outputs)]
    for number, output in enumerate(node.outputs):
        method = int(node.input(2 * number + 1).data[0])
        if method not in _DECODER_POINTERS:
            return Needs().failing(Effect.REFUSED, f"uses the unknown decoding method {method}")
        lasting.append(node.pointer * _DECODER_POINTERS[method])
        if method == _PRUNED and output.channels > 1 and any(output.quantization[1]):
            lasting.append(output.channels)
    return Needs(lasting=lasting)


CUSTOM_RULES: dict[str, Rule] = {
    "CIRCULAR_BUFFER": fixed(8),
    "SignalDelay": _delay,
    "SignalEnergy": fixed(8),
    "SignalFftAutoScale": fixed(),
    "SignalFilterBank": lambda node: Needs(
        [node.by_width(36, 64), 8 * (node.custom_option("num_channels") + 1)]
    ),
    "SignalFilterBankLog": fixed(8),
    "SignalFilterBankSpectralSubtraction": lambda node: Needs(
        [node.by_width(44, 56), 4 * node.custom_option("num_channels")]
    ),
    "SignalFilterBankSquareRoot": fixed(),
    "SignalFramer": _framer,
    "SignalIrfft": _irfft,
    "SignalOverlapAdd": _overlap_add,
    "SignalPCAN": fixed(4),
    "SignalRfft": _rfft,
    "SignalStacker": _stacker,
    "SignalWindow": fixed(8),
    "TFLM_DECODE": _decode,
    "TFLite_Detection_PostProcess": _detection,
}
