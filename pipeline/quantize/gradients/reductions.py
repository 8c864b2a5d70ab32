"""Gradient rules for the layers that combine values along axes: products, reductions and normalisations."""

from collections.abc import Callable

import numpy as np

from pipeline.graph.formulas import norm_ending_at
from pipeline.graph.runtime import Values
from pipeline.quantize.gradients.pullback import Pullback, summed_to
from pipeline.quantize.network import Layer, Network

_Slope = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below == 0, np.inf, below).astype(np.float32)


def _of_extreme(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Equal values share the gradient."""
    is_chosen = (x == y).astype(np.float32)
    return _ratio(is_chosen, summed_to(is_chosen, y.shape))


# dy/dx for each reduction, from its input x and its result y, which has kept its axes.
SLOPES: dict[str, _Slope] = {
    **dict.fromkeys(("ReduceMean", "GlobalAveragePool"), lambda x, y: np.full_like(y, y.size / x.size)),
    **dict.fromkeys(("ReduceMax", "ReduceMin", "GlobalMaxPool"), _of_extreme),
    "ReduceSum": lambda x, y: np.ones_like(y),
    "ReduceSumSquare": lambda x, y: 2 * x,
    "ReduceL1": lambda x, y: np.sign(x),
    "ReduceL2": _ratio,
    "ReduceLogSum": lambda x, y: np.exp(-y),
    "ReduceLogSumExp": lambda x, y: np.exp(x - y),
    "ReduceProd": lambda x, y: _ratio(y, x),
}


def reduction(network: Network, layer: Layer) -> Pullback:
    (source,), shape = layer.inputs, network.shapes[layer.inputs[0]]
    given = layer.attribute("axes") or network.constants.get((*layer.operands, "")[1], ())
    axes = {axis % len(shape) for axis in given} or range(2 * layer.op.startswith("Global"), len(shape))
    is_idle = network.shapes[layer.name] == shape  # as with `noop_with_empty_axes`
    kept = shape if is_idle else tuple(1 if axis in axes else length for axis, length in enumerate(shape))

    def pullback(values: Values, gradient: np.ndarray) -> list[np.ndarray]:
        slope = SLOPES[layer.op](values[source], values[layer.name].reshape(kept))
        return [np.ascontiguousarray(np.broadcast_to(gradient.reshape(kept) * slope, shape), np.float32)]

    return pullback


def product(network: Network, layer: Layer) -> Pullback:
    """Gemm and MatMul. A vector counts as a matrix of one row on the left, and of one column on the right."""
    names, alpha = layer.operands[:2], layer.attribute("alpha", 1.0)
    turn_a, turn_b = (
        (lambda x: x.mT) if layer.attribute(key, 0) else (lambda x: x) for key in ("transA", "transB")
    )

    def pullback(values: Values, gradient: np.ndarray) -> list[np.ndarray]:
        a, b = (network.constants[name] if name in network.constants else values[name] for name in names)
        if b.ndim == 1:
            b, gradient = b[:, None], gradient[..., None]
        if a.ndim == 1:
            a, gradient = a[None], gradient[..., None, :]
        terms = []
        if names[0] in layer.inputs:
            terms.append((names[0], alpha * summed_to(turn_a(gradient @ turn_b(b).mT), a.shape)))
        if names[1] in layer.inputs:
            terms.append((names[1], alpha * summed_to(turn_b(turn_a(a).mT @ gradient), b.shape)))
        for name in set(layer.operands[2:]).intersection(layer.inputs):
            terms.append((name, layer.attribute("beta", 1.0) * summed_to(gradient, values[name].shape)))
        return [
            np.asarray(sum(term.reshape(values[name].shape) for owner, term in terms if owner == name))
            for name in layer.inputs
        ]

    return pullback


def softmax(network: Network, layer: Layer) -> Pullback:
    """Softmax gives y (g - sum(g y)), and LogSoftmax g - exp(y) sum(g)."""

    def pullback(values: Values, gradient: np.ndarray) -> list[np.ndarray]:
        if network.opset >= 13:  # A tail keeps its model's opset.
            axes: tuple[int, ...] = (layer.attribute("axis", -1),)
        else:
            axes = tuple(range(layer.attribute("axis", 1) % gradient.ndim, gradient.ndim))
        y = values[layer.name]
        if layer.op == "LogSoftmax":
            return [gradient - np.exp(y) * gradient.sum(axes, keepdims=True)]
        return [y * (gradient - (gradient * y).sum(axes, keepdims=True))]

    return pullback


def instance_norm(network: Network, layer: Layer) -> Pullback:
    axes = tuple(range(2, len(network.shapes[layer.name])))
    gain = network.constants[layer.operands[1]].reshape(-1, *[1] * len(axes))
    return _norm(layer, axes, gain, layer.attribute("epsilon", 1e-5))


def layer_norm(network: Network, layer: Layer) -> Pullback:
    """It is written out in a lowered model, and may be one node in a tail."""
    gain, rank = network.constants[layer.operands[1]], len(network.shapes[layer.name])
    if norm := norm_ending_at(layer.nodes[-1]):
        return _norm(layer, norm.axes, gain, norm.epsilon)
    axes = tuple(range(layer.attribute("axis", -1) % rank, rank))
    return _norm(layer, axes, gain, layer.attribute("epsilon", 1e-5))


def _norm(layer: Layer, axes: tuple[int, ...], gain: np.ndarray, epsilon: float) -> Pullback:
    """With z = (x - mean) / sigma and h = gain * g, the gradient is (h - mean(h) - z mean(h z)) / sigma."""

    def pullback(values: Values, gradient: np.ndarray, *_: np.ndarray) -> list[np.ndarray]:
        x, h = values[layer.inputs[0]], gain * gradient
        sigma = np.sqrt(x.var(axes, keepdims=True) + np.float32(epsilon))
        z = (x - x.mean(axes, keepdims=True)) / sigma
        return [(h - h.mean(axes, keepdims=True) - z * (h * z).mean(axes, keepdims=True)) / sigma]

    return pullback


def local_response_norm(network: Network, layer: Layer) -> Pullback:
    """With y = x d^-beta and d = bias + a sum(x^2), the gradient is g d^-beta - 2 a beta x sum(g y / d)."""
    size, beta, bias = layer.attribute("size"), layer.attribute("beta", 0.75), layer.attribute("bias", 1.0)
    a, channels = layer.attribute("alpha", 1e-4) / size, np.arange(network.shapes[layer.name][1])
    offsets = channels - channels[:, None]
    window = ((offsets >= -((size - 1) // 2)) & (offsets <= size // 2)).astype(np.float32)

    def pullback(values: Values, gradient: np.ndarray) -> list[np.ndarray]:
        x, y = values[layer.inputs[0]], values[layer.name]
        d = bias + a * np.einsum("oi,ni...->no...", window, x * x, optimize=True)
        spread = np.einsum("oi,no...->ni...", window, gradient * y / d, optimize=True)
        return [gradient * d**-beta - 2 * a * beta * x * spread]

    return pullback
