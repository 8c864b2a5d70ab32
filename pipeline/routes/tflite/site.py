"""What a rule is given: one layer, and the graph to add its operators to."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.quantize.network import Layer, Network
from pipeline.quantize.observe import Ranges
from pipeline.quantize.simulate import encoding_of
from pipeline.routes.tflite.graph import Axes, Graph, NoForm, Tensor, Value, in_order
from pipeline.targets.encoding import Encoding


@dataclass
class Site:
    graph: Graph
    network: Network
    ranges: Ranges
    values: dict[str, Value]  # of the tensors so far
    layer: Layer
    for_delegate: bool
    rounds_again: bool = False  # whether TFLite rounds something that the simulation does not

    @property
    def x(self) -> Value:
        """The first input that is computed."""
        return next(
            self.values[name] for name in (*self.layer.inputs, *self.layer.operands) if name in self.values
        )

    @property
    def shape(self) -> Axes:
        return self.network.shapes[self.layer.name]

    @property
    def encoding(self) -> Encoding:
        """The result's. One that the simulation leaves in float takes its input's."""
        return (
            self.ranges.encoding(self.layer.name)
            if self.layer.name in self.ranges.tensors
            else self.x.encoding
        )

    @property
    def common_order(self) -> Axes:
        """The order of axes for an elementwise layer: that of its largest input, which then need not move."""
        values = [self.values[name] for name in self.layer.inputs]
        largest = max(values, key=lambda value: math.prod(value.shape), default=self.x)
        return largest.order if len(largest.order) == len(self.shape) else in_order(len(self.shape))

    def setting(self, position: int) -> np.ndarray | None:
        """A constant input; None if it is left out."""
        name = (*self.layer.operands, *[""] * position)[position]
        if name and name not in self.network.constants:
            raise NoForm(f"has input {position} computed from the picture")
        return self.network.constants.get(name)

    def operand(self, name: str, order: Axes, encoding: Encoding | None = None) -> Tensor:
        """With as many axes as `order`, and in that order. A constant is stored in `encoding`, or in its own."""
        if name in self.values:
            value = self.values[name]
            shape = (1,) * (len(order) - len(value.shape)) + value.shape
            return self.graph.tensor(self.graph.reshaped(value, shape), order)
        return self.stored(self.network.constants[name], order, encoding)

    def stored(self, values: np.ndarray, order: Axes, encoding: Encoding | None = None) -> Tensor:
        values = np.array(values, np.float32, ndmin=len(order)).transpose(order)
        return self.graph.constant(values, encoding or encoding_of(values, "uint8"))


Rule = Callable[[Site], Value | Sequence[Value]]  # gives the layer's outputs
