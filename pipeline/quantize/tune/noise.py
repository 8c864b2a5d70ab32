"""Predicts the cost of rounding: the square of a range's width, times the sensitivity of its channels."""

from dataclasses import dataclass

import numpy as np

from pipeline.quantize.network import GATED, Layer, Network
from pipeline.quantize.observe import MinMax
from pipeline.quantize.sensitivity import ChannelStats
from pipeline.quantize.tune.linear import Linear
from pipeline.targets.chips import Quantization

UNCANCELLED = 0.4  # of what the weights' rounding would cost as noise, what is left after fitting
SATURATED = 6  # below minus this, a gated activation gives next to nothing, so its input can be clipped there


@dataclass(frozen=True)
class Term:
    """Channels that share a range."""

    low: np.ndarray
    high: np.ndarray
    sensitivity: np.ndarray

    @property
    def noise(self) -> float:
        return float((self.high.max() - self.low.min()) ** 2 * self.sensitivity.sum())


def in_term_units(quantization: Quantization) -> float:
    """An error that costs 1 counts as so much beside Terms."""
    return 12 * 4.0 ** np.iinfo(quantization).bits


def activation_term(network: Network, name: str, min_max: MinMax, stats: ChannelStats) -> Term:
    low, high = min_max[name]
    readers = {reader.op for reader in network.readers[name]}
    if readers and (readers <= GATED or readers == {"HardSigmoid", "Mul"}):
        low = np.maximum(low, -SATURATED)
    return Term(low, high, stats.sensitivity.get(name, np.zeros_like(low)))


def weight_sensitivity(
    linear: Linear, kernels: np.ndarray, stats: ChannelStats
) -> tuple[np.ndarray, np.ndarray]:
    """A weight's sensitivity is the product of these: group x output, and group x input."""
    layer = linear.layer
    powers = stats.power[layer.inputs[0]] * kernels.shape[3] * UNCANCELLED
    return stats.sensitivity[layer.name].reshape(linear.group, -1), powers.reshape(linear.group, -1)


def weight_term(network: Network, layer: Layer, stats: ChannelStats) -> Term:
    """By output channel."""
    linear = Linear.at(network, layer)
    if linear is None or layer.name not in stats.sensitivity or not linear.on_axis_1(network):
        return Term(*np.zeros((3, network.shapes.get(layer.name, (1, 1))[1])))
    kernels = linear.kernels(network.constants[layer.operands[1]])
    outputs, inputs = weight_sensitivity(linear, kernels, stats)
    return Term(
        kernels.min(axis=(2, 3), initial=0).ravel(),
        kernels.max(axis=(2, 3), initial=0).ravel(),
        (outputs * inputs.sum(axis=1, keepdims=True)).ravel(),
    )


def total_noise(network: Network, min_max: MinMax, stats: ChannelStats) -> float:
    layers = [layer for layer in network.layers if layer.name in min_max and not network.passes_on(layer)]
    terms = [activation_term(network, layer.name, min_max, stats) for layer in layers]
    terms += [weight_term(network, layer, stats) for layer in layers if layer in network.weighted]
    return sum(term.noise for term in terms)
