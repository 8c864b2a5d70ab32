"""Rules for the greatest and the least of values.

MAXIMUM, MINIMUM, REDUCE_MAX and REDUCE_MIN need a shader on the delegate. The forms here are exact without one.
"""

import math
from dataclasses import replace

import numpy as np

from pipeline.routes.tflite.graph import NHWC, Axes, Graph, NoForm, Tensor, Value, in_order, picked
from pipeline.routes.tflite.kernels import VALID
from pipeline.routes.tflite.reductions import reduced_axes
from pipeline.routes.tflite.site import Site
from pipeline.targets.encoding import Encoding


def _extreme(graph: Graph, a: Tensor, b: Tensor, shape: Axes, order: Axes, *, greatest: bool) -> Value:
    """max(a, b) = relu(a - b) + b, and min(a, b) = a - relu(a - b), for two tensors of one encoding.

    A zero point of 0 does the work of the Relu.
    """
    assert a.encoding
    excess = graph.op("SUB", [a, b], shape, order, replace(a.encoding, zero_point=0)).tensor
    op, inputs = ("ADD", [excess, b]) if greatest else ("SUB", [a, excess])
    return graph.op(op, inputs, shape, order, a.encoding)


def of_two(site: Site, *, greatest: bool) -> Value:
    """Writes a Max or a Min."""
    graph, order, encoding = site.graph, site.common_order, site.encoding
    if len(site.layer.operands) != 2:
        raise NoForm("does not have two inputs")
    operands = [site.operand(name, order, encoding) for name in site.layer.operands]
    a, b = (
        graph.requantized(Value(tensor, tensor.shape, in_order(len(order))), encoding).tensor
        for tensor in sorted(operands, key=lambda tensor: tensor.data is not None)
    )
    return _extreme(graph, a, b, site.shape, order, greatest=greatest)


def clipped(site: Site, x: Value, low: float, high: float) -> Value:
    """Clips x in the result's encoding. The ends of that range usually do so for nothing."""
    x = site.graph.requantized(x, site.encoding)
    for bound, end in ((low, 0), (high, 255)):
        if x.encoding.quantize(np.array(bound)) != end:
            limit = site.stored(np.array(bound), x.order, x.encoding)
            x = _extreme(site.graph, site.graph.tensor(x), limit, x.shape, x.order, greatest=end == 0)
    return x


def clip(site: Site) -> Value:
    low, high = site.setting(1), site.setting(2)
    return clipped(
        site, site.x, -np.inf if low is None else low.item(), np.inf if high is None else high.item()
    )


def along_axes(site: Site, *, greatest: bool) -> Value:
    """Writes a ReduceMax, a ReduceMin or a GlobalMaxPool as MAX_POOL_2D, since min(x) = -max(-x)."""
    x = site.x if greatest else _negated(site, site.x)
    for axis in reduced_axes(site):
        x = _pooled_along(site.graph, x, axis)
    return site.graph.reshaped(x if greatest else _negated(site, x), site.shape)


def _negated(site: Site, x: Value) -> Value:
    factor = site.stored(np.array(-1), x.order, Encoding("uint8", 1, 1))
    mirrored = replace(x.encoding, zero_point=255 - x.encoding.zero_point)
    return site.graph.op("MUL", [site.graph.tensor(x), factor], x.shape, x.order, mirrored)


def _pooled_along(graph: Graph, x: Value, axis: int) -> Value:
    """Takes the greatest value along one axis, which becomes the height or the width of a map."""
    if x.shape[axis] == 1:
        return x
    if x.order == NHWC and axis >= 2:
        order, flat, side = NHWC, x, axis
    else:
        others = [one for one in x.order if one != axis]
        order = (*others[:-1], axis, *others[-1:])
        channels, rows = math.prod(picked(x.shape, others[-1:])), math.prod(picked(x.shape, others[:-1]))
        flat, side = Value(graph.tensor(x, order), (1, channels, rows, x.shape[axis]), NHWC), 3
    window = (flat.shape[2], 1) if side == 2 else (1, flat.shape[3])
    options = {
        "padding": VALID,
        "strideH": 1,
        "strideW": 1,
        "filterHeight": window[0],
        "filterWidth": window[1],
    }
    shape = (*flat.shape[:side], 1, *flat.shape[side + 1 :])
    result = graph.op("MAX_POOL_2D", [graph.tensor(flat)], shape, NHWC, x.encoding, **options)
    return Value(result.tensor, (*x.shape[:axis], 1, *x.shape[axis + 1 :]), order)
