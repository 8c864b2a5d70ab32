"""Rules for arithmetic and activations."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.graph.nodes import gain_and_offset
from pipeline.quantize.simulate import encoding_of
from pipeline.routes.tflite.extremes import clipped
from pipeline.routes.tflite.floats import quotient
from pipeline.routes.tflite.graph import NoForm, Tensor, Value
from pipeline.routes.tflite.kernels import ONE, convolved
from pipeline.routes.tflite.reductions import PROBABILITIES
from pipeline.routes.tflite.site import Site
from pipeline.routes.tflite.tables import table
from pipeline.targets.encoding import Encoding

_TANH = Encoding("uint8", 1 / 128, 128)  # which TFLite fixes
_MOST_COPIES = 16
_MOST_GAIN = 2**18  # of an input's scale over the result's; beyond it, LiteRT's ADD and SUB end the process


def _applied(site: Site, op: str, encoding: Encoding, *others: Tensor, **options: Any) -> Value:
    x = site.x
    return site.graph.op(op, [site.graph.tensor(x), *others], x.shape, x.order, encoding, **options)


def arithmetic(op: str, site: Site) -> Value:
    """The simulation leaves the constant of an Add or Sub in float."""
    order, encoding = site.common_order, site.encoding
    inputs = [site.operand(name, order) for name in site.layer.operands]
    if any(not one.encoding or one.encoding.scale > _MOST_GAIN * encoding.scale for one in inputs):
        raise NoForm("computes with integers, or has a result far finer than its inputs")
    site.rounds_again = op != "MUL" and any(one.data is not None for one in inputs)
    return site.graph.op(op, inputs, site.shape, order, encoding)


def _times(site: Site, factor: np.ndarray) -> Value:
    order = site.common_order
    inputs = [site.operand(site.layer.operands[0], order), site.stored(factor, order)]
    site.rounds_again = factor.size > 1
    return site.graph.op("MUL", inputs, site.shape, order, site.encoding)


def divide(site: Site) -> Value:
    if site.layer.operands[1] in site.values:
        is_number = len(site.layer.inputs) == 1 and None not in site.network.scalars(site.layer.operands)
        return table(site) if is_number else quotient(site)
    divisor = site.setting(1)
    assert divisor is not None
    return _times(site, 1 / divisor)


def negate(site: Site) -> Value:
    return _times(site, np.array(-1))


def power(site: Site) -> Value:
    if site.network.scalars(site.layer.operands[1:]) != [2]:
        return table(site)
    return _applied(site, "MUL", site.encoding, site.graph.tensor(site.x))


def relu(site: Site) -> Value:
    if site.x.encoding.zero_point == 0 and site.x.encoding == site.encoding:
        return site.x
    return _applied(site, "RELU", site.encoding)


def _affine(site: Site, gain: np.ndarray, offset: np.ndarray) -> Value:
    """By channel, as a depthwise Conv.

    Where gains in 8 bits would be too coarse, that Conv writes copies, and a second gives each a part of the gain.
    """
    graph, x = site.graph, site.x
    if len(x.shape) != 4:
        x = graph.reshaped(x, (*(*x.shape, 1)[:2], 1, math.prod(x.shape[2:])))
    gain, channels = np.broadcast_to(gain.astype(np.float32), x.shape[1]), x.shape[1]
    weights = encoding_of(gain, "uint8")
    levels = np.abs(weights.rounded(gain) - gain).max() * np.abs(x.encoding.range).max() / site.encoding.scale
    source, kernel = x, gain.reshape(-1, 1, 1, 1)
    if levels > 1:
        count = min(
            math.ceil(weights.scale / 2 * np.abs(x.encoding.range).max() / site.encoding.scale), _MOST_COPIES
        )
        ones = np.ones((channels * count, 1, 1, 1), np.float32)
        source = convolved(graph, x, ones, ONE, None, (x.shape[0], len(ones), *x.shape[2:]), x.encoding)
        weights = replace(weights, scale=weights.scale / count)
        parts = (np.rint(gain / weights.scale)[:, None] + np.arange(count)) // count * weights.scale
        kernel = (np.eye(channels)[..., None] * parts).reshape(channels, -1, 1, 1).astype(np.float32)
    result = convolved(graph, source, kernel, weights, offset, x.shape, site.encoding)
    return graph.reshaped(result, site.shape)


def batch_norm(site: Site) -> Value:
    site.rounds_again = True
    statistics = [site.network.constants[name] for name in site.layer.operands[1:]]
    return _affine(site, *gain_and_offset(site.layer.nodes[0], statistics))


def hard_sigmoid(site: Site) -> Value:
    gain, offset = (np.array(site.layer.attribute(*key)) for key in (("alpha", 0.2), ("beta", 0.5)))
    return clipped(site, _affine(site, gain, offset), 0, 1)


def sigmoid(site: Site) -> Value:
    return _applied(site, "LOGISTIC", PROBABILITIES)


def tanh(site: Site) -> Value:
    return _applied(site, "TANH", _TANH)


def gelu(site: Site) -> Value:
    return site.graph.op("GELU", [site.graph.tensor(site.x)], site.shape, site.x.order, site.encoding, 2)


def hard_swish(site: Site) -> Value:
    site.rounds_again = True  # within the kernel, which works in 16 bits
    return _applied(site, "HARD_SWISH", site.encoding)


def leaky_relu(site: Site) -> Value:
    return _applied(site, "LEAKY_RELU", site.encoding, alpha=site.layer.attribute("alpha", 0.01))


def prelu(site: Site) -> Value:
    slopes = site.setting(1)
    assert slopes is not None
    site.rounds_again = True
    stored = site.stored(slopes, site.x.order)
    if stored.data is not None and stored.shape[0] == 1:  # as TensorFlow writes them, without the batch
        stored.shape, stored.data = stored.shape[1:], stored.data[0]
    return _applied(site, "PRELU", site.encoding, stored)
