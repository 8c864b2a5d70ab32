"""Predicts the harm of rounding: the square of a range's width, times the harm of noise in each channel."""

from dataclasses import dataclass

import numpy as np

from pipeline.quantize.layers import Layer
from pipeline.quantize.linear import Linear
from pipeline.quantize.network import Network
from pipeline.quantize.observe import Extremes
from pipeline.quantize.survey import Survey

UNCANCELLED = 0.4  # of the harm that the weights' rounding would do as noise, what is left after fitting
SATURATED = 6  # below minus this, a gated activation gives next to nothing, so its input can be clipped there


@dataclass(frozen=True)
class Term:
    """Channels that share a range."""

    low: np.ndarray
    high: np.ndarray
    harm: np.ndarray

    @property
    def noise(self) -> float:
        return float((self.high.max() - self.low.min()) ** 2 * self.harm.sum())


def activation_term(network: Network, name: str, extremes: Extremes, survey: Survey) -> Term:
    low, high = extremes[name]
    readers = {reader.op for reader in network.readers[name]}
    if readers and (readers <= {"Swish", "HardSwish", "Mish"} or readers == {"HardSigmoid", "Mul"}):
        low = np.maximum(low, -SATURATED)
    return Term(low, high, survey.harm.get(name, np.zeros_like(low)))


def weight_harm(linear: Linear, kernels: np.ndarray, survey: Survey) -> tuple[np.ndarray, np.ndarray]:
    """The harm of noise in a weight is the product of these: group x output, and group x input."""
    layer = linear.layer
    powers = survey.power[layer.inputs[0]] * kernels.shape[3] * UNCANCELLED
    return survey.harm[layer.name].reshape(linear.groups, -1), powers.reshape(linear.groups, -1)


def weight_term(network: Network, layer: Layer, survey: Survey) -> Term:
    """By output channel."""
    linear = Linear.of(network, layer)
    if linear is None or layer.name not in survey.harm or not linear.on_axis_1(network):
        return Term(*np.zeros((3, network.shapes.get(layer.name, (1, 1))[1])))
    kernels = linear.kernels(network.constants[layer.node.input[1]])
    outputs, inputs = weight_harm(linear, kernels, survey)
    return Term(
        kernels.min(axis=(2, 3), initial=0).ravel(),
        kernels.max(axis=(2, 3), initial=0).ravel(),
        (outputs * inputs.sum(axis=1, keepdims=True)).ravel(),
    )


def total_noise(network: Network, extremes: Extremes, survey: Survey) -> float:
    layers = [layer for layer in network.layers if layer.name in extremes and not network.passes_on(layer)]
    terms = [activation_term(network, layer.name, extremes, survey) for layer in layers]
    terms += [weight_term(network, layer, survey) for layer in layers if network.weight(layer) is not None]
    return sum(term.noise for term in terms)
