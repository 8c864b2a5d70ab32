"""Groups pictures into scenes, such as the frames of one shot or of one fixed camera.

Two pictures are *alike* if their thumbnails have the same pattern and nearly the same colours. The *pattern* is
the grey thumbnail less the mean of each row and of each column. That takes away what unrelated pictures share,
such as a horizon, a page's margins or its lines of text. A scene is a chain of pictures that are alike.
"""

from collections.abc import Iterator

import cv2
import numpy as np

_ALIKE = 0.75  # the patterns' correlation; unrelated photos, pages and lines of text stay under 0.65
_SAME = 0.95  # from this correlation on, the colours may differ, as they do when the exposure changes
_MOST_DIFFERENCE = 25  # grey levels, on average
_SHIFT = 4  # thumbnail pixels by which the camera may turn from one picture to the next
_BLOCK = 256  # pictures whose correlations with all others are held at once


def scenes_of(thumbnails: np.ndarray) -> list[list[int]]:
    """Returns the positions of each scene's pictures. Both the scenes and their pictures are in order."""
    patterns = thumbnails.mean(axis=3, dtype=np.float32)
    patterns -= patterns.mean(axis=1, keepdims=True)
    patterns -= patterns.mean(axis=2, keepdims=True)
    labels = np.arange(len(thumbnails))  # the first picture of each picture's scene
    for index, correlations in enumerate(_with_earlier(patterns)):
        # Each earlier scene is represented by the picture that is most like this one.
        near = np.flatnonzero(correlations >= _ALIKE)
        near = near[np.argsort(-correlations[near], kind="stable")]
        alike = [
            other
            for other in near[np.unique(labels[near], return_index=True)[1]]
            if _are_alike(correlations[other], thumbnails[index], thumbnails[other])
        ]
        if index and _is_pan(patterns[index - 1 : index + 1], thumbnails[index - 1 : index + 1]):
            alike.append(index - 1)
        joined = labels[[index, *alike]]
        labels[np.isin(labels, joined)] = joined.min()
    return [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]


def _with_earlier(patterns: np.ndarray) -> Iterator[np.ndarray]:
    """Yields each pattern's correlations with those before it. A flat picture correlates with nothing."""
    rows = patterns.reshape(len(patterns), -1)
    rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK] @ rows[: start + _BLOCK].T
        yield from (row[:index] for index, row in enumerate(block, start))


def _are_alike(correlation: float, one: np.ndarray, other: np.ndarray) -> bool:
    difference = cv2.absdiff(one, other).mean()
    return bool(correlation >= _SAME or (correlation >= _ALIKE and difference <= _MOST_DIFFERENCE))


def _is_pan(patterns: np.ndarray, thumbnails: np.ndarray) -> bool:
    """Returns whether the middle of the second picture is found in the first, a little to one side."""
    middle = np.s_[1, _SHIFT:-_SHIFT, _SHIFT:-_SHIFT]
    if patterns[middle].std() < 1:
        return False
    matches = cv2.matchTemplate(patterns[0], patterns[middle], cv2.TM_CCOEFF_NORMED)
    _, correlation, _, (left, top) = cv2.minMaxLoc(matches)
    side = len(patterns[middle])
    return _are_alike(correlation, thumbnails[0, top : top + side, left : left + side], thumbnails[middle])
