"""A backward pass in NumPy: how much each value of each tensor moves the outputs.

Gradients only weigh errors here, so a layer without a rule of its own spreads its gradient evenly.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import onnx
from scipy import sparse

from pipeline.graph.nodes import output_names
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.release import is_heavy
from pipeline.graph.runtime import Session, Tensors, Values, model_of
from pipeline.graph.windows import Sweep, sweeps
from pipeline.quantize.network import SMOOTH, Layer, Network

# From the forward pass's values and the gradients of a layer's outputs, those of its inputs.
Pullback = Callable[..., list[np.ndarray]]


class Backward:
    def __init__(self, network: Network) -> None:
        self.network = network
        self._pullbacks = [
            (layer, _pullback(network, layer)) for layer in reversed(network.layers) if layer.inputs
        ]

    def __call__(
        self,
        values: Values,
        probes: Tensors,
        amended: Callable[[str, np.ndarray], np.ndarray] = lambda _, gradient: gradient,
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Each tensor's gradient, last to first, given all of a forward pass and the outputs' gradients.

        `amended` may add to the gradient of a tensor that counts by itself too.
        """
        pending = dict(probes)
        del probes  # each is freed once it is used
        for layer, pullback in self._pullbacks:
            if not any(name in pending for name in layer.outputs):
                continue
            given = [
                amended(name, pending.pop(name) if name in pending else np.zeros_like(values[name]))
                for name in layer.outputs
            ]
            yield from zip(layer.outputs, given, strict=True)
            for name, gradient in zip(layer.inputs, pullback(values, *given), strict=True):
                pending[name] = pending[name] + gradient if name in pending else gradient
        yield from pending.items()


def _pullback(network: Network, layer: Layer) -> Pullback:
    if layer.op in SMOOTH:
        return _elementwise(network, layer)
    if layer.op in ops_with(Trait.RESHAPES):
        return lambda values, gradient, *_: [gradient.reshape(values[layer.inputs[0]].shape)]
    if layer.op == "Conv" and layer in network.weighted:
        return _conv(network, layer)
    if layer.op == "MaxPool" and len(layer.outputs) == 1:
        return _max_pool(network, layer)
    if layer.op in _RULES and (layer in network.weighted or layer.op != "ConvTranspose"):
        return partial(_RULES[layer.op], network, layer)
    if layer.op in ops_with(Trait.MOVES) and len(network.part([layer]).graph.input) == 1:
        return _moved(network, layer)
    return lambda values, gradient, *_: [_spread(gradient, values[name].shape) for name in layer.inputs]


def _summed_to(gradient: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Undoes a broadcast."""
    if gradient.shape == shape:
        return gradient
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    return gradient.sum(tuple(axis for axis, length in enumerate(padded) if length == 1)).reshape(shape)


def _elementwise(network: Network, layer: Layer) -> Pullback:
    """The common layers' slopes are written out, and the others' measured by running the layer."""

    def written(values: Values, name: str) -> np.ndarray | float:
        x, y = values[name], values[layer.name]
        match layer.op:
            case "Add" | "Sum":
                return float(layer.operands.count(name))
            case "Relu":
                return y > 0
            case "Clip":
                return x == y
            case "LeakyRelu":
                return np.float32(1) - (x < 0) * np.float32(1 - layer.attribute("alpha", 0.01))
            case "Sigmoid":
                return y * (1 - y)
            case "Swish":
                slope = 1 - y
                slope *= values[output_names(layer.nodes[0])[0]]
                slope += y
                return slope
        others = [other for other in layer.operands if other != name]
        return 2 * x if not others else network.constants.get(others[0], values.get(others[0], 0))

    def measured(values: Values, name: str) -> np.ndarray:
        nudge = 1e-3 * np.abs(values[name]) + np.float32(1e-4)
        given = {source: values[source] for source in session.inputs}
        moved = session(given | {name: np.asarray(values[name] + nudge)})[layer.name]
        return np.nan_to_num((moved - values[layer.name]) / nudge, posinf=0, neginf=0)

    slope_of: Callable[[Values, str], np.ndarray | float] = written
    if layer.op not in ("Add", "Sum", "Relu", "Clip", "LeakyRelu", "Sigmoid", "Swish", "Mul"):
        session, slope_of = Session(network.part([layer]), layer.outputs, threads=1), measured
    return lambda values, gradient, *_: [
        _summed_to(gradient * slope_of(values, name), values[name].shape) for name in layer.inputs
    ]


def _moved(network: Network, layer: Layer) -> Pullback:
    """Runs the layer once on the values' own numbers, to see where each one goes."""
    (source,) = layer.inputs
    shape, count = network.shapes[source], math.prod(network.shapes[source])
    session = Session(network.part([layer]), layer.outputs, threads=1)
    # float32 can't count a large tensor's values, so each number goes through in two halves.
    high, low, blank = (
        np.concatenate(
            [out.ravel() for out in session({source: half.astype(np.float32).reshape(shape)}).values()]
        )
        for half in (*np.divmod(np.arange(count), 4096), np.full(count, np.nan))
    )
    places = np.flatnonzero(np.isnan(blank))  # the rest is padding
    origins = high[places].astype(np.int64) * 4096 + low[places].astype(np.int64)
    back = sparse.csc_array((np.ones(len(places), np.float32), (origins, places)), shape=(count, len(blank)))
    return lambda _, *gradients: [
        (back @ np.concatenate([part.ravel() for part in gradients])).reshape(shape)
    ]


def _spread(gradient: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """As if each output were the mean of the inputs at its place: true of global pools, near it for Resize."""
    if gradient.ndim != len(shape):
        lengths, kept = list(gradient.shape), []
        for length in shape:  # put back the axes that a reduction dropped
            kept.append(lengths.pop(0) if lengths and lengths[0] == length else 1)
        gradient = gradient.reshape(kept) if not lengths else gradient.sum().reshape([1] * len(shape))
    for axis, (have, want) in enumerate(zip(gradient.shape, shape, strict=True)):
        if have > want > 0:
            gradient = np.add.reduceat(gradient, -(-np.arange(want) * have // want), axis)
        elif 0 < have < want:
            gradient = gradient.take(np.arange(want) * have // want, axis) * np.float32(have / want)
    return gradient.astype(np.float32) if gradient.shape == shape else np.zeros(shape, np.float32)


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


def is_pointwise(axes: list[Sweep]) -> bool:
    return all(axis.kernel == axis.stride == 1 and axis.count == axis.length for axis in axes)


def _blank_map(axes: list[Sweep], leading: tuple[int, ...]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Views of a padded map of zeros: the map itself, and what each place in the kernel meets on it."""
    lengths = [max(axis.before + axis.length, axis.tap(axis.kernel - 1).stop) for axis in axes]
    padded = np.zeros((*leading, *lengths), np.float32)
    inside = [slice(axis.before, axis.before + axis.length) for axis in axes]
    taps = [map(Sweep.tap, axes, place) for place in np.ndindex(*(axis.kernel for axis in axes))]
    whole = slice(None)
    return padded[(whole, whole, *inside)], [padded[(whole, whole, *tap)] for tap in taps]


def _conv(network: Network, layer: Layer) -> Pullback:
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


def _conv_transpose(network: Network, layer: Layer, _: Values, gradient: np.ndarray) -> list[np.ndarray]:
    weight = network.constants[layer.operands[1]]
    groups, shape = layer.attribute("group", 1), network.shapes[layer.inputs[0]]
    matrices = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1).transpose(3, 0, 1, 2).copy()
    inside, taps = _blank_map(sweeps_of(network, layer), gradient.shape[:2])
    inside[...] = gradient
    rows = (tap.reshape(shape[0], groups, weight.shape[1], -1) for tap in taps)
    return [np.reshape(sum(matrix @ row for matrix, row in zip(matrices, rows, strict=True)), shape)]


def _product(network: Network, layer: Layer, values: Values, gradient: np.ndarray) -> list[np.ndarray]:
    """Gemm and MatMul."""
    names = layer.operands[:2]
    a, b = (network.constants[name] if name in network.constants else values[name] for name in names)
    if min(a.ndim, b.ndim) < 2:
        return [_spread(gradient, values[name].shape) for name in layer.inputs]
    turn_a, turn_b = (
        (lambda x: x.mT) if layer.attribute(key, 0) else (lambda x: x) for key in ("transA", "transB")
    )
    found = {}
    if names[0] in layer.inputs:
        found[names[0]] = turn_a(gradient @ turn_b(b).mT)
    if names[1] in layer.inputs:
        found[names[1]] = found.get(names[1], 0) + turn_b(turn_a(a).mT @ gradient)
    alpha = layer.attribute("alpha", 1.0)
    return [_summed_to(alpha * found.get(name, gradient), values[name].shape) for name in layer.inputs]


def _max_pool(network: Network, layer: Layer) -> Pullback:
    (source,) = layer.inputs
    model = network.part([layer])
    model.graph.node[0].output[1:] = [":where"]
    session = Session(model, [":where"], threads=1)

    def pullback(values: Values, gradient: np.ndarray) -> list[np.ndarray]:
        back = np.bincount(session(values)[":where"].ravel(), gradient.ravel(), values[source].size)
        return [back.astype(np.float32).reshape(values[source].shape)]

    return pullback


def _concat(network: Network, layer: Layer, _: Values, gradient: np.ndarray) -> list[np.ndarray]:
    names, axis = layer.operands, layer.attribute("axis")
    shapes = [
        network.constants[name].shape if name in network.constants else network.shapes[name] for name in names
    ]
    parts = np.split(gradient, np.cumsum([shape[axis] for shape in shapes[:-1]]), axis)
    found: Tensors = {}
    for name, part in zip(names, parts, strict=True):
        found[name] = found[name] + part if name in found else part
    return [found[name] for name in layer.inputs]


def _transpose(network: Network, layer: Layer, _: Values, gradient: np.ndarray) -> list[np.ndarray]:
    order = layer.attribute("perm")
    return [gradient.transpose(np.argsort(order) if order else None)]


def _softmax(network: Network, layer: Layer, values: Values, gradient: np.ndarray) -> list[np.ndarray]:
    if network.opset >= 13:  # a tail keeps its model's opset
        axes: tuple[int, ...] = (layer.attribute("axis", -1),)
    else:
        axes = tuple(range(layer.attribute("axis", 1) % gradient.ndim, gradient.ndim))
    y = values[layer.name]
    return [y * (gradient - (gradient * y).sum(axes, keepdims=True))]


_RULES: dict[str, Callable[..., list[np.ndarray]]] = {
    "ConvTranspose": _conv_transpose,
    "Gemm": _product,
    "MatMul": _product,
    "Concat": _concat,
    "Transpose": _transpose,
    "Softmax": _softmax,
}
