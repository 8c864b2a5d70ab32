"""`prep init --example`: solves the preprocessing from one photo and the tensor that the user's code made of it.

`place.py` finds where the photo lies in the tensor, `resize.py` repeats the resizing, and
`scaling.py` regresses the tensor on the pixels. `compare.py` runs the three and judges whether
anything fits. This file turns what fits into keys and warnings.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pipeline.commands.init.example.compare import Comparison, compare, explain
from pipeline.commands.init.example.place import MARGIN, Place, size_of
from pipeline.commands.init.example.resize import Replica, interpolation_of, is_pillows
from pipeline.commands.init.example.scaling import (
    own_statistic,
    pixels_of,
    shortest_recipe,
    usual_recipe,
)
from pipeline.commands.init.example.tensor import KEY, read_tensor
from pipeline.config.recipes import Recipe
from pipeline.config.schema import PreprocessSection
from pipeline.errors import Refused, listed, quoted
from pipeline.pictures.files import read_picture
from pipeline.portable.fit import Fit, Size, Window
from pipeline.portable.preprocessing import Layout
from pipeline.tasks.task import Setting

_LEAST_SIDE = 16
_NOTICEABLE = 0.75  # grey levels; rounding to 8 bits at another step stays below it
_USUAL_PAD: int = PreprocessSection.model_fields["pad"].default


@dataclass(frozen=True)
class Solved:
    size: Size
    keys: dict[str, Setting]  # of [preprocess], in the config's order
    # Those of `keys` that this example cannot settle. Their values are only likely.
    open_keys: tuple[str, ...]
    error: float  # between the tensor and what prep makes of the photo by these keys: RMS in grey levels
    warnings: tuple[str, ...]


def solve(photo: Path, tensor_file: Path, layout: Layout, channels: int) -> Solved:
    """`layout` and `channels` are those of the model's input. Raises `Refused` where no keys give the tensor."""
    picture = _read_photo(photo)
    tensor = read_tensor(tensor_file, layout, channels)
    found = compare(picture, tensor)
    if found.misfit:
        raise Refused(explain(found, photo, picture, tensor), key=KEY)

    fit, is_fit_settled = _fit(found)
    placed = fit.placement(size_of(picture), size_of(tensor)).placed
    recipe, open_keys = _recipe(found, tensor[placed.slices])
    keys = recipe.keys | {"fit": fit.mode}
    open_keys += [] if is_fit_settled else ["fit"]
    warnings: list[str] = []
    if fit.mode.startswith("letterbox"):
        padding = pixels_of(_outside(tensor, placed), recipe)
        keys["pad"] = pad = (
            int(np.clip(np.rint(np.median(padding, axis=0).mean()), 0, 255)) if padding.size else _USUAL_PAD
        )
        warnings += _padding_warnings(padding, pad, recipe)
        open_keys += ["pad"] if warnings or not padding.size else []
    if fit.mode == "crop":
        keys["crop_fraction"] = fit.crop_fraction
    keys["interpolation"], is_settled = interpolation_of(found.replicas)
    open_keys += [] if is_settled else ["interpolation"]

    apart = pixels_of(tensor, recipe) - pixels_of(_as_prep_makes_it(picture, keys, size_of(tensor)), recipe)
    if (detail := _rms(apart[placed.slices])) > _NOTICEABLE:
        warnings.append(_resizing_warning(found.replicas, found.place, fit, keys["interpolation"], detail))
    return Solved(size_of(tensor), keys, tuple(open_keys), _rms(apart), tuple(warnings))


def _read_photo(photo: Path) -> np.ndarray:
    try:
        picture = read_picture(photo)
    except Refused as refusal:
        raise Refused(f"{refusal.finding}. The photo comes first, and the tensor second", key=KEY) from None
    if min(picture.shape[:2]) < _LEAST_SIDE:
        raise Refused(f"{quoted(photo)} has only {size_of(picture)} pixels; take a larger photo", key=KEY)
    return picture


def _fit(found: Comparison) -> tuple[Fit, bool]:
    """Returns the fit, and whether it is the only one that puts the photo there."""
    fits, best = found.fits, found.replicas[0]
    fit = best.fit if found.is_exact and best.fit else fits[0]
    return fit, all(other.mode == fit.mode for other in fits)


def _recipe(found: Comparison, values: np.ndarray) -> tuple[Recipe, list[str]]:
    """Returns the colour order and scaling, and which of their keys stay open."""
    best, noise = found.scalings[0], found.noise
    alike = [one for one in found.scalings if one.error <= 1.5 * best.error + 0.1 and (one.slope > 0).all()]
    recipe = next(filter(None, (usual_recipe(one, noise) for one in alike)), None)
    if not recipe and (statistic := own_statistic(best, values, noise)):
        raise Refused(
            f"your code seems to scale each picture by its own {statistic}, and prep scales all pictures alike. "
            "Build that step into the model and save the tensor before it. If your code has fixed numbers, "
            "take another photo",
            key=KEY,
        )
    recipe = recipe or shortest_recipe(best, noise)
    if len(alike) == 1:
        return recipe, []
    # The channels of a tinted photo differ only by a scaling, so the numbers depend on the order too.
    is_grey = all(one.distance(recipe, one.seen) <= noise + 1 for one in alike)
    return recipe, ["color"] if is_grey else list(recipe.keys)


def _outside(tensor: np.ndarray, placed: Window) -> np.ndarray:
    """Returns a row for each pixel that is surely padding."""
    is_near = np.zeros(tensor.shape[:2], np.uint8)
    is_near[placed.slices] = 1
    return tensor[cv2.dilate(is_near, np.ones((2 * MARGIN + 1,) * 2, np.uint8)) == 0]


def _padding_warnings(padding: np.ndarray, pad: int, recipe: Recipe) -> Iterator[str]:
    if not padding.size or (_is_even(padding) and np.abs(np.median(padding, axis=0) - pad).max() <= 1):
        return
    if _is_even(padding):
        levels = listed([f"{round(level)}" for level in np.median(padding, axis=0)])
        what = f"with the pixel value{'s' * (recipe.color != 'gray')} {levels} ({recipe.color.upper()})"
        if np.abs(np.median(padding, axis=0) - pixels_of(np.zeros(1), recipe)).max() < 1:
            what = f"with zeros after it normalises, which is to pad {what}"
    else:
        what = "with values that vary, such as a copy of the photo's edge"
    yield (
        f"{KEY}: your code pads {what}, and preprocess.pad is one grey value from 0 to 255. The nearest is {pad}, "
        f"which is {_rms(padding - pad):.1f} grey levels off (RMS). Pictures in the network's own proportions "
        "need no padding."
    )


def _is_even(padding: np.ndarray) -> bool:
    """Leaves out the few rows into which enlarging a padded photo may have spread its edge."""
    return bool(np.quantile(np.abs(padding - np.median(padding, axis=0)), 0.8) <= 1)


def _as_prep_makes_it(picture: np.ndarray, keys: dict[str, Setting], size: Size) -> np.ndarray:
    steps = PreprocessSection.model_validate(keys).for_network(size, "nhwc", 1)
    return steps.as_trained(steps.to_frame(picture), "nhwc")[0]


def _resizing_warning(
    replicas: Sequence[Replica], place: Place, fit: Fit, interpolation: Setting, error: float
) -> str:
    causes = ["resizes as Pillow and torchvision do, and prep as OpenCV does"] if is_pillows(replicas) else []
    if (distance := place.distance(fit)) >= 0.1:
        causes.append(f"puts the photo up to {distance:.1f} pixels from where prep does")
    cause = ". It also ".join(causes) or "resizes or decodes the photo in another way than prep"
    return (
        f"{KEY}: your code {cause}. With interpolation = {quoted(interpolation)}, fine detail differs by "
        f"{error:.1f} grey levels (RMS). The colours and the framing agree."
    )


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.square(values).mean()))
