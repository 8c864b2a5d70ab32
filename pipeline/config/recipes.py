"""The usual colour orders and scalings: the part of [preprocess] that a search can find."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pipeline.config.schema import PreprocessSection
from pipeline.pictures.preprocessing import Color
from pipeline.tasks.task import IMAGENET, Preset, Setting

KEYS = ("color", "divide_by", "mean", "std")
_ALIKE = 0.02  # as a share of the range of a scaling's values


@dataclass(frozen=True)
class Recipe:
    """x = (pixel / divide_by - mean) / std, with one mean and std, or one for each channel in `color`."""

    color: Color
    divide_by: float
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @staticmethod
    def of(keys: Mapping[str, Setting] | PreprocessSection) -> "Recipe":
        section = PreprocessSection.model_validate(keys)
        return Recipe(section.color, section.divide_by, tuple(section.mean), tuple(section.std))

    def __str__(self) -> str:
        return f"{self.color.upper()} {self.scaling}"

    @property
    def scaling(self) -> str:
        """Its name, or else the range of its values."""
        ends = self._ends
        return _name_of(self) or f"{ends.min():.3g} to {ends.max():.3g}"

    @property
    def keys(self) -> dict[str, Setting]:
        """All four, as a config has them."""

        def plain(values: tuple[float, ...]) -> Setting:
            numbers = [int(value) if value == int(value) else value for value in values]
            return numbers if len(numbers) > 1 else numbers[0]

        numbers = (self.divide_by,), self.mean, self.std
        return dict(zip(KEYS, (self.color, *map(plain, numbers)), strict=True))

    def changes_from(self, other: "Recipe") -> list[str]:
        """The lines to write in the place of the other's."""
        return [
            f"{key} = {json.dumps(value)}" for key, value in self.keys.items() if value != other.keys[key]
        ]

    def scales_like(self, other: "Recipe") -> bool:
        return bool(np.abs(self._ends - other._ends).max() <= _ALIKE * np.ptp(other._ends))

    def as_color(self, color: Color) -> "Recipe":
        """Each number stays with its colour."""
        if color == "gray":
            mean, std = (round(float(np.mean(values)), 3) for values in (self.mean, self.std))
            return Recipe(color, self.divide_by, (mean,), (std,))
        return self if color == self.color else Recipe(color, self.divide_by, self.mean[::-1], self.std[::-1])

    @property
    def _ends(self) -> np.ndarray:
        """What black and white become."""
        return (np.array([[0], [255]]) / self.divide_by - self.mean) / self.std


_USUAL = {
    "0 to 255": Recipe.of({"color": "rgb"}),
    "0 to 1": Recipe.of({"color": "rgb", "divide_by": 255}),
    "-1 to 1": Recipe.of({"color": "rgb", "mean": 127.5, "std": 127.5}),
    "with ImageNet's mean and std": Recipe.of({"color": "rgb", **IMAGENET}),
    "less Caffe's mean": Recipe.of({"color": "bgr", "mean": [103.94, 116.78, 123.68]}),
}


def _name_of(recipe: Recipe) -> str | None:
    """Also where the numbers are in the other colour order."""
    colors: tuple[Color, ...] = ("gray",) if recipe.color == "gray" else ("rgb", "bgr")
    for name, usual in _USUAL.items():
        if any(recipe.scales_like(usual.as_color(color)) for color in colors):
            return name
    return None


def other_scalings(recipe: Recipe, preset: Preset) -> list[Recipe]:
    """The preset's own and the usual ones, likeliest first, in the recipe's colour order."""
    known = [recipe]
    for other in (Recipe.of(preset.preprocess), *_USUAL.values()):
        other = other.as_color(recipe.color)
        if all(other.scaling != one.scaling for one in known):
            known.append(other)
    return known[1:]


def other_color(recipe: Recipe) -> Recipe | None:
    """A usual scaling's numbers are put in the new order. Others stay with the network's channels."""
    if recipe.color == "gray":
        return None
    swapped = replace(recipe, color="bgr" if recipe.color == "rgb" else "rgb")
    if not (name := _name_of(recipe)) or swapped.scales_like(_USUAL[name].as_color(swapped.color)):
        return swapped
    return recipe.as_color(swapped.color)
