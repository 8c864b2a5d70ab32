"""Gradient rules for the layers that move a window over a map: convolutions, pools and Resize."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx
from scipy import sparse

from pipeline.graph.release import is_heavy
from pipeline.graph.runtime import Session, Values, model_of
from pipeline.graph.windows import Sweep, interpolation, sweeps
from pipeline.quantize.gradients.pullback import Pullback
from pipeline.quantize.network import Layer, Network


def sweeps_of(network: Network, layer: Layer) -> list[Sweep]:
    """A Conv's window moves over its input. A ConvTranspose's moves over its result, once for each input value."""
    source, result = network.shapes[layer.inputs[0]][2:], network.shapes[layer.name][2:]
    kernel = network.constants[layer.operands[1]].shape[2:]
    if layer.op == "Conv":
        return sweeps(layer.nodes[0], source, kernel)
    return [
        replace(axis, after=(count - 1) * axis.stride + axis.span - axis.before - axis.length)
        for axis, count in zip(sweeps(layer.nodes[0], result, kernel), source, strict=True)
    ]


def is_pointwise(axes: Sequence[Sweep]) -> bool:
    return all(axis.kernel == axis.stride == 1 and axis.count == axis.length for axis in axes)


def _blank_map(axes: list[Sweep], leading: tuple[int, ...]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Views of a padded map of zeros: the map itself, and what each place in the kernel meets on it."""
    lengths = [max(axis.before + axis.length, axis.tap(axis.kernel - 1).stop) for axis in axes]
    padded = np.zeros((*leading, *lengths), np.float32)
    inside = [slice(axis.before, axis.before + axis.length) for axis in axes]
    taps = [map(Sweep.tap, axes, place) for place in np.ndindex(*(axis.kernel for axis in axes))]
    whole = slice(None)
    return padded[(whole, whole, *inside)], [padded[(whole, whole, *tap)] for tap in taps]


def conv(network: Network, layer: Layer) -> Pullback:
    weight, axes = network.constants[layer.operands[1]], sweeps_of(network, layer)
    groups, shape = layer.attribute("group", 1), network.shapes[layer.inputs[0]]
    # kernel place x group x input x output
    matrices = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1).transpose(3, 0, 2, 1).copy()
    product = np.multiply if len(weight) == groups else np.matmul
    grouped = (shape[0], groups, len(weight) // groups, -1)
    if is_pointwise(axes):
        return lambda _, gradient: [product(matrices[0], gradient.reshape(grouped)).reshape(shape)]
    pads = [axis.span - 1 - axis.before for axis in axes] + [axis.span - 1 - axis.after for axis in axes]
    if all(axis.stride == 1 for axis in axes) and min(pads) >= 0 and not is_heavy(network.model):
        # This is a Conv with the mirrored kernel, which onnxruntime runs far faster, on copies of the weights.
        kernel = np.flip(np.moveaxis(matrices, 0, -1), -1).reshape(shape[1], -1, *weight.shape[2:])
        node = onnx.helper.make_node(
            "Conv",
            [layer.name, ":kernel"],
            [":back"],
            pads=pads,
            dilations=[axis.dilation for axis in axes],
            group=groups,
        )
        model = model_of([node], network.opset, {":kernel": kernel}, network.ports([layer.name]))
        session = Session(model, [":back"], optimise=True, threads=1)
        return lambda _, gradient: [session({layer.name: gradient})[":back"]]

    def scatter(_: Values, gradient: np.ndarray) -> list[np.ndarray]:
        (back, taps), rows = _blank_map(axes, shape[:2]), gradient.reshape(grouped)
        for matrix, tap in zip(matrices, taps, strict=True):
            tap += product(matrix, rows).reshape(tap.shape)
        return [back]

    return scatter


def conv_transpose(network: Network, layer: Layer) -> Pullback:
    groups, shape = layer.attribute("group", 1), network.shapes[layer.inputs[0]]

    def pullback(_: Values, gradient: np.ndarray) -> list[np.ndarray]:
        weight = network.constants[layer.operands[1]]
        matrices = (
            weight.reshape(groups, len(weight) // groups, weight.shape[1], -1).transpose(3, 0, 1, 2).copy()
        )
        inside, taps = _blank_map(sweeps_of(network, layer), gradient.shape[:2])
        inside[...] = gradient
        rows = (tap.reshape(shape[0], groups, weight.shape[1], -1) for tap in taps)
        return [np.reshape(sum(matrix @ row for matrix, row in zip(matrices, rows, strict=True)), shape)]

    return pullback


def max_pool(network: Network, layer: Layer) -> Pullback:
    (source,) = layer.inputs
    model = network.part([layer])
    model.graph.node[0].output[1:] = [":where"]
    session = Session(model, [":where"], threads=1)

    def pullback(values: Values, gradient: np.ndarray, *_: np.ndarray) -> list[np.ndarray]:
        back = np.bincount(
            session({source: values[source]})[":where"].ravel(), gradient.ravel(), values[source].size
        )
        return [back.astype(np.float32).reshape(values[source].shape)]

    return pullback


def average_pool(network: Network, layer: Layer) -> Pullback:
    """Each value under a window gets the gradient over that window's divisor, which a map of ones shows."""
    (source,), shape = layer.inputs, network.shapes[layer.inputs[0]]
    axes = sweeps(layer.nodes[0], shape[2:], layer.attribute("kernel_shape"))
    means = Session(network.part([layer]), layer.outputs, threads=1)({source: np.ones(shape, np.float32)})
    ones, windows = _blank_map(axes, (1, 1))
    ones[...] = 1
    weights = means[layer.name][:1, :1] / np.maximum(np.sum(windows, axis=0), 1)

    def pullback(_: Values, gradient: np.ndarray) -> list[np.ndarray]:
        (back, taps), share = _blank_map(axes, shape[:2]), gradient * weights
        for tap in taps:
            tap += share
        return [back]

    return pullback


def resize(network: Network, layer: Layer) -> Pullback:
    """A nearest or linear Resize is a matrix for each axis, so its gradient is their transposes."""
    mode = layer.attribute("mode", "nearest")
    coordinates = layer.attribute("coordinate_transformation_mode", "half_pixel")
    sides = zip(network.shapes[layer.inputs[0]], network.shapes[layer.name], strict=True)
    backs = {
        axis: sparse.csr_array(
            interpolation(old, new, coordinates).T
            if mode == "linear"
            else np.equal.outer(np.arange(old), np.arange(new) * old // new).astype(np.float32)
        )
        for axis, (old, new) in enumerate(sides)
        if old != new
    }

    def pullback(_: Values, gradient: np.ndarray) -> list[np.ndarray]:
        for axis, back in backs.items():
            lines = gradient.swapaxes(0, axis)
            gradient = (back @ lines.reshape(len(lines), -1)).reshape(-1, *lines.shape[1:]).swapaxes(0, axis)
        return [np.ascontiguousarray(gradient)]

    return pullback
