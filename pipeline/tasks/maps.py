"""Outputs that are maps over the picture, in either layout and at any stride."""

import cv2
import numpy as np

from pipeline.codegen.values import Value, first_picture, reshape, transpose
from pipeline.pictures.fit import PixelMap, Size


def sides_and_channels(shape: tuple[int, ...], channel_axis: int | None) -> tuple[Size, int]:
    """`channel_axis` is None for an output that has no such axis."""
    sides = shape[1:3] if channel_axis == 3 else shape[-2:]
    return Size(*sides), 1 if channel_axis is None else shape[channel_axis]


def map_axes(shape: tuple[int, ...], network: Size) -> list[int | None]:
    """The channel axes with which an output is a map in the input's proportions, the best first."""
    axes: list[int | None] = [1, 3] if len(shape) == 4 else [None] if len(shape) in (2, 3) else []
    errors = {axis: _out_of_proportion(sides_and_channels(shape, axis)[0], network) for axis in axes}
    return sorted((axis for axis in axes if errors[axis] <= 1), key=errors.__getitem__)


def _out_of_proportion(size: Size, network: Size) -> float:
    """In cells of the shorter side, which a stride may have rounded either way."""
    if min(size.height, size.width) < 2:
        return np.inf
    return abs(size.height * network.width - size.width * network.height) / (network.height + network.width)


def channels_first(output: Value, channel_axis: int | None) -> Value:
    """The batch's first picture, as channels x height x width."""
    size, channels = sides_and_channels(output.shape, channel_axis)
    first = first_picture(output) if output.rank > 2 else output
    first = transpose(first, (0, 3, 1, 2)) if channel_axis == 3 else first
    return reshape(first, (channels, size.height, size.width))


def under_pixels(cells: np.ndarray, to: PixelMap, hidden: float) -> np.ndarray:
    """For each pixel of the target, the cell under its centre. The last two axes of `cells` span the source."""
    under = []
    for axis, pixels, span in (
        (1, to.target.height, to.source.height),
        (0, to.target.width, to.source.width),
    ):
        count, centres = cells.shape[-1 - axis], (np.arange(pixels) + 0.5 - to.offset[axis]) / to.scale[axis]
        under.append(np.clip(np.floor(centres * count / span).astype(int), -1, count))
    # Both -1 and the length of an axis then meet the added row or column.
    bordered = np.pad(cells, [(0, 0)] * (cells.ndim - 2) + [(0, 1)] * 2, constant_values=hidden)
    return bordered.take(under[0], -2).take(under[1], -1)


def in_colours(levels: np.ndarray) -> np.ndarray:
    """Values from 0 to 1 as an RGB picture, from dark blue to yellow."""
    return cv2.applyColorMap(np.clip(levels * 255, 0, 255).astype(np.uint8), cv2.COLORMAP_VIRIDIS)[..., ::-1]
