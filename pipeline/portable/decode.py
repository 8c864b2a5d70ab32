"""Turns a model's parts into its result, for the tasks that find no objects. `boxes.py` and `regions.py` do the rest.

The *parts* are what a task's `to_parts` computes from the outputs, such as each class's probability.
"""

from typing import Mapping, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from .fit import PixelMap, Size

Names = Sequence[str]  # by class number; empty where none are known
Parts = Mapping[str, np.ndarray]

CONFIDENT = 0.3  # the score from which a detection is shown to people
LEFT_OUT = -2  # the label of a cell whose class is not among `outputs.classes`


class Decoding(NamedTuple):
    """The settings with which parts become a result."""

    network: Size
    least_score: float
    iou: Optional[float]  # None for no NMS
    names: Names
    most_results: int  # the number of detections that are kept at most


class Classes(NamedTuple):
    """The five likeliest classes, best first."""

    classes: np.ndarray
    probabilities: np.ndarray
    distribution: np.ndarray  # the probability of every class


class Text(NamedTuple):
    """One line of text, without spaces at its ends."""

    characters: Tuple[str, ...]
    score: float  # the mean of theirs

    def __str__(self) -> str:
        return "".join(self.characters)


def name_of(index: int, names: Names) -> Optional[str]:
    return names[index] if 0 <= index < len(names) else None


def classes(parts: Parts, decoding: Decoding) -> Classes:
    shares = np.nan_to_num(parts["probabilities"][0])
    best = np.argsort(-shares, kind="mergesort")[:5]
    best = best[shares[best] != -1]  # -1 marks a class that outputs.classes leaves out.
    return Classes(best, shares[best], np.maximum(shares, 0))


def text(parts: Parts, decoding: Decoding) -> Text:
    """Decodes CTC greedily. A class counts at the first of the steps that repeat it, and the blank's name is empty."""
    best, names = parts["classes"].astype(int), decoding.names
    steps = [step for step in np.flatnonzero(np.diff(np.append(-1, best))) if names[best[step]]]
    inked = [step for step in steps if names[best[step]] != " "]
    steps = [step for step in steps if inked and inked[0] <= step <= inked[-1]]
    score = float(np.nan_to_num(parts["scores"][steps]).mean()) if steps else 0.0
    return Text(tuple(names[index] for index in best[steps]), score)


def vector(parts: Parts, decoding: Decoding) -> np.ndarray:
    return np.nan_to_num(parts["vector"])


def labels(parts: Parts, decoding: Decoding) -> np.ndarray:
    """Returns the class of each cell, as height x width."""
    found = np.where(np.isfinite(parts["labels"]), parts["labels"], 0)
    if found.min() < 0:
        return np.where(found < 0, LEFT_OUT, found).astype(np.int32)
    return found.astype(np.min_scalar_type(int(found.max())))


def values(parts: Parts, decoding: Decoding) -> np.ndarray:
    """Returns channels x height x width."""
    return np.nan_to_num(parts["values"])


def moved_labels(cells: np.ndarray, to: PixelMap) -> np.ndarray:
    """Returns a class for each pixel of the target, with -1 where a crop hid the pixel from the network."""
    return under_pixels(cells.astype(np.int32), to, -1)


def moved_values(cells: np.ndarray, to: PixelMap) -> np.ndarray:
    """Returns the values for each pixel of the target, with NaN where a crop hid the pixel from the network."""
    return under_pixels(cells, to, np.nan)


def span(cells: np.ndarray) -> float:
    """Returns the width of the values' range, or a stand-in for it where they are all equal."""
    return float(np.nanmax(cells) - np.nanmin(cells) or np.nanmax(np.abs(cells)) or 1)


def under_pixels(cells: np.ndarray, to: PixelMap, hidden: float) -> np.ndarray:
    """Finds the cell under the centre of each pixel of the target. The last two axes of `cells` span the source."""
    under = []
    for axis, pixels, span in (
        (1, to.target.height, to.source.height),
        (0, to.target.width, to.source.width),
    ):
        count, centres = cells.shape[-1 - axis], (np.arange(pixels) + 0.5 - to.offset[axis]) / to.scale[axis]
        under.append(np.clip(np.floor(centres * count / span).astype(int), -1, count))
    # Both -1 and the length of an axis then meet the added row or column.
    bordered = np.pad(cells, [(0, 0)] * (cells.ndim - 2) + [(0, 1)] * 2, "constant", constant_values=hidden)
    return bordered.take(under[0], -2).take(under[1], -1)
