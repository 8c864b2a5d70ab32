import numpy as np
import pytest

from pipeline.pictures.fit import Size
from pipeline.tasks import Reader

LABELS = np.random.default_rng(0).integers(5, size=(5, 9))
SCORES = np.eye(5, dtype=np.float32)[LABELS][None]  # as many classes as rows


def read(task, output):
    return Reader(task, Size(33, 65)).read({"y": output})


@pytest.mark.parametrize("shape", [(1, 3), (3,), (1, 3, 1, 1), (1, 1, 1, 3)])
@pytest.mark.parametrize("scores", [[0.2, 0.7, 0.1], np.log([0.2, 0.7, 0.1]) + 4])
def test_logits_and_probabilities_give_the_same_classes(scores, shape):
    result = read("classify", np.reshape(scores, shape))
    assert result.classes.tolist() == [1, 0, 2]
    np.testing.assert_allclose(result.probabilities, [0.7, 0.2, 0.1])


@pytest.mark.parametrize(("score", "best"), [(0.2, 0), (0.8, 1), (-3.0, 0), (3.0, 1)])
def test_a_lone_score_is_a_choice_of_two(score, best):
    assert read("classify", np.array([[score]])).classes[0] == best


@pytest.mark.parametrize(
    "output",
    [
        SCORES,
        SCORES.transpose(0, 3, 1, 2),
        LABELS[None],
        LABELS[None, None],
        LABELS[None, ..., None].astype(np.float32),
    ],
)
def test_every_form_of_map_gives_the_labels(output):
    np.testing.assert_array_equal(read("segment", output).labels, LABELS)


@pytest.mark.parametrize("values", [(0.4, 0.6), (-0.2, 0.2)])
def test_one_channel_is_the_foreground(values):
    mask = LABELS % 2
    np.testing.assert_array_equal(read("segment", np.take(values, mask)[None, None]).labels, mask)
