"""Operators that only move or choose values."""

import itertools
from collections.abc import Sequence

import numpy as np

from pipeline.codegen.call import Call, Translator
from pipeline.codegen.values import (
    Function,
    Unwritable,
    Value,
    apply,
    broadcast,
    concat,
    constant,
    ranked,
    reshape,
    sliced,
    take,
    transpose,
)
from pipeline.graph.ops import Trait, ops_with

_IS_NEGATIVE = Function("(float)({} < 0.0f)", "({} < 0).astype(np.float32)")


def _slice(call: Call) -> Value:
    x, starts, ends = call.input(), call.setting("starts", 1), call.setting("ends", 2)
    axes, steps = call.setting("axes", 3, range(len(starts))), call.setting("steps", 4, [1] * len(starts))
    slices = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        start, end, step = slice(start, end, step).indices(x.shape[axis])
        slices[axis % x.rank] = slice(max(start, 0), None if end < 0 else end, None if step == 1 else step)
    return sliced(x, slices)


def _split(call: Call) -> list[Value]:
    axis = call.axis(0)
    lengths = [call.result(position).shape[axis] for position in range(len(call.node.outputs))]
    edges = itertools.pairwise([0, *itertools.accumulate(lengths)])
    return [sliced(call.input(), {axis: slice(*edge)}) for edge in edges]


def _gather(call: Call) -> Value:
    x, indices, axis = call.input(0), call.input(1), call.axis(0)
    if indices.kind == "constant" and indices.size == 1:
        start = int(indices.detail.item()) % x.shape[axis]
        return sliced(x, {axis: slice(start, start + 1)})
    return take(x, indices, axis)


def _take_along(x: Value, indices: Value, axis: int) -> Value:
    """As `np.take_along_axis`, by positions in the flattened array. No index is negative."""
    if x.size > 2**24:
        raise Unwritable("its input has more positions than float32 can count")
    grids = list(np.indices(indices.shape))
    grids[axis] = np.zeros_like(grids[axis])
    positions = indices * int(np.prod(x.shape[axis + 1 :])) + constant(np.ravel_multi_index(grids, x.shape))
    return take(reshape(x, (x.size,)), positions, 0)


def _gather_elements(call: Call) -> Value:
    x, indices, axis = call.input(0), call.input(1), call.axis(0)
    return _take_along(x, indices + apply(_IS_NEGATIVE, indices) * x.shape[axis], axis)


def _top_k(call: Call) -> list[Value]:
    x, axis = call.input(), call.axis(-1)
    count = int(np.ravel(call.setting("k", 1))[0])
    order = list(range(x.rank))
    order[axis], order[-1] = order[-1], order[axis]
    keys = x if call.attribute("largest", 1) else x * -1
    indices = transpose(ranked(transpose(keys, order), count), order)
    return [_take_along(x, indices, axis), indices]


def _scatter_nd(call: Call) -> Value:
    """What `x[..., a:b] = y` is exported as."""
    x, indices = call.input(0), call.fixed(1)
    positions = np.arange(x.size).reshape(x.shape)
    written = positions[tuple(np.moveaxis(indices, -1, 0))].ravel()
    first, last = np.transpose(np.unravel_index(written[[0, -1]], x.shape)).tolist()
    block = [slice(start, end + 1) for start, end in zip(first, last, strict=True)]
    if call.attribute("reduction", "none") != "none" or not np.array_equal(
        positions[tuple(block)].ravel(), written
    ):
        raise Unwritable("it does more than replace one block of its input")
    result = reshape(call.input(2), positions[tuple(block)].shape)
    for axis in reversed(range(x.rank)):
        around = sliced(x, dict(enumerate(block[:axis])))
        before, after = slice(block[axis].start), slice(block[axis].stop, None)
        result = concat([sliced(around, {axis: before}), result, sliced(around, {axis: after})], axis)
    return result


def _tile(call: Call) -> Value:
    x, repeats = call.input(), call.fixed(1).tolist()
    spaced = reshape(x, [n for length in x.shape for n in (1, length)])
    return broadcast(spaced, [n for pair in zip(repeats, x.shape, strict=True) for n in pair])


def padded(x: Value, axis: int, widths: Sequence[int], fill: float) -> Value:
    shapes = [(*x.shape[:axis], width, *x.shape[axis + 1 :]) for width in widths]
    before, after = (broadcast(constant(fill), shape) for shape in shapes)
    return concat([before, x, after], axis)


def _pad(call: Call) -> Value:
    x, pads, mode = call.input(), call.setting("pads", 1), call.attribute("mode", "constant")
    axes = [axis % x.rank for axis in call.setting("axes", 3, range(x.rank))]
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        x = sliced(x, {axis: slice(max(-before, 0), x.shape[axis] + min(after, 0))})
        widths = max(before, 0), max(after, 0)
        if mode == "constant":
            x = padded(x, axis, widths, float(np.ravel(call.setting("value", 2, 0))[0]))
        elif any(widths):
            x = take(x, constant(np.pad(np.arange(x.shape[axis]), widths, mode)), axis)
    return x


def _depth_to_space(call: Call) -> Value:
    x, block = call.input(), call.attribute("blocksize")
    batch, channels, height, width = x.shape
    depth = channels // block**2
    if call.attribute("mode", "DCR") == "DCR":
        return transpose(reshape(x, (batch, block, block, depth, height, width)), (0, 3, 4, 1, 5, 2))
    return transpose(reshape(x, (batch, depth, block, block, height, width)), (0, 1, 4, 2, 5, 3))


RULES: dict[str, Translator] = {
    **dict.fromkeys(ops_with(Trait.RESHAPES), Call.input),
    "Concat": lambda call: concat(call.inputs(), call.axis(0)),
    "DepthToSpace": _depth_to_space,
    "Expand": lambda call: broadcast(call.input(), call.result().shape),
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "Pad": _pad,
    "ScatterND": _scatter_nd,
    "Slice": _slice,
    "Split": _split,
    "Tile": _tile,
    "TopK": _top_k,
    "Transpose": lambda call: transpose(
        call.input(), call.attribute("perm", range(call.result().ndim)[::-1])
    ),
}
