"""A TFLite graph in the making.

A Transpose or a Reshape of the ONNX model only changes how a tensor's bytes are read. An operator is written
when a reader needs them in another order or shape, so most of those never reach the file.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pipeline.output.manifest import Port
from pipeline.targets.encoding import Encoding

Axes = tuple[int, ...]

NHWC: Axes = (0, 2, 3, 1)
FLOAT32, INT32, INT64 = 0, 2, 4  # the schema's `TensorType`
# The vx-delegate leaves an operator beyond these to the CPU.
MOST_AXES, LONGEST_AXIS = 6, 65535


class NoForm(Exception):
    """The layer cannot be written in uint8, in a form that the delegate takes. The message says why."""


@dataclass(eq=False)
class Tensor:
    name: str
    shape: Axes
    dtype: str
    encoding: Encoding | None = None
    data: np.ndarray | None = None


@dataclass(frozen=True)
class Operator:
    op: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    options: dict[str, Any]  # by the names of TFLite's schema
    version: int


@dataclass(frozen=True)
class Value:
    """An ONNX tensor of this `shape`. The bytes of `tensor` hold its axes in `order`."""

    tensor: Tensor
    shape: Axes
    order: Axes

    @property
    def encoding(self) -> Encoding:
        if not self.tensor.encoding:
            raise NoForm("computes with integers")
        return self.tensor.encoding

    def transposed(self, permutation: Sequence[int]) -> "Value":
        return Value(self.tensor, picked(self.shape, permutation), tuple(map(permutation.index, self.order)))

    def read(self, stored: np.ndarray) -> np.ndarray:
        """Its values, from the contents of `tensor`."""
        values = stored.reshape(picked(self.shape, self.order)).transpose(np.argsort(self.order))
        return self.encoding.dequantize(values) if self.tensor.encoding else values


def picked(items: Sequence[Any], order: Sequence[int]) -> tuple[Any, ...]:
    return tuple(items[axis] for axis in order)


def in_order(rank: int) -> Axes:
    return tuple(range(rank))


@dataclass
class Graph:
    operators: list[Operator] = field(default_factory=list)
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    stem: str = ""  # of the names of new tensors
    _arranged: dict[tuple[Value, Axes], Tensor] = field(default_factory=dict)

    def places(self) -> dict[Tensor, int]:
        """Each tensor's number in the file."""
        used = (tensor for operator in self.operators for tensor in (*operator.inputs, *operator.outputs))
        return {tensor: at for at, tensor in enumerate(dict.fromkeys((*self.inputs, *self.outputs, *used)))}

    def integers(self, values: Any) -> Tensor:
        data = np.asarray(values, np.int32)
        return Tensor(f"{self.stem}_setting", data.shape, "int32", data=data)

    def constant(self, values: np.ndarray, encoding: Encoding) -> Tensor:
        return Tensor(f"{self.stem}_constant", values.shape, "uint8", encoding, encoding.quantize(values))

    def add(
        self, op: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], version: int = 1, **options: Any
    ) -> None:
        for tensor in inputs:
            if len(tensor.shape) > MOST_AXES or max(tensor.shape[1:], default=1) > LONGEST_AXIS:
                raise NoForm(f"reads a tensor of shape {tensor.shape}, which is more than the delegate takes")
        self.operators.append(Operator(op, tuple(inputs), tuple(outputs), options, version))

    def op(
        self,
        op: str,
        inputs: Sequence[Tensor],
        shape: Axes,
        order: Axes,
        encoding: Encoding | None,
        version: int = 1,
        **options: Any,
    ) -> Value:
        """Adds an operator whose result has the ONNX `shape`, in `order`. Without an encoding it is int32."""
        result = self.blank(shape, order, encoding)
        self.add(op, inputs, [result.tensor], version, **options)
        return result

    def blank(self, shape: Axes, order: Axes, encoding: Encoding | None) -> Value:
        tensor = Tensor(self.stem, picked(shape, order), encoding.dtype if encoding else "int32", encoding)
        return Value(tensor, shape, order)

    def tensor(self, value: Value, order: Axes | None = None) -> Tensor:
        """One that has the value's axes in this order; by default, in its own."""
        order = value.order if order is None else order
        if (value, order) not in self._arranged:
            self._arranged[value, order] = self._arrange(value, order)
        return self._arranged[value, order]

    def _arrange(self, value: Value, order: Axes) -> Tensor:
        if _long(value.shape, value.order) != _long(value.shape, order):
            inputs = [self.tensor(value), self.integers([value.order.index(axis) for axis in order])]
            return self.op("TRANSPOSE", inputs, value.shape, order, value.tensor.encoding).tensor
        shape = picked(value.shape, order)
        return value.tensor if shape == value.tensor.shape else self.copy(value.tensor, shape)

    def copy(self, tensor: Tensor, shape: Axes) -> Tensor:
        inputs = [tensor, self.integers(shape)]
        return self.op(
            "RESHAPE", inputs, shape, in_order(len(shape)), tensor.encoding, newShape=list(shape)
        ).tensor

    def reshaped(self, value: Value, shape: Axes) -> Value:
        """Only axes that merge or divide have to lie together, in their ONNX order."""
        if shape == value.shape:
            return value
        blocks = sorted(_blocks(value.shape, shape), key=lambda block: min(map(value.order.index, block[0])))
        old, new = ([axis for block in blocks for axis in block[side]] for side in (0, 1))
        tensor = value.tensor
        if old != _long(value.shape, value.order):
            tensor = self.tensor(value, _completed(old, len(value.shape)))
        return Value(tensor, shape, _completed(new, len(shape)))

    def requantized(self, value: Value, encoding: Encoding) -> Value:
        if encoding == value.encoding:
            return value
        result = Tensor(self.stem, value.tensor.shape, encoding.dtype, encoding)
        self.add("QUANTIZE", [value.tensor], [result])
        return replace(value, tensor=result)


def _long(shape: Axes, order: Sequence[int]) -> list[int]:
    return [axis for axis in order if shape[axis] != 1]


def _completed(axes: list[int], rank: int) -> Axes:
    """With the axes of length 1 in front."""
    return (*(axis for axis in range(rank) if axis not in axes), *axes)


def _blocks(old: Axes, new: Axes) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of old and of new axes that hold the same values."""
    shapes, blocks, sizes = (old, new), list[tuple[list[int], list[int]]](), [1, 1]
    left = [_long(shape, in_order(len(shape))) for shape in shapes]
    while any(left):
        if sizes[0] == sizes[1]:
            blocks.append(([], []))
        side = int(sizes[1] < sizes[0])
        blocks[-1][side].append(axis := left[side].pop(0))
        sizes[side] *= shapes[side][axis]
    return blocks


def order_of(port: Port) -> Axes:
    """In the file, a port with four axes has its channels last."""
    return NHWC if len(port.shape) == 4 and port.layout != "nhwc" else in_order(len(port.shape))
