"""Turns any detector's candidates into its result, by non-maximum suppression (NMS)."""

from typing import List, NamedTuple, Optional, Tuple

import numpy as np

from . import rotated
from .decode import CONFIDENT, Decoding, Parts
from .fit import PixelMap
from .literal import Literal
from .masks import Mask, mask_of

NMS_OVERLAP = 0.65
FACE_OVERLAP = 0.3  # faces hardly overlap, and nor do the peaks of a heat map
# A collapsed model gives every cell a high score. These two bound the time that it takes.
MOST_CANDIDATES = 5000
MOST_DETECTIONS = 300

LEAST_EXPORTED_ROWS = 100  # the lowest limit that exports with their own TopK or NMS usually have

# What cut a result short: the limit on detections, the limit on candidates, or the model's own number of rows.
Cap = Literal["results", "candidates", "rows"]


class Detections(NamedTuple):
    """The objects of one picture, best first. Keypoints, corners and masks are None where the task has none."""

    boxes: np.ndarray  # rows of x1, y1, x2, y2; with `corners`, the upright box around those
    scores: np.ndarray
    classes: np.ndarray
    keypoints: Optional[np.ndarray] = None  # objects x keypoints x (x, y, score)
    corners: Optional[np.ndarray] = None  # objects x 4 x (x, y)
    masks: Optional[Tuple[Mask, ...]] = None
    cap: Optional[Cap] = None  # the limit that was reached, if objects may be missing because of one

    def above(self, score: float) -> "Detections":
        kept = np.flatnonzero(self.scores >= score)
        return Detections(
            self.boxes[kept],
            self.scores[kept],
            self.classes[kept],
            None if self.keypoints is None else self.keypoints[kept],
            None if self.corners is None else self.corners[kept],
            None if self.masks is None else tuple(self.masks[at] for at in kept),
        )


def most_candidates(most_results: int) -> int:
    """Returns how many candidates go into NMS. The limit rises in proportion to the limit on results."""
    return max(MOST_CANDIDATES, most_results * MOST_CANDIDATES // MOST_DETECTIONS)


def suppress(parts: Parts, decoding: Decoding, left_out: int = 0) -> Detections:
    """Keeps the candidates that have an area and survive NMS by class. Nothing is clipped.

    The parts have a row for each candidate: `corners` (x1, y1, x2, y2), `scores` and `classes`, and perhaps
    `keypoints`, `angles` by which the boxes are turned, and `mask_weights` for the `prototypes`. A `score_bound`
    is never under the score, and lets the board pass over most candidates cheaply. `left_out` counts those.
    """
    scores, angles = parts["scores"], parts.get("angles")
    order = np.flatnonzero(scores >= decoding.least_score)
    boxes = parts["corners"][order].astype(np.float64)
    usable = np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    order = order[usable if angles is None else usable & np.isfinite(angles[order])]
    passed, most = len(order), decoding.most_results
    order = order[np.argsort(-scores[order], kind="mergesort")[: most_candidates(most)]]
    boxes, classes = parts["corners"][order].astype(np.float64), parts["classes"][order].astype(np.int64)
    # One more than the limit is looked for, which shows whether the limit drops any.
    if decoding.iou is None:
        kept = list(range(min(len(order), most + 1)))
    elif angles is None:
        kept = _greedy_nms(boxes, classes, decoding.iou, most + 1)
    else:
        kept = _fast_nms(rotated.gaussians(boxes, angles[order]), classes, decoding.iou, most + 1)

    cap: Optional[Cap] = None
    if len(kept) > most:
        kept, cap = kept[:most], "results"
    elif passed > len(order):
        cap = "candidates"
    elif decoding.iou is None and passed == len(scores) + left_out >= LEAST_EXPORTED_ROWS:
        cap = "rows" if scores.min() >= CONFIDENT else None
    rows, found = order[kept], Detections(boxes[kept], scores[order[kept]], classes[kept], cap=cap)
    if angles is not None:
        corners = rotated.corners_of(found.boxes, angles[rows])
        return found._replace(boxes=rotated.around(corners), corners=corners)
    if "keypoints" in parts:
        return found._replace(keypoints=np.nan_to_num(parts["keypoints"][rows]).astype(np.float64))
    if "prototypes" in parts:
        pairs = zip(parts["mask_weights"][rows], found.boxes)
        masks = (mask_of(weights, parts["prototypes"], box, decoding.network) for weights, box in pairs)
        return found._replace(masks=tuple(masks))
    return found


def _greedy_nms(boxes: np.ndarray, classes: np.ndarray, iou: float, most: int) -> List[int]:
    order = np.arange(len(boxes))
    kept: List[int] = []
    while len(order) and len(kept) < most:
        best, order = order[0], order[1:]
        kept.append(best)
        rivals = np.flatnonzero(classes[order] == classes[best])
        order = np.delete(order, rivals[overlaps(boxes[[best]], boxes[order[rivals]])[0] > iou])
    return kept


def _fast_nms(gaussians: np.ndarray, classes: np.ndarray, iou: float, most: int) -> List[int]:
    """Suppresses rotated boxes as Ultralytics does: one that is suppressed still suppresses others."""
    kept: List[int] = []
    for at, gaussian in enumerate(gaussians):
        if not (rotated.probiou(gaussian, gaussians[:at][classes[:at] == classes[at]]) >= iou).any():
            kept.append(at)
        if len(kept) == most:
            break
    return kept


def moved(found: Detections, to: PixelMap) -> Detections:
    """Corners are not clipped, which would bend their box. A mirror drops keypoints, whose sides would swap."""
    keypoints = None if to.mirrors else found.keypoints
    if keypoints is not None:
        keypoints = np.concatenate([to.clipped(keypoints[..., :2]), keypoints[..., 2:]], axis=2)
    return found._replace(
        boxes=rotated.around(to.clipped(found.boxes.reshape(-1, 2, 2))),
        keypoints=keypoints,
        corners=None if found.corners is None else to.points(found.corners),
        masks=None if found.masks is None else tuple(mask.moved(to) for mask in found.masks),
    )


def overlaps(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Returns the intersection over union (IoU) of each of `these` with each of `those`."""
    a, b = these[:, None], those[None]
    shared = area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    union = area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared
    return shared / np.maximum(union, 1e-12)


def area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.clip(high - low, 0, None).prod(axis=-1)
