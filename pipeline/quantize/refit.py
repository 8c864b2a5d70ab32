"""Walks the float and the quantized model side by side, and fits each layer's weights on the way.

A layer is fitted from the inputs that it will really get to the results that it should give, so it makes up
for part of the error that it inherits.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import onnx

from pipeline.encoding import Encoding
from pipeline.progress import track
from pipeline.quantize.focus import Focus
from pipeline.quantize.layers import Layer
from pipeline.quantize.linear import Linear
from pipeline.quantize.network import Network
from pipeline.quantize.observe import Ranges
from pipeline.quantize.parallel import WORKERS, each
from pipeline.quantize.rounding import fit
from pipeline.quantize.simulate import layer_simulation, rounded_bias
from pipeline.runtime import Session, Tensors
from pipeline.target import Quantization

EXAMPLES = 32_000  # places that a dense layer is fitted on, over all pictures
DEPTHWISE_EXAMPLES = 8_000
FLOORH = 0.05
POWER = 1
EVEN = 0.5  # the share of a layer's attention that is spread evenly, and not by the harm of each place

Examples = tuple[np.ndarray, np.ndarray, np.ndarray]  # patches, the results wanted, and how much each counts


def last_readers(network: Network) -> dict[Layer, list[str]]:
    """The tensors that are no longer needed after each layer."""
    last = {name: layer for layer in network.layers for name in (*network.sources(layer), *layer.outputs)}
    done: dict[Layer, list[str]] = {layer: [] for layer in network.layers}
    for name, layer in last.items():
        if name not in network.constants:
            done[layer].append(name)
    return done


def bytes_per_picture(network: Network) -> int:
    """The most that `refit` holds for one picture."""
    sizes = {name: 2 * 4 * math.prod(shape) for name, shape in network.shapes.items()}
    held = peak = sizes[network.input]
    for layer, names in last_readers(network).items():
        held += sum(sizes[name] for name in layer.outputs)
        peak = max(peak, held)
        held -= sum(sizes[name] for name in names)
    return peak


def refit(
    network: Network,
    ranges: Ranges,
    quantization: Quantization,
    pictures: Sequence[np.ndarray],
    chosen: Sequence[int],
    focus: Focus,
) -> None:
    """Puts the new weights and biases into `network.constants`, and their ranges into `ranges.weights`."""
    first = Encoding.for_range(*ranges.tensors[network.input], quantization)
    floats, rounded = ({network.input: _blank(network, network.input, len(chosen))} for _ in range(2))
    for row, at in enumerate(chosen):
        floats[network.input][row] = pictures[at]
        rounded[network.input][row] = first.rounded(floats[network.input][row])
    places, done = [focus.places.get(at) for at in chosen], last_readers(network)
    for layer in track(network.layers, "Fitting weights"):
        _advance(network, layer, network.part([layer]), floats)
        linear = Linear.of(network, layer)
        if (
            linear
            and layer.name in focus.channels
            and layer.inputs[0] in ranges.tensors
            and not network.copies(layer)
        ):
            attention = _attention(linear, floats[layer.name], places)
            examples = _gather(linear, rounded[layer.inputs[0]], floats[layer.name], attention)
            _fit_layer(network, linear, ranges, quantization, examples, focus.channels[layer.name])
        _advance(network, layer, layer_simulation(network, layer, ranges, quantization), rounded)
        for name in done[layer]:
            del floats[name], rounded[name]


def _blank(network: Network, name: str, count: int) -> np.ndarray:
    """Room for a tensor's values on all pictures."""
    return np.empty((count, *network.shapes[name]), onnx.helper.tensor_dtype_to_np_dtype(network.types[name]))


def _shared_out(work: Callable[[int], None], count: int) -> None:
    list(each(lambda start: [work(row) for row in range(start, count, WORKERS)], range(WORKERS)))


def _advance(network: Network, layer: Layer, model: onnx.ModelProto, values: Tensors) -> None:
    session = Session(model, layer.outputs, optimise=True)
    count = len(values[session.inputs[0]])
    values |= {name: _blank(network, name, count) for name in layer.outputs}

    def run(row: int) -> None:
        for name, result in session({name: values[name][row, ...] for name in session.inputs}).items():
            values[name][row] = result

    _shared_out(run, count)


def _attention(linear: Linear, results: np.ndarray, places: list[Tensors | None]) -> np.ndarray:
    """Picture x place: how much an error there matters."""
    attention = np.ones((len(results), linear.by_place(results[0]).shape[1]))
    if linear.window:
        traced = [row for row, found in enumerate(places) if found]
        harm = np.array([found[linear.layer.name] for found in places if found], np.float64) ** POWER
        if 0 < harm.mean() < np.inf:
            attention[traced] = EVEN + (1 - EVEN) * harm / harm.mean()
    return attention


def _examples(attention: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Places in the flattened `attention`, drawn in proportion to it, and how much each then counts."""
    if count >= attention.size:
        return np.arange(attention.size), attention.ravel() / attention.mean()
    marks = (np.arange(count) + np.random.default_rng(0).random(count)) * attention.sum() / count
    places, repeats = np.unique(np.searchsorted(np.cumsum(attention)[:-1], marks), return_counts=True)
    return places, repeats / repeats.mean()


def _gather(linear: Linear, sources: np.ndarray, results: np.ndarray, attention: np.ndarray) -> Examples:
    places, counts = _examples(attention, EXAMPLES if linear.groups == 1 else DEPTHWISE_EXAMPLES)
    starts = np.searchsorted(places, np.arange(len(results) + 1) * attention.shape[1])
    outputs = len(linear.by_place(results[0])) // linear.groups
    patches = np.empty(
        (linear.groups, math.prod(linear.shape) // linear.groups // outputs, len(places)), np.float32
    )
    wanted = np.empty((linear.groups, outputs, len(places)), np.float32)

    def gather(row: int) -> None:
        part = slice(starts[row], starts[row + 1])
        if len(own := places[part] - row * attention.shape[1]):
            patches[..., part] = linear.patches(sources[row], own)
            wanted[..., part] = linear.by_place(results[row]).take(own, axis=1).reshape(*wanted.shape[:2], -1)

    _shared_out(gather, len(results))
    return patches, wanted, counts


def _fit_layer(
    network: Network,
    linear: Linear,
    ranges: Ranges,
    quantization: Quantization,
    examples: Examples,
    harm: np.ndarray,
) -> None:
    layer, (patches, results, counts) = linear.layer, examples
    matrix = linear.kernels(network.constants[layer.node.input[1]]).reshape(*results.shape[:2], -1)
    harm = harm.reshape(matrix.shape[:2]) if linear.on_axis_1(network) else np.zeros(matrix.shape[:2])
    harm = harm + (FLOORH * harm.mean() or 1)
    has_bias = network.bias(layer) is not None
    share = (counts / counts.sum()).astype(np.float32)
    means = [values @ share[:, None] * has_bias for values in (patches, results)]
    for values, mean in zip((patches, results), means, strict=True):
        values -= mean
        values *= np.sqrt(counts, dtype=np.float32)
    results -= matrix @ patches

    step = Encoding.for_range(*ranges.tensors[layer.inputs[0]], quantization).scale
    matrix, extent = fit(matrix, patches, results, len(counts) // 4, harm, step, quantization)
    network.constants[layer.node.input[1]] = linear.weight(matrix)
    ranges.weights[layer.name] = extent
    if has_bias:
        step *= Encoding.for_range(*extent, quantization).scale
        network.constants[layer.node.input[2]] = rounded_bias(
            (means[1] - matrix @ means[0]).ravel(), step, quantization
        )
