"""Approximates a SiLU by Relus, which the NPU computes for nothing as it writes a Conv's result.

    silu(x) = offset + the sum of slope * relu(x - knee), over one to three *ramps*

Each channel has its own knees and slopes. The Conv in front of the SiLU writes every ramp as a channel of its own.
For two ramps or more, a 1x1 Conv adds them up. A single ramp needs none, and leaves its offset to the refit.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import onnx
from scipy.special import expit

from pipeline.graph.conv import Conv
from pipeline.graph.edit import Draft
from pipeline.quantize.network import Layer, Network

COUNTS = (1, 2, 3)  # of ramps. With more, the wider Convs cost what the SiLU did.
KNEES = np.array([-4, -3, -2, -1.5, -1, -0.6, -0.3, 0, 0.3, 0.6, 1, 1.5, 2.2])
SLOPES = (0.05, 2)  # of a single ramp
# A channel that seldom passes its knees says little about the slope behind them, so this pulls that toward 1.
PULL = 1e-3


@dataclass(frozen=True)
class Ramps:
    """The first two are channel x ramp, and the others by channel."""

    knees: np.ndarray
    slopes: np.ndarray
    offset: np.ndarray
    error: np.ndarray  # the variance of the difference from the SiLU

    @property
    def count(self) -> int:
        return self.knees.shape[1]

    def scaled(self, factors: np.ndarray) -> "Ramps":
        """Returns the ramps for factor * silu(x / factor), with a factor for each channel."""
        return Ramps(
            self.knees * factors[:, None], self.slopes, self.offset * factors, self.error * factors**2
        )

    def gains(self, top: float) -> np.ndarray:
        """Returns the factor with which the Conv writes each ramp.

        Several ramps are kept under `top`, which is the greatest x, and the 1x1 Conv makes up for that.
        """
        return self.slopes if self.count == 1 else top / (top - np.minimum(self.knees, 0))


def fit_ramps(values: np.ndarray) -> dict[int, Ramps]:
    """Finds the best ramps of each count by least squares. `values` holds a row of samples for each channel."""
    curves = np.concatenate(
        [
            np.maximum(values[:, None] - KNEES[:, None].astype(values.dtype), 0),
            (values * expit(values))[:, None],
        ],
        axis=1,
    )
    means = curves.mean(axis=2, dtype=float)
    curves = curves - means[..., None]
    covariances, channels = curves @ curves.mT / values.shape[1], np.arange(len(values))
    found = {}
    for count in COUNTS:
        choices = np.array(list(combinations(range(len(KNEES)), count)))
        grams, pulls = covariances[:, choices[..., None], choices[:, None]], covariances[:, choices, -1]
        damped = grams + PULL + PULL / 10 * np.eye(count)
        slopes = np.linalg.solve(damped, pulls[..., None] + PULL)[..., 0]
        slopes = np.clip(slopes, *SLOPES) if count == 1 else slopes
        errors = covariances[:, -1, -1:] + np.vecdot(slopes, (grams @ slopes[..., None])[..., 0] - 2 * pulls)
        best = (errors + PULL * np.square(slopes.sum(axis=-1) - 1)).argmin(axis=1)
        chosen, slopes = choices[best], slopes[channels, best]
        offset = means[:, -1] - np.vecdot(slopes, means[channels[:, None], chosen])
        found[count] = Ramps(KNEES[chosen], slopes, offset, np.maximum(errors[channels, best], 0))
    return found


def can_take_ramps(network: Network, layer: Layer) -> bool:
    """Says whether the layer is a SiLU behind a Conv that can write the ramps, with a Relu that is free."""
    conv = network.producer.get(layer.inputs[0]) if layer.op == "Swish" else None
    if conv is None or conv.op != "Conv" or network.bias(conv) is None or not network.only_reader(conv.name):
        return False
    shape = network.shapes[conv.inputs[0]]
    return len(shape) == 4 and conv.attribute("group", 1) in (1, shape[1])


def with_ramps(
    network: Network, chosen: Mapping[Layer, Ramps], tops: Mapping[Layer, float], *, all_summed: bool = False
) -> onnx.ModelProto:
    """Returns the model with ramps in the place of these SiLUs. Each result keeps its tensor's name.

    With `all_summed`, a single ramp gets the 1x1 Conv too, and so its offset, for a model that no refit will see.
    """
    draft = Draft(network.model)
    nodes = {node.outputs[0].name: node for node in draft.graph}
    for layer, ramps in chosen.items():
        conv, gains = network.producer[layer.inputs[0]], ramps.gains(tops[layer])
        weight, bias = (network.constants[name].repeat(ramps.count, axis=0) for name in conv.operands[1:])
        for at, values in (
            (1, (weight.T * gains.ravel()).T),
            (2, (bias - ramps.knees.ravel()) * gains.ravel()),
        ):
            nodes[conv.name].replace_input_with(at, draft.constant(conv.operands[at], values, np.float32))
        written = nodes[conv.name].outputs[0]
        written.shape = None
        last = draft.op("Relu", [written], f"{layer.name}_ramps")
        if ramps.count > 1 or all_summed:
            # The cores run a grouped Conv no faster than a dense one, which gives the refit more to work with.
            matrix = (np.eye(len(gains))[..., None] * ramps.slopes / gains).reshape(len(gains), -1)
            total = replace(Conv.pointwise(matrix, network.shapes[layer.name][2:]), bias=ramps.offset)
            last = total.written(draft, last, layer.name)
        draft.replace_node(nodes[layer.name], last)
    return draft.finish()
