"""From `tail.run`'s results to the task's answer. `model.DECODE` says which of these applies."""

import model
import numpy as np
import task

import fit


def boxes(results: list, picture_size: tuple, least_score: float = model.LEAST_SCORE) -> tuple:
    """Classes, scores, and rows of x1, y1, x2, y2 in the picture's pixels: after NMS, best first."""
    corners, scores, labels = task.run(results)
    order = np.flatnonzero(scores >= least_score)
    order = order[np.isfinite(corners[order]).all(1) & (corners[order, 2:] > corners[order, :2]).all(1)]
    order = order[np.argsort(-scores[order], kind="mergesort")[: model.MOST_CANDIDATES]]
    kept = []  # type: list
    while len(order) and len(kept) < model.MOST_DETECTIONS:
        best, order = order[0], order[1:]
        kept.append(best)
        overlapping = _overlaps(corners[best], corners[order]) > model.NMS_OVERLAP
        order = order[~(overlapping & (labels[order] == labels[best]))]
    scale, offset = fit.mapping_back(picture_size)
    return labels[kept].astype(int), scores[kept], corners[kept] * np.tile(scale, 2) + np.tile(offset, 2)


def classes(results: list, most: int = 5) -> tuple:
    """The likeliest classes and their probabilities, best first."""
    scores = task.run(results)[0].astype(np.float64).ravel()
    best = np.argsort(-scores, kind="mergesort")[:most]
    return best, scores[best]


def labels(results: list, picture_size: tuple) -> np.ndarray:
    """A class for each pixel of the picture; -1 where a crop hid the pixel from the network."""
    cells = task.run(results)[0]
    scale, offset = fit.mapping_back(picture_size)
    under = []
    for axis, pixels in enumerate(picture_size):
        centres = (np.arange(pixels) + 0.5 - offset[1 - axis]) / scale[1 - axis]
        cell = np.floor(centres * cells.shape[axis] / model.NETWORK[axis]).astype(int)
        under.append(np.clip(cell, -1, cells.shape[axis]))
    # Both -1 and the length of an axis then meet the added row or column.
    bordered = np.pad(cells.astype(np.int32), (0, 1), "constant", constant_values=-1)
    return bordered[under[0]][:, under[1]]


def _overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    shared = _area(np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:]))
    return shared / np.maximum(_area(box[:2], box[2:]) + _area(others[:, :2], others[:, 2:]) - shared, 1e-12)


def _area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.maximum(high.astype(np.float64) - low, 0).prod(-1)
