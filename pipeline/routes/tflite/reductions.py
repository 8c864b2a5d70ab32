"""Rules for the layers that combine values along an axis."""

import math
from collections.abc import Iterable
from dataclasses import replace

from pipeline.quantize.simulate import weight_encoding
from pipeline.quantize.tune.linear import Linear
from pipeline.routes.tflite.graph import INT32, NHWC, NoForm, Value, in_order
from pipeline.routes.tflite.kernels import bias_for
from pipeline.routes.tflite.movement import padded
from pipeline.routes.tflite.site import Site
from pipeline.targets.encoding import Encoding

PROBABILITIES = Encoding("uint8", 1 / 256, 0)  # which TFLite fixes for LOGISTIC and SOFTMAX


def reduced(site: Site, op: str, axes: Iterable[int], encoding: Encoding) -> Value:
    graph, x, axes = site.graph, site.x, {axis % len(site.x.shape) for axis in axes}
    order = NHWC if axes == {2, 3} and len(x.shape) == 4 else x.order
    inputs = [graph.tensor(x, order), graph.integers(sorted(map(order.index, axes)))]
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
    return graph.reshaped(graph.op(op, inputs, shape, order, encoding, keepDims=True), site.shape)


def reduced_axes(site: Site) -> list[int]:
    rank = len(site.x.shape)
    every = range(2 * site.layer.op.startswith("Global"), rank)
    return [axis % rank for axis in site.layer.attribute("axes") or every]


def reduce(op: str, site: Site) -> Value:
    return reduced(site, op, reduced_axes(site), site.encoding)


def _along(site: Site, x: Value, axis: int) -> Value:
    """With that axis last, and the others as they lie."""
    order = (*(one for one in x.order if one != axis), axis)
    return Value(site.graph.tensor(x, order), x.shape, order)


def softmax(site: Site) -> Value:
    """In opset 11 it spans all axes from `axis` on."""
    graph, axis = site.graph, site.layer.attribute("axis", 1) % len(site.shape)
    x = _along(site, graph.reshaped(site.x, (*site.shape[:axis], math.prod(site.shape[axis:]))), axis)
    return graph.reshaped(
        graph.op("SOFTMAX", [x.tensor], x.shape, x.order, PROBABILITIES, beta=1.0), site.shape
    )


def arg_extreme(op: str, site: Site) -> Value:
    """Gives int32, which the delegate takes, unlike ONNX's int64."""
    graph, x = site.graph, site.x
    axis = site.layer.attribute("axis", 0) % len(x.shape)
    inputs = [graph.tensor(x), graph.integers(x.order.index(axis))]
    order = tuple(one - (one > axis) for one in x.order if one != axis)
    return graph.reshaped(
        graph.op(op, inputs, x.shape[:axis] + x.shape[axis + 1 :], order, None, outputType=INT32), site.shape
    )


def product(site: Site) -> Value:
    """Gemm and MatMul."""
    graph, network, layer = site.graph, site.network, site.layer
    if not (linear := Linear.at(network, layer)):
        return _batch_product(site)
    matrix = linear.kernels(network.constants[layer.operands[1]])[0, ..., 0]
    x, weights = _along(site, site.x, len(site.x.shape) - 1), weight_encoding(network, site.ranges, layer)
    rows = math.prod(x.shape[:-1])
    flat = graph.tensor(Value(x.tensor, (rows, x.shape[-1]), (0, 1)))
    inputs = [
        flat,
        graph.constant(matrix, weights),
        bias_for(graph, network.bias(layer), len(matrix), x, weights),
    ]
    result = graph.op("FULLY_CONNECTED", inputs, (rows, len(matrix)), (0, 1), site.encoding)
    return Value(result.tensor, site.shape, x.order)


def _batch_product(site: Site) -> Value:
    """LiteRT has BATCH_MATMUL in int8 only, which holds the same values 128 lower."""
    graph, names, order = site.graph, site.layer.operands, in_order(len(site.shape))
    if site.layer.op != "MatMul" or min(len(site.network.shapes[name]) for name in names) < 2:
        raise NoForm("is no product of two matrices or stacks of them")

    def signed(encoding: Encoding) -> Encoding:
        return replace(encoding, dtype="int8", zero_point=encoding.zero_point - 128)

    site.rounds_again = any(name in site.network.constants for name in names)
    left, right = (Value(tensor := site.operand(name, order), tensor.shape, order) for name in names)
    # The delegate is wrong for an inner length of 4, 12, 20 and so on. Four more zeros change no product.
    more, none = (0, 4 * (left.shape[-1] % 8 == 4)), [(0, 0)] * (len(order) - 2)
    factors = padded(graph, left, [*none, (0, 0), more]), padded(graph, right, [*none, more, (0, 0)])
    inputs = [graph.requantized(factor, signed(factor.encoding)).tensor for factor in factors]
    result = graph.op("BATCH_MATMUL", inputs, site.shape, order, signed(site.encoding), 2)
    return graph.requantized(result, site.encoding)
