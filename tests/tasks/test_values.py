"""The tasks whose result is the values themselves: `embedding` and `image`."""

import numpy as np
import pytest

from pipeline.pictures.fit import Fit, Size
from pipeline.tasks import TASKS
from pipeline.tasks.recognise import usual_task
from tests.support import random
from tests.tasks.decoding import decoded, sampled

WIDE = Size(32, 64)


@pytest.mark.parametrize(
    ("output", "task"),
    [
        (random(1, 512), "embedding"),
        (random(1, 100) / np.linalg.norm(random(1, 100)), "embedding"),
        (random(1, 1000), "classify"),
        (random(1, 3, 64, 128) * 0.1 + 0.5, "image"),
    ],
)
def test_which_task_the_values_point_to(output, task):
    assert usual_task(sampled([output], WIDE)) == task


def test_vectors_agree_by_their_cosine():
    one, other = (decoded("embedding", [np.float32([vector])], WIDE) for vector in ([3, 4, 0], [0, 8, 6]))
    assert TASKS["embedding"].agreement([one], [other]) == pytest.approx(0.64)


def test_a_high_cosine_does_not_hide_that_all_vectors_became_one():
    task, wanted = TASKS["embedding"], list(20 + random(8, 64))
    same = [np.full(64, 20.0)] * 8
    assert task.agreement(wanted, same) > 0.99 and task.lost(wanted, same, ())
    assert not task.lost(wanted, list(wanted + 0.1 * random(8, 64, seed=1)), ())


def test_a_psnr_of_40_db_is_an_agreement_of_97_percent():
    ramp = np.linspace(0, 5, 32 * 64, dtype=np.float32).reshape(1, 32, 64, 1)
    one, other = (decoded("image", [values], WIDE) for values in (ramp, ramp + 0.05))
    assert TASKS["image"].agreement([one], [other]) == pytest.approx(0.97, abs=1e-5)


def test_the_letterbox_is_no_part_of_the_pictures_values():
    values = np.full((1, 1, 32, 64), 9, np.float32)
    values[..., 16:48] = 2
    task = TASKS["image"]
    moved = task.moved(decoded("image", [values], WIDE), Fit("letterbox-center").way_back(Size(50, 50), WIDE))
    assert moved.shape == (1, 50, 50) and task.records(moved, ()) == [{"min": 2, "mean": 2, "max": 2}]
