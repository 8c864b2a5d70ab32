"""MaxPool and AveragePool, in forms that both importers get right."""

import math

import numpy as np
import onnx_ir as ir

from pipeline.graph.windows import Sweep, declared_pads, pads_of
from pipeline.stages.lower.rule import NoForm, Replacement, Rule, Site


def _as_declared(site: Site, mean: ir.Value, axes: list[Sweep]) -> ir.Value:
    """Turns means over whole kernels into means over the values that the node counts."""
    factors = np.ones((1, 1))
    for sweep in axes:
        padding = site.attribute("count_include_pad")
        low, high = (-sweep.before, sweep.length + sweep.after) if padding else (0, sweep.length)
        counted = ((sweep.places >= low) & (sweep.places < high)).sum(1)
        factors = np.multiply.outer(factors, sweep.kernel / np.maximum(counted, 1))
    return mean if np.all(factors == 1) else site.op("Mul", mean, factors.astype(np.float32))


def _padded_average(site: Site) -> Replacement:
    if not (any(site.attribute("pads", ())) or site.attribute("ceil_mode")):
        return None
    if any(pads_of(site.sweeps())):
        return _average_by_conv(site)
    return site.again(site.x, ceil_mode=None)


def dilated_average(site: Site) -> Replacement:
    return _average_by_conv(site) if site.attribute("dilations") else None


def _average_by_conv(site: Site) -> ir.Value:
    return _as_declared(site, window_sums(site, site.x, 1 / math.prod(site.kernel())), site.sweeps())


def window_sums(site: Site, x: ir.Value, factor: float) -> ir.Value:
    """The sum of `x` under each of the node's windows, times a factor, by a depthwise Conv."""
    axes, channels = site.sweeps(), site.shape()[1]
    kernel = [sweep.kernel for sweep in axes]
    return site.op(
        "Conv",
        x,
        np.full((channels, 1, *kernel), site.scalar(factor)),
        np.full(channels, site.scalar(0)),
        group=channels,
        kernel_shape=kernel,
        strides=[sweep.stride for sweep in axes],
        dilations=[sweep.dilation for sweep in axes],
        pads=pads_of(axes),
    )


def _volume_pool(site: Site) -> Replacement:
    """Pools each plane, and then across the planes. A window that is one plane deep only picks planes."""
    if site.rank() != 5:
        return None
    (batch, channels, *_), (depth, height, width) = site.shape(), site.sweeps()
    x, planes = site.x, depth.length
    is_flat = depth.kernel == 1 and not (depth.before or depth.after)
    if is_flat and depth.stride > 1:
        x, planes = site.op("Slice", x, [0], [planes], [2], [depth.stride]), depth.count
    x = site.reshape(x, (batch, channels * planes, height.length, width.length))
    x = _plane_pool(site, x, [height, width])
    if not is_flat:
        cells = height.count * width.count
        x = site.reshape(x, (batch, channels, planes, cells))
        x = _plane_pool(site, x, [depth, Sweep(cells, 1, 1, 1, 0, 0, ceil=False)])
    return site.reshape(x, (batch, channels, depth.count, height.count, width.count))


def _plane_pool(site: Site, x: ir.Value, axes: list[Sweep]) -> ir.Value:
    return site.op(
        site.node.op_type,
        x,
        kernel_shape=[sweep.kernel for sweep in axes],
        strides=[sweep.stride for sweep in axes],
        dilations=[sweep.dilation for sweep in axes] if site.attribute("dilations") else None,
        pads=declared_pads(axes),
        ceil_mode=site.attribute("ceil_mode"),
        count_include_pad=site.attribute("count_include_pad"),
    )


def _dilated_max(site: Site) -> Replacement:
    """Lays the windows side by side. A place in the padding repeats another of its window."""
    if set(site.attribute("dilations", [1])) == {1}:
        return None
    x, axes = site.x, site.sweeps()
    for axis, sweep in enumerate(axes, 2):
        inside = (sweep.places >= 0) & (sweep.places < sweep.length)
        if not inside.any(1).all():
            raise NoForm("has a window that covers only padding")
        spare = np.take_along_axis(sweep.places, inside.argmax(1)[:, None], 1)
        x = site.op("Gather", x, np.where(inside, sweep.places, spare).ravel(), axis=axis)
    kernel = [sweep.kernel for sweep in axes]
    return site.op("MaxPool", x, kernel_shape=kernel, strides=kernel)


def _ceil_mode(site: Site) -> Replacement:
    if not site.attribute("ceil_mode"):
        return None
    return site.again(site.x, ceil_mode=None, pads=pads_of(site.sweeps()))


RULES = (
    Rule(
        "MaxPool AveragePool",
        _volume_pool,
        "of a volume becomes one or two 2-D pools",
        "the importers get layers on volumes wrong, or fail on them",
    ),
    Rule(
        "AveragePool",
        _padded_average,
        "with padding or ceil_mode becomes a depthwise Conv, and a Mul where the border counts fewer values",
        "both importers get the border wrong, in different cases",
    ),
    Rule(
        "MaxPool", _dilated_max, "with dilations becomes Gather and MaxPool", "acuitylite 6.6.0 ignores them"
    ),
    Rule("MaxPool", _ceil_mode, "with ceil_mode gets explicit pads", "the importers fail on some sizes"),
)
