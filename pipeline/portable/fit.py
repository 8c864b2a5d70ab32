"""Fits a picture of one size to another, and maps points of the fitted picture back."""

from typing import NamedTuple, Optional, Tuple

import cv2
import numpy as np

from .literal import Literal

FitMode = Literal["stretch", "crop", "letterbox", "letterbox-center"]
Interpolation = Literal["linear", "nearest", "cubic", "area"]

_OPENCV = {
    "linear": cv2.INTER_LINEAR,
    "nearest": cv2.INTER_NEAREST,
    "cubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
}


class Size(NamedTuple):
    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.height}x{self.width}"


class Window(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    @property
    def size(self) -> Size:
        return Size(self.height, self.width)

    @property
    def slices(self) -> Tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)


class PixelMap(NamedTuple):
    """Takes a point in a picture of the size `source` to one of the size `target`: point * scale + offset."""

    source: Size
    target: Size
    scale: Tuple[float, float] = (1, 1)  # of x and y
    offset: Tuple[float, float] = (0, 0)

    @staticmethod
    def mirror(size: Size) -> "PixelMap":
        return PixelMap(size, size, (-1, 1), (size.width, 0))

    @staticmethod
    def resize(source: Size, target: Size) -> "PixelMap":
        return PixelMap(source, target, (target.width / source.width, target.height / source.height))

    @property
    def mirrors(self) -> bool:
        return self.scale[0] < 0

    def points(self, points: np.ndarray) -> np.ndarray:
        """The last axis holds x and y, once or several times over, as a box does."""
        pairs = points.shape[-1] // 2
        return points * np.tile(self.scale, pairs) + np.tile(self.offset, pairs)

    def clipped(self, points: np.ndarray) -> np.ndarray:
        """Maps the points as `points` does, and clips them to the target."""
        sides = [self.target.width, self.target.height] * (points.shape[-1] // 2)
        return np.clip(self.points(points), 0, sides)

    def then(self, other: "PixelMap") -> "PixelMap":
        scale, offset = np.multiply(self.scale, other.scale), other.points(np.array(self.offset))
        return PixelMap(self.source, other.target, tuple(scale.tolist()), tuple(offset.tolist()))


class Placement(NamedTuple):
    """The window `taken` from the source is resized to the window `placed` in the target."""

    taken: Window
    placed: Window


class Fit(NamedTuple):
    mode: FitMode = "stretch"
    pad: float = 0
    crop_fraction: float = 1
    interpolation: Interpolation = "linear"

    def placement(self, source: Size, target: Size) -> Placement:
        """`letterbox` truncates the new size, as YOLOX does; `letterbox-center` rounds it, as YOLOv5 does."""
        whole, full = Window(0, 0, source.height, source.width), Window(0, 0, target.height, target.width)
        ratios = target.height / source.height, target.width / source.width
        if self.mode == "stretch":
            return Placement(whole, full)
        if self.mode == "crop":
            ratio = self.crop_fraction / max(ratios)
            return Placement(_centred(target.height * ratio, target.width * ratio, source), full)
        height, width = source.height * min(ratios), source.width * min(ratios)
        if self.mode == "letterbox-center":
            return Placement(whole, _centred(height, width, target))
        # The small term keeps 383.99999 from losing a row on the side that fits exactly.
        return Placement(whole, Window(0, 0, max(1, int(height + 1e-6)), max(1, int(width + 1e-6))))

    def way_back(self, source: Size, target: Size) -> PixelMap:
        """Returns the map from the fitted picture's pixels to the source's."""
        taken, placed = self.placement(source, target)
        x, y = taken.width / placed.width, taken.height / placed.height
        return PixelMap(target, source, (x, y), (taken.left - placed.left * x, taken.top - placed.top * y))

    def apply(self, picture: np.ndarray, target: Size, pad: Optional[np.ndarray] = None) -> np.ndarray:
        """Fits a height x width x channels array, keeping its type. `pad` has a value for each channel."""
        taken, placed = self.placement(Size(*picture.shape[:2]), target)
        content = np.ascontiguousarray(picture[taken.slices])
        if taken.size != placed.size:
            content = cv2.resize(
                content, (placed.width, placed.height), interpolation=_OPENCV[self.interpolation]
            )
        fitted = np.empty((target.height, target.width, picture.shape[2]), picture.dtype)
        fitted[...] = self.pad if pad is None else pad
        fitted[placed.slices] = content.reshape(placed.height, placed.width, -1)
        return fitted


def _centred(height: float, width: float, within: Size) -> Window:
    rows, columns = (max(1, round(side)) for side in (height, width))
    return Window((within.height - rows) // 2, (within.width - columns) // 2, rows, columns)
