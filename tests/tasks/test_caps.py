"""A result says when a limit has cut it short, and only then."""

import numpy as np
import pytest

from pipeline.portable.boxes import MOST_CANDIDATES, suppress
from pipeline.portable.decode import Decoding
from pipeline.portable.fit import Size
from pipeline.tasks import TASKS


def candidates(count, step=10):
    left = np.arange(count)[:, None] * step
    return {
        "corners": left * [1, 0, 1, 0] + [0, 0, 8, 8],
        "scores": np.linspace(0.9, 0.5, count),
        "classes": np.zeros(count),
    }


def decoding(most, iou=0.5):
    return Decoding(Size(64, 64), 0.3, iou, (), most)


@pytest.mark.parametrize(("iou", "more"), [(0.5, {}), (None, {}), (0.5, {"angles": np.zeros(20)})])
@pytest.mark.parametrize(("most", "cap"), [(19, "results"), (20, None)])
def test_the_limit_on_results(iou, more, most, cap):
    found = suppress(candidates(20) | more, decoding(most, iou))
    assert (len(found.scores), found.cap) == (most, cap)


@pytest.mark.parametrize(("most", "count", "cap"), [(300, 1, "candidates"), (301, 2, None)])
def test_the_limit_on_candidates_rises_with_that_on_results(most, count, cap):
    parts = candidates(MOST_CANDIDATES + 1, step=0)
    parts["corners"][-1] += 50
    found = suppress(parts, decoding(most))
    assert (len(found.scores), found.cap) == (count, cap)


@pytest.mark.parametrize(("last_score", "cap"), [(0.5, "rows"), (0.1, None)])
def test_a_model_whose_own_rows_are_all_taken(last_score, cap):
    parts = candidates(300)
    parts["scores"][-1] = last_score
    assert suppress(parts, decoding(1000, iou=None)).cap == cap


@pytest.mark.parametrize(("most", "cap"), [(15, "results"), (16, None)])
def test_the_limit_on_text_regions(most, cap):
    scores = np.tile(np.pad(np.ones((8, 8), np.float32), 4), (4, 4))
    found = TASKS["text-regions"].to_result({"map": scores}, decoding(most))
    assert (len(found.scores), found.cap) == (most, cap)
