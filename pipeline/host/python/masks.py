"""An object's mask: the pixels of its box at which the weighted sum of the prototypes is over 0, bilinearly."""

from collections import namedtuple

import numpy as np

import fit

# `window` has the slices of the picture's rows and columns that the box covers, and `inside` is the mask there.
Mask = namedtuple("Mask", "window inside")


def mask_of(weights: np.ndarray, prototypes: np.ndarray, box: np.ndarray, picture_size: tuple) -> Mask:
    """The box is in the picture's pixels, and clipped to it."""
    left, top, right, bottom = np.ceil(box - 0.5).astype(int).tolist()
    window = slice(top, bottom), slice(left, right)
    if top >= bottom or left >= right:
        return Mask(window, np.zeros((bottom - top, right - left), bool))
    rows, columns = (
        np.clip(centres[pixels] - 0.5, 0, cells - 1)
        for centres, pixels, cells in zip(
            fit.in_cells(picture_size, prototypes.shape[1:]), window, prototypes.shape[1:]
        )
    )
    under = prototypes[:, int(rows[0]) : int(rows[-1]) + 2, int(columns[0]) : int(columns[-1]) + 2]
    logits = np.nan_to_num(np.tensordot(weights.astype(np.float32), under, 1))
    logits = _between(_between(logits, rows - int(rows[0])).T, columns - int(columns[0])).T
    return Mask(window, logits > 0)


def _between(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    before = places.astype(int)
    share = (places - before).astype(np.float32)[:, None]
    return rows[before] * (1 - share) + rows[np.minimum(before + 1, len(rows) - 1)] * share
