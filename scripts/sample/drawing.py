"""Pictures of coloured shapes with known boxes. Needs NumPy and OpenCV only."""

from dataclasses import dataclass

import cv2
import numpy as np

CLASSES = ("circle", "rectangle", "triangle")
METADATA = {"names": str(dict(enumerate(CLASSES)))}  # of the model's file, as Ultralytics writes it


@dataclass(frozen=True)
class Scene:
    picture: np.ndarray  # RGB uint8
    boxes: np.ndarray  # rows of x1, y1, x2, y2
    classes: np.ndarray  # indices into CLASSES


def draw_scene(
    rng: np.random.Generator, height: int, width: int, sides: tuple[float, float], tries: int
) -> Scene:
    """Up to `tries` shapes that do not touch, with sides in the range `sides`, on a shaded ground."""
    top, bottom = rng.uniform(0, 255, 3), rng.uniform(-60, 60, 3)
    rows = np.linspace(top, top + bottom, height).clip(0, 255).astype(np.uint8)
    picture = np.repeat(rows[:, None], width, axis=1)
    for _ in range(rng.integers(4)):
        start, end = rng.integers((width, height), size=(2, 2)).tolist()
        cv2.line(picture, start, end, rng.integers(256, size=3).tolist(), 1, cv2.LINE_AA)

    boxes: list[tuple[int, int, int, int]] = []
    classes = []
    for _ in range(tries):
        kind = int(rng.integers(len(CLASSES)))
        side = np.exp(rng.uniform(*np.log(sides)))
        stretch = 1 if CLASSES[kind] == "circle" else rng.uniform(0.8, 1.25)
        across, down = min(int(side * stretch), width - 1), min(int(side / stretch), height - 1)
        left, upper = int(rng.integers(width - across)), int(rng.integers(height - down))
        box = (left, upper, left + across, upper + down)
        if not any(_touch(box, other) for other in boxes):
            _fill(picture, CLASSES[kind], box, _colour_unlike(rng, rows[upper + down // 2]))
            boxes.append(box)
            classes.append(kind)
    return Scene(picture, np.array(boxes, np.float32).reshape(-1, 4), np.array(classes, np.int64))


def calibration_scenes(seed: int, count: int) -> list[Scene]:
    """Pictures of varied sizes, whose shapes suit the network once a picture is fitted to it."""
    sizes = [(540, 960), (360, 640), (480, 640), (270, 480), (400, 400), (384, 640), (500, 375), (300, 600)]
    rng = np.random.default_rng(seed)
    return [
        draw_scene(rng, height, width, (0.1 * height, 0.38 * height), tries=10)
        for height, width in (sizes[index % len(sizes)] for index in range(count))
    ]


def _touch(one: tuple[int, ...], other: tuple[int, ...], gap: int = 3) -> bool:
    return all(one[axis] < other[axis + 2] + gap and other[axis] < one[axis + 2] + gap for axis in (0, 1))


def _colour_unlike(rng: np.random.Generator, ground: np.ndarray) -> list[int]:
    """Often 0 or 255 in a channel, so that calibration sees the whole range of pixel values."""
    while True:
        colour = rng.integers(-60, 316, 3).clip(0, 255)
        if np.abs(colour - ground).sum() > 180:
            return colour.tolist()


def _fill(picture: np.ndarray, shape: str, box: tuple[int, int, int, int], colour: list[int]) -> None:
    left, top, right, bottom = box[0], box[1], box[2] - 1, box[3] - 1
    if shape == "circle":  # in half pixels, which `shift=1` stands for
        cv2.circle(picture, (left + right, top + bottom), right - left, colour, -1, cv2.LINE_AA, shift=1)
    elif shape == "rectangle":
        cv2.rectangle(picture, (left, top), (right, bottom), colour, -1)
    else:
        corners = np.array([(left, bottom), (right, bottom), ((left + right) // 2, top)], np.int32)
        cv2.fillConvexPoly(picture, corners, colour, cv2.LINE_AA)
