"""Finds the channels that can take a positive factor, and those that must take the same one."""

import numpy as np
from scipy import sparse

from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.origins import origins
from pipeline.graph.runtime import Session, Tensors
from pipeline.quantize.network import Layer, Network
from pipeline.quantize.sensitivity import ChannelStats
from pipeline.quantize.tune.linear import Linear

COMMUTE = frozenset(
    {"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "LeakyRelu", "MaxPool", "PRelu", "Relu", "Resize"}
)


class Channels:
    """Numbers each channel that a layer with weights writes, and follows it. Number 0 can take no factor."""

    def __init__(self, network: Network, stats: ChannelStats) -> None:
        self.network, self.count = network, 1
        self._gated = stats.bend.keys()  # these commute nearly
        self.numbers: Tensors = {}  # by tensor, in a shape that broadcasts to its own
        self.linears: list[Linear] = []
        self.ties: list[np.ndarray] = []  # pairs that must have one factor
        for layer in network.layers:
            linear = Linear.at(network, layer)
            if linear and layer.name in stats.sensitivity and self._fits(linear):
                self._write(linear)
            elif not (any(name in self.numbers for name in layer.inputs) and self._follow(layer)):
                self._pin(*layer.inputs)
        self._pin(*network.outputs)
        pairs = np.concatenate([np.zeros((2, 1), int), *self.ties], axis=1)
        links = sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(self.count, self.count))
        self.count, self.labels = sparse.csgraph.connected_components(links, directed=False)

    def of(self, name: str) -> np.ndarray | None:
        """Returns the number of each channel along axis 1, or None if they lie otherwise."""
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
            and not self.network.shifts(layer)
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
        shape = network.shapes[layer.name]
        # A MaxPool over one value only picks with its strides. Some networks thin out their channels so.
        picks = network.copies(layer) or (
            layer.op == "MaxPool" and set(layer.attribute("kernel_shape")) == {1}
        )
        if layer.op in ops_with(Trait.MOVES) or (picks and not any(layer.attribute("pads", ()))):
            return self._move(layer)
        if layer.op in ("Add", "Sub") and not network.scalars(layer.operands):
            self._tie(first, self._numbers(layer.inputs[-1]))
        elif layer.op == "Mul" and len(layer.inputs) == 2:  # the larger input passes; the other is its gate
            passing, gate = sorted(layer.inputs, key=lambda name: network.shapes[name] != shape)
            self._pin(gate)
            first = self._numbers(passing)
        elif self.of(layer.inputs[0]) is None or shape[:2] != network.shapes[layer.inputs[0]][:2]:
            return False
        elif layer.op == "ReduceMean" and min(layer.attribute("axes", [0])) not in (0, 1):
            first = first.reshape(1, -1, *[1] * (len(shape) - 2))
        elif len(layer.inputs) > 1 or not (
            layer.op in COMMUTE or network.ceiling(layer) or layer.name in self._gated or self._scales(layer)
        ):
            return False
        self.numbers[layer.name] = first
        return True

    def _scales(self, layer: Layer) -> bool:
        """Says whether the layer multiplies or divides its input by one number."""
        is_linear = layer.op == "Mul" or (layer.op == "Div" and layer.operands[0] in layer.inputs)
        numbers = self.network.scalars(layer.operands)
        return is_linear and len(numbers) == 1 and numbers[0] is not None

    def _move(self, layer: Layer) -> bool:
        """Moves the numbers as the layer moves values. A layer that brings in a constant is not followed."""
        model = self.network.part([layer])
        if len(model.graph.input) != len(layer.inputs):
            return False
        shapes = {name: self.network.shapes[name] for name in layer.inputs}
        found = origins(Session(model, layer.outputs), shapes)
        if any((sources < 0).any() for sources in found.values()):
            return False
        given = np.concatenate(
            [np.broadcast_to(self._numbers(name), shape).ravel() for name, shape in shapes.items()]
        )
        for name, sources in found.items():
            numbers = given[sources]
            for axis in reversed(range(numbers.ndim)):
                if (numbers == (first := numbers.take([0], axis))).all():
                    numbers = first
            self.numbers[name] = numbers
        return True
