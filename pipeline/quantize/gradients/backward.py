"""The backward pass, and its table of rules."""

from collections.abc import Callable, Iterator

import numpy as np

from pipeline.errors import and_more, quoted
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.runtime import Tensors, Values
from pipeline.graph.windows import COORDINATES
from pipeline.quantize.gradients import elementwise, movement, reductions, windows
from pipeline.quantize.gradients.pullback import Pullback
from pipeline.quantize.network import Layer, Network

RULES: dict[str, Callable[[Network, Layer], Pullback]] = {
    **dict.fromkeys(ops_with(Trait.ELEMENTWISE), elementwise.smooth),
    **dict.fromkeys("Cast CastLike Ceil Floor Mod Round Sign".split(), elementwise.straight_through),
    **dict.fromkeys(ops_with(Trait.MOVES | Trait.GATHERS), movement.moved),
    **dict.fromkeys("ReverseSequence Scatter ScatterElements ScatterND Trilu".split(), movement.moved),
    **dict.fromkeys(ops_with(Trait.RESHAPES), movement.reshape),
    "Concat": movement.concat,
    "Transpose": movement.transpose,
    "Conv": windows.conv,
    "ConvTranspose": windows.conv_transpose,
    "MaxPool": windows.max_pool,
    "AveragePool": windows.average_pool,
    "Resize": windows.resize,
    **dict.fromkeys(reductions.SLOPES, reductions.reduction),
    **dict.fromkeys(("Gemm", "MatMul"), reductions.product),
    **dict.fromkeys(("Softmax", "LogSoftmax"), reductions.softmax),
    "InstanceNormalization": reductions.instance_norm,
    "LayerNormalization": reductions.layer_norm,
    "LRN": reductions.local_response_norm,
}


class Backward:
    def __init__(self, network: Network) -> None:
        self.network = network
        self._pullbacks = [
            (layer, RULES[layer.op](network, layer) if _has_rule(network, layer) else _as_a_mean(layer))
            for layer in reversed(_passed(network))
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


def _passed(network: Network) -> list[Layer]:
    """Returns the layers that a gradient can pass, which are those from floats to floats."""
    return [layer for layer in network.layers if layer.inputs and network.floats.intersection(layer.outputs)]


def _has_rule(network: Network, layer: Layer) -> bool:
    if not network.shapes.keys() >= {*layer.inputs, *layer.outputs}:
        return False
    if layer.op in ("Conv", "ConvTranspose", "InstanceNormalization", "LayerNormalization"):
        return layer.inputs == layer.operands[:1]  # The weights must be constants.
    if layer.op == "Resize":
        coordinates = layer.attribute("coordinate_transformation_mode", "half_pixel")
        return layer.attribute("mode") != "cubic" and coordinates in COORDINATES
    return layer.op in RULES and layer.attribute("reduction", "none") == "none"


def guessed_gradients(*networks: Network) -> list[str]:
    """Returns a warning if some layers have no rule, so that the backward pass takes them for means."""
    layers = [
        f"{layer.op} {quoted(layer.name)}"
        for network in networks
        for layer in _passed(network)
        if not _has_rule(network, layer)
    ]
    if not layers:
        return []
    return [
        f"prep has no gradient rule for {and_more(layers)}, so the blame may name the wrong layers, and tuning may "
        "gain less than it could. The agreement is measured, and still holds"
    ]


def _as_a_mean(layer: Layer) -> Pullback:
    return lambda values, gradient, *_: [_spread(gradient, values[name].shape) for name in layer.inputs]


def _spread(gradient: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Spreads a gradient as if each output were the mean of the inputs at its place."""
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
