"""Conv, ConvTranspose, Gemm and MatMul in one form: for each group, result = matrix @ patch + bias."""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.graph.windows import Sweep
from pipeline.quantize.gradients.windows import is_pointwise, sweeps_of
from pipeline.quantize.network import Layer, Network


@dataclass(frozen=True)
class Linear:
    layer: Layer
    shape: tuple[int, ...]  # of the weights as they are stored
    groups: int
    inputs_first: bool  # which of the weights' first two axes counts the inputs
    sweeps: list[Sweep]  # empty for Gemm and MatMul

    @classmethod
    def of(cls, network: Network, layer: Layer) -> "Linear | None":
        """None for a layer without weights, and for the rare forms that don't fit."""
        weight, bias = network.weight(layer), network.bias(layer)
        if weight is None or layer.name not in network.shapes or layer.inputs[0] not in network.shapes:
            return None
        if layer.op in ("Conv", "ConvTranspose"):
            if layer.attribute("output_shape"):
                return None
            return cls(
                layer,
                weight.shape,
                layer.attribute("group", 1),
                layer.op != "Conv",
                sweeps_of(network, layer),
            )
        form = (
            weight.ndim,
            layer.attribute("transA", 0),
            layer.attribute("alpha", 1),
            layer.attribute("beta", 1),
        )
        if form != (2, 0, 1, 1) or (bias is not None and bias.shape != network.shapes[layer.name][-1:]):
            return None
        return cls(layer, weight.shape, 1, not layer.attribute("transB", 0), [])

    def on_axis_1(self, network: Network) -> bool:
        """Whether its channels lie on axis 1; a MatMul on more than two axes has them last."""
        return bool(self.sweeps) or len(network.shapes[self.layer.name]) == 2

    def kernels(self, weight: np.ndarray) -> np.ndarray:
        """The weights as group x output x input x place in the kernel."""
        split = weight.reshape(self.groups, len(weight) // self.groups, weight.shape[1], -1)
        return split.swapaxes(1, 2) if self.inputs_first else split

    def weight(self, kernels: np.ndarray) -> np.ndarray:
        """Undoes `kernels`, also where their last two axes were joined."""
        split = kernels.reshape(*kernels.shape[:2], -1, math.prod(self.shape[2:]))
        return np.ascontiguousarray(split.swapaxes(1, 2) if self.inputs_first else split, np.float32).reshape(
            self.shape
        )

    def by_place(self, tensor: np.ndarray) -> np.ndarray:
        """The layer's input or result as channel x place, for the first picture of a batch."""
        return (
            tensor[0].reshape(tensor.shape[1], -1) if self.sweeps else tensor.reshape(-1, tensor.shape[-1]).T
        )

    def patches(self, source: np.ndarray, places: np.ndarray) -> np.ndarray:
        """What the layer reads for these places of its result, as group x (input and kernel place) x place."""
        channels = self.by_place(source)
        if is_pointwise(self.sweeps):
            return channels.take(places, axis=1).reshape(self.groups, -1, len(places))
        transposed = self.layer.op == "ConvTranspose"
        written = [axis.length if transposed else axis.count for axis in self.sweeps]
        offsets = np.indices(self.shape[2:]).reshape(len(written), -1, 1)
        positions = np.unravel_index(places, written)
        index, inside = 0, True
        for axis, length, offset, position in zip(
            self.sweeps, source.shape[2:], offsets, positions, strict=True
        ):
            shift = offset * axis.dilation - axis.before
            at, rest = (
                np.divmod(position - shift, axis.stride)
                if transposed
                else (position * axis.stride + shift, 0)
            )
            index, inside = index * length + at, inside & (at >= 0) & (at < length) & (rest == 0)
        patches = channels.take(index * inside, axis=1)
        patches *= np.asarray(inside, np.float32)
        return patches.reshape(self.groups, -1, len(places))
