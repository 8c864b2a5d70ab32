import numpy as np

from pipeline.portable.boxes import Detections
from pipeline.portable.decode import Classes
from pipeline.tasks import TASKS

FOUND = Detections(np.array([[50, 30, 1e9, 50], [5, 40, 20, 55]]), np.array([0.9, 0.1]), np.array([2, 0]))


def draw(task, result):
    canvas = np.full((60, 100, 3), 40, np.uint8)
    TASKS[task].draw(canvas, result, ())
    return canvas


def test_a_box_that_leaves_the_picture_is_drawn_to_its_edge():
    canvas = draw("yolox", FOUND.above(0.3))
    assert (canvas[50, 50:] != 40).any(axis=1).all()
    assert (canvas[35:, :40] == 40).all()
    assert TASKS["yolox"].describe(FOUND, ["a", "b"]) == "2 objects: class 2 (0.90), a (0.10)"
    assert TASKS["yolox"].describe(FOUND.above(1), ()) == "nothing found"


def test_a_small_map_tints_the_whole_picture_but_its_background():
    result = np.array([[0, 0], [0, 4]], np.uint8)
    changed = (draw("segment", result) != 40).any(axis=2)
    assert changed[30:, 50:].all()
    assert changed.sum() == 30 * 50
    assert TASKS["segment"].describe(result, ()) == "class 0 (75%), class 4 (25%)"


def test_a_class_is_written():
    result = Classes(np.array([7, 1]), np.array([0.8, 0.2]), np.array([0, 0.2, 0, 0, 0, 0, 0, 0.8]))
    assert (draw("classify", result) != 40).any()
    assert TASKS["classify"].describe(result, ()) == "class 7 (80%), class 1 (20%)"
