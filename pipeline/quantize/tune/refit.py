"""Walks the float and the quantized model side by side, and fits each layer's weights on the way.

A layer is fitted from the inputs that it will really get to the results that it should give, so it makes up
for part of the error that it inherits. This is layer-wise reconstruction, with bias correction.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.progress import track
from pipeline.quantize.network import Layer, Network
from pipeline.quantize.observe import Ranges
from pipeline.quantize.parallel import shared_out
from pipeline.quantize.simulate import bias_limit, rounded_bias
from pipeline.quantize.tune.histograms import Histograms, tiles
from pipeline.quantize.tune.linear import Linear
from pipeline.quantize.tune.rounding import fit
from pipeline.quantize.tune.teacher import Teacher
from pipeline.quantize.tune.walk import Walk
from pipeline.targets.encoding import Encoding

FLOOR = 0.05  # every channel counts for this share of the mean too
DENSE = 24_000  # places that a layer is fitted on, over all pictures
GROUPED = 10_000  # a depthwise Conv has few weights to each result
MOST_VALUES = 18_000_000  # in the patches, which bounds the work for a wide layer
# Least squares shrinks results toward their mean, and so makes high scores too low. The next layer's fit takes
# that into account. The last layers have none, and this share of their shrinking is undone.
RESTORED = 0.5
EVEN = 0.25  # the share of attention that is spread evenly, since other pictures will differ


@dataclass(frozen=True)
class Examples:
    """In the order of their pictures, and less their means where the layer has a bias."""

    patches: np.ndarray  # group x input x example
    results: np.ndarray  # group x output x example
    means: tuple[np.ndarray, np.ndarray]


def refit(
    teacher: Teacher, ranges: Ranges, pictures: Sequence[np.ndarray], histograms: Histograms
) -> tuple[Network, Ranges]:
    """The network with new weights and biases, and `ranges` with those of the weights."""
    network, ranges = teacher.network.copy(), replace(ranges, weights={})
    walk, last = Walk(teacher, network, ranges, pictures), _last_weighted(network)
    for layer in track(network.layers, "Fitting weights"):
        walk.teach(layer)
        linear = Linear.at(network, layer)
        if (
            linear
            and layer.name in histograms.by_channel
            and layer.inputs[0] in ranges.tensors
            and not network.shifts(layer)
        ):
            drawn = examples(
                linear,
                walk.inputs_of(layer),
                [values[layer.name] for values in walk.floats],
                histograms,
                centred=network.bias(layer) is not None,
            )
            _fit_layer(
                network, linear, ranges, drawn, histograms.by_channel[layer.name], RESTORED * (layer in last)
            )
        walk.follow(layer)
    network.save_constants()
    return network, ranges


def _last_weighted(network: Network) -> set[Layer]:
    """The layers with weights that have no such layer behind them."""
    before: set[str] = set()
    for layer in reversed(network.layers):
        if before.intersection(layer.outputs) or (layer in network.weighted and not network.shifts(layer)):
            before.update(layer.inputs)
    return {layer for layer in network.weighted if layer.name not in before}


def _fit_layer(
    network: Network,
    linear: Linear,
    ranges: Ranges,
    drawn: Examples,
    sensitivity: np.ndarray,
    restored: float,
) -> None:
    layer, quantization = linear.layer, ranges.format_of(linear.layer)
    matrix = linear.kernels(network.constants[layer.operands[1]]).reshape(*drawn.results.shape[:2], -1)
    sensitivity = (
        sensitivity.reshape(matrix.shape[:2]) if linear.on_axis_1(network) else np.zeros(matrix.shape[:2])
    )
    sensitivity = sensitivity + (FLOOR * sensitivity.mean() or 1)
    step = ranges.encoding(layer.inputs[0], quantization).scale
    matrix, extent = fit(matrix, drawn.patches, drawn.results, sensitivity, step, quantization, restored)
    if network.bias(layer) is not None:
        # Bias correction: the mean result is now right.
        bias = (drawn.means[1] - matrix @ drawn.means[0]).ravel()
        # Beside tiny weights, a bias may need more steps than it can hold. Half are left for the products.
        room = bias_limit(quantization) / 2 * step * Encoding.for_range(*extent, quantization).scale
        if (excess := float(np.abs(bias).max()) / room) > 1:
            factor = 2.0 ** math.ceil(math.log2(excess))
            extent = extent[0] * factor, extent[1] * factor
            matrix = Encoding.for_range(*extent, quantization).rounded(matrix)
            bias = (drawn.means[1] - matrix @ drawn.means[0]).ravel()
        step *= Encoding.for_range(*extent, quantization).scale
        network.constants[layer.operands[2]] = rounded_bias(bias, step, quantization)
    network.constants[layer.operands[1]] = linear.stored(matrix)
    ranges.weights[layer.name] = extent


def examples(
    linear: Linear,
    sources: Sequence[np.ndarray],
    results: Sequence[np.ndarray],
    histograms: Histograms,
    *,
    centred: bool,
) -> Examples:
    """`sources` holds the layer's quantized input on each picture, and `results` its float result.

    An error counts more at some places than at others, and more if it is alike on neighbouring places, where
    later layers add it up and don't average it away. So examples are drawn as small tiles, by each tile's
    sensitivity, and a tile's mean is given the weight that the gradients say it has.
    """
    outputs, count = linear.by_place(results[0]).shape
    width = math.prod(linear.weight.shape) // outputs
    if linear.axes:
        places = tiles(results[0].shape[2:])
        sensitivity = np.array(
            [picture[linear.layer.name] for picture in histograms.by_tile[: len(results)]], np.float64
        )
        attention = (
            EVEN + (1 - EVEN) * sensitivity / sensitivity.mean()
            if 0 < sensitivity.mean() < np.inf
            else np.ones_like(sensitivity)
        )
    else:
        places, attention = np.arange(count)[:, None], np.ones((len(results), count))
    size = places.shape[1]
    wanted = min(DENSE if linear.group == 1 else GROUPED, MOST_VALUES // (width * linear.group))
    drawn, weights = _draw(attention.ravel(), max(wanted // size, 1))
    starts = np.searchsorted(drawn, np.arange(len(results) + 1) * len(places))

    patches = np.empty((linear.group, width, len(drawn) * size), np.float32)
    targets = np.empty((linear.group, outputs // linear.group, len(drawn) * size), np.float32)

    def gather(row: int) -> None:
        part = slice(starts[row] * size, starts[row + 1] * size)
        if len(own := places[drawn[starts[row] : starts[row + 1]] - row * len(places)].ravel()):
            patches[..., part] = linear.patches(sources[row], own)
            targets[..., part] = (
                linear.by_place(results[row]).take(own, axis=1).reshape(*targets.shape[:2], -1)
            )

    shared_out(gather, len(results))
    boost = math.sqrt(histograms.smoothness(linear.layer.name, size)) - 1
    mixing = (np.eye(size) + boost / size).astype(np.float32)
    weights = np.repeat(weights, size).astype(np.float32)
    weighted, means = [], []
    for values in (patches, targets):
        means.append(values @ weights[:, None] * np.float32(centred / weights.sum()))
        values -= means[-1]
        weighted.append((values.reshape(-1, size) @ mixing).reshape(values.shape))
        weighted[-1] *= np.sqrt(weights)
    return Examples(weighted[0], weighted[1], (means[0], means[1]))


def _draw(attention: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions drawn in proportion to `attention`, and how much each then counts."""
    if count >= len(attention):
        return np.arange(len(attention)), attention / attention.mean()
    marks = (np.arange(count) + np.random.default_rng(0).random(count)) * attention.sum() / count
    drawn, repeats = np.unique(np.searchsorted(np.cumsum(attention)[:-1], marks), return_counts=True)
    return drawn, repeats / repeats.mean()
