"""A layer with weights in a network that is being tuned, and the patches of its input that it reads."""

from dataclasses import dataclass

import numpy as np

from pipeline.graph.conv import Conv
from pipeline.quantize.gradients.windows import is_pointwise, sweeps_of
from pipeline.quantize.network import Layer, Network


@dataclass(frozen=True, kw_only=True)
class Linear(Conv):
    """Tuning replaces the weights in `Network.constants`, so take their present values from there."""

    layer: Layer

    @classmethod
    def at(cls, network: Network, layer: Layer) -> "Linear | None":
        """Returns None for a layer without weights, and for the rare forms that don't fit."""
        if network.weight(layer) is None or not {layer.name, layer.inputs[0]} <= network.shapes.keys():
            return None
        conv, bias = (
            Conv.of(layer.nodes[0], lambda value: network.constants.get(value.name or "")),
            network.bias(layer),
        )
        if (
            not conv
            or layer.attribute("output_shape")
            or layer.attribute("transA")
            or (bias is not None and bias.ndim != 1)
        ):
            return None
        axes = sweeps_of(network, layer) if conv.weight.ndim > 2 else ()
        return cls(conv.weight, conv.bias, axes, conv.group, conv.inputs_first, layer=layer)

    def on_axis_1(self, network: Network) -> bool:
        """Says whether its channels lie on axis 1; a MatMul on more than two axes has them last."""
        return bool(self.axes) or len(network.shapes[self.layer.name]) == 2

    def by_place(self, tensor: np.ndarray) -> np.ndarray:
        """Arranges the layer's input or result as channel x place, for the first picture of a batch."""
        return tensor[0].reshape(tensor.shape[1], -1) if self.axes else tensor.reshape(-1, tensor.shape[-1]).T

    def patches(self, source: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Returns what the layer reads for these places of its result, as group x (input and kernel place) x place."""
        channels = self.by_place(source)
        if is_pointwise(self.axes):
            return channels.take(places, axis=1).reshape(self.group, -1, len(places))
        transposed = self.layer.op == "ConvTranspose"
        written = [axis.length if transposed else axis.count for axis in self.axes]
        offsets = np.indices(self.weight.shape[2:]).reshape(len(written), -1, 1)
        positions = np.unravel_index(places, written)
        index, inside = 0, True
        for axis, length, offset, position in zip(
            self.axes, source.shape[2:], offsets, positions, strict=True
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
        return patches.reshape(self.group, -1, len(places))
