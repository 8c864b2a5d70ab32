"""Outputs that are maps over the picture, in either layout and at any stride."""

import numpy as np

from pipeline.codegen.values import Value, first_picture, reshape, transpose
from pipeline.portable.fit import Size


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
