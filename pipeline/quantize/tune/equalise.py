"""Cross-layer equalisation: scales channels between layers, so that each makes good use of the one range.

A Conv's output channel can take any positive factor if all that follows commutes with it (Relu, pools, Add,
Concat, shuffles) up to the Convs that read it, which take the inverse. The factors minimise the predicted
cost of rounding tensors and weights alike, a convex problem in their logarithms.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from pipeline.graph.runtime import Tensors
from pipeline.quantize.network import Network
from pipeline.quantize.observe import MinMax
from pipeline.quantize.sensitivity import ChannelStats
from pipeline.quantize.tune.channels import Channels
from pipeline.quantize.tune.clipping import tuned_groups
from pipeline.quantize.tune.noise import activation_term, in_term_units, weight_sensitivity
from pipeline.targets.chips import Quantization

SHARPNESS = 12  # a largest value is smoothed into the norm of this order
LARGEST = np.log(1e4)
RESTRAINT = 0.02  # pulls factors toward 1: a channel that is quiet on these pictures may be loud on others
QUIET = 0.02  # every channel counts for this share of the mean sensitivity too
BEND = 3  # a moved bend errs alike on neighbouring places, so it costs more than noise of its size
LARGEST_BEND = np.log(8)
HEADROOM = 1.2  # under a Relu6's ceiling


@dataclass(frozen=True)
class _Tensors:
    """Tensors that share a range, channel by channel."""

    labels: np.ndarray
    ends: np.ndarray  # the size of each end of each channel's range
    sensitivity: np.ndarray
    fixed: float  # a part of the range that no factor moves

    def noise(self, logs: np.ndarray, slopes: np.ndarray) -> float:
        factors = np.exp(logs[self.labels])
        ends = self.ends * factors
        tops = ends.max(axis=1, keepdims=True) + 1e-30
        powers = (ends / tops) ** SHARPNESS
        sums = powers.sum(axis=1, keepdims=True) + 1e-30
        norms = tops * sums ** (1 / SHARPNESS)
        width, sensitivity = norms.sum() + self.fixed, self.sensitivity / factors**2
        np.add.at(
            slopes,
            self.labels,
            2 * width * (sensitivity.sum() * (norms * powers / sums).sum(axis=0) - width * sensitivity),
        )
        return float(width**2 * sensitivity.sum())


@dataclass(frozen=True)
class _Weights:
    outputs: np.ndarray  # labels, group x output
    inputs: np.ndarray  # labels, group x input
    top: float
    powers: np.ndarray  # of each kernel's largest weight over `top`, group x output x input
    sensitivity: tuple[np.ndarray, np.ndarray]

    def noise(self, logs: np.ndarray, slopes: np.ndarray) -> float:
        up, down = np.exp(logs[self.outputs]), np.exp(-logs[self.inputs])
        rows, columns = up**SHARPNESS, down**SHARPNESS
        by_row = rows * (self.powers @ columns[..., None])[..., 0]
        by_column = columns * (rows[:, None] @ self.powers)[:, 0]
        total = by_row.sum() + 1e-300
        square = (2 * self.top * total ** (1 / SHARPNESS)) ** 2
        outputs, inputs = self.sensitivity[0] / up**2, self.sensitivity[1] / down**2
        outputs, inputs = (
            outputs * inputs.sum(axis=1, keepdims=True),
            inputs * outputs.sum(axis=1, keepdims=True),
        )
        sensitivity = outputs.sum()
        np.add.at(slopes, self.outputs, 2 * square * (sensitivity * by_row / total - outputs))
        np.add.at(slopes, self.inputs, 2 * square * (inputs - sensitivity * by_column / total))
        return float(square * sensitivity)


@dataclass(frozen=True)
class _Bends:
    """A gated activation's channels, whose bend near 0 widens or narrows with their factors."""

    labels: np.ndarray
    costs: np.ndarray

    def noise(self, logs: np.ndarray, slopes: np.ndarray) -> float:
        own = logs[self.labels]
        change = np.expm1(np.abs(own))
        np.add.at(slopes, self.labels, 2 * self.costs * change * (change + 1) * np.sign(own))
        return float(self.costs @ change**2)


def equalise(
    network: Network,
    min_max: MinMax,
    stats: ChannelStats,
    quantization: Quantization,
    unscaled: Collection[str] = (),
) -> tuple[int, Tensors]:
    """Scales `network.constants`, and `min_max` and `stats` with them. No gated tensor among `unscaled` is scaled up.

    Counts the layers changed, and gives the factors that pass each gated activation.
    """
    channels = Channels(network, stats)
    labels = {
        name: channels.labels[found] for name in network.stored if (found := channels.of(name)) is not None
    }
    bounds = np.tile([-LARGEST, LARGEST], (channels.count, 1))
    for layer in network.layers:
        if network.ceiling(layer) == 6 and layer.name in labels:
            # Exact while the channel stays under the ceiling. Above it, it is clipped, as any range clips.
            high = min_max[layer.name][1]
            np.minimum.at(
                bounds[:, 1], labels[layer.name], np.log(np.maximum(6 / (HEADROOM * high + 1e-9), 1))
            )
            bounds[labels[layer.name][high >= 6]] = 0
    for name in unscaled:
        if name in stats.bend and name in labels:
            bounds[labels[name], 1] = 0
    bounds[0] = 0
    free = bounds[:, 0] < bounds[:, 1]
    if not free.any():
        return 0, {}

    gated = [name for name in stats.bend if name in labels and free[labels[name]].any()]
    saturating = {network.producer[name].inputs[0] for name in gated}
    terms: list[_Tensors | _Weights | _Bends] = []
    for name in gated:
        costs = stats.bend[name] + QUIET * np.median(stats.bend[name])
        terms.append(_Bends(labels[name], BEND * in_term_units(quantization) * costs))
        own = labels[name]
        bounds[own] = np.clip(bounds[own], -LARGEST_BEND, LARGEST_BEND)
    for group in tuned_groups(network):
        names = [name for name in group if name in labels and len(labels[name]) == min_max[name].shape[1]]
        sources = [
            name for name in names if name == network.input or not network.passes_on(network.producer[name])
        ]
        if parts := [activation_term(network, name, min_max, stats) for name in sources]:
            ends = np.concatenate([[-part.low, part.high] for part in parts], axis=1)
            sensitivity = np.concatenate([part.sensitivity for part in parts])
            fixed = 0.0
            if saturating.issuperset(sources):
                # Its least value is where the activation gives next to nothing.
                fixed, ends[0] = float(ends[0].max()), 0
            terms.append(
                _Tensors(
                    np.concatenate([labels[name] for name in sources]),
                    ends,
                    sensitivity + QUIET * sensitivity.mean(),
                    fixed,
                )
            )
    for linear in channels.linears:
        kernels = linear.kernels(network.constants[linear.layer.operands[1]])
        sizes = np.abs(kernels).max(axis=3).astype(np.float64)
        outputs, inputs = (
            labels[name].reshape(linear.group, -1) for name in (linear.layer.name, *linear.layer.inputs)
        )
        top = float(sizes.max()) or 1
        terms.append(
            _Weights(
                outputs, inputs, top, (sizes / top) ** SHARPNESS, weight_sensitivity(linear, kernels, stats)
            )
        )

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = np.zeros_like(logs)
        noise = sum(term.noise(logs, slopes) for term in terms) + 1e-300
        pull = RESTRAINT / free.sum()
        return np.log(noise) + pull * logs @ logs, slopes / noise + 2 * pull * logs

    found = optimize.minimize(
        objective,
        np.zeros(channels.count),
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxiter": 100},
    )
    factors = np.exp(found.x)

    changed = 0
    for linear in channels.linears:
        layer = linear.layer
        outputs, inputs = factors[labels[layer.name]], factors[labels[layer.inputs[0]]]
        changed += bool((outputs != 1).any() or (inputs != 1).any())
        ratio = outputs.reshape(linear.group, -1, 1, 1) / inputs.reshape(linear.group, 1, -1, 1)
        network.constants[layer.operands[1]] = linear.stored(
            linear.kernels(network.constants[layer.operands[1]]) * ratio
        )
        if (bias := network.bias(layer)) is not None:
            network.constants[layer.operands[2]] = (bias * outputs).astype(np.float32)
    lows = {name: min_max[name][0] for name in gated}
    for name, own in labels.items():
        for table, power in ((min_max, 1), (stats.sensitivity, -2), (stats.power, 2)):
            if name in table and table[name].shape[-1] == len(own):
                table[name] = table[name] * factors[own] ** power
    for name, low in lows.items():
        min_max[name][0] = low
    return changed, {name: factors[labels[name]] for name in gated}
