"""One object's mask, kept as the logits under its box and thresholded only at the size that is asked for."""

from typing import NamedTuple, Tuple

import numpy as np

from .fit import PixelMap, Size

_POINTS = 32  # along each side of two boxes, at which their masks are compared


class Mask(NamedTuple):
    logits: np.ndarray  # height x width
    extent: np.ndarray  # the outer corners of its first and last cell, as rows of x, y

    def moved(self, to: PixelMap) -> "Mask":
        return self._replace(extent=to.points(self.extent))

    def at(self, box: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        """Says of each point of a grid whether it lies in the box, with a bilinear logit over 0."""
        values = self.logits
        for axis, points in enumerate((ys, xs)):
            (start, end), cells = self.extent[:, 1 - axis], self.logits.shape[axis]
            places = np.clip((points - start) / (end - start) * cells - 0.5, 0, cells - 1)
            before = places.astype(int)
            share = np.expand_dims((places - before).astype(np.float32), 1 - axis)
            after = values.take(np.minimum(before + 1, cells - 1), axis)
            values = values.take(before, axis) * (1 - share) + after * share
        return (values > 0) & np.outer((ys >= box[1]) & (ys < box[3]), (xs >= box[0]) & (xs < box[2]))

    def pixels(self, box: np.ndarray) -> Tuple[Tuple[slice, slice], np.ndarray]:
        """Returns the rows and columns that a clipped box covers, and the mask there."""
        (left, top), (right, bottom) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
        inside = self.at(box, np.arange(left, right) + 0.5, np.arange(top, bottom) + 0.5)
        return (slice(top, bottom), slice(left, right)), inside


def mask_of(weights: np.ndarray, prototypes: np.ndarray, box: np.ndarray, network: Size) -> Mask:
    """The prototypes span the network's input. One more cell on each side keeps the interpolation exact."""
    cells = np.array(prototypes.shape[:0:-1])
    side = np.array([network.width, network.height]) / cells
    first = np.clip(np.floor(box[:2] / side) - 1, 0, cells - 1).astype(int)
    end = np.clip(np.ceil(box[2:] / side) + 1, first + 1, cells).astype(int)
    logits = np.tensordot(weights, prototypes[:, first[1] : end[1], first[0] : end[0]], 1)
    return Mask(np.nan_to_num(logits), np.array([first, end]) * side)


def mask_overlap(one: Mask, its_box: np.ndarray, other: Mask, other_box: np.ndarray) -> float:
    """Returns the masks' IoU, or 1 where both are empty."""
    low, high = np.minimum(its_box, other_box)[:2], np.maximum(its_box, other_box)[2:]
    xs, ys = low[:, None] + (high - low)[:, None] * (np.arange(_POINTS) + 0.5) / _POINTS
    first, second = one.at(its_box, xs, ys), other.at(other_box, xs, ys)
    union = np.count_nonzero(first | second)
    return np.count_nonzero(first & second) / union if union else 1.0
