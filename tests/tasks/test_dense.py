import numpy as np
import pytest

from pipeline.portable.fit import Size
from pipeline.tasks.decoder import find_decoder
from tests.support import build, outputs_of
from tests.tasks.decoding import decoded, named

LABELS = np.random.default_rng(0).integers(5, size=(5, 9))
SCORES = np.eye(5, dtype=np.float32)[LABELS][None]  # as many classes as rows


def read(task, output):
    return decoded(task, [output], Size(33, 65))


@pytest.mark.parametrize("shape", [(1, 3), (3,), (1, 3, 1, 1), (1, 1, 1, 3)])
@pytest.mark.parametrize("scores", [[0.2, 0.7, 0.1], np.log([0.2, 0.7, 0.1]) + 4])
def test_logits_and_probabilities_give_the_same_classes(scores, shape):
    result = read("classify", np.reshape(scores, shape))
    assert result.classes.tolist() == [1, 0, 2]
    np.testing.assert_allclose(result.probabilities, [0.7, 0.2, 0.1], 1e-6)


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
    np.testing.assert_array_equal(read("segment", output), LABELS)


@pytest.mark.parametrize("values", [(0.4, 0.6), (-0.2, 0.2)])
def test_one_channel_is_the_foreground(values):
    mask = LABELS % 2
    np.testing.assert_array_equal(read("segment", np.take(values, mask)[None, None]), mask)


@pytest.mark.parametrize(
    ("head", "logits", "classes", "best"),
    [
        ("y = Identity(z)", [0.3], [1, 0], 0.5744),
        ("y = Sigmoid(z)", [0.3], [1, 0], 0.5744),
        ("y = Add(z, zero)", [0.2, 0.9], [1, 0], 0.6682),
        ("p = Softmax(z)  y = Flatten(p)", [0.2, 0.9], [1, 0], 0.6682),
        ("y = LogSoftmax(z)", [0.2, 0.9], [1, 0], 0.6682),
    ],
)
def test_the_graph_tells_logits_from_probabilities(head, logits, classes, best):
    weights = {"w": np.array([logits], np.float32), "zero": np.float32(0)}
    model = build(f"g (float[1, 1] x) => (float y) {{ z = MatMul(x, w)  {head} }}", **weights)
    feeds = {"x": np.ones((1, 1), np.float32)}
    result = find_decoder("classify", model, Size(1, 1), [feeds])(named(outputs_of(model, feeds)))
    assert result.classes.tolist() == classes
    assert result.probabilities[0] == pytest.approx(best, abs=1e-4)


def test_a_mask_of_logits_is_split_at_zero_whatever_one_picture_holds():
    model = build(
        "g (float[1, 1, 2, 2] x) => (float y) { y = Conv(x, w) }", w=np.ones((1, 1, 1, 1), np.float32)
    )
    feeds = {"x": np.full((1, 1, 2, 2), 0.3, np.float32)}
    assert find_decoder("segment", model, Size(2, 2), [feeds])(named(outputs_of(model, feeds))).all()
