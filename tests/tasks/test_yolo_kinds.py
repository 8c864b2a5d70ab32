"""Keypoints, masks and angles, planted by hand in a YOLO's table at a size that is not square."""

import numpy as np
import pytest

from pipeline.errors import Refused
from pipeline.portable.fit import Fit, PixelMap, Size
from pipeline.tasks import TASKS
from tests.tasks.decoding import decoded

WIDE = Size(32, 64)
CELLS = 42


def table(*objects):
    """Each object is a whole row. The other rows repeat the first one's box and extras, with scores of 0."""
    rows = np.tile(np.float32(objects[0]), (CELLS, 1))
    rows[:, 4:6] = 0
    rows[: len(objects)] = objects
    return rows.T[None]


@pytest.mark.parametrize(
    ("extras", "keypoints"),
    [
        ([35, 20, 0.9, 70, 28, 0.1], [[35, 20, 0.9], [70, 28, 0.1]]),
        ([35, 20, 70, 28], [[35, 20, 1], [70, 28, 1]]),
    ],
)
def test_keypoints_with_and_without_scores(extras, keypoints):
    found = decoded("yolo-pose", [table([40, 24, 16, 12, 0.1, 0.8, *extras])], WIDE)
    assert found.classes.tolist() == [1]
    np.testing.assert_allclose(found.boxes, [[32, 18, 48, 30]])
    np.testing.assert_allclose(found.keypoints, [keypoints], atol=1e-6)


def test_boxes_and_keypoints_are_clipped_to_the_picture():
    found = decoded("yolo-pose", [table([56, 24, 32, 12, 0.1, 0.8, 35, 20, 70, 28])], WIDE)
    task = TASKS["yolo-pose"]
    moved = task.moved(found, Fit("letterbox-center").way_back(Size(48, 128), WIDE))
    assert task.records(moved, ["a", "b"]) == [
        {
            "class": 1,
            "label": "b",
            "score": 0.8,
            "box": [80, 28, 128, 48],
            "keypoints": [[70, 32, 1], [128, 48, 1]],
        }
    ]


def test_a_table_of_plain_boxes_is_no_pose_model():
    with pytest.raises(Refused, match=r'keypoints.*set it to "yolov8"'):
        decoded("yolo-pose", [table([40, 24, 16, 12, 0.1, 0.8])], WIDE)


def test_a_quarter_turn_swaps_the_sides():
    found = decoded("yolo-obb", [table([40, 16, 20, 8, 0.9, 0.1, np.pi / 2])], WIDE)
    corners = {tuple(corner) for corner in found.corners[0].round(3).tolist()}
    assert corners == {(36, 6), (44, 6), (44, 26), (36, 26)}


@pytest.mark.parametrize(("angle", "count"), [(0.75, 1), (-0.8, 2)])
def test_crossing_boxes_both_stay_although_their_upright_boxes_are_one(angle, count):
    crossing = table([40, 16, 30, 4, 0.9, 0, 0.8], [40, 16, 30, 4, 0.8, 0, angle])
    assert len(decoded("yolo-obb", [crossing], WIDE).scores) == count


def prototypes():
    """The first is positive left of x = 40, and the second everywhere."""
    maps = np.ones((1, 2, 8, 16), np.float32)
    maps[0, 0, :, 10:] = -1
    return maps


@pytest.mark.parametrize("layout", [(0, 1, 2, 3), (0, 2, 3, 1)])
@pytest.mark.parametrize(("weights", "area"), [([3, 0], 8 * 12), ([0, 3], 16 * 12), ([0, -3], 0)])
def test_a_mask_is_cropped_to_its_box_and_counted_in_the_pictures_pixels(layout, weights, area):
    outputs = [table([40, 24, 16, 12, 0.1, 0.8, *weights]), prototypes().transpose(layout)]
    task = TASKS["yolo-seg"]
    found = task.moved(decoded("yolo-seg", outputs, WIDE), PixelMap.resize(WIDE, Size(64, 192)))
    assert [record["mask_area"] for record in task.records(found, ())] == [6 * area]


SPOILED = {
    "yolo-pose": ([35, 20, 45, 28], [45, 28, 35, 20]),
    "yolo-obb": ([0.3], [1.8]),
    "yolo-seg": ([3, 0], [-3, 0]),
}


@pytest.mark.parametrize("name", SPOILED)
def test_the_same_boxes_with_other_contents_do_not_agree(name):
    def result(extras):
        others = [prototypes()] if name == "yolo-seg" else []
        return [decoded(name, [table([40, 24, 24, 6, 0.1, 0.8, *extras]), *others], WIDE)]

    right, wrong = map(result, SPOILED[name])
    assert TASKS[name].agreement(right, right) == pytest.approx(1, abs=1e-5)
    assert TASKS[name].agreement(right, wrong) < 0.1
