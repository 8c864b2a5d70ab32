"""A layer with constant weights as arrays. Conv, ConvTranspose, Gemm and MatMul all take this one form."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import onnx_ir as ir

from pipeline.graph.edit import Draft
from pipeline.graph.nodes import attribute, input_of
from pipeline.graph.ops import LINEAR
from pipeline.graph.windows import Sweep, declared_pads


@dataclass(frozen=True)
class Conv:
    """In each group and at each place, result = matrix @ patch + bias."""

    weight: np.ndarray  # as the node stores it
    bias: np.ndarray  # for each output channel
    axes: Sequence[Sweep] = ()  # empty for Gemm and MatMul, and where the caller needs no window
    group: int = 1
    inputs_first: bool = False  # The weights' first axis counts the inputs, and the second the outputs.

    @classmethod
    def of(cls, node: ir.Node | None, constant: Callable[[ir.Value], np.ndarray | None]) -> Self | None:
        """Reads a node, without its `axes`. Returns None for any other node, and for the rare ones that don't fit."""
        if node is None or node.op_type not in LINEAR or (held := node.inputs[1]) is None:
            return None
        weight, given, group = constant(held), input_of(node, 2), attribute(node, "group", 1)
        is_plain = attribute(node, "alpha", 1) == attribute(node, "beta", 1) == 1
        if weight is None or not is_plain or (node.op_type == "MatMul" and weight.ndim != 2):
            return None
        inputs_first = node.op_type != "Conv" and not attribute(node, "transB", 0)
        outputs = weight.shape[1] * group if inputs_first else len(weight)
        bias = np.zeros(outputs) if given is None else constant(given)
        return (
            None
            if bias is None or bias.size != outputs
            else cls(weight, bias.ravel(), (), group, inputs_first)
        )

    @classmethod
    def pointwise(cls, matrix: np.ndarray, sides: Sequence[int]) -> "Conv":
        axes = [Sweep(side, 1, 1, 1, 0, 0, False) for side in sides]
        return cls(matrix[..., None, None], np.zeros(len(matrix)), axes)

    @property
    def channels(self) -> int:
        """Returns the number of input channels."""
        return len(self.weight) if self.inputs_first else self.weight.shape[1] * self.group

    @property
    def is_depthwise(self) -> bool:
        return self.group == self.channels > 1

    @property
    def is_padded(self) -> bool:
        return any(declared_pads(self.axes))

    @property
    def is_pointwise(self) -> bool:
        return self.group == 1 and not self.is_padded and all(a.kernel == a.stride == 1 for a in self.axes)

    def kernels(self, weight: np.ndarray) -> np.ndarray:
        """Arranges weights of the stored shape as group x output x input x place in the kernel."""
        split = weight.reshape(self.group, len(weight) // self.group, weight.shape[1], -1)
        return split.swapaxes(1, 2) if self.inputs_first else split

    def stored(self, kernels: np.ndarray) -> np.ndarray:
        """Undoes `kernels`, also where their last two axes were joined."""
        split = kernels.reshape(*kernels.shape[:2], -1, math.prod(self.weight.shape[2:]))
        split = split.swapaxes(1, 2) if self.inputs_first else split
        return np.ascontiguousarray(split, np.float32).reshape(self.weight.shape)

    def behind(self, matrix: np.ndarray, offset: np.ndarray | None = None) -> "Conv":
        """Folds a mix of channels in front of a dense Conv into its weights.

        W * (matrix @ x + offset) + b = (W @ matrix) * x + (b + sum(W) @ offset). An offset must not meet padding.
        """
        weight = np.moveaxis(np.moveaxis(self.weight, 1, -1) @ matrix.astype(np.float32), -1, 1)
        bias = self.bias if offset is None else self.bias + self.weight.sum(axis=(2, 3), dtype=float) @ offset
        return replace(self, weight=weight, bias=bias)

    def written(self, draft: Draft, source: ir.Value | None, stem: str) -> ir.Value:
        """Adds this Conv to the draft, and returns its result."""
        weight = draft.constant(f"{stem}_weight", self.weight, np.float32)
        bias = draft.constant(f"{stem}_bias", self.bias, np.float32)
        return draft.op(
            "Conv",
            [source, weight, bias],
            stem,
            kernel_shape=[axis.kernel for axis in self.axes],
            strides=[axis.stride for axis in self.axes],
            dilations=[axis.dilation for axis in self.axes],
            pads=declared_pads(self.axes),
            group=self.group,
        )
