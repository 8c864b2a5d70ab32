"""What the tasks share in drawing a result."""

import colorsys

import cv2
import numpy as np


def class_colour(index: int) -> tuple[int, ...]:
    """Steps of the golden ratio keep neighbouring classes' hues apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + index * 0.618) % 1, 0.7, 1))


def tint(canvas: np.ndarray, where: np.ndarray, colour: tuple[int, ...]) -> None:
    canvas[where] = 0.4 * canvas[where] + 0.6 * np.array(colour)


def caption(canvas: np.ndarray, text: str, left: int, bottom: int, colour: tuple[int, ...]) -> None:
    """Black on `colour` above a point, moved as needed to stay in the picture."""
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, max(0.35, max(canvas.shape[:2]) / 1200)
    (width, height), descent = cv2.getTextSize(text, font, scale, 1)
    left, bottom = max(0, min(left, canvas.shape[1] - width - 2)), max(bottom, height + descent)
    cv2.rectangle(canvas, (left, bottom - height - descent), (left + width + 2, bottom), colour, -1)
    cv2.putText(canvas, text, (left + 1, bottom - descent // 2 - 1), font, scale, (0, 0, 0), 1, cv2.LINE_AA)
