"""The standard metrics: COCO AP, by pycocotools, and top-1 accuracy."""

import contextlib
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pipeline.labels.dataset import Kind
from pipeline.labels.pixels import Annotation, encoded

METRICS: dict[Kind, str] = {
    "boxes": "box AP",
    "masks": "mask AP",
    "keypoints": "keypoint AP",
    "classes": "top-1",
}
COCO_KEYPOINTS = 17

_IOU_TYPES = {"boxes": "bbox", "masks": "segm", "keypoints": "keypoints"}


@dataclass(frozen=True)
class Scored:
    """As fractions."""

    value: float
    by_class: dict[int, float]  # of the classes that have labels
    counts: dict[int, int]  # of the labels that were scored, by class
    ap50: float | None = None  # at an IoU, or a keypoint similarity, of 0.5


def top1(truth: Sequence[int], found: Sequence[int]) -> Scored:
    classes, is_right = np.array(truth), np.equal(truth, found)
    counts = {number: int((classes == number).sum()) for number in sorted(set(truth))}
    by_class = {number: float(is_right[classes == number].mean()) for number in counts}
    return Scored(float(is_right.mean()), by_class, counts)


def detections(
    boxes: np.ndarray,
    scores: np.ndarray,
    classes: np.ndarray,
    keypoints: np.ndarray | None = None,
    masks: Iterable[np.ndarray] | None = None,
) -> list[Annotation]:
    """One picture's results as COCO's. A box is x1, y1, x2, y2."""
    found: list[Annotation] = [
        {"category_id": number, "score": score, "bbox": [x1, y1, x2 - x1, y2 - y1], "area": 1}
        for (x1, y1, x2, y2), score, number in zip(
            boxes.tolist(), scores.tolist(), classes.tolist(), strict=True
        )
    ]
    if keypoints is not None:
        for one, points in zip(found, keypoints, strict=True):
            one["keypoints"] = points.ravel()
    if masks is not None:
        for one, mask in zip(found, masks, strict=True):
            one["segmentation"] = encoded(mask)
    return found


def coco_ap(
    truth: Sequence[Sequence[Annotation]], found: Sequence[Sequence[Annotation]], kind: Kind
) -> Scored:
    """AP from IoU 0.50 to 0.95, over objects of all sizes. Both lists have an entry for each picture."""
    points = max((len(one["keypoints"]) // 3 for picture in truth for one in picture), default=0)
    truth = [[_for_kind(one, kind, points) for one in picture] for picture in truth]
    counted = [one["category_id"] for picture in truth for one in picture if not one["ignore"]]
    counts = {number: counted.count(number) for number in sorted(set(counted))}
    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(_indexed(truth, counts), _indexed(found, counts), _IOU_TYPES[kind])
        settings = scorer.params
        # Only the figure for all sizes is wanted, so a detection's area plays no part.
        settings.areaRng = [[0, np.inf]]
        # pycocotools would keep 100 detections of a class in a picture, or 20 with keypoints, and drop the rest.
        settings.maxDets = [max(1, *map(len, found))]
        if kind == "keypoints" and points != COCO_KEYPOINTS:
            settings.kpt_oks_sigmas = np.full(points, 1 / points)  # as Ultralytics has it
        scorer.evaluate()
        scorer.accumulate()
    precision = scorer.eval["precision"][..., 0, 0]  # by threshold, recall and class
    by_class = dict(zip(counts, precision.mean(axis=(0, 1)).tolist(), strict=True))
    return Scored(float(precision.mean()), by_class, counts, float(precision[0].mean()))


def _for_kind(label: Annotation, kind: Kind, points: int) -> Annotation:
    """An object that lacks what is scored is ignored, with whatever is found on it."""
    if kind == "keypoints":
        keypoints = label["keypoints"] or [0] * 3 * points
        count = np.count_nonzero(np.greater(keypoints[2::3], 0))
        return label | {
            "keypoints": keypoints,
            "num_keypoints": count,
            "ignore": label["iscrowd"] or not count,
        }
    ignore = label["iscrowd"] or (kind == "masks" and not label["has_mask"])
    return label | {"iscrowd": ignore, "ignore": ignore}


def _indexed(pictures: Sequence[Sequence[Annotation]], classes: Iterable[int]) -> COCO:
    entries = [one | {"image_id": number} for number, picture in enumerate(pictures) for one in picture]
    index = COCO()
    index.dataset = {
        # pycocotools reads a picture's sides only to draw polygons, and ours are masks already.
        "images": [{"id": number, "height": 0, "width": 0} for number in range(len(pictures))],
        "categories": [{"id": number} for number in classes],
        "annotations": [one | {"id": number} for number, one in enumerate(entries, 1)],
    }
    index.createIndex()
    return index
