"""Results for people: drawn on the picture, and in a line of text."""

import colorsys

import cv2
import numpy as np

from pipeline.tasks.results import CONFIDENT, Classes, Detections, Result, Segments

_LISTED = 4


def describe(result: Result) -> str:
    if isinstance(result, Classes):
        pairs = zip(result.classes[:3], result.probabilities, strict=False)
        return ", ".join(f"class {index} ({share:.0%})" for index, share in pairs)
    if isinstance(result, Segments):
        classes, counts = np.unique(result.labels, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return _list([f"class {classes[at]} ({counts[at] / result.labels.size:.0%})" for at in order])
    found = result.above(CONFIDENT)
    if not (count := len(found.scores)):
        return "nothing found"
    items = [f"class {index} ({score:.2f})" for index, score in zip(found.classes, found.scores, strict=True)]
    return f"{count} object{'s' * (count > 1)}: {_list(items)}"


def draw(picture: np.ndarray, result: Result) -> np.ndarray:
    """An RGB copy of a uint8 picture at the network's size, with the result on it."""
    canvas = np.broadcast_to(np.atleast_3d(picture), (*picture.shape[:2], 3)).copy()
    if isinstance(result, Segments):
        _tint(canvas, result)
    elif isinstance(result, Classes):
        best = int(result.classes[0])
        _caption(canvas, f"{best}: {result.probabilities[0]:.0%}", 0, 0, _colour(best))
    else:
        _outline(canvas, result.above(CONFIDENT))
    return canvas


def _list(items: list[str]) -> str:
    return ", ".join(items[:_LISTED]) + (f" and {len(items) - _LISTED} more" if len(items) > _LISTED else "")


def _colour(index: int) -> tuple[int, ...]:
    """Steps of the golden ratio keep neighbouring classes' hues apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + index * 0.618) % 1, 0.7, 1))


def _tint(canvas: np.ndarray, result: Segments) -> None:
    """Class 0, usually the background, is left as it is."""
    size = canvas.shape[1::-1]
    labels = cv2.resize(result.labels.astype(np.float32), size, interpolation=cv2.INTER_NEAREST_EXACT)
    for index in np.unique(labels[labels > 0]):
        where = labels == index
        canvas[where] = 0.4 * canvas[where] + 0.6 * np.array(_colour(int(index)))


def _outline(canvas: np.ndarray, found: Detections) -> None:
    height, width = canvas.shape[:2]
    boxes = np.rint(np.clip(found.boxes, 0, [width - 1, height - 1] * 2)).astype(int).tolist()
    for box, score, index in reversed(list(zip(boxes, found.scores, found.classes.tolist(), strict=True))):
        cv2.rectangle(canvas, box[:2], box[2:], _colour(index), max(1, round(max(height, width) / 320)))
        _caption(canvas, f"{index}: {score:.2f}", box[0], box[1], _colour(index))


def _caption(canvas: np.ndarray, text: str, left: int, bottom: int, colour: tuple[int, ...]) -> None:
    """Black on `colour` above a point, moved as needed to stay in the picture."""
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, max(0.35, max(canvas.shape[:2]) / 1200)
    (width, height), descent = cv2.getTextSize(text, font, scale, 1)
    left, bottom = max(0, min(left, canvas.shape[1] - width - 2)), max(bottom, height + descent)
    cv2.rectangle(canvas, (left, bottom - height - descent), (left + width + 2, bottom), colour, -1)
    cv2.putText(canvas, text, (left + 1, bottom - descent // 2 - 1), font, scale, (0, 0, 0), 1, cv2.LINE_AA)
