"""Solves the colour order, mean and std from pixels and the values that they became, and rounds the numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pipeline.commands.init.example.place import curvature
from pipeline.config.presets import UNKNOWN
from pipeline.config.recipes import Recipe, other_scalings
from pipeline.portable.preprocessing import Color

_ENDS = np.array([[0.0], [255.0]])


@dataclass(frozen=True)
class Scaling:
    """Holds value = slope * pixel + offset for each channel of the tensor, as a regression found it."""

    color: Color
    slope: np.ndarray
    offset: np.ndarray
    seen: np.ndarray  # two rows: the pixels' mean less and plus their standard deviation
    error: float  # RMS in grey levels

    def values(self, pixels: np.ndarray) -> np.ndarray:
        return self.slope * pixels + self.offset

    def distance(self, recipe: Recipe, pixels: np.ndarray) -> float:
        """Returns the most grey levels by which the recipe differs on these pixels."""
        return float(np.abs(pixels_of(self.values(pixels), recipe) - pixels).max())


def pixels_of(values: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Returns the pixels that the recipe turns into these values."""
    return (values * recipe.std + recipe.mean) * recipe.divide_by


def regress(pixels: np.ndarray, values: np.ndarray, *, is_blurred: bool) -> list[Scaling]:
    """Returns a scaling for each colour order, the best first. `pixels` are RGB or grey.

    Blurred copies may still differ in sharpness, which would bias the slope, so the curvature is a term too.
    """
    orders: dict[Color, np.ndarray] = (
        {"gray": pixels} if pixels.shape[2] == 1 else {"rgb": pixels, "bgr": pixels[..., ::-1]}
    )
    found = []
    for color, ordered in orders.items():
        terms = np.stack(
            [ordered, np.ones_like(ordered), *([curvature(ordered)] if is_blurred else [])], axis=3
        )
        lines, left = [], []
        for channel in range(values.shape[2]):
            given, wanted = terms[:, :, channel].reshape(-1, terms.shape[3]), values[..., channel].ravel()
            weights = np.linalg.lstsq(given, wanted)[0]
            lines.append(weights[:2])
            left.append((wanted - given @ weights).var() / wanted.var() if wanted.var() else 1)
        mean, contrast = ordered.mean(axis=(0, 1)), ordered.std(axis=(0, 1))
        slope, offset = np.transpose(lines)
        error = float(np.sqrt(np.mean(left * contrast**2)))
        found.append(Scaling(color, slope, offset, np.stack([mean - contrast, mean + contrast]), error))
    return sorted(found, key=lambda scaling: round(scaling.error, 3))


def usual_recipe(scaling: Scaling, noise: float) -> Recipe | None:
    """Returns the nearest of the usual recipes, if it is within `noise` grey levels on the photo's pixels."""
    nearest = min(_usual(scaling.color), key=lambda recipe: scaling.distance(recipe, scaling.seen))
    return nearest if scaling.distance(nearest, scaling.seen) <= noise else None


def _usual(color: Color) -> Iterator[Recipe]:
    """Yields each with its numbers in both orders, since code often swaps the channels and not the numbers."""
    plain = Recipe.of({"color": color})
    for recipe in (plain, *other_scalings(plain, UNKNOWN[1])):
        yield recipe
        yield replace(recipe, mean=recipe.mean[::-1], std=recipe.std[::-1])


def shortest_recipe(scaling: Scaling, noise: float) -> Recipe:
    """Returns the recipe with the fewest digits that is within `noise` grey levels, from black to white."""
    found, plain = [], Recipe.of({"color": scaling.color})
    for divide_by in (1, 255):
        std = 1 / (scaling.slope * divide_by)
        for means, stds in product(_roundings(-scaling.offset * std), _roundings(std)):
            recipe = replace(plain, divide_by=divide_by, mean=means, std=stds)
            if min(stds) > 0 and scaling.distance(recipe, _ENDS) <= noise:
                found.append(recipe)
    return min(found, key=lambda recipe: (_digits(recipe), scaling.distance(recipe, _ENDS)))


def _digits(recipe: Recipe) -> tuple[int, int]:
    """Counts the significant digits of the longest number, and then those of all."""
    counts = [len(str(abs(one)).replace(".", "").strip("0")) + 1 for one in (*recipe.mean, *recipe.std)]
    return max(counts), sum(counts)


def _roundings(numbers: np.ndarray) -> set[tuple[float, ...]]:
    """Returns the numbers as they are and to ever fewer decimals, for each channel and as one for all."""
    forms = [numbers.tolist(), [float(numbers.mean())]]
    rounded = {tuple(round(one, decimals) + 0.0 for one in form) for form in forms for decimals in range(8)}
    return rounded | {tuple(forms[0])}


def own_statistic(scaling: Scaling, values: np.ndarray, noise: float) -> str | None:
    """Names what the scaling takes from this very picture, where that shows. `values` leave the padding out."""
    mean = values.mean(axis=(0, 1))
    if min(np.abs(mean / scaling.slope).max(), abs(mean.mean() / scaling.slope.mean())) < 0.02:
        return "mean"
    pixels = (values - scaling.offset) / scaling.slope
    darkest, brightest = float(pixels.min()), float(pixels.max())
    for name, low in (("brightest pixel", 0), ("darkest and brightest pixels", darkest)):
        step = (brightest - low) / 255
        # This is the scaling that is left if the pixels are first stretched to the range of 0 to 255.
        rest = replace(
            scaling,
            slope=scaling.slope * step,
            offset=scaling.values(np.array(low)),
            seen=(scaling.seen - low) / step,
        )
        if step < 0.98 and usual_recipe(rest, noise + 0.1):
            return name
    return None
