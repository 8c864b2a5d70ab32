"""Draws each kind of result onto the RGB picture in whose pixels it is."""

import colorsys
from typing import Tuple

import cv2
import numpy as np

from . import boxes
from .boxes import Detections
from .decode import Classes, Names, Text, moved_labels, moved_values, name_of, span
from .fit import PixelMap, Size

VISIBLE = 0.5  # the score from which a keypoint is drawn


def class_colour(index: int) -> Tuple[int, ...]:
    """Steps of the golden ratio keep neighbouring classes' hues apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + index * 0.618) % 1, 0.7, 1))


def tint(canvas: np.ndarray, where: np.ndarray, colour: Tuple[int, ...]) -> None:
    canvas[where] = 0.4 * canvas[where] + 0.6 * np.array(colour)


def caption(canvas: np.ndarray, text: str, left: int, bottom: int, colour: Tuple[int, ...]) -> None:
    """Writes black text on `colour` above a point, moved as needed to stay in the picture."""
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, max(0.35, max(canvas.shape[:2]) / 1200)
    (width, height), descent = cv2.getTextSize(text, font, scale, 1)
    left, bottom = max(0, min(left, canvas.shape[1] - width - 2)), max(bottom, height + descent)
    cv2.rectangle(canvas, (left, bottom - height - descent), (left + width + 2, bottom), colour, -1)
    cv2.putText(canvas, text, (left + 1, bottom - descent // 2 - 1), font, scale, (0, 0, 0), 1, cv2.LINE_AA)


def in_colours(levels: np.ndarray) -> np.ndarray:
    """Turns values from 0 to 1 into an RGB picture, from dark blue to yellow. OpenCV 3 has no viridis."""
    colours = getattr(cv2, "COLORMAP_VIRIDIS", cv2.COLORMAP_PARULA)
    return cv2.applyColorMap(np.clip(levels * 255, 0, 255).astype(np.uint8), colours)[..., ::-1]


def _title(index: int, names: Names) -> str:
    """Returns the class's name, or its number where OpenCV's font, which has only ASCII, cannot show the name."""
    name = name_of(index, names)
    return name if name and all(" " <= character <= "~" for character in name) else str(index)


def objects(canvas: np.ndarray, result: Detections, names: Names) -> None:
    size = Size(*canvas.shape[:2])
    found, line = boxes.moved(result, PixelMap(size, size)), max(1, round(max(canvas.shape[:2]) / 320))
    uprights = np.rint(np.minimum(found.boxes, [size.width - 1, size.height - 1] * 2)).astype(int).tolist()
    for at in reversed(range(len(uprights))):
        colour, box = class_colour(int(found.classes[at])), uprights[at]
        if found.masks is not None:
            window, inside = found.masks[at].pixels(found.boxes[at])
            tint(canvas[window], inside, colour)
        if found.corners is None:
            cv2.rectangle(canvas, tuple(box[:2]), tuple(box[2:]), colour, line)
        else:
            corners = np.rint(np.clip(found.corners[at], -1e5, 1e5)).astype(np.int32)
            cv2.polylines(canvas, [corners], True, colour, line, cv2.LINE_AA)
            box = corners[corners[:, 1].argmin()].tolist()
        for number, (x, y, score) in enumerate(() if found.keypoints is None else found.keypoints[at]):
            if score >= VISIBLE:
                cv2.circle(
                    canvas,
                    (round(float(x)), round(float(y))),
                    line + 1,
                    class_colour(number + 1),
                    -1,
                    cv2.LINE_AA,
                )
        caption(
            canvas,
            f"{_title(found.classes[at], names)}: {found.scores[at]:.2f}",
            box[0],
            box[1],
            colour,
        )


def classes(canvas: np.ndarray, result: Classes, names: Names) -> None:
    best = int(result.classes[0])
    caption(canvas, f"{_title(best, names)}: {result.probabilities[0]:.0%}", 0, 0, class_colour(best))


def labels(canvas: np.ndarray, cells: np.ndarray, names: Names) -> None:
    """Class 0, usually the background, is left as it is."""
    size = Size(*canvas.shape[:2])
    enlarged = moved_labels(cells, PixelMap(size, size))
    for index in np.unique(enlarged[enlarged > 0]):
        tint(canvas, enlarged == index, class_colour(int(index)))


def text(canvas: np.ndarray, found: Text, names: Names) -> None:
    """OpenCV's font has only ASCII."""
    if found.characters:
        caption(canvas, str(found).encode("ascii", "replace").decode(), 0, 0, class_colour(0))


def values(canvas: np.ndarray, result: np.ndarray, names: Names) -> None:
    """Shows three channels as RGB from 0 to 1, -1 to 1 or 0 to 255, and otherwise the first in false colours."""
    size = Size(*canvas.shape[:2])
    values = moved_values(result, PixelMap(size, size))
    seen, low, high = ~np.isnan(values[0]), np.nanmin(result), np.nanmax(result)
    values = np.nan_to_num(values)
    if len(values) == 3:
        pixels = values if high > 4 else (values + 1) * 127.5 if low < -0.5 else values * 255
        canvas[seen] = np.clip(np.rint(pixels), 0, 255).transpose(1, 2, 0)[seen]
    else:
        canvas[seen] = in_colours((values[0] - low) / span(result))[seen]


PAINTERS: dict = {
    "boxes": objects,
    "classes": classes,
    "labels": labels,
    "regions": objects,
    "text": text,
    "values": values,
}
