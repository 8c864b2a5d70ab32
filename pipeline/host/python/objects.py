"""From a detector's outputs on the NPU to its objects. Only the cells whose score passes are decoded."""

from collections import namedtuple
from typing import Optional

import model
import numpy as np
import rows

import fit
import nms
from cap import Cap
from masks import mask_of

# A row of the table has x1, y1, x2, y2 in the network's pixels, score and class. Then come an angle, x, y and score
# of each keypoint, and a weight for each of the masks' prototypes, where the model has them.
Candidates = namedtuple("Candidates", "table prototypes")
_EDGES = np.cumsum([4, 1, 1, model.HAS_ANGLES, 3 * model.KEYPOINT_COUNT, model.MASK_COUNT])

# In the picture's pixels, and None where the model has none. `box` (x1, y1, x2, y2) and `keypoints` (x, y and score
# each) are clipped to the picture. The four `corners` of a rotated box are not, and its `box` lies around them.
# masks.py explains the `mask`.
Object = namedtuple("Object", "label score box corners keypoints mask")


def candidates(outputs: list, least_score: float = model.LEAST_SCORE) -> Candidates:
    """Does the work of `tail.run` and `task.run`, from the NPU's dequantized outputs."""
    tables = [np.empty((0, _EDGES[-1]), np.float32)]
    with np.errstate(all="ignore"):  # a sigmoid's exp may overflow on the way to the right answer
        once = rows.once([np.ascontiguousarray(output, np.float32) for output in outputs], rows.CONSTANTS)
        once = [np.ascontiguousarray(tensor) for tensor in once]
        for start, stop, span in rows.SPANS:
            passed = np.flatnonzero(once[0][start:stop] >= least_score).astype(np.float32)
            for first in range(0, len(passed), rows.BATCH):
                numbers = passed[first : first + rows.BATCH]
                table = span([np.resize(numbers, rows.BATCH), *once], rows.CONSTANTS)[0][: len(numbers)]
                tables.append(table[table[:, 4] >= least_score])
    return Candidates(np.concatenate(tables), once[1] if model.MASK_COUNT else None)


def decode(
    given: Candidates, picture_size: tuple, iou: float = model.NMS_OVERLAP, cap: Optional[Cap] = None
) -> list:
    """The objects after NMS, best first."""
    table = given.table
    angles = table[:, 6] if model.HAS_ANGLES else None
    kept = table[nms.suppress(table[:, :4], table[:, 4], table[:, 5], iou, angles, cap)]
    boxes, scores, labels, angles, points, weights = np.split(kept.astype(np.float64), _EDGES[:-1], 1)
    scale, offset = fit.mapping_back(picture_size)
    boxes = boxes.reshape(-1, 2, 2)
    corners = keypoints = masks = [None] * len(kept)
    if model.HAS_ANGLES:
        corners = turned(boxes, angles) * scale + offset
        boxes = np.stack([corners.min(1), corners.max(1)], 1)
    else:
        boxes = boxes * scale + offset
    boxes = np.clip(boxes, 0, picture_size[::-1]).reshape(-1, 4)
    if model.KEYPOINT_COUNT:
        keypoints = np.nan_to_num(points).reshape(-1, model.KEYPOINT_COUNT, 3)
        keypoints[..., :2] = np.clip(keypoints[..., :2] * scale + offset, 0, picture_size[::-1])
    if model.MASK_COUNT:
        masks = [mask_of(row, given.prototypes, box, picture_size) for row, box in zip(weights, boxes)]
    return list(
        map(Object, labels[:, 0].astype(int).tolist(), scores[:, 0], boxes, corners, keypoints, masks)
    )


def turned(boxes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The corners of each box, turned about its centre."""
    half = (boxes[:, 1:] - boxes[:, :1]) / 2 * [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    x, y, cos, sin = half[..., 0], half[..., 1], np.cos(angles), np.sin(angles)
    return boxes.mean(1, keepdims=True) + np.stack([x * cos - y * sin, x * sin + y * cos], -1)
