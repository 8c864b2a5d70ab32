"""From `tail.run`'s results to the regions that hold text.

A core is a patch of cells whose probability passes. Its region is the least rectangle around it, grown.
"""

import cv2
import model
import numpy as np
import task

import fit
from objects import Object, turned


def decode(results: list, picture_size: tuple, least_score: float = model.LEAST_SCORE) -> list:
    """Objects, best first. Their corners are clipped to the picture."""
    scores = np.nan_to_num(task.run(results)[0])
    # Cores grow by a cell to the right and down, which joins broken ones.
    cores = cv2.dilate((scores > model.CORE_THRESHOLD).astype(np.uint8), np.ones((2, 2), np.uint8))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(cores, connectivity=8)
    means = np.bincount(labels.ravel(), scores.ravel()) / np.maximum(stats[:, cv2.CC_STAT_AREA], 1)
    scale, offset = fit.mapping_back(picture_size)
    scale = scale * model.NETWORK[::-1] / scores.shape[::-1]
    found = []  # type: list
    for label in 1 + np.argsort(-means[1:], kind="mergesort")[: model.MOST_CANDIDATES]:
        if means[label] < least_score or len(found) == model.MOST_DETECTIONS:
            break
        left, top, width, height = stats[label, :4]
        cells = np.argwhere(labels[top : top + height, left : left + width] == label)[:, ::-1] + [left, top]
        centre, sides, degrees = cv2.minAreaRect(np.ascontiguousarray(cells, np.float32))
        if min(sides) >= model.LEAST_SIDE:
            corners = _grown(np.array(centre), np.array(sides), degrees) * scale + offset
            corners = np.clip(corners, 0, picture_size[::-1])
            found.append(
                Object(0, means[label], np.append(corners.min(0), corners.max(0)), corners, None, None)
            )
    return found


def _grown(centre: np.ndarray, sides: np.ndarray, degrees: float) -> np.ndarray:
    """The corners, clockwise from the top left."""
    half, turns = sides / 2 + model.UNCLIP_RATIO * sides.prod() / (2 * sides.sum()), round(degrees / 90)
    half = half[::-1] if turns % 2 else half
    return turned(np.array([[centre - half, centre + half]]), np.radians([[degrees - 90 * turns]]))[0]
