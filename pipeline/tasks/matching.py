"""How well two sets of detections agree."""

from collections.abc import Sequence

import numpy as np

from pipeline.portable.boxes import Detections, area, overlaps
from pipeline.portable.decode import CONFIDENT
from pipeline.portable.masks import mask_overlap
from pipeline.portable.rotated import polygon_overlap

_SLACK = 0.5  # a pair that lacks this much similarity earns 1/e of its credit
_RIVALS = 3  # the likeliest matches of an object, with which its mask, keypoints or corners are compared
# As a share of the root of the box's area. It is COCO's mean tolerance, for an object that fills half its box.
_KEYPOINT_SPREAD = 0.09
_LOST_OBJECTS = 3  # a class is lost with at least so many objects, of which none is found again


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
    similarity = _similarities(reference, got)
    credit = np.outer(reference.scores.astype(np.float64), got.scores) * _closeness(similarity)
    total = 0.0
    while credit.any():
        row, column = np.unravel_index(credit.argmax(), credit.shape)
        total += float(credit[row, column])
        credit[row] = credit[:, column] = 0
    return total


def _closeness(similarity: np.ndarray) -> np.ndarray:
    return np.exp(-(((1 - similarity) / _SLACK) ** 2)) * (similarity > 0)


def _similarities(reference: Detections, got: Detections) -> np.ndarray:
    """Of each pair, from 0 to 1: the IoU of their boxes, or less if what lies in the boxes is less alike."""
    boxes = _same_class_overlaps(reference, got)
    if all(part is None for part in (reference.keypoints, reference.corners, reference.masks)):
        return boxes
    similarity = np.zeros_like(boxes)
    likeliest = np.argsort(-_closeness(boxes) * got.scores, axis=1, kind="stable")[:, :_RIVALS]
    for row, columns in enumerate(likeliest):
        for column in {*columns, *boxes[row].argsort()[-1:]}:
            if boxes[row, column] > 0:
                similarity[row, column] = _similarity(reference, row, got, column, boxes[row, column])
    return similarity


def _similarity(one: Detections, row: int, other: Detections, column: int, of_boxes: float) -> float:
    if one.corners is not None and other.corners is not None:
        return polygon_overlap(one.corners[row], other.corners[column])
    box = one.boxes[row]
    if one.masks is not None and other.masks is not None:
        return min(of_boxes, mask_overlap(one.masks[row], box, other.masks[column], other.boxes[column]))
    if one.keypoints is not None and other.keypoints is not None:
        size = float(area(box[:2], box[2:]))
        return min(of_boxes, _keypoint_similarity(one.keypoints[row], other.keypoints[column], size))
    return of_boxes


def _keypoint_similarity(one: np.ndarray, other: np.ndarray, size: float) -> float:
    """COCO's object keypoint similarity (OKS), with the keypoints' scores in the place of their visibility."""
    near = np.exp(-np.square(one[:, :2] - other[:, :2]).sum(axis=1) / (2 * _KEYPOINT_SPREAD**2 * size))
    first, second = np.clip(one[:, 2], 0.01, 1), np.clip(other[:, 2], 0.01, 1)
    return float(2 * (first * second * near).sum() / (first**2 + second**2).sum())


def _same_class_overlaps(these: Detections, those: Detections) -> np.ndarray:
    return overlaps(these.boxes, those.boxes) * (these.classes[:, None] == those.classes)


def lost_classes(reference: Sequence[Detections], got: Sequence[Detections]) -> list[int]:
    found_again: dict[int, list[bool]] = {}
    for wanted, found in zip((one.above(CONFIDENT) for one in reference), got, strict=True):
        for index, row in zip(wanted.classes.tolist(), _same_class_overlaps(wanted, found), strict=True):
            found_again.setdefault(index, []).append(bool((row > 0.5).any()))
    return [index for index, hits in found_again.items() if len(hits) >= _LOST_OBJECTS and not any(hits)]
