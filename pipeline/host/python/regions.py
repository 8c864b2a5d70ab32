"""From `tail.run`'s results to the regions that hold text.

A core is a patch of cells whose probability passes. Its region is the least rectangle around it, grown.
"""

from typing import Optional

import cv2
import model
import numpy as np
import task

import fit
from cap import Cap
from objects import Object, turned


def decode(
    results: list, picture_size: tuple, least_score: float = model.LEAST_SCORE, cap: Optional[Cap] = None
) -> list:
    """Objects, best first. Their corners are clipped to the picture."""
    scores = np.nan_to_num(task.run(results)[0])
    # Cores grow by a cell to the right and down, which joins broken ones.
    cores = cv2.dilate((scores > model.CORE_THRESHOLD).astype(np.uint8), np.ones((2, 2), np.uint8))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(cores, connectivity=8)
    means = np.bincount(labels.ravel(), scores.ravel()) / np.maximum(stats[:, cv2.CC_STAT_AREA], 1)
    scale, offset = fit.mapping_back(picture_size)
    scale = scale * model.NETWORK[::-1] / scores.shape[::-1]
    found = []  # type: list
    cap, passed = cap or Cap(), int(np.count_nonzero(means[1:] >= least_score))
    for label in 1 + np.argsort(-means[1:], kind="mergesort")[: min(passed, cap.most_candidates)]:
        if len(found) > cap.most_results:
            break
        left, top, width, height = stats[label, :4]
        cells = np.argwhere(labels[top : top + height, left : left + width] == label)[:, ::-1] + [left, top]
        centre, sides, angle = _least_rectangle(cells)
        if min(sides) >= model.LEAST_SIDE:
            half = sides / 2 + model.UNCLIP_RATIO * sides.prod() / (2 * sides.sum())
            corners = turned(np.array([[centre - half, centre + half]]), np.array([[angle]]))[0]
            corners = np.clip(corners * scale + offset, 0, picture_size[::-1])
            found.append(
                Object(0, means[label], np.append(corners.min(0), corners.max(0)), corners, None, None)
            )
    return cap.apply(found, passed)


def _least_rectangle(cells: np.ndarray) -> tuple:
    """Its centre, its sides, and its angle of at most 45 degrees. Of equal areas, the most level one."""
    hull = cv2.convexHull(np.ascontiguousarray(cells, np.int32))[:, 0].astype(np.float64)
    edges = np.roll(hull, -1, 0) - hull
    edges = np.concatenate([edges, edges[:, ::-1] * (1, -1), [(1, 0)]])
    x, y = np.concatenate([edges, -edges]).T
    along = np.array([x, y])[:, (-x <= y) & (y < x)]
    axes, squares = np.array([along, [-along[1], along[0]]]), (along**2).sum(0)
    places, slopes = hull @ axes, along[1] / along[0]
    low, high = places.min(1), places.max(1)
    best = np.lexsort([slopes, np.abs(slopes), (high - low).prod(0) / squares])[0]
    centre = (low + high)[:, best] @ axes[..., best] / (2 * squares[best])
    return centre, (high - low)[:, best] / np.sqrt(squares[best]), np.arctan(slopes[best])
