"""Non-maximum suppression (NMS) within each class, of upright and of rotated boxes."""

from typing import Optional

import model
import numpy as np

from cap import Cap


def suppress(
    corners: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    iou: float = model.NMS_OVERLAP,
    angles: Optional[np.ndarray] = None,
    cap: Optional[Cap] = None,
) -> np.ndarray:
    """The numbers of the rows that stay, best first."""
    corners = corners.astype(np.float64)
    usable = np.isfinite(corners).all(1) & (corners[:, 2:] > corners[:, :2]).all(1)
    order = np.flatnonzero(usable if angles is None else usable & np.isfinite(angles))
    cap, passed = cap or Cap(), len(order)
    order = order[np.argsort(-scores[order], kind="mergesort")[: cap.most_candidates]]
    most = cap.most_results + 1  # the one more shows that the cap left something out
    if model.SKIPS_NMS:
        kept = order[:most].tolist()
    elif angles is None:
        kept = _greedy_nms(corners, labels, order, iou, most)
    else:
        kept = order[_fast_nms(_gaussians(corners[order], angles[order]), labels[order], iou, most)].tolist()
    kept = cap.apply(kept, passed)
    if passed:
        cap.check_exported_rows(passed, scores[order[-1]])
    return np.array(kept, np.intp)


def _greedy_nms(corners: np.ndarray, labels: np.ndarray, order: np.ndarray, iou: float, most: int) -> list:
    kept = []  # type: list
    while len(order) and len(kept) < most:
        best, order = order[0], order[1:]
        kept.append(best)
        overlapping = _overlaps(corners[best], corners[order]) > iou
        order = order[~(overlapping & (labels[order] == labels[best]))]
    return kept


def _overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    shared = _area(np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:]))
    return shared / np.maximum(_area(box[:2], box[2:]) + _area(others[:, :2], others[:, 2:]) - shared, 1e-12)


def _area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.maximum(high - low, 0).prod(-1)


def _fast_nms(gaussians: np.ndarray, labels: np.ndarray, iou: float, most: int) -> list:
    """As rotated boxes are trained for: a box that is itself beaten still beats others."""
    kept = []  # type: list
    for row, label in enumerate(labels):
        if not (_rotated_overlaps(gaussians[row], gaussians[:row][labels[:row] == label]) >= iou).any():
            kept.append(row)
        if len(kept) == most:
            break
    return kept


def _gaussians(corners: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Each rotated box's centre, and its covariance: xx, yy and xy."""
    across, down = ((corners[:, 2:] - corners[:, :2]) ** 2 / 12).T
    cos, sin = np.cos(angles.astype(np.float64)), np.sin(angles.astype(np.float64))
    spread = across * cos**2 + down * sin**2, across * sin**2 + down * cos**2, (across - down) * cos * sin
    return np.column_stack([(corners[:, :2] + corners[:, 2:]) / 2, *spread])


def _rotated_overlaps(one: np.ndarray, others: np.ndarray) -> np.ndarray:
    """ProbIoU: one less the Hellinger distance of two Gaussians."""
    (x, y), mean = (others - one)[:, :2].T, (others + one) / 2
    apart = (mean[:, 3] * x**2 + mean[:, 2] * y**2 - 2 * mean[:, 4] * x * y) / _determinant(mean) / 8
    unlike = np.log(_determinant(mean) / np.sqrt(_determinant(one) * _determinant(others))) / 2
    return 1 - np.sqrt(1 - np.exp(-np.maximum(apart + unlike, 0)))


def _determinant(gaussians: np.ndarray) -> np.ndarray:
    return np.maximum(gaussians[..., 2] * gaussians[..., 3] - gaussians[..., 4] ** 2, 1e-12)
