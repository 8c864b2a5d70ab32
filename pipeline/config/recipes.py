"""The usual colour orders, scalings and fits: the part of [preprocess] that a search can find."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pipeline.config.schema import PreprocessSection
from pipeline.portable.fit import Fit, FitMode
from pipeline.portable.preprocessing import Color
from pipeline.tasks.task import IMAGENET, Preset, Setting

Aspect = Literal["scaling", "color", "fit"]

# The keys of [preprocess] that state each aspect of a recipe.
ASPECTS: dict[Aspect, tuple[str, ...]] = {
    "scaling": ("divide_by", "mean", "std"),
    "color": ("color",),
    "fit": ("fit", "pad", "crop_fraction"),
}
_USUAL_PAD, _USUAL_CROP = 114, 0.875
_ALIKE = 0.02  # as a share of the range of a scaling's values


@dataclass(frozen=True)
class Recipe:
    """x = (pixel / divide_by - mean) / std, with one mean and std, or one for each channel in `color`."""

    color: Color
    divide_by: float
    mean: tuple[float, ...]
    std: tuple[float, ...]
    fit: Fit

    @staticmethod
    def of(keys: Mapping[str, Setting] | PreprocessSection) -> "Recipe":
        section = PreprocessSection.model_validate(keys)
        return Recipe(
            section.color, section.divide_by, tuple(section.mean), tuple(section.std), section.fitting
        )

    def __str__(self) -> str:
        return f"{self.color.upper()} {self.scaling}"

    @property
    def scaling(self) -> str:
        """Its name, or else the range of its values."""
        ends = self._ends
        return _name_of(self) or f"{ends.min():.3g} to {ends.max():.3g}"

    @property
    def keys(self) -> dict[str, Setting]:
        """The colour order and the scaling, as a config has them."""

        def plain(values: tuple[float, ...]) -> Setting:
            numbers = [int(value) if value == int(value) else value for value in values]
            return numbers if len(numbers) > 1 else numbers[0]

        numbers = map(plain, ((self.divide_by,), self.mean, self.std))
        return {"color": self.color, **dict(zip(ASPECTS["scaling"], numbers, strict=True))}

    @property
    def fit_keys(self) -> dict[str, Setting]:
        """The fit, as a config has it."""
        if self.fit.mode == "crop":
            return {"fit": "crop", "crop_fraction": self.fit.crop_fraction}
        return {"fit": self.fit.mode} | ({} if self.fit.mode == "stretch" else {"pad": int(self.fit.pad)})

    def describe(self, aspect: Aspect) -> str:
        return {"scaling": self.scaling, "color": self.color.upper(), "fit": self.fit.mode}[aspect]

    def changes_from(self, other: "Recipe") -> list[str]:
        """Returns the lines to write in the place of the other's."""
        theirs = other.keys | other.fit_keys
        ours = (self.keys | self.fit_keys).items()
        return [f"{key} = {json.dumps(value)}" for key, value in ours if value != theirs.get(key)]

    def is_like(self, other: "Recipe") -> bool:
        """Where a letterbox places the picture hardly matters to a network."""
        fits = {recipe.fit.mode.removesuffix("-center") for recipe in (self, other)}
        return self.color == other.color and self.scales_like(other) and len(fits) == 1

    def scales_like(self, other: "Recipe") -> bool:
        return bool(np.abs(self._ends - other._ends).max() <= _ALIKE * np.ptp(other._ends))

    def as_color(self, color: Color) -> "Recipe":
        """Each number stays with its colour."""
        if color == "gray":
            mean, std = (round(float(np.mean(values)), 3) for values in (self.mean, self.std))
            return replace(self, color=color, mean=(mean,), std=(std,))
        return (
            self
            if color == self.color
            else replace(self, color=color, mean=self.mean[::-1], std=self.std[::-1])
        )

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


def other_scalings(recipe: Recipe, preset: Preset | None) -> list[Recipe]:
    """The preset's own and the usual ones, likeliest first, in the recipe's colour order."""
    known = [recipe]
    for other in (*([Recipe.of(preset.preprocess)] if preset else []), *_USUAL.values()):
        other = replace(other.as_color(recipe.color), fit=recipe.fit)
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


def other_fits(recipe: Recipe, *, may_crop: bool) -> list[Recipe]:
    """Returns the recipe with each other kind of fit. A crop is for results that hold no places."""
    fits: dict[FitMode, Fit] = {
        "stretch": recipe.fit._replace(mode="stretch", pad=0, crop_fraction=1),
        "letterbox": recipe.fit._replace(mode="letterbox-center", pad=_USUAL_PAD, crop_fraction=1),
        "crop": recipe.fit._replace(mode="crop", pad=0, crop_fraction=_USUAL_CROP),
    }
    others = (fit for kind, fit in fits.items() if not recipe.fit.mode.startswith(kind))
    return [replace(recipe, fit=fit) for fit in others if may_crop or fit.mode != "crop"]
