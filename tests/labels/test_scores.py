"""The scores, against pycocotools as its authors run it."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pipeline.labels.dataset import Wanted
from pipeline.labels.pixels import encoded
from pipeline.labels.read import read_truth
from pipeline.labels.scores import coco_ap, detections, top1
from tests.labels.files import SIZE, coco, in_pixels, write


def filled(box):
    mask = np.zeros((SIZE.height, SIZE.width), bool)
    left, top, right, bottom = np.rint(box).astype(int)
    mask[top:bottom, left:right] = True
    return mask


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("kind", "name"), [("boxes", "bbox"), ("masks", "segm"), ("keypoints", "keypoints")])
def test_ap_is_that_of_the_usual_use_of_pycocotools(tmp_path, capsys, kind, name):
    rng, count = np.random.default_rng(0), 30
    starts = rng.uniform(3, (70, 15), (count, 2))
    boxes = np.hstack([starts, starts + rng.uniform(10, 22, (count, 2))])
    points = np.dstack(
        [starts[:, None] + rng.uniform(0, 10, (count, 17, 2)), rng.integers(0, 3, (count, 17))]
    )
    points[3] = 0
    classes = rng.integers(0, 3, count)
    entries = [
        {
            "id": index + 1,
            "category_id": int(classes[index]),
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "area": 0.7 * (x2 - x1) * (y2 - y1),
            "iscrowd": int(index % 7 == 0),
            "segmentation": [[x1, y1, x2, y1, x2, y2, x1, y2]],
            "keypoints": points[index].ravel().tolist(),
            "num_keypoints": int((points[index, :, 2] > 0).sum()),
        }
        for index, (x1, y1, x2, y2) in enumerate(boxes.tolist())
    ]
    write(tmp_path, {"set.json": coco(dict(enumerate("xyz")), entries) | {"info": {}}, "a.png": None})
    boxes, scores = boxes + rng.uniform(-2, 2, boxes.shape), rng.random(count)
    points = points + rng.normal(0, 1, points.shape)

    truth = in_pixels(read_truth(tmp_path, None, Wanted(kind, 3, keypoints=17)))
    ours = coco_ap(truth, [detections(boxes, scores, classes, points, map(filled, boxes))], kind)
    assert capsys.readouterr().out == ""

    labels = COCO(tmp_path / "set.json")
    results = [
        {"image_id": 7, "category_id": int(number), "score": score}
        | {name if name != "segm" else "segmentation": shapes[name]}
        for box, score, number, dots in zip(boxes, scores, classes, points, strict=True)
        for shapes in [
            {
                "bbox": [*box[:2], *box[2:] - box[:2]],
                "segm": encoded(filled(box)),
                "keypoints": list(dots.ravel()),
            }
        ]
    ]
    usual = COCOeval(labels, labels.loadRes(results), name)
    usual.evaluate()
    usual.accumulate()
    usual.summarize()
    assert 0.1 < ours.value < 0.9
    assert (ours.value, ours.ap50) == pytest.approx(usual.stats[:2])
    assert list(ours.by_class.values()) == pytest.approx(usual.eval["precision"][..., 0, -1].mean((0, 1)))


def test_nothing_found_scores_zero_and_a_class_without_labels_has_no_row(tmp_path):
    write(
        tmp_path,
        {
            "set.json": coco(dict(enumerate("xyz")), [1, {"category_id": 1, "bbox": [5, 5, 9, 9]}]),
            "a.png": None,
        },
    )
    scored = coco_ap(in_pixels(read_truth(tmp_path, None, Wanted("boxes", 3))), [[]], "boxes")
    assert (scored.value, scored.by_class, scored.counts) == (0, {1: 0}, {1: 2})


def test_what_is_found_on_a_box_without_a_polygon_is_ignored(tmp_path):
    entries = [{"segmentation": [[40, 10, 60, 10, 60, 30, 40, 30]]}, {"bbox": [0, 0, 20, 20]}]
    write(tmp_path, {"set.json": coco({0: "x"}, entries), "a.png": None})
    truth = read_truth(tmp_path, None, Wanted("masks", 1))
    boxes = np.array([[5, 5, 10, 10], [40, 10, 60, 30]])
    found = detections(boxes, np.array([0.9, 0.8]), np.zeros(2, int), masks=map(filled, boxes))
    assert coco_ap(in_pixels(truth), [found], "masks").value == pytest.approx(1)
    assert "annotations[1]: a box without a polygon" in truth.data.warnings[0]


def test_top1():
    scored = top1([0, 0, 0, 4], [0, 0, 4, 1])
    assert (scored.value, scored.by_class, scored.counts) == (0.5, {0: 2 / 3, 4: 0}, {0: 3, 4: 1})


def test_more_than_100_objects_of_a_class_are_all_scored(tmp_path):
    corners = np.array([[x, y, x + 2, y + 2] for x in range(0, 90, 3) for y in range(0, 15, 3)])
    entries = [{"bbox": [x, y, 2, 2]} for x, y, *_ in corners.tolist()]
    write(tmp_path, {"set.json": coco({1: "x"}, entries), "a.png": None})
    found = detections(corners, np.full(150, 0.9), np.zeros(150, int))
    scored = coco_ap(in_pixels(read_truth(tmp_path, None, Wanted("boxes", 1))), [found], "boxes")
    assert scored.value == pytest.approx(1)
