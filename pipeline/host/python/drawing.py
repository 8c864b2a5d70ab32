"""The answer drawn on its picture, for `--save`."""

from typing import Any

import cv2
import model
import numpy as np


def drawn(picture: np.ndarray, answer: Any) -> np.ndarray:
    """A copy of the BGR picture with the answer on it."""
    canvas = picture.copy()
    PAINTERS[model.DECODE](canvas, answer)
    return canvas


def _colour(label: int) -> tuple:
    return model.COLOURS[label % len(model.COLOURS)]


def _is_legible(text: str) -> bool:
    """OpenCV's font has only ASCII."""
    return all(" " <= character <= "~" for character in text)


def _title(label: int, score: float) -> str:
    name = model.NAMES[label] if 0 <= label < len(model.NAMES) else ""
    return f"{name if name and _is_legible(name) else label} {score:.2f}"


def _caption(canvas: np.ndarray, text: str, left: int, bottom: int, colour: tuple) -> None:
    """Black on `colour` above a point, moved as needed to stay in the picture."""
    font, size = cv2.FONT_HERSHEY_SIMPLEX, max(0.35, max(canvas.shape[:2]) / 1200)
    (width, height), descent = cv2.getTextSize(text, font, size, 1)
    left, bottom = max(0, min(left, canvas.shape[1] - width)), max(bottom, height + descent)
    canvas[bottom - height - descent : bottom, left : left + width] = colour
    cv2.putText(canvas, text, (left, bottom - descent // 2 - 1), font, size, (0, 0, 0), 1, cv2.LINE_AA)


def _tint(canvas: np.ndarray, where: np.ndarray, colour: tuple) -> None:
    canvas[where] = canvas[where] // 2 + np.array(colour, np.uint8) // 2


def _outline(canvas: np.ndarray, corners: np.ndarray, colour: tuple) -> None:
    points = np.rint(np.clip(corners, -30000, 30000)).astype(np.int32)
    cv2.polylines(canvas, [points], True, colour, max(1, max(canvas.shape[:2]) // 320))


def _objects(canvas: np.ndarray, found: list) -> None:
    for one in reversed(found):
        colour, box = _colour(one.label), np.minimum(one.box, [canvas.shape[1] - 1, canvas.shape[0] - 1] * 2)
        if one.mask is not None:
            _tint(canvas[one.mask.window], one.mask.inside, colour)
        _outline(
            canvas,
            box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2) if one.corners is None else one.corners,
            colour,
        )
        for x, y, score in () if one.keypoints is None else one.keypoints:
            if score >= model.VISIBLE:
                cv2.circle(canvas, (int(x), int(y)), max(2, max(canvas.shape[:2]) // 250), colour, -1)
        _caption(canvas, _title(one.label, one.score), int(box[0]), int(box[1]), colour)


def _classes(canvas: np.ndarray, found: tuple) -> None:
    _caption(canvas, _title(found[0][0], found[1][0]), 2, 0, _colour(found[0][0]))


def _labels(canvas: np.ndarray, labels: np.ndarray) -> None:
    """Class 0 is usually the background, and is left as it is."""
    for label in np.unique(labels[labels > 0]).tolist():
        _tint(canvas, labels == label, _colour(label))


def _text(canvas: np.ndarray, found: tuple) -> None:
    text = "".join(character if _is_legible(character) else "?" for character in found[0])
    _caption(canvas, text, 0, 0, _colour(0))


def _values(canvas: np.ndarray, values: np.ndarray) -> None:
    """Three channels as RGB from 0 to 1, -1 to 1 or 0 to 255. Otherwise the first, from its least to its most."""
    seen, low, high = ~np.isnan(values[0]), np.nanmin(values), np.nanmax(values)
    values = np.nan_to_num(values)
    if len(values) == 3:
        levels = (
            values[::-1] if high > 4 else (values[::-1] + 1) * 127.5 if low < -0.5 else values[::-1] * 255
        )
    else:
        levels = (values[:1] - low) * 255 / (high - low or 1)
    canvas[seen] = np.clip(np.rint(levels), 0, 255).transpose(1, 2, 0)[seen]


PAINTERS = {
    "boxes": _objects,
    "classes": _classes,
    "labels": _labels,
    "regions": _objects,
    "text": _text,
    "values": _values,
}  # type: dict
