import numpy as np

from pipeline.tasks import Classes, Detections, Segments, describe, draw

GREY = np.full((60, 100, 1), 40, np.uint8)
FOUND = Detections(np.array([[50, 30, 1e9, 50], [5, 40, 20, 55]]), np.array([0.9, 0.1]), np.array([2, 0]))


def test_only_confident_boxes_are_shown():
    canvas = draw(GREY, FOUND)
    assert canvas.shape == (60, 100, 3)
    assert (canvas[50, 50:] != 40).any(axis=1).all()
    assert (canvas[35:, :40] == 40).all()
    assert describe(FOUND) == "1 object: class 2 (0.90)"
    assert describe(FOUND.above(1)) == "nothing found"


def test_a_small_map_tints_the_whole_picture_but_its_background():
    result = Segments(np.array([[0, 0], [0, 4]], np.uint8))
    changed = (draw(GREY, result) != 40).any(axis=2)
    assert changed[30:, 50:].all()
    assert changed.sum() == 30 * 50
    assert describe(result) == "class 0 (75%), class 4 (25%)"


def test_a_class_is_written_on_a_copy():
    picture, result = GREY.repeat(3, axis=2), Classes(np.array([7, 1]), np.array([0.8, 0.2]))
    assert (draw(picture, result) != 40).any()
    assert (picture == 40).all()
    assert describe(result) == "class 7 (80%), class 1 (20%)"
