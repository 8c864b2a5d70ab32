"""Tests what a range of columns may hold, by its values. Where there are no rows, it may hold anything."""

import numpy as np

from pipeline.portable.fit import Size
from pipeline.tasks.dense.form import Background, ScoreFunction
from pipeline.tasks.rows import are_fractions, sides_of
from pipeline.tasks.table.form import BoxFormat, Unit

_NEARLY_ALL = 0.95
_COLD = 0.3  # In a table of all candidates, most rows score less than this.
_FEWEST_CORRELATED = 8  # rows


def are_whole(values: np.ndarray) -> bool:
    return bool((values == np.rint(values)).all() and values.min(initial=0) >= -1)


def are_probabilities(values: np.ndarray) -> bool:
    return bool(values.min(initial=0) >= -0.01 and values.max(initial=0) <= 1.01)


def unit_of(coordinates: np.ndarray) -> Unit:
    return "picture" if are_fractions(coordinates) else "pixel"


def _in_fractions(boxes: np.ndarray, network: Size) -> np.ndarray:
    return boxes if are_fractions(boxes) else boxes / sides_of(network, 2)


def are_boxes(boxes: np.ndarray, network: Size, *, are_chosen: bool) -> bool:
    """Decoded boxes lie in the picture. Unless the model has chosen among them, they also lie all over it."""
    if not len(boxes):
        return True
    if are_fractions(boxes) and any(are_whole(column) for column in boxes.T[2:]):
        return False
    first, second = np.split(_in_fractions(boxes, network), 2, axis=1)
    if (second > 0).all(axis=1).mean() < 0.9:
        return False
    # A cell without an object may give a box far larger than the picture, so only the centres tell, in each format.
    for centres in (first, (first + second) / 2, first + second / 2):
        low, high = np.quantile(centres, [0.1, 0.9], axis=0)
        are_spread = (low < 0.45).all() and (high > 0.55).all()
        if low.min() > -0.1 and high.max() < 1.1 and (are_chosen or are_spread):
            return True
    return False


def box_formats(boxes: np.ndarray, network: Size) -> list[BoxFormat]:
    """Returns the formats that these values allow, the likeliest first."""
    if not len(boxes):
        return ["corners", "centre-size", "left-top-size"]
    places, sizes = np.split(_in_fractions(boxes, network), 2, axis=1)
    # The wrong one of these two formats pushes many boxes over an edge of the picture.
    as_centres, as_left_top = (
        np.mean((low < -0.05) | (low + sizes > 1.05)) for low in (places - sizes / 2, places)
    )
    formats: list[BoxFormat] = ["centre-size", "left-top-size"]
    formats = formats[::-1] if as_left_top < as_centres / 2 else formats
    return ["corners", *formats] if (sizes >= places).all(axis=1).mean() > _NEARLY_ALL else formats


def score_coding(scores: np.ndarray, *, are_chosen: bool) -> tuple[ScoreFunction, Background] | None:
    """Returns what makes probabilities of these columns and which is the background, or None if they are no scores."""
    if not len(scores):
        return "none", "none"
    if scores.any() and are_whole(scores[:, -1]) and scores[:, -1].any():
        return None
    winners, width = scores.argmax(axis=1), scores.shape[1]
    background: Background = "none"
    if width > 1 and max((winners == 0).mean(), (winners == width - 1).mean()) > 0.5:
        background = "first" if (winners == 0).mean() > 0.5 else "last"
    if are_probabilities(scores):
        sum_to_one = np.allclose(scores.sum(axis=1), 1, atol=0.01)
        return "none", background if sum_to_one and not are_chosen else "none"
    if scores.min() >= 0 or np.abs(scores).max() > 100:
        return None
    # Under a sigmoid, a row without an object has no positive logit. Under a softmax, its background wins.
    if np.median(scores.max(axis=1)) < 0:
        return "sigmoid", "none"
    return None if background == "none" else ("softmax", background)


def are_cold(scores: np.ndarray) -> bool:
    """Returns whether most rows hold no object, by these probabilities without an objectness."""
    return not len(scores) or bool(np.median(scores.max(axis=1)) < _COLD)


def keypoint_numbers(points: np.ndarray, boxes: np.ndarray) -> int | None:
    """Returns 2 for keypoints of x and y, 3 for those with a score, and None for columns that are neither."""
    for numbers in (2, 3):
        if points.shape[1] % numbers == 0 and points.shape[1] >= 2 * numbers:
            apart = points.reshape(len(points), points.shape[1] // numbers, numbers)
            if are_probabilities(apart[..., 2:]) and _lie_at(apart[..., :2], boxes):
                return numbers
    return None


def _lie_at(points: np.ndarray, boxes: np.ndarray) -> bool:
    """A keypoint rises and falls with its box. In a few rows, only pixels show that these are no scores."""
    if len(points) < _FEWEST_CORRELATED:
        return not len(points) or bool((points.max(axis=0) > 2).all())
    ours, theirs = points - points.mean(axis=0), (boxes[:, :2] - boxes[:, :2].mean(axis=0))[:, None]
    spreads = np.maximum(ours.std(axis=0) * theirs.std(axis=0), 1e-12)
    return bool(((ours * theirs).mean(axis=0) / spreads > 0.5).mean() > 0.8)
