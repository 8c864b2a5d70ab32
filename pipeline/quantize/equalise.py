"""Scales channels up or down between layers with weights, so that each makes good use of the one range.

A Conv's output channel can take any positive factor if all that follows commutes with it (Relu, pools, Add,
Concat, shuffles) up to the Convs that read it, which take the inverse. The factors minimise the predicted
harm of rounding tensors and weights alike, a convex problem in their logarithms.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse

from pipeline.quantize.clipping import tuned_groups
from pipeline.quantize.layers import MOVES, Layer
from pipeline.quantize.linear import Linear
from pipeline.quantize.network import Network
from pipeline.quantize.noise import activation_term, weight_harm
from pipeline.quantize.observe import Extremes
from pipeline.quantize.survey import Survey
from pipeline.runtime import Session, Tensors

COMMUTE = frozenset(
    {"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "LeakyRelu", "MaxPool", "PRelu", "Relu", "Resize"}
)
SHARPNESS = 12  # a largest value is smoothed into the norm of this order
LARGEST = np.log(1e4)
RESTRAINT = 0.02  # pulls factors toward 1: a channel that is quiet on these pictures may be loud on others
HEADROOM = 1.2  # under a Relu6's ceiling


class _Channels:
    """Numbers each channel that a layer with weights writes, and follows it. Number 0 can take no factor."""

    def __init__(self, network: Network, survey: Survey) -> None:
        self.network, self.count = network, 1
        self.numbers: Tensors = {}  # by tensor, in a shape that broadcasts to its own
        self.linears: list[Linear] = []
        self.ties: list[np.ndarray] = []  # pairs that must have one factor
        for layer in network.layers:
            linear = Linear.of(network, layer)
            if linear and layer.name in survey.harm and self._fits(linear):
                self._write(linear)
            elif not (any(name in self.numbers for name in layer.inputs) and self._follow(layer)):
                self._pin(*layer.inputs)
        self._pin(*network.outputs)
        pairs = np.concatenate([np.zeros((2, 1), int), *self.ties], axis=1)
        links = sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(self.count, self.count))
        self.count, self.labels = sparse.csgraph.connected_components(links, directed=False)

    def of(self, name: str) -> np.ndarray | None:
        """The label of each channel along axis 1; None if they lie otherwise."""
        channels = (*self.network.shapes.get(name, ()), 1, 1)[1]
        numbers = self._numbers(name)
        if numbers.size > 1 and (numbers.ndim < 2 or numbers.size != numbers.shape[1]):
            return None
        return np.broadcast_to(numbers.ravel(), channels)

    def _numbers(self, name: str) -> np.ndarray:
        return self.numbers.get(name, np.zeros((), int))

    def _fits(self, linear: Linear) -> bool:
        layer = linear.layer
        return (
            linear.on_axis_1(self.network)
            and self.of(layer.inputs[0]) is not None
            and not self.network.copies(layer)
        )

    def _write(self, linear: Linear) -> None:
        shape = self.network.shapes[linear.layer.name]
        numbers = self.count + np.arange(shape[1])
        self.numbers[linear.layer.name] = numbers.reshape(1, -1, *[1] * (len(shape) - 2))
        self.count += shape[1]
        self.linears.append(linear)

    def _tie(self, one: np.ndarray, other: np.ndarray) -> None:
        self.ties.append(np.array(np.broadcast_arrays(one, other)).reshape(2, -1))

    def _pin(self, *names: str) -> None:
        for name in names:
            self._tie(self._numbers(name), np.zeros((), int))

    def _follow(self, layer: Layer) -> bool:
        network, first = self.network, self._numbers(layer.inputs[0])
        if not all(name in network.shapes for name in (*layer.inputs, *layer.outputs)):
            return False
        shape, constant = (
            network.shapes[layer.name],
            any(name in network.constants for name in layer.node.input),
        )
        if layer.op in MOVES:
            return self._move(layer)
        if layer.op in ("Add", "Sub") and not constant:
            self._tie(first, self._numbers(layer.inputs[-1]))
        elif layer.op == "Mul" and len(layer.inputs) == 2:  # the larger input passes; the other is its gate
            passing, gate = sorted(layer.inputs, key=lambda name: network.shapes[name] != shape)
            self._pin(gate)
            first = self._numbers(passing)
        elif (
            layer.op == "ReduceMean"
            and min(layer.attribute("axes", [0])) not in (0, 1)
            and shape[:2] == network.shapes[layer.inputs[0]][:2]
        ):
            if self.of(layer.inputs[0]) is None:
                return False
            first = first.reshape(1, -1, *[1] * (len(shape) - 2))
        elif layer.op in COMMUTE or network.ceiling(layer):
            if (
                self.of(layer.inputs[0]) is None
                or len(layer.inputs) > 1
                or shape[:2] != network.shapes[layer.inputs[0]][:2]
            ):
                return False
        else:
            return False
        self.numbers[layer.name] = first
        return True

    def _move(self, layer: Layer) -> bool:
        """Runs the layer on the numbers. Where it brings in a constant, NaN does not come through."""
        model = self.network.part([layer])
        if len(model.graph.input) != len(layer.inputs):
            return False
        session = Session(model, layer.outputs)
        shapes = {name: self.network.shapes[name] for name in layer.inputs}
        blank = session({name: np.full(shape, np.nan, np.float32) for name, shape in shapes.items()})
        if not all(np.isnan(values).all() for values in blank.values()):
            return False
        moved = session(
            {
                name: np.broadcast_to(self._numbers(name), shape).astype(np.float32)
                for name, shape in shapes.items()
            }
        )
        for name, numbers in moved.items():
            for axis in reversed(range(numbers.ndim)):
                if (numbers == (first := numbers.take([0], axis))).all():
                    numbers = first
            self.numbers[name] = numbers.astype(int)
        return True


@dataclass(frozen=True)
class _Tensors:
    """Tensors that share a range, channel by channel."""

    labels: np.ndarray
    ends: np.ndarray  # the size of each end of each channel's range
    harm: np.ndarray

    def noise(self, logs: np.ndarray, slopes: np.ndarray) -> float:
        factors = np.exp(logs[self.labels])
        ends = self.ends * factors
        tops = ends.max(axis=1, keepdims=True) + 1e-30
        powers = (ends / tops) ** SHARPNESS
        sums = powers.sum(axis=1, keepdims=True) + 1e-30
        norms = tops * sums ** (1 / SHARPNESS)
        width, harm = norms.sum(), self.harm / factors**2
        np.add.at(
            slopes, self.labels, 2 * width * (harm.sum() * (norms * powers / sums).sum(axis=0) - width * harm)
        )
        return float(width**2 * harm.sum())


@dataclass(frozen=True)
class _Weights:
    outputs: np.ndarray  # labels, group x output
    inputs: np.ndarray  # labels, group x input
    top: float
    powers: np.ndarray  # of each kernel's largest weight over `top`, group x output x input
    harm: tuple[np.ndarray, np.ndarray]

    def noise(self, logs: np.ndarray, slopes: np.ndarray) -> float:
        up, down = np.exp(logs[self.outputs]), np.exp(-logs[self.inputs])
        rows, columns = up**SHARPNESS, down**SHARPNESS
        by_row = rows * (self.powers @ columns[..., None])[..., 0]
        by_column = columns * (rows[:, None] @ self.powers)[:, 0]
        total = by_row.sum() + 1e-300
        square = (2 * self.top * total ** (1 / SHARPNESS)) ** 2
        outputs, inputs = self.harm[0] / up**2, self.harm[1] / down**2
        outputs, inputs = (
            outputs * inputs.sum(axis=1, keepdims=True),
            inputs * outputs.sum(axis=1, keepdims=True),
        )
        harm = outputs.sum()
        np.add.at(slopes, self.outputs, 2 * square * (harm * by_row / total - outputs))
        np.add.at(slopes, self.inputs, 2 * square * (inputs - harm * by_column / total))
        return float(square * harm)


def equalise(network: Network, extremes: Extremes, survey: Survey) -> int:
    """Scales `network.constants`, and `extremes` and `survey` with them. Gives the count of layers changed."""
    channels = _Channels(network, survey)
    labels = {
        name: channels.labels[found] for name in network.stored if (found := channels.of(name)) is not None
    }
    bounds = np.tile([-LARGEST, LARGEST], (channels.count, 1))
    for layer in network.layers:
        if network.ceiling(layer) == 6 and layer.name in labels:
            # Exact while the channel stays under the ceiling. Above it, it is clipped, as any range clips.
            high = extremes[layer.name][1]
            np.minimum.at(
                bounds[:, 1], labels[layer.name], np.log(np.maximum(6 / (HEADROOM * high + 1e-9), 1))
            )
            bounds[labels[layer.name][high >= 6]] = 0
    bounds[0] = 0
    free = bounds[:, 0] < bounds[:, 1]
    if not free.any():
        return 0

    terms: list[_Tensors | _Weights] = []
    for group in tuned_groups(network):
        names = [name for name in group if name in labels and len(labels[name]) == extremes[name].shape[1]]
        sources = [
            name for name in names if name == network.input or not network.passes_on(network.producer[name])
        ]
        if parts := [activation_term(network, name, extremes, survey) for name in sources]:
            ends = np.concatenate([[-part.low, part.high] for part in parts], axis=1)
            harm = np.concatenate([part.harm for part in parts])
            terms.append(
                _Tensors(
                    np.concatenate([labels[name] for name in sources]), ends, harm + HFLOOR * harm.mean()
                )
            )
    linears = [
        linear for linear in channels.linears if {linear.layer.name, *linear.layer.inputs} <= labels.keys()
    ]
    for linear in linears:
        kernels = linear.kernels(network.constants[linear.layer.node.input[1]])
        sizes = np.abs(kernels).max(axis=3).astype(np.float64)
        outputs, inputs = (
            labels[name].reshape(linear.groups, -1) for name in (linear.layer.name, *linear.layer.inputs)
        )
        top = float(sizes.max()) or 1
        terms.append(
            _Weights(outputs, inputs, top, (sizes / top) ** SHARPNESS, weight_harm(linear, kernels, survey))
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
    for linear in linears:
        layer = linear.layer
        outputs, inputs = factors[labels[layer.name]], factors[labels[layer.inputs[0]]]
        changed += bool((outputs != 1).any() or (inputs != 1).any())
        ratio = outputs.reshape(linear.groups, -1, 1, 1) / inputs.reshape(linear.groups, 1, -1, 1)
        network.constants[layer.node.input[1]] = linear.weight(
            linear.kernels(network.constants[layer.node.input[1]]) * ratio
        )
        if (bias := network.bias(layer)) is not None:
            network.constants[layer.node.input[2]] = (bias * outputs).astype(np.float32)
    for name, own in labels.items():
        for table, power in ((extremes, 1), (survey.harm, -2), (survey.power, 2)):
            if name in table and table[name].shape[-1] == len(own):
                table[name] = table[name] * factors[own] ** power
    return changed


HFLOOR = 0
