"""The input sizes that a plan tries."""

import math
from collections.abc import Sequence

import numpy as np

from pipeline.portable.fit import FitMode, Size

STEP = 32  # pixels between two sizes. Most networks need their sides to be multiples of it.
FEWEST_STEPS = 6  # along the longer side; a small input gets a finer step


def area(size: Size) -> int:
    return size.height * size.width


def proportions_of(pictures: Sequence[Size]) -> float:
    """Returns the median of width over height, which wastes least of a letterbox's area on its borders."""
    return float(np.exp(np.median([math.log(size.width / size.height) for size in pictures])))


def smaller_sizes(full: Size, proportions: float, fit: FitMode) -> list[Size]:
    """Returns sizes under the full one, the largest first.

    They have the pictures' proportions. A network that stretches or crops its pictures may have learned that
    distortion, so it is tried at its own proportions too.
    """
    step = STEP
    while step > 4 and max(full) < FEWEST_STEPS * step:
        step //= 2
    shapes = [proportions] if fit.startswith("letterbox") else [proportions, full.width / full.height]
    sizes = {size for shape in shapes for size in _ladder(full, shape, step)} - {full}
    return sorted(sizes, key=lambda size: (-area(size), size))


def _ladder(full: Size, proportions: float, step: int) -> list[Size]:
    """Sides count down from the full ones, so that one of 257 stays a multiple of the step plus one."""
    heights, widths = (range(side, step - 1, -step) or [side] for side in full)

    def around(sides: Sequence[int], wanted: float) -> list[int]:
        return [side for side in sides if abs(side - wanted) < step]

    if proportions >= 1:
        return [Size(height, width) for width in widths for height in around(heights, width / proportions)]
    return [Size(height, width) for height in heights for width in around(widths, height * proportions)]
