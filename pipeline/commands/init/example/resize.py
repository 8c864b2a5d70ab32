"""Repeats the resizing of the user's code, once it is known where the photo lies in the tensor.

That code either crops and then resizes, as prep does, or resizes the whole photo and then crops or pads it. Both
are tried with the filters of OpenCV and of Pillow, which are torchvision's too. Where one of these replicas
matches pixel for pixel, the scaling can be solved exactly.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import get_args

import numpy as np
from PIL import Image

from pipeline import limits
from pipeline.commands.init.example.place import Place, unexplained
from pipeline.portable.fit import Fit, Interpolation, PixelMap, Size

Filter = Interpolation | Image.Resampling

_OPENCV: tuple[Interpolation, ...] = get_args(Interpolation)
_FILTERS: tuple[Filter, ...] = (*_OPENCV, *Image.Resampling)
_SAMPLES = 128  # along a side
_CLOSE = 2  # grey levels; another JPEG decoder stays below it


@dataclass(frozen=True)
class Replica:
    filter: Filter
    way_back: PixelMap
    fit: Fit | None  # None where the whole photo is resized first
    pixels: np.ndarray  # at the sampled points
    error: float  # RMS in grey levels, with the scaling that suits it best


def sampled(inner: np.ndarray) -> np.ndarray:
    """Returns an even grid of the pixels, which is enough to compare two pictures."""
    rows, columns = (max(1, side // _SAMPLES) for side in inner.shape[:2])
    return inner[::rows, ::columns].astype(np.float64)


def replicas(photo: np.ndarray, tensor: np.ndarray, place: Place, fits: Sequence[Fit]) -> list[Replica]:
    """Returns them all, the nearest to the tensor first. Of equals, the earlier fit and OpenCV come first."""
    values, found = sampled(tensor[place.inner.slices]), []
    for kind, way_back, fit, inner in (*_as_prep(photo, place, fits), *_resized_first(photo, place)):
        pixels = sampled(inner)
        error = float(np.sqrt(unexplained(pixels, values) * pixels.var(axis=(0, 1)).mean()))
        found.append(Replica(kind, way_back, fit, pixels, error))
    return sorted(found, key=lambda replica: round(replica.error, 3))


def interpolation_of(found: Sequence[Replica]) -> tuple[Interpolation, bool]:
    """Returns the interpolation that is nearest to the user's, and whether the example settles it."""
    best = found[0]
    if best.error > _CLOSE:
        return "linear", False
    tied = {one.filter for one in found if one.error <= 1.2 * best.error + 0.02}
    if ours := [name for name in _OPENCV if name in tied]:
        return ours[0], len(ours) == 1
    if best.filter == Image.Resampling.NEAREST:  # which takes other pixels than OpenCV's, but is of its kind
        return "nearest", True
    alike = (one.filter for one in found if one.way_back == best.way_back)
    return next(name for name in alike if isinstance(name, str) and name != "nearest"), True


def is_pillows(found: Sequence[Replica]) -> bool:
    return found[0].error <= _CLOSE and isinstance(found[0].filter, Image.Resampling)


_Made = tuple[Filter, PixelMap, Fit | None, np.ndarray]


def _as_prep(photo: np.ndarray, place: Place, fits: Sequence[Fit]) -> Iterator[_Made]:
    target, source = place.way_back.source, place.way_back.target
    distinct = {fit.placement(source, target): fit for fit in reversed(fits)}
    for placement, fit in sorted(distinct.items(), key=lambda item: fits.index(item[1])):
        for kind in _FILTERS:
            resized = _resized(photo[placement.taken.slices], placement.placed.size, kind)
            inner = _under(place, resized, placement.placed.top, placement.placed.left)
            yield kind, fit.way_back(source, target), fit, inner


def _resized_first(photo: np.ndarray, place: Place) -> Iterator[_Made]:
    found, inner = place.way_back, place.inner
    target, source = found.source, found.target
    centre = np.array([inner.left + inner.width / 2, inner.top + inner.height / 2])
    for width, height in product(
        _whole(source.width / found.scale[0]), _whole(source.height / found.scale[1])
    ):
        if not 0 < height * width <= limits.PICTURE_PIXELS // 10:
            continue
        x, y = source.width / width, source.height / height
        corner = centre - found.points(centre) / (x, y)
        for kind in _FILTERS:
            resized = _resized(photo, Size(height, width), kind)
            lag = 0.5 if kind == "nearest" else 0  # OpenCV's takes its pixels from half a step earlier
            for left, top in product(*map(_whole, corner - lag)):
                way_back = PixelMap(target, source, (x, y), (-left * x, -top * y))
                yield kind, way_back, None, _under(place, resized, top, left)


def _whole(estimate: float) -> list[int]:
    """Returns the whole number that an estimate stands for, or both if it lies between two."""
    return sorted({round(estimate - 0.3), round(estimate + 0.3)})


def _resized(picture: np.ndarray, size: Size, kind: Filter) -> np.ndarray:
    if isinstance(kind, str):
        return Fit(interpolation=kind).apply(picture, size)
    image = Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
    return np.atleast_3d(np.asarray(image.resize((size.width, size.height), kind)))


def _under(place: Place, picture: np.ndarray, top: int, left: int) -> np.ndarray:
    """Returns what lies under the inner window, if the picture's corner is put at `top` and `left`."""
    rows, columns = (np.arange(part.start, part.stop) for part in place.inner.slices)
    return picture.take(rows - top, axis=0, mode="clip").take(columns - left, axis=1, mode="clip")
