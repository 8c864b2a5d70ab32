"""Rules for the layers that only move values. Their results keep the input's encoding."""

from collections.abc import Sequence

import numpy as np

from pipeline.routes.tflite.graph import NHWC, Axes, Graph, Value, in_order, picked
from pipeline.routes.tflite.kernels import MOST_WEIGHTS, convolved, mixed_along
from pipeline.routes.tflite.site import Site
from pipeline.targets.encoding import Encoding

ONE_HOT = Encoding("uint8", 1, 0)
FEW_CHANNELS = 64  # a Conv picks among so many; for more, its weights would be too many
_MOST_RUNS = 16  # slices that are joined again; the driver's CONCATENATION is made for so many


def _with_length(shape: Axes, axis: int, length: int) -> Axes:
    return (*shape[:axis], length, *shape[axis + 1 :])


def taken(graph: Graph, x: Value, axis: int, indices: Sequence[int] | np.ndarray) -> Value:
    """Picks these positions along an axis, in the cheapest form that the NPU runs without a shader.

    That is a SLICE, a Conv with one-hot weights, or a few joined SLICEs. GATHER is the last resort.
    """
    indices, shape = list(map(int, indices)), _with_length(x.shape, axis, len(indices))
    first, steps, encoding = indices[0], set(np.diff(indices)), x.tensor.encoding
    if steps <= {1} and shape == x.shape:
        return x
    can_slice = axis != x.order[0] or len(shape) < 4  # the delegate slices no batch
    if steps <= {1} and can_slice:
        begin = [first * (one == axis) for one in x.order]
        inputs = [graph.tensor(x), graph.integers(begin), graph.integers(picked(shape, x.order))]
        return graph.op("SLICE", inputs, shape, x.order, encoding)
    if encoding and x.order == NHWC and x.shape[1] <= FEW_CHANNELS and axis:
        kernel, step = np.eye(x.shape[1], dtype=np.float32)[..., None, None], int(min(steps, default=0))
        if axis == 1:
            return convolved(graph, x, kernel[indices], ONE_HOT, None, shape, encoding)
        if len(steps) == 1 and first < step and indices[-1] + step >= x.shape[axis]:
            kernel = np.pad(kernel, [(first * (one == axis), 0) for one in range(4)])
            strides = _with_length((1, 1), axis - 2, step)
            return convolved(graph, x, kernel, ONE_HOT, None, shape, encoding, strides=strides)
    runs = np.split(np.array(indices), 1 + np.flatnonzero(np.diff(indices) != 1))
    if encoding and can_slice and len(runs) <= _MOST_RUNS:
        parts = [graph.tensor(taken(graph, x, axis, run)) for run in runs]
        return graph.op("CONCATENATION", parts, shape, x.order, encoding, axis=x.order.index(axis))
    if encoding and len(indices) * x.shape[axis] <= MOST_WEIGHTS:
        one_hot = np.equal.outer(indices, np.arange(x.shape[axis])).astype(np.float32)
        return mixed_along(graph, x, axis, one_hot, ONE_HOT)
    inputs = [graph.tensor(x), graph.integers(indices)]
    return graph.op("GATHER", inputs, shape, x.order, encoding, axis=x.order.index(axis))


def padded(graph: Graph, x: Value, pads: Sequence[tuple[int, int]], fill: float = 0) -> Value:
    """PAD fills with 0, and the delegate lacks PADV2, so any other value is joined on."""
    if not np.any(pads):
        return x
    if x.encoding.quantize(np.array(fill)) == x.encoding.zero_point:
        shape = tuple(length + sum(ends) for length, ends in zip(x.shape, pads, strict=True))
        return graph.op(
            "PAD", [graph.tensor(x), graph.integers(picked(pads, x.order))], shape, x.order, x.encoding
        )
    for axis, ends in enumerate(pads):
        if any(ends):
            before, after = (
                graph.constant(np.full(picked(_with_length(x.shape, axis, end), x.order), fill), x.encoding)
                for end in ends
            )
            parts = [part for part in (before, graph.tensor(x), after) if all(part.shape)]
            shape = _with_length(x.shape, axis, x.shape[axis] + sum(ends))
            x = graph.op("CONCATENATION", parts, shape, x.order, x.encoding, axis=x.order.index(axis))
    return x


def reshape(site: Site) -> Value:
    return site.graph.reshaped(site.x, site.shape)


def transpose(site: Site) -> Value:
    return site.x.transposed(list(site.layer.attribute("perm") or in_order(len(site.shape))[::-1]))


def concat(site: Site) -> Value:
    """CONCATENATION converts its inputs to the result's encoding."""
    order, encoding = site.x.order, site.encoding
    names = [name for name in site.layer.operands if all(site.network.shapes.get(name, (1,)))]
    inputs = [site.operand(name, order, encoding) for name in names]
    axis = order.index(site.layer.attribute("axis") % len(order))
    return site.graph.op("CONCATENATION", inputs, site.shape, order, encoding, axis=axis)


def split(site: Site) -> list[Value]:
    graph, x, axis = site.graph, site.x, site.layer.attribute("axis", 0) % len(site.shape)
    parts = [
        graph.blank(site.network.shapes[name], x.order, x.tensor.encoding) for name in site.layer.outputs
    ]
    lengths, place = [part.shape[axis] for part in parts], graph.integers(x.order.index(axis))
    if len(set(lengths)) == 1:
        op, inputs = "SPLIT", [place, graph.tensor(x)]
    else:
        op, inputs = "SPLIT_V", [graph.tensor(x), graph.integers(lengths), place]
    graph.add(op, inputs, [part.tensor for part in parts], numSplits=len(parts))
    return parts


def slice_(site: Site) -> Value:
    x, (starts, ends, axes, steps) = site.x, (site.setting(at) for at in range(1, 5))
    assert starts is not None and ends is not None
    for at, axis in enumerate(range(len(starts)) if axes is None else axes % len(x.shape)):
        chosen = slice(int(starts[at]), int(ends[at]), 1 if steps is None else int(steps[at]))
        x = taken(site.graph, x, int(axis), range(x.shape[axis])[chosen])
    return x


def gather(site: Site) -> Value:
    x, indices = site.x, site.setting(1)
    assert indices is not None
    axis = site.layer.attribute("axis", 0) % len(x.shape)
    return site.graph.reshaped(taken(site.graph, x, axis, indices.ravel() % x.shape[axis]), site.shape)


def repeat(site: Site) -> Value:
    """Expand and Tile."""
    x = site.graph.reshaped(site.x, (1,) * (len(site.shape) - len(site.x.shape)) + site.x.shape)
    for axis, length in enumerate(site.shape):
        x = taken(site.graph, x, axis, np.arange(length) % x.shape[axis])
    return x


def pad(site: Site) -> Value:
    x, given, fill = site.x, site.setting(1), site.setting(2)
    assert given is not None
    pads, mode = given.reshape(2, -1).T, site.layer.attribute("mode", "constant")
    for axis, ends in enumerate(pads):
        kept = np.arange(max(-ends[0], 0), x.shape[axis] + min(ends[1], 0))
        x = taken(site.graph, x, axis, kept if mode == "constant" else np.pad(kept, ends.clip(0), mode))
    if mode != "constant":
        return x
    # The fill may lie outside the input's range.
    x = site.graph.requantized(x, site.encoding)
    return padded(site.graph, x, pads.clip(0).tolist(), 0 if fill is None else fill.item())


def depth_to_space(site: Site) -> Value:
    graph, x, size = site.graph, site.x, site.layer.attribute("blocksize")
    if site.layer.attribute("mode", "DCR") == "CRD":
        x = taken(graph, x, 1, np.arange(x.shape[1]).reshape(-1, size**2).T.ravel())
    return graph.op("DEPTH_TO_SPACE", [graph.tensor(x, NHWC)], site.shape, NHWC, x.encoding, blockSize=size)


def space_to_depth(site: Site) -> Value:
    inputs, size = [site.graph.tensor(site.x, NHWC)], site.layer.attribute("blocksize")
    return site.graph.op("SPACE_TO_DEPTH", inputs, site.shape, NHWC, site.x.encoding, blockSize=size)
