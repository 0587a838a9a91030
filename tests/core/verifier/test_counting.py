import numpy as np
import pytest

from memplan.core.verifier.counting import Rectangles, overlapping_pairs, overlaps_of_each


@pytest.mark.parametrize("count", [0, 1, 2, 3, 63, 64, 65, 127, 128, 129, 255, 256, 700, 1024])
@pytest.mark.parametrize("span", [2, 30, 2**61])
def test_counts_match_a_table_of_all_pairs(count, span):
    random = np.random.default_rng(count)
    lower, bottom = random.integers(0, span, (2, count))
    upper, top = np.array([lower, bottom]) + random.integers(1, max(2, span // 4), (2, count))
    meets = (lower < upper[:, None]) & (bottom < top[:, None])
    expected = (meets & meets.T).sum(axis=1) - 1
    rectangles = Rectangles(np.arange(count), lower, upper, bottom, top)

    assert overlaps_of_each(rectangles).tolist() == expected.tolist()
    assert overlapping_pairs(rectangles) == expected.sum() // 2
