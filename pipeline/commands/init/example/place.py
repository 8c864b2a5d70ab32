"""Finds where a photo lies in the tensor that was made of it, whatever was done to its colours.

Every fit is first tried on thumbnails. The best one is then aligned to a fraction of a pixel by the Gauss-Newton
method. That works on blurred copies, in which one way of resizing looks like another.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from pipeline.portable.fit import Fit, FitMode, PixelMap, Size, Window

MODES: tuple[FitMode, ...] = ("stretch", "letterbox", "letterbox-center", "crop")
MARGIN = 2  # pixels at the photo's edge, which rounding and resizing may mix with the padding

_FRACTIONS = 0.97 ** np.arange(99)  # from 1 down to 0.05
_THUMBNAIL = Size(32, 32)
_BLURRED_SIDE = 64
_STEPS = 8


@dataclass(frozen=True)
class Place:
    """Describes where the photo was found in the tensor."""

    way_back: PixelMap  # from the tensor's pixels to the photo's
    inner: Window  # the part of the tensor that surely shows the photo
    pixels: np.ndarray  # the photo, as it lies under `inner`
    is_unique: bool  # no quite different fit explains the tensor about as well

    def distance(self, fit: Fit) -> float:
        """Returns how far `fit` puts a corner from where it was found, in the tensor's pixels."""
        return _distance(self.way_back, fit, self.inner)

    def allows(self, fit: Fit) -> bool:
        """Returns whether the rounding of a size and an offset, in either picture, explains that distance."""
        return self.distance(fit) <= 1.25 + max(0.5, 1 / min(self.way_back.scale))


def size_of(picture: np.ndarray) -> Size:
    return Size(*picture.shape[:2])


def blurred(picture: np.ndarray) -> np.ndarray:
    """Returns a small and smooth copy."""
    size = Size(*(min(side, _BLURRED_SIDE) for side in picture.shape[:2]))
    return np.atleast_3d(cv2.GaussianBlur(_shrunk(picture.astype(np.float64), size), (0, 0), 1.5))


def predicted(pixels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Returns the mix of the channels of `pixels`, plus a constant, that is nearest to each channel of `values`."""
    given, wanted = (one.reshape(-1, one.shape[2]).astype(np.float64) for one in (pixels, values))
    given, mean = given - given.mean(axis=0), wanted.mean(axis=0)
    weights = np.linalg.lstsq(given.T @ given, given.T @ (wanted - mean), rcond=1e-9)[0]
    return (given @ weights + mean).reshape(values.shape)


def unexplained(pixels: np.ndarray, values: np.ndarray) -> float:
    """Returns the fraction of the variance of `values` that no mix of the channels of `pixels` explains."""
    variance = values.var(axis=(0, 1))
    if (variance <= 1e-10 * np.square(values).mean()).any():
        return 1
    return float(np.mean((values - predicted(pixels, values)).var(axis=(0, 1)) / variance))


def find_place(photo: np.ndarray, tensor: np.ndarray) -> Place:
    source, target = size_of(photo), size_of(tensor)
    scores = _coarse_scores(photo, tensor)
    start = min(scores, key=scores.__getitem__)
    placed = start.placement(source, target).placed
    inner = Window(
        placed.top + MARGIN, placed.left + MARGIN, placed.height - 2 * MARGIN, placed.width - 2 * MARGIN
    )
    way_back, pixels, left = _aligned(
        photo, blurred(tensor[inner.slices]), start.way_back(source, target), inner
    )
    far = max(4, 0.05 * max(target.height, target.width))
    rivals = (fit for fit, score in scores.items() if score <= 2 * left + 1e-3)
    return Place(way_back, inner, pixels, all(_distance(way_back, fit, inner) < far for fit in rivals))


def _coarse_scores(photo: np.ndarray, tensor: np.ndarray) -> dict[Fit, float]:
    """Returns what each fit leaves unexplained, on thumbnails."""

    @cache
    def shown(placed: Window) -> np.ndarray:
        return _shrunk(tensor[placed.slices], _THUMBNAIL)

    @cache
    def reduced(factor: int) -> np.ndarray:
        return _shrunk(photo, Size(*(max(1, side // factor) for side in photo.shape[:2])))

    scores = {}
    source, target = size_of(photo), size_of(tensor)
    for fit in [*map(Fit, MODES[:-1]), *(Fit("crop", crop_fraction=one) for one in _FRACTIONS.tolist())]:
        placement = fit.placement(source, target)
        taken, placed = placement.taken, placement.placed
        if min(placed.height, placed.width) < 4 * MARGIN:
            continue
        # A copy in which the window still has 128 pixels a side is exact enough, and far quicker.
        copy = reduced(1 << max(0, min(taken.height, taken.width).bit_length() - 8))
        window = fit.placement(size_of(copy), target).taken
        scores[fit] = unexplained(_shrunk(copy[window.slices], _THUMBNAIL), shown(placed))
    return scores


def _aligned(
    photo: np.ndarray, values: np.ndarray, start: PixelMap, inner: Window
) -> tuple[PixelMap, np.ndarray, float]:
    """Returns the map that explains the blurred `values` best, the photo under it, and what it leaves unexplained."""
    sides = (
        round(side / max(1, scale)) for side, scale in zip(photo.shape[:2], start.scale[::-1], strict=True)
    )
    copy = _shrunk(photo, Size(*(max(1, side) for side in sides))).astype(np.float32)
    to_copy = PixelMap.resize(size_of(photo), size_of(copy))
    tried, way_back = [], start
    for _ in range(_STEPS):
        pixels = _sampled(copy, way_back.then(to_copy), inner)
        smooth = blurred(pixels)
        tried.append((way_back, pixels, unexplained(smooth, values)))
        shift, zoom = _step(predicted(smooth, values), values)
        lengths = np.array([inner.width, inner.height])
        if np.abs([shift * lengths, zoom * lengths]).max() < 0.005:
            break
        centre = np.array([inner.left, inner.top]) + lengths / 2
        offset = shift * lengths - zoom * centre
        way_back = PixelMap(start.source, start.source, tuple(1 + zoom), tuple(offset)).then(way_back)
    return min(tried, key=lambda one: one[2])


def _step(made: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the shift and the zoom in x and y, as fractions of the sides, that bring `made` nearer to `wanted`.

    It solves wanted - made = gradient * (shift + zoom * position) + sharpness * curvature by least squares.
    """
    height, width = made.shape[:2]
    down, across = np.gradient(made, 1 / height, 1 / width, axis=(0, 1))
    rows, columns = ((np.arange(side) + 0.5) / side - 0.5 for side in (height, width))
    terms = [across, down, across * columns[:, None], down * rows[:, None, None], curvature(made)]
    terms = [(term - predicted(made, term)).ravel() for term in terms]  # the next regression takes the rest
    solution = np.linalg.lstsq(np.stack(terms, axis=1), (wanted - made).ravel())[0].clip(-0.05, 0.05)
    return solution[:2], solution[2:4]


def curvature(picture: np.ndarray) -> np.ndarray:
    """Returns the Laplacian, a multiple of which is what a little more or less blur adds."""
    return np.atleast_3d(cv2.Laplacian(np.ascontiguousarray(picture), cv2.CV_64F))


def _sampled(picture: np.ndarray, way_back: PixelMap, window: Window) -> np.ndarray:
    first = (
        way_back.points(np.array([window.left, window.top]) + 0.5) - 0.5
    )  # OpenCV counts from pixel centres
    matrix = np.column_stack([np.diag(way_back.scale), first])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    size = window.width, window.height
    return cv2.warpAffine(picture, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _shrunk(picture: np.ndarray, size: Size) -> np.ndarray:
    """Averages first and enlarges afterwards, since OpenCV averages only where neither side grows."""
    between = Size(min(size.height, picture.shape[0]), min(size.width, picture.shape[1]))
    averaged = Fit(interpolation="area").apply(picture, between)
    return averaged if between == size else Fit().apply(averaged, size)


def _distance(way_back: PixelMap, fit: Fit, inner: Window) -> float:
    corners = np.array([inner.left, inner.top, inner.left + inner.width, inner.top + inner.height])
    apart = fit.way_back(way_back.target, way_back.source).points(corners) - way_back.points(corners)
    return float(np.abs(apart / np.tile(way_back.scale, 2)).max())
