"""The ways in which a coordinate can run along a side of a map."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pipeline.stages.size.axes import Part


@dataclass(frozen=True)
class MapSide:
    """One side of a map at one size."""

    cells: int
    stride: float
    pixels: int  # the input's length along it

    @staticmethod
    def both(part: Part, whole: Part) -> tuple["MapSide", "MapSide"]:
        return MapSide(part.old, float(part.stride), whole.old), MapSide(
            part.new, float(part.stride), whole.new
        )


@dataclass(frozen=True)
class GridFormula:
    """value = first + step * cell"""

    name: str
    step: Callable[[MapSide], float]
    # What a value of the first cell is measured from. With `share`, the rest is a share of the input's length.
    origin: Callable[[MapSide], float] | None = None
    share: bool = False
    low: float = 0  # the value at the picture's edge

    def fits(self, values: np.ndarray, side: MapSide, tolerance: float) -> bool:
        line = values[0] + self.step(side) * np.arange(len(values))
        pinned = self.origin is None or self.share or abs(values[0] - self.origin(side)) <= tolerance
        return pinned and bool(np.abs(values - line).max() <= 2 * tolerance)

    def values(self, first: float, before: MapSide, after: MapSide, tolerance: float) -> np.ndarray:
        if self.origin is not None and not (self.share and abs(first - self.low) <= tolerance):
            offset = first - self.origin(before)
            first = self.origin(after) + (
                offset * before.pixels / after.pixels if abs(offset) > tolerance else 0
            )
        return first + self.step(after) * np.arange(after.cells)


def _shares(name: str, cell: Callable[[MapSide], float]) -> list[GridFormula]:
    return [
        GridFormula(name, cell, lambda side: cell(side) / 2, share=True),
        GridFormula(
            f"{name}, from -1 to 1",
            lambda side: 2 * cell(side),
            lambda side: cell(side) - 1,
            share=True,
            low=-1,
        ),
    ]


def _from_end_to_end(low: float, high: float) -> GridFormula:
    return GridFormula(
        f"a ramp from {low:g} to {high:g}", lambda side: (high - low) / max(side.cells - 1, 1), lambda _: low
    )


def _in_steps_of(step: float) -> GridFormula:
    return GridFormula(f"a grid in steps of {step:g}", lambda _: step)


OF_THE_MAP = _shares("a grid in shares of the map", lambda side: 1 / side.cells)
OF_THE_INPUT = _shares("a grid in shares of the input", lambda side: side.stride / side.pixels)

IN_CELLS = GridFormula("a grid in cells", lambda _: 1)
CENTRED = GridFormula("a grid in cells from the middle", lambda _: 1, lambda side: (1 - side.cells) / 2)

# Where several fit, as on a map of two cells, the first counts.
FORMULAS = [
    _from_end_to_end(-1, 1),
    CENTRED,
    IN_CELLS,
    GridFormula("a grid in pixels", lambda side: side.stride),
    _from_end_to_end(0, 1),
    _from_end_to_end(1, -1),
    _from_end_to_end(-0.5, 0.5),
    *OF_THE_MAP,
    *OF_THE_INPUT,
    *(_in_steps_of(2.0**power) for power in (-1, *range(1, 9))),
]
