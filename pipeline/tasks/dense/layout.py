"""Finds a level in an output of any layout, and gives its numbers as height x width x anchors x numbers."""

import math
from collections.abc import Sequence

import numpy as np

from pipeline.codegen.values import Value, first_picture, reshape, sliced, transpose
from pipeline.portable.fit import Size
from pipeline.tasks.dense.form import AnchorLayout, Grid, Part
from pipeline.tasks.grid import stride_of


def locate(
    place: int,
    shape: tuple[int, ...],
    grids: Sequence[Grid],
    level: int,
    network: Size,
    layout: AnchorLayout,
    *,
    channels_last: bool,
) -> Part | None:
    """Returns all the numbers that this output has for one of the levels, or None if its shape does not fit.

    The output holds that level alone, as a map or as rows, or the rows of all levels one after another.
    """
    grid, dims = grids[level], shape[1:] if len(shape) > 2 else shape
    cells, anchors = grid.cells(network), 1 if layout == "by-part" else grid.anchors_per_cell
    sides = (cells.height, cells.width)
    if len(dims) == 3 and (dims[:2] if channels_last else dims[1:]) == sides:
        width, rest = divmod(dims[2 if channels_last else 0], anchors)
        return None if rest else Part(place, "HWAK" if channels_last else "AKHW", width, 0, width)
    for axes in ("AHWK", "AKHW", "HWAK") if len(dims) == 4 else ():
        lengths = dict(zip(axes, dims, strict=True))
        if (lengths["H"], lengths["W"], lengths["A"]) == (*sides, anchors):
            return Part(place, axes, lengths["K"], 0, lengths["K"])

    long = [length for length in dims if length != 1]
    is_map = len(dims) == 3 and any(stride_of(Size(*sides), network) for sides in (dims[1:], dims[:2]))
    if is_map or layout == "by-part" or not 0 < len(long) <= 2:
        return None
    rows, order = [one.rows(network) for one in grids], "AHW" if layout == "by-anchor" else "HWA"
    for count, first in ((rows[level], 0), (sum(rows), sum(rows[:level]))):
        if count in long:
            width = math.prod(long) // count
            return Part(place, order + "K" if long[0] == count else "K" + order, width, 0, width, first)
    return None


def _plan(
    part: Part, grid: Grid, network: Size, size: int, layout: AnchorLayout
) -> tuple[tuple[int, int], dict[int, slice], list[int], list[int]]:
    """Returns the steps from one picture's `size` values: a matrix, the level's slice of it, its axes, their order."""
    cells, anchors = grid.cells(network), 1 if layout == "by-part" else grid.anchors_per_cell
    lengths = {"H": cells.height, "W": cells.width, "A": anchors, "K": part.width}
    own = slice(part.first_row, part.first_row + cells.height * cells.width * anchors)
    matrix = (part.width, size // part.width) if part.axes[0] == "K" else (size // part.width, part.width)
    return (
        matrix,
        {int(part.axes[0] == "K"): own},
        [lengths[axis] for axis in part.axes],
        list(map(part.axes.index, "HWAK")),
    )


def in_program(
    part: Part, grid: Grid, network: Size, layout: AnchorLayout, outputs: Sequence[Value]
) -> Value:
    output = outputs[part.output]
    first = first_picture(output) if output.rank > 2 else output
    matrix, own, dims, order = _plan(part, grid, network, first.size, layout)
    numbers = transpose(reshape(sliced(reshape(first, matrix), own), dims), order)
    return sliced(numbers, {3: slice(part.start, part.stop)})


def in_arrays(
    part: Part, grid: Grid, network: Size, layout: AnchorLayout, outputs: Sequence[np.ndarray]
) -> np.ndarray:
    """Returns a view of a contiguous output, so that writing to it fills the output's own places."""
    output = outputs[part.output]
    first = output[:1] if output.ndim > 2 else output
    matrix, own, dims, order = _plan(part, grid, network, first.size, layout)
    rows = first.reshape(matrix)[own.get(0, slice(None)), own.get(1, slice(None))]
    return rows.reshape(dims).transpose(order)[..., part.start : part.stop]
