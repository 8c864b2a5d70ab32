"""The result of any detector: boxes after non-maximum suppression (NMS), their agreement, and their picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.tasks.drawing import caption, class_colour, first_few

CONFIDENT = 0.3  # the score from which a detection is shown to people
NMS_OVERLAP = 0.65
# A collapsed model gives every cell a high score. These two bound the time that it takes.
MOST_CANDIDATES = 5000
MOST_DETECTIONS = 300

_SLACK = 0.5  # a box that lacks this much IoU earns 1/e of its credit
_FEW_OBJECTS = 5
_LOST_OBJECTS = 3  # a class is lost with at least so many objects, of which none is found again


@dataclass(frozen=True, eq=False)
class Detections:
    """After class-wise NMS, best first."""

    boxes: np.ndarray  # rows of x1, y1, x2, y2 in the network's pixels, not clipped
    scores: np.ndarray
    classes: np.ndarray

    def above(self, score: float) -> "Detections":
        kept = self.scores >= score
        return Detections(self.boxes[kept], self.scores[kept], self.classes[kept])


def suppress(parts: Sequence[np.ndarray], least: float) -> Detections:
    """From every candidate's corners, score and class, to those that have an area and survive class-wise NMS."""
    boxes, scores, classes = parts[0].astype(np.float64), parts[1], parts[2]
    usable = (scores >= least) & np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    order = np.flatnonzero(usable)
    order = order[np.argsort(-scores[order], kind="stable")[:MOST_CANDIDATES]]
    kept: list[int] = []
    while len(order) and len(kept) < MOST_DETECTIONS:
        best, order = order[0], order[1:]
        kept.append(best)
        rivals = np.flatnonzero(classes[order] == classes[best])
        order = np.delete(order, rivals[overlaps(boxes[[best]], boxes[order[rivals]])[0] > NMS_OVERLAP])
    return Detections(boxes[kept], scores[kept], classes[kept].astype(np.int64))


def overlaps(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Intersection over union (IoU), of each of `these` with each of `those`."""
    a, b = these[:, None], those[None]
    shared = _area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    union = _area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - shared
    return shared / np.maximum(union, 1e-12)


def _area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.clip(high - low, 0, None).prod(axis=-1)


def agreement(reference: Sequence[Detections], got: Sequence[Detections]) -> float:
    """A Dice coefficient of scores: twice the sum of matched products, over the sum of all squares.

    Like AP, it is led by confident detections, hardly feels a small change of a score or a box, and falls
    with each object that is lost, invented or given another class.
    """
    total = sum(float(np.square(found.scores, dtype=np.float64).sum()) for found in (*reference, *got))
    matched = sum(_matched(*pair) for pair in zip(reference, got, strict=True))
    return min(1.0, round(2 * matched / total, 9)) if total else 1.0


def _matched(reference: Detections, got: Detections) -> float:
    """The credit of a greedy one-to-one matching, best pairs first."""
    overlap = overlaps(reference.boxes, got.boxes)
    closeness = np.exp(-(((1 - overlap) / _SLACK) ** 2))
    credit = np.outer(reference.scores.astype(np.float64), got.scores) * closeness
    credit[(reference.classes[:, None] != got.classes) | (overlap == 0)] = 0
    total = 0.0
    while credit.any():
        row, column = np.unravel_index(credit.argmax(), credit.shape)
        total += float(credit[row, column])
        credit[row] = credit[:, column] = 0
    return total


def lost_classes(reference: Sequence[Detections], got: Sequence[Detections]) -> list[int]:
    found_again: dict[int, list[bool]] = {}
    for wanted, found in zip((one.above(CONFIDENT) for one in reference), got, strict=True):
        same = (overlaps(wanted.boxes, found.boxes) > 0.5) & (wanted.classes[:, None] == found.classes)
        for index, is_found in zip(wanted.classes.tolist(), same.any(axis=1), strict=True):
            found_again.setdefault(index, []).append(is_found)
    return sorted(
        index for index, hits in found_again.items() if len(hits) >= _LOST_OBJECTS and not any(hits)
    )


def too_little(reference: Sequence[Detections]) -> str | None:
    count = sum(len(found.above(CONFIDENT).scores) for found in reference)
    if count >= _FEW_OBJECTS:
        return None
    return f"finds only {_objects(count)}" if count else "finds nothing"


def is_empty(result: Detections) -> bool:
    return not (result.scores >= CONFIDENT).any()


def describe(result: Detections) -> str:
    found = result.above(CONFIDENT)
    items = [f"class {index} ({score:.2f})" for index, score in zip(found.classes, found.scores, strict=True)]
    return f"{_objects(len(items))}: {first_few(items)}" if items else "nothing found"


def _objects(count: int) -> str:
    return "1 object" if count == 1 else f"{count} objects"


def draw(canvas: np.ndarray, result: Detections) -> None:
    found, (height, width) = result.above(CONFIDENT), canvas.shape[:2]
    boxes = np.rint(np.clip(found.boxes, 0, [width - 1, height - 1] * 2)).astype(int).tolist()
    for box, score, index in reversed(list(zip(boxes, found.scores, found.classes.tolist(), strict=True))):
        cv2.rectangle(canvas, box[:2], box[2:], class_colour(index), max(1, round(max(height, width) / 320)))
        caption(canvas, f"{index}: {score:.2f}", box[0], box[1], class_colour(index))
