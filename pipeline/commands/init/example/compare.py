"""Judges whether any keys of [preprocess] turn a photo into a tensor, and says what came nearest if none do."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pipeline.commands.init.example.place import MODES, Place, blurred, find_place, size_of, unexplained
from pipeline.commands.init.example.resize import Replica, replicas, sampled
from pipeline.commands.init.example.scaling import Scaling, regress
from pipeline.errors import quoted
from pipeline.pictures.files import orientation
from pipeline.portable.fit import Fit, PixelMap, Size

# These are all in grey levels.
_EXACT = 0.6  # what rounding to 8 bits at other steps leaves
_MOST_ERROR = 2.5  # between blurred copies
_LEAST_CONTRAST = 6

_USUAL_FRACTIONS = (1, 0.875)
_BY_HAND = "Leave that step out of your code, or build it into the model, and save the tensor again"
_PLAIN = (
    "the photo has too little contrast or detail to show what your code does to it; take an ordinary photo"
)


@dataclass(frozen=True)
class Comparison:
    place: Place
    fits: list[Fit]  # those that put the photo where it was found, the likeliest first
    replicas: list[Replica]  # the nearest first
    is_exact: bool  # the first replica matches pixel for pixel
    scalings: list[Scaling]  # for each colour order, the best first
    mixed_error: float  # what is left between blurred copies if the channels may be mixed in any way
    curved_error: float  # the same, if their squares may be mixed in too

    @property
    def noise(self) -> float:
        """Returns the grey levels by which the solved scaling may be off."""
        error = self.scalings[0].error
        return error + 0.002 if self.is_exact else 0.3 + error / 2

    @property
    def contrast(self) -> float:
        return float(np.ptp(self.scalings[0].seen, axis=0).min() / 2)

    @property
    def shows_photo(self) -> bool:
        return self.is_exact or self.mixed_error <= min(_MOST_ERROR, 0.1 * self.contrast)

    @property
    def is_curved(self) -> bool:
        """Returns whether the tensor shows the photo far better through a tone curve than without one."""
        limit = min(_MOST_ERROR, 0.1 * self.contrast, (self.mixed_error - 0.2) / 1.5)
        return not self.is_exact and self.curved_error < limit

    @property
    def misfit(self) -> str | None:
        """Says what stands in the way of a solution, if anything does."""
        best = self.scalings[0]
        if self.is_curved:
            return "your code applies a curve to the pixels, such as a gamma, and prep only scales and shifts them"
        if not self.shows_photo:
            return "no keys of [preprocess] turn this photo into this tensor"
        if self.contrast < _LEAST_CONTRAST or not self.place.is_unique:
            return _PLAIN
        if not self.fits:
            return "the tensor shows the photo, but at a place where no preprocess.fit puts it"
        if not self.is_exact and best.error > 1.5 * self.mixed_error + 0.5:
            if best.color == "gray":
                return "your code makes grey in another way than 0.299 R + 0.587 G + 0.114 B, which prep uses"
            return "your code mixes or reorders the channels, as for YUV or three greys, and prep has only RGB and BGR"
        if (best.slope <= 0).any():
            return "your code inverts the picture, so that dark becomes bright, and preprocess.std must be positive"
        return None


def compare(picture: np.ndarray, tensor: np.ndarray) -> Comparison:
    place = find_place(picture, tensor)
    values, pixels = tensor[place.inner.slices], blurred(place.pixels)
    smooth = blurred(values)
    variance = pixels.var(axis=(0, 1)).mean()
    with_squares = np.dstack([pixels, blurred(np.square(place.pixels) / 255)])
    errors = [float(np.sqrt(unexplained(terms, smooth) * variance)) for terms in (pixels, with_squares)]
    if tensor.shape[2] == 1:
        picture, pixels = _grey(picture), _grey(pixels.astype(np.float32)).astype(np.float64)
    fits = _fits(place, place.way_back)
    found = replicas(picture, tensor, place, fits) if fits else []
    sharp = regress(found[0].pixels, sampled(values), is_blurred=False) if found else []
    if sharp and sharp[0].error <= _EXACT:
        return Comparison(place, _fits(place, found[0].way_back) or fits, found, True, sharp, *errors)
    return Comparison(place, fits, found, False, regress(pixels, smooth, is_blurred=True), *errors)


def _grey(picture: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None]


def _fits(place: Place, way_back: PixelMap) -> list[Fit]:
    return list(filter(place.allows, _candidates(way_back)))


def _candidates(way_back: PixelMap) -> list[Fit]:
    """Returns each fit. The crop comes with several fractions near that of `way_back`, the roundest first."""
    target, source = way_back.source, way_back.target
    x, y = way_back.scale
    # The side that the crop takes most of is the one whose length is not rounded.
    fraction = max(target.width * x / source.width, target.height * y / source.height)
    slack = 0.4 * fraction / max(target.height, target.width)  # moves an edge by a fifth of a pixel
    rounded = [
        *_USUAL_FRACTIONS,
        round(fraction, 2),
        *(round(fraction + step, 3) for step in (0, -1e-3, 1e-3)),
    ]
    fractions = sorted(dict.fromkeys(rounded), key=lambda one: max(slack, abs(one - fraction)))
    crops = [Fit("crop", crop_fraction=one) for one in fractions if 0 < one <= 1]
    return [*map(Fit, MODES[:-1]), *crops]


def explain(found: Comparison, photo: Path, picture: np.ndarray, tensor: np.ndarray) -> str:
    """Words the refusal for a comparison that has a misfit."""
    if found.misfit == _PLAIN or picture.std(axis=(0, 1)).min() < _LEAST_CONTRAST:
        return _PLAIN
    finding, way_out = found.misfit, _BY_HAND
    if not (found.is_curved or (found.shows_photo and found.fits)):
        way_out = (
            "Check that the tensor was made of this very photo, with no augmentation and no step but a resize, "
            "a central crop, padding, and a mean and std"
        )
        for step, changed in _changed(picture, size_of(tensor)):
            if not compare(np.ascontiguousarray(changed), tensor).misfit:
                finding, way_out = f"the tensor shows the photo {step}, which prep does not do", _BY_HAND
                if "stretched" in step:
                    way_out = "Leave the crop out of your code, and see with prep eval what that costs"
                elif orientation(photo) != 1:
                    way_out = (
                        f"prep turns {quoted(photo)} upright by its EXIF orientation, and your code seems not to; "
                        "take a photo that is stored upright"
                    )
                break
    return f"{finding}. {_nearest(found)}. {way_out}"


def _changed(picture: np.ndarray, target: Size) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the photo after each of the steps that code often takes and prep lacks."""
    longest = min(max(picture.shape[:2]), 2 * max(target.height, target.width))
    factor = longest / max(target.height, target.width)
    stretched = Size(max(1, round(target.height * factor)), max(1, round(target.width * factor)))
    yield "stretched and then cropped", Fit(interpolation="area").apply(picture, stretched)
    yield "turned a quarter to the left", np.rot90(picture)
    yield "turned a quarter to the right", np.rot90(picture, -1)
    yield "turned by half a turn", np.rot90(picture, 2)
    yield "mirrored", picture[:, ::-1]
    yield "upside down", picture[::-1]
    yield "with its rows and columns swapped", picture.transpose(1, 0, 2)


def _nearest(found: Comparison) -> str:
    best = found.scalings[0]
    fit = found.fits[0] if found.fits else min(_candidates(found.place.way_back), key=found.place.distance)
    keys = f"color = {quoted(best.color)}, fit = {quoted(fit.mode)}"
    if fit.mode == "crop":
        keys += f", crop_fraction = {fit.crop_fraction:.3g}"
    if found.shows_photo and not found.fits:
        return f"The nearest is {keys}, which is {found.place.distance(fit):.1f} pixels off"
    if (best.slope < 0).all():
        keys += ", with a negative std"
    return (
        f"The nearest is {keys}, which is {best.error:.1f} grey levels off (RMS, between blurred copies) "
        f"where the photo varies by {found.contrast:.0f}"
    )
