"""Writes a convolution and a bias, for the rules that need one."""

import math
from collections.abc import Sequence

import numpy as np

from pipeline.routes.tflite.graph import NHWC, Axes, Graph, Tensor, Value, picked
from pipeline.targets.encoding import Encoding

SAME, VALID = 0, 1  # the schema's `Padding`
ONE = Encoding("uint8", 1 / 128, 0)  # for weights of 1, whose products then only have to be shifted
MOST_WEIGHTS = 2**22  # of a Conv that only moves or interpolates values


def bias_for(graph: Graph, bias: np.ndarray | None, count: int, x: Value, weights: Encoding) -> Tensor:
    """In steps of the input's scale times the weights'."""
    step, bounds = x.encoding.scale * weights.scale, np.iinfo(np.int32)
    steps = (
        np.zeros(count) if bias is None else np.broadcast_to(bias.astype(np.float64).ravel() / step, count)
    )
    tensor = graph.integers(np.rint(steps).clip(bounds.min, bounds.max))
    tensor.encoding = Encoding("uint8", step, 0)
    return tensor


def convolved(
    graph: Graph,
    x: Value,
    kernel: np.ndarray,
    weights: Encoding,
    bias: np.ndarray | None,
    shape: Axes,
    encoding: Encoding,
    *,
    strides: Sequence[int] = (1, 1),
    dilations: Sequence[int] = (1, 1),
    padding: int = VALID,
) -> Value:
    """`kernel` is in ONNX's order, and its shape says how many groups there are."""
    options = {"padding": padding, "strideH": strides[0], "strideW": strides[1]}
    options |= {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]}
    groups = x.shape[1] // kernel.shape[1]
    if groups > 1 and kernel.shape[1] == 1:
        op, order, version = "DEPTHWISE_CONV_2D", (1, 2, 3, 0), 1 + (max(dilations) > 1)
        options["depthMultiplier"] = len(kernel) // groups
    else:
        # Teflon reads no dilation from version 1, and would run the Conv without it.
        op, order, version = "CONV_2D", (0, 2, 3, 1), 6 if groups > 1 else 3 if max(dilations) > 1 else 1
    inputs = [
        graph.tensor(x, NHWC),
        graph.constant(kernel.transpose(order), weights),
        bias_for(graph, bias, len(kernel), x, weights),
    ]
    return graph.op(op, inputs, shape, NHWC, encoding, version, **options)


def mixed_along(graph: Graph, x: Value, axis: int, matrix: np.ndarray, weights: Encoding) -> Value:
    """Multiplies each line along `axis` by the matrix, in a 1x1 Conv that has this axis as its channels."""
    others = [one for one in x.order if one != axis]
    order, lengths = (*others, axis), picked(x.shape, others)
    sides = math.prod(lengths[:-1]), math.prod(lengths[-1:])
    lines = Value(graph.tensor(x, order), (1, x.shape[axis], *sides), NHWC)
    result = convolved(
        graph, lines, matrix[..., None, None], weights, None, (1, len(matrix), *sides), x.encoding
    )
    return Value(result.tensor, (*x.shape[:axis], len(matrix), *x.shape[axis + 1 :]), order)
