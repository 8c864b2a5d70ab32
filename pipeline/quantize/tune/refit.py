"""Walks the float and the quantized model side by side, and fits each layer's weights on the way.

A layer is fitted from the inputs that it will really get to the results that it should give, so it makes up
for part of the error that it inherits. This is layer-wise reconstruction, with bias correction.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from pipeline.graph.runtime import Session, Tensors
from pipeline.progress import track
from pipeline.quantize.memory import bytes_in_use, last_readers
from pipeline.quantize.network import Layer, Network
from pipeline.quantize.observe import Ranges
from pipeline.quantize.parallel import shared_out
from pipeline.quantize.simulate import bias_limit, layer_simulation, rounded_bias
from pipeline.quantize.tune.histograms import Histograms, tiles
from pipeline.quantize.tune.linear import Linear
from pipeline.quantize.tune.rounding import fit
from pipeline.targets.encoding import Encoding

FLOOR = 0.05  # every channel counts for this share of the mean too
DENSE = 24_000  # places that a layer is fitted on, over all pictures
GROUPED = 6_000  # a depthwise Conv has few weights to each result
MOST_VALUES = 16_000_000  # in the patches, which bounds the work for a wide layer
EVEN = 0.3  # the share of attention that is spread evenly, since other pictures will differ


@dataclass(frozen=True)
class Examples:
    """In the order of their pictures, and less their means where the layer has a bias."""

    patches: np.ndarray  # group x input x example
    results: np.ndarray  # group x output x example
    means: tuple[np.ndarray, np.ndarray]


def bytes_per_picture(network: Network) -> int:
    """The most that `refit` holds for one picture: the tensors in use, float and rounded."""
    return 2 * bytes_in_use(network)


def refit(
    network: Network,
    ranges: Ranges,
    pictures: Sequence[np.ndarray],
    chosen: Sequence[int],
    histograms: Histograms,
    originals: Mapping[str, onnx.ModelProto],
) -> None:
    """Puts the new weights and biases into `network.constants`, and their ranges into `ranges.weights`.

    `originals` holds, for a layer that only approximates another, a model of what it should give.
    """
    floats, rounded = ({network.input: _blank(network, network.input, len(chosen))} for _ in range(2))
    for row, at in enumerate(chosen):
        floats[network.input][row] = pictures[at]
        rounded[network.input][row] = ranges.encoding(network.input).rounded(floats[network.input][row])
    done = last_readers(network)
    for layer in track(network.layers, "Fitting weights"):
        _advance(network, layer, originals.get(layer.name) or network.part([layer]), floats)
        linear = Linear.of(network, layer)
        if (
            linear
            and layer.name in histograms.by_channel
            and layer.inputs[0] in ranges.tensors
            and not network.shifts(layer)
        ):
            has_bias = network.bias(layer) is not None
            drawn = examples(
                linear, rounded[layer.inputs[0]], floats[layer.name], histograms, centred=has_bias
            )
            _fit_layer(network, linear, ranges, drawn, histograms.by_channel[layer.name])
        _advance(network, layer, layer_simulation(network, layer, ranges), rounded)
        for name in done[layer]:
            del floats[name], rounded[name]


def _blank(network: Network, name: str, count: int) -> np.ndarray:
    """Room for a tensor's values on all pictures."""
    return np.empty((count, *network.shapes[name]), network.types[name].numpy())


def _advance(network: Network, layer: Layer, model: onnx.ModelProto, values: Tensors) -> None:
    session = Session(model, layer.outputs, optimise=True, threads=1)
    count = len(values[session.inputs[0]])
    values |= {name: _blank(network, name, count) for name in layer.outputs}

    def run(row: int) -> None:
        for name, result in session({name: values[name][row, ...] for name in session.inputs}).items():
            values[name][row] = result

    shared_out(run, count)


def _fit_layer(
    network: Network,
    linear: Linear,
    ranges: Ranges,
    drawn: Examples,
    sensitivity: np.ndarray,
) -> None:
    layer, quantization = linear.layer, ranges.quantization
    matrix = linear.kernels(network.constants[layer.operands[1]]).reshape(*drawn.results.shape[:2], -1)
    sensitivity = (
        sensitivity.reshape(matrix.shape[:2]) if linear.on_axis_1(network) else np.zeros(matrix.shape[:2])
    )
    sensitivity = sensitivity + (FLOOR * sensitivity.mean() or 1)
    misses = drawn.results - matrix @ drawn.patches
    step = ranges.encoding(layer.inputs[0]).scale
    matrix, extent = fit(matrix, drawn.patches, misses, sensitivity, step, quantization)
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
    network.constants[layer.operands[1]] = linear.weight(matrix)
    ranges.weights[layer.name] = extent


def examples(
    linear: Linear, sources: np.ndarray, results: np.ndarray, histograms: Histograms, *, centred: bool
) -> Examples:
    """`sources` holds the layer's quantized input on each picture, and `results` its float result.

    An error counts more at some places than at others, and more if it is alike on neighbouring places, where
    later layers add it up and don't average it away. So examples are drawn as small tiles, by each tile's
    sensitivity, and a tile's mean is given the weight that the gradients say it has.
    """
    outputs, count = linear.by_place(results[0]).shape
    width = math.prod(linear.shape) // outputs
    if linear.sweeps:
        places = tiles(results.shape[3:])
        sensitivity = np.array([picture[linear.layer.name] for picture in histograms.by_tile], np.float64)
        attention = (
            EVEN + (1 - EVEN) * sensitivity / sensitivity.mean()
            if 0 < sensitivity.mean() < np.inf
            else np.ones_like(sensitivity)
        )
    else:
        places, attention = np.arange(count)[:, None], np.ones((len(results), count))
    size = places.shape[1]
    wanted = min(DENSE if linear.groups == 1 else GROUPED, MOST_VALUES // (width * linear.groups))
    drawn, weights = _draw(attention.ravel(), max(wanted // size, 1))
    starts = np.searchsorted(drawn, np.arange(len(results) + 1) * len(places))

    patches = np.empty((linear.groups, width, len(drawn) * size), np.float32)
    targets = np.empty((linear.groups, outputs // linear.groups, len(drawn) * size), np.float32)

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
