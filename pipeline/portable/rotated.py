"""Boxes that are turned about their centres."""

from typing import Tuple

import cv2
import numpy as np


def _axes(boxes: np.ndarray, angles: np.ndarray) -> Tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each centre, and from there the vectors to the middle of two neighbouring sides."""
    half, cos, sin = (boxes[:, 2:] - boxes[:, :2]) / 2, np.cos(angles), np.sin(angles)
    return boxes[:, :2] + half, half[:, :1] * np.stack([cos, sin], 1), half[:, 1:] * np.stack([-sin, cos], 1)


def corners_of(boxes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Returns boxes x 4 x 2, clockwise from the corner that was at the top left."""
    centres, along, across = _axes(boxes, angles)
    return np.stack([centres + a * along + b * across for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1))], 1)


def around(corners: np.ndarray) -> np.ndarray:
    """Returns the upright boxes that hold these corners."""
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)


def least_rectangle(cells: np.ndarray) -> Tuple[np.ndarray, np.ndarray, float]:
    """Finds the least rectangle around the cells. Returns its centre, its sides, and its angle of at most 45 degrees.

    Of equal areas, the most level wins. OpenCV's minAreaRect settles such ties by rounding, which C could not repeat.
    """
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


def polygon_overlap(one: np.ndarray, other: np.ndarray) -> float:
    """Returns the IoU of two convex polygons."""
    first, second = one.astype(np.float32), other.astype(np.float32)
    areas = cv2.contourArea(first), cv2.contourArea(second)
    if np.allclose(first, second, rtol=0, atol=1e-3):  # where OpenCV's intersection is not reliable
        return 1.0
    shared = min(cv2.intersectConvexConvex(first, second)[0], *areas)
    return shared / max(sum(areas) - shared, 1e-12)


def gaussians(boxes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Returns the mean and covariance of the points in each box, as rows of x, y, xx, yy, xy."""
    centres, along, across = _axes(boxes, angles)
    mixed = along.prod(axis=1, keepdims=True) + across.prod(axis=1, keepdims=True)
    return np.concatenate([centres, (along**2 + across**2) / 3, mixed / 3], axis=1)


def probiou(one: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns ProbIoU, which is one minus the Hellinger distance between rows of `gaussians`."""

    def determinant(rows: np.ndarray) -> np.ndarray:
        return np.maximum(rows[..., 2] * rows[..., 3] - rows[..., 4] ** 2, 1e-12)

    mean, (dx, dy) = (others + one) / 2, (others - one)[:, :2].T
    apart = (mean[:, 3] * dx**2 + mean[:, 2] * dy**2 - 2 * mean[:, 4] * dx * dy) / determinant(mean) / 8
    unlike = np.log(determinant(mean) / np.sqrt(determinant(one) * determinant(others))) / 2
    return 1 - np.sqrt(1 - np.exp(-np.maximum(apart + unlike, 0)))
