"""Turns a map of probabilities into regions of text.

A *core* is a patch of cells whose probability passes. Its region is the least rectangle around it, grown.
"""

from typing import List, Optional

import cv2
import numpy as np

from . import boxes, rotated
from .boxes import Cap, Detections
from .decode import Decoding, Parts
from .fit import PixelMap

# PP-OCR's settings, as RapidOCR has them.
THRESHOLD = 0.3  # from which a pixel is in a core
UNCLIP_RATIO = 1.6  # a core's rectangle grows on each side by this many times its area over its perimeter
LEAST_SIDE = 3  # of that rectangle, in cells


def find(parts: Parts, decoding: Decoding) -> Detections:
    """Cores grow by a cell to the right and down, which joins broken ones. A core's score is its cells' mean."""
    scores = np.nan_to_num(parts["map"])
    cores = cv2.dilate((scores > THRESHOLD).astype(np.uint8), np.ones((2, 2), np.uint8))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(cores, connectivity=8)
    means = np.bincount(labels.ravel(), scores.ravel()) / np.maximum(stats[:, cv2.CC_STAT_AREA], 1)
    kept: List[int] = []
    corners = []
    order = 1 + np.argsort(-means[1:], kind="mergesort")
    order, most_candidates = (
        order[means[order] >= decoding.least_score],
        boxes.most_candidates(decoding.most_results),
    )
    cap: Optional[Cap] = "candidates" if len(order) > most_candidates else None
    for label in order[:most_candidates]:
        left, top, width, height = stats[label, :4]
        cells = np.argwhere(labels[top : top + height, left : left + width] == label)[:, ::-1] + [left, top]
        centre, sides, angle = rotated.least_rectangle(cells)
        if min(sides) < LEAST_SIDE:
            continue
        if len(kept) == decoding.most_results:
            cap = "results"
            break
        kept.append(label)
        corners.append(_unclipped(centre, sides, angle))
    cell = np.array([decoding.network.width, decoding.network.height]) / scores.shape[::-1]
    found = np.reshape(corners, (-1, 4, 2)) * cell
    return Detections(
        rotated.around(found), means[kept], np.zeros(len(kept), np.int64), corners=found, cap=cap
    )


def _unclipped(centre: np.ndarray, sides: np.ndarray, angle: float) -> np.ndarray:
    """Returns the corners of the grown rectangle, clockwise from the top left."""
    half = sides / 2 + UNCLIP_RATIO * sides.prod() / (2 * sides.sum())
    box = np.concatenate([centre - half, centre + half])
    return rotated.corners_of(box[None], np.array([angle]))[0]


def moved(found: Detections, to: PixelMap) -> Detections:
    """A region is cut out of the picture, so its corners are clipped too."""
    assert found.corners is not None
    return boxes.moved(found, to)._replace(corners=to.clipped(found.corners))
