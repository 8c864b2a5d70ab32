"""Rules for the layers that move a window over a map: convolutions and pools."""

from collections.abc import Sequence

import numpy as np

from pipeline.graph.windows import Sweep, sweeps
from pipeline.quantize.gradients.windows import sweeps_of
from pipeline.quantize.simulate import encoding_of, weight_encoding
from pipeline.routes.tflite.graph import NHWC, Axes, NoForm, Value
from pipeline.routes.tflite.kernels import SAME, VALID, bias_for, convolved
from pipeline.routes.tflite.movement import padded, taken
from pipeline.routes.tflite.reductions import reduced
from pipeline.routes.tflite.site import Site

_ONE_ROW = Sweep(1, 1, 1, 1, 0, 0, False)


def _as_map(shape: Axes) -> Axes:
    """A sequence is a map of one row."""
    if len(shape) not in (3, 4):
        raise NoForm(f"works along {len(shape) - 2} axes")
    return (*shape[:2], 1, shape[2]) if len(shape) == 3 else shape


def _map_of(site: Site, axes: Sequence[Sweep]) -> tuple[Value, list[Sweep]]:
    return site.graph.reshaped(site.x, _as_map(site.x.shape)), [_ONE_ROW, *axes][-2:]


def _is_same(axes: Sequence[Sweep]) -> bool:
    same = (axis.auto_padded("SAME_UPPER") for axis in axes)
    return all(
        (one.before, one.count) == (axis.before, axis.count) for one, axis in zip(same, axes, strict=True)
    )


def _with_padding(site: Site, x: Value, axes: Sequence[Sweep], fill: float = 0) -> tuple[Value, int]:
    """TFLite knows SAME and VALID. Any other padding is an operator of its own."""
    pads = [(axis.before, axis.reach) for axis in axes]
    if np.any(pads) and _is_same(axes):
        return x, SAME
    x = Value(site.graph.tensor(x, NHWC), x.shape, NHWC)
    return padded(site.graph, x, [(0, 0), (0, 0), *pads], fill), VALID


def _kernel(site: Site) -> np.ndarray:
    if (weight := site.network.weight(site.layer)) is None:
        raise NoForm("has weights that depend on the picture")
    return weight.reshape(_as_map(weight.shape))


def conv(site: Site) -> Value:
    kernel, layer = _kernel(site), site.layer
    x, axes = _map_of(site, sweeps_of(site.network, layer))
    x, padding = _with_padding(site, x, axes)
    result = convolved(
        site.graph,
        x,
        kernel,
        weight_encoding(site.network, site.ranges, layer),
        site.network.bias(layer),
        _as_map(site.shape),
        site.encoding,
        strides=[axis.stride for axis in axes],
        dilations=[axis.dilation for axis in axes],
        padding=padding,
    )
    return site.graph.reshaped(result, site.shape)


def conv_transpose(site: Site) -> Value:
    """Groups become one dense kernel. Padding other than SAME is cut off afterwards."""
    graph, layer, grouped = site.graph, site.layer, _kernel(site)
    (x, axes), shape = _map_of(site, sweeps_of(site.network, layer)), _as_map(site.shape)
    if any(axis.dilation > 1 for axis in axes) or layer.attribute("output_shape"):
        raise NoForm("is dilated, or has an output_shape")
    groups, weights = layer.attribute("group", 1), weight_encoding(site.network, site.ranges, layer)
    kernel = np.einsum("giohw,gk->gohwki", grouped.reshape(groups, -1, *grouped.shape[1:]), np.eye(groups))
    is_same = _is_same(axes) and all(axis.length == axis.count * axis.stride for axis in axes)
    lengths = [axis.length + (not is_same) * (axis.before + max(axis.after, 0)) for axis in axes]
    inputs = [
        graph.integers([shape[0], *lengths, shape[1]]),
        graph.constant(kernel.reshape(shape[1], *grouped.shape[2:], -1).astype(np.float32), weights),
        graph.tensor(x, NHWC),
        bias_for(graph, site.network.bias(layer), shape[1], x, weights),
    ]
    options = {"padding": SAME if is_same else VALID, "strideH": axes[0].stride, "strideW": axes[1].stride}
    x = graph.op("TRANSPOSE_CONV", inputs, (*shape[:2], *lengths), NHWC, site.encoding, 3, **options)
    for at, axis in enumerate(() if is_same else axes, 2):
        x = taken(graph, x, at, range(axis.before, axis.before + axis.length))
    return graph.reshaped(x, site.shape)


def _pool_window(site: Site) -> tuple[Value, list[Sweep]]:
    x, axes = _map_of(
        site, sweeps(site.layer.nodes[0], site.x.shape[2:], site.layer.attribute("kernel_shape"))
    )
    if any(axis.dilation > 1 for axis in axes):
        raise NoForm("is dilated")
    return x, axes


def _pooled(site: Site, op: str, x: Value, axes: Sequence[Sweep], padding: int) -> Value:
    options = {"padding": padding, "strideH": axes[0].stride, "strideW": axes[1].stride}
    options |= {"filterHeight": axes[0].kernel, "filterWidth": axes[1].kernel}
    result = site.graph.op(op, [site.graph.tensor(x, NHWC)], _as_map(site.shape), NHWC, x.encoding, **options)
    return site.graph.reshaped(result, site.shape)


def max_pool(site: Site) -> Value:
    x, axes = _pool_window(site)
    x, padding = _with_padding(site, x, axes, x.encoding.range[0])
    return _pooled(site, "MAX_POOL_2D", x, axes, padding)


def average_pool(site: Site) -> Value:
    """AVERAGE_POOL_2D keeps its input's encoding, so MEAN or a depthwise Conv comes first where one fits."""
    x, axes = _pool_window(site)
    is_padded = any(axis.before or axis.reach for axis in axes)
    if not is_padded and all(axis.kernel == axis.length for axis in axes):
        return reduced(site, "MEAN", range(2, len(site.shape)), site.encoding)
    if is_padded and not (
        site.layer.attribute("count_include_pad") and all(a.reach == a.after for a in axes)
    ):
        if site.layer.attribute("count_include_pad") or not _is_same(axes):
            raise NoForm("leaves padding other than SAME out of its means")
        return _pooled(site, "AVERAGE_POOL_2D", x, axes, SAME)
    window = axes[0].kernel, axes[1].kernel
    kernel = np.full((x.shape[1], 1, *window), 1 / np.prod(window), np.float32)
    (x, padding), strides = _with_padding(site, x, axes), [axis.stride for axis in axes]
    weights, shape = encoding_of(kernel, "uint8"), _as_map(site.shape)
    result = convolved(
        site.graph, x, kernel, weights, None, shape, site.encoding, strides=strides, padding=padding
    )
    return site.graph.reshaped(result, site.shape)
