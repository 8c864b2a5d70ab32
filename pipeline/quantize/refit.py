"""Walks the float and the quantized model side by side, and fits each layer's weights on the way.

A layer is fitted from the inputs that it will really get to the results that it should give, so it makes up
for part of the error that it inherits.
"""

import math
from collections.abc import Sequence

import numpy as np
import onnx

from pipeline.graph.runtime import Session, Tensors
from pipeline.progress import track
from pipeline.quantize.examples import Examples, examples
from pipeline.quantize.focus import Focus
from pipeline.quantize.layers import Layer
from pipeline.quantize.linear import Linear
from pipeline.quantize.network import Network
from pipeline.quantize.observe import Ranges
from pipeline.quantize.parallel import shared_out
from pipeline.quantize.rounding import fit
from pipeline.quantize.simulate import layer_simulation, rounded_bias
from pipeline.targets.boards import Quantization
from pipeline.targets.encoding import Encoding

FLOOR = 0.05  # every channel counts for this share of the mean too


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
    done = last_readers(network)
    for layer in track(network.layers, "Fitting weights"):
        _advance(network, layer, network.part([layer]), floats)
        linear = Linear.of(network, layer)
        if (
            linear
            and layer.name in focus.channels
            and layer.inputs[0] in ranges.tensors
            and not network.copies(layer)
        ):
            has_bias = network.bias(layer) is not None
            drawn = examples(linear, rounded[layer.inputs[0]], floats[layer.name], focus, centred=has_bias)
            _fit_layer(network, linear, ranges, quantization, drawn, focus.channels[layer.name])
        _advance(network, layer, layer_simulation(network, layer, ranges, quantization), rounded)
        for name in done[layer]:
            del floats[name], rounded[name]


def _blank(network: Network, name: str, count: int) -> np.ndarray:
    """Room for a tensor's values on all pictures."""
    return np.empty((count, *network.shapes[name]), onnx.helper.tensor_dtype_to_np_dtype(network.types[name]))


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
    quantization: Quantization,
    drawn: Examples,
    harm: np.ndarray,
) -> None:
    layer = linear.layer
    matrix = linear.kernels(network.constants[layer.node.input[1]]).reshape(*drawn.results.shape[:2], -1)
    harm = harm.reshape(matrix.shape[:2]) if linear.on_axis_1(network) else np.zeros(matrix.shape[:2])
    harm = harm + (FLOOR * harm.mean() or 1)
    misses = drawn.results - matrix @ drawn.patches
    step = Encoding.for_range(*ranges.tensors[layer.inputs[0]], quantization).scale
    matrix, extent = fit(matrix, drawn.patches, misses, harm, step, quantization)
    network.constants[layer.node.input[1]] = linear.weight(matrix)
    ranges.weights[layer.name] = extent
    if network.bias(layer) is not None:
        step *= Encoding.for_range(*extent, quantization).scale
        bias = (drawn.means[1] - matrix @ drawn.means[0]).ravel()
        network.constants[layer.node.input[2]] = rounded_bias(bias, step, quantization)
