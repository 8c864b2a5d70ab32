"""Arithmetic on rows of x1, y1, x2, y2."""

import numpy as np

from pipeline.tasks.results import Detections

NMS_OVERLAP = 0.65
# A collapsed model gives every cell a high score. These two bound the time that it takes.
MOST_CANDIDATES = 5000
MOST_DETECTIONS = 300


def corners(centres: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return np.concatenate([centres - sides / 2, centres + sides / 2], axis=1)


def overlaps(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Intersection over union, of each of `these` with each of `those`."""
    a, b = these[:, None], those[None]
    shared = _area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    union = _area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - shared
    return shared / np.maximum(union, 1e-12)


def suppress(boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, least: float) -> Detections:
    """Class-wise NMS over the boxes that have an area and score at least `least`."""
    usable = (scores >= least) & np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    order = np.flatnonzero(usable)
    order = order[np.argsort(-scores[order], kind="stable")[:MOST_CANDIDATES]]
    kept: list[int] = []
    while len(order) and len(kept) < MOST_DETECTIONS:
        best, order = order[0], order[1:]
        kept.append(best)
        rivals = np.flatnonzero(classes[order] == classes[best])
        order = np.delete(order, rivals[overlaps(boxes[[best]], boxes[order[rivals]])[0] > NMS_OVERLAP])
    return Detections(boxes[kept], scores[kept], classes[kept])


def _area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.clip(high - low, 0, None).prod(axis=-1)
