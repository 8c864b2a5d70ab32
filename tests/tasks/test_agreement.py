import numpy as np
import pytest

from pipeline.portable.boxes import Detections
from pipeline.portable.decode import Classes
from pipeline.tasks import TASKS
from pipeline.tasks.naming import lost_in_words


def agreement(task, reference, got):
    return TASKS[task].agreement(reference, got)


def scene(seed, shift=0.0, gain=1.0, count=6, relabel=0):
    rng = np.random.default_rng(seed)
    corner = np.stack([np.arange(6) * 100, rng.uniform(0, 300, 6)], axis=1)
    boxes = np.concatenate([corner, corner + rng.uniform(30, 80, (6, 2))], axis=1) + shift
    scores, classes = rng.uniform(0.4, 0.9, 6) * gain, rng.integers(3, size=6) + relabel
    return Detections(boxes[:count], scores[:count], classes[:count])


def boxes_agree(**changes):
    return agreement(
        "yolox", [scene(seed) for seed in range(12)], [scene(seed, **changes) for seed in range(12)]
    )


def test_the_same_boxes_agree_fully():
    assert boxes_agree() == 1


@pytest.mark.parametrize("collapse", [{"count": 0}, {"relabel": 3}, {"shift": 400}, {"gain": 0.01}])
def test_a_collapse_is_near_zero(collapse):
    assert boxes_agree(**collapse) < 0.03


def test_agreement_falls_smoothly_as_boxes_drift():
    figures = np.array([boxes_agree(shift=shift) for shift in np.arange(0, 15, 0.5)])
    assert figures[1] > 0.99
    assert figures[-1] < 0.3
    assert ((np.diff(figures) < 0) & (np.diff(figures) > -0.05)).all()


def test_lost_and_invented_objects_cost_alike():
    whole, half = [scene(0)], [scene(0, count=3)]
    assert 0.5 < agreement("yolox", whole, half) == agreement("yolox", half, whole) < 0.8


def test_a_box_is_matched_once():
    one = scene(0, count=1)
    twice = Detections(*(np.concatenate([part, part]) for part in (one.boxes, one.scores, one.classes)))
    assert agreement("yolox", [one], [twice]) == pytest.approx(2 / 3)


def classes(*best):
    return [Classes(np.array([index, 9]), np.array([0.6, 0.4]), np.eye(10)[index]) for index in best]


def test_classifiers_agree_by_their_best_class():
    assert agreement("classify", classes(1, 2, 3, 4), classes(1, 2, 3, 0)) == 0.75


def test_segmenters_agree_by_mean_iou_and_a_stray_cell_counts_little():
    truth = np.zeros((100, 100), np.uint8)
    truth[:20] = 7
    halved, stray = truth.copy(), truth.copy()
    halved[:10], stray[50, 50] = 0, 3
    assert agreement("segment", [truth], [truth]) == 1
    assert agreement("segment", [truth], [halved]) == pytest.approx((1 / 2 + 8 / 9) / 2)
    assert 0.98 < agreement("segment", [truth], [stray]) < 1


def test_a_float_model_that_finds_little_is_doubted():
    boxes, segment, classify = (TASKS[name].too_little for name in ("yolox", "segment", "classify"))
    assert boxes([scene(0, count=0), scene(1, gain=0.1)]) == "finds nothing"
    assert "only 2 objects" in boxes([scene(0, count=2)])
    assert "only one class" in segment([np.zeros((4, 4), np.uint8)])
    assert "only one class" in classify(classes(3, 3))
    assert boxes([scene(0)]) is None
    assert classify(classes(3, 4)) is None


def test_a_class_that_is_never_found_again_is_lost_however_rare():
    def found(*classes):
        corners = np.array([[30 * at, 0, 30 * at + 20, 20] for at in range(len(classes))], float)
        return Detections(corners, np.full(len(classes), 0.9), np.array(classes))

    wanted, without = [found(*[0] * 20, 7)] * 3, [found(*[0] * 20)] * 3
    task = TASKS["yolox"]
    assert task.agreement(wanted, without) > 0.95 and task.lost_classes(wanted, without) == [7]
    assert lost_in_words([7], ()) == ["the float model finds class 7, and the quantized model does not"]
    assert task.lost_classes(wanted, [*without[:2], wanted[0]]) == []

    def best(*classes):
        return [Classes(np.array([index]), np.ones(1), np.eye(10)[index]) for index in classes]

    (finding,) = lost_in_words(
        TASKS["classify"].lost_classes(best(0, 1, 2, 2, 2), best(0, 0, 0, 0, 0)), ["cat", "dog", "owl"]
    )
    assert 'finds class 2 ("owl"),' in finding
