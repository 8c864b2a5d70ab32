"""Follows the channels of a tensor through the layers that treat every channel alike."""

import math
from dataclasses import dataclass, field

from pipeline.graph.ops import Trait, ops_with
from pipeline.quantize.network import Layer, Network
from pipeline.quantize.tune.linear import Linear

_MEANS = ("GlobalAveragePool", "ReduceMean")
_ALONG_ONE_AXIS = ("Concat", "Gather", "Split")


@dataclass
class Stream:
    """Tensors with the same channels, such as a residual stream. Any mix of the channels passes along it."""

    axes: dict[str, int] = field(default_factory=dict)  # by tensor: the axis of its channels
    inner: set[Layer] = field(default_factory=set)  # the layers between those tensors
    writers: set[Layer | None] = field(default_factory=set)  # None stands for the model's input
    readers: set[Layer | None] = field(default_factory=set)  # None stands for an output of the model

    def mixes_in(self, network: Network, layer: Layer | None, tensor: str) -> bool:
        """Says whether the layer is dense, and has the channels of `tensor` as its own."""
        linear = layer and Linear.at(network, layer)
        if not (layer and linear and linear.group == 1 and layer.op != "ConvTranspose"):
            return False
        return self.axes[tensor] == (1 if linear.axes else len(network.shapes[tensor]) - 1)


def stream_of(network: Network, tensor: str, axis: int) -> Stream:
    stream, waiting = Stream({tensor: axis}), [tensor]
    while waiting:
        name = waiting.pop()
        stream.readers |= {None} if name in network.outputs else set()
        ends = [
            (network.producer.get(name), stream.writers),
            *((one, stream.readers) for one in network.readers[name]),
        ]
        for layer, end in ends:
            axes = layer and _axes_around(network, layer, name, stream.axes[name])
            if not (layer and axes) or any(stream.axes.get(other, at) != at for other, at in axes.items()):
                end.add(layer)
                continue
            waiting += axes.keys() - stream.axes.keys()
            stream.axes |= axes
            stream.inner.add(layer)
    return stream


def _axes_around(network: Network, layer: Layer, name: str, axis: int) -> dict[str, int] | None:
    """Returns the channels' axis in each input and output of the layer, if the channels pass it."""
    shapes = {network.shapes[one] for one in layer.inputs}
    if not layer.inputs or len({len(shape) for shape in shapes}) > 1:
        return None
    for before in range(len(shape := network.shapes[layer.inputs[0]])):
        if (after := _axis_behind(network, layer, before)) is None:
            continue
        axes = dict.fromkeys(layer.inputs, before) | dict.fromkeys(layer.outputs, after)
        if axes[name] == axis and all(network.shapes[one][at] == shape[before] for one, at in axes.items()):
            return axes
    return None


def _axis_behind(network: Network, layer: Layer, axis: int) -> int | None:
    old, new = network.shapes[layer.inputs[0]], network.shapes[layer.name]
    if layer.op == "Transpose":
        return list(layer.attribute("perm") or reversed(range(len(old)))).index(axis)
    if layer.op in ops_with(Trait.RESHAPES):
        same = (at for at in range(len(new)) if math.prod(new[at:]) == math.prod(old[axis:]))
        return next((at for at in same if new[at] == old[axis]), None)
    if layer.op in _ALONG_ONE_AXIS:
        along = layer.attribute("axis", 0) % len(old)
        is_data = layer.op != "Gather" or layer.inputs == layer.operands[:1]
        return None if along == axis or not is_data else axis + (len(new) - len(old)) * (axis > along)
    # Where a mean or a Slice works along the channels, their number changes, which the caller sees.
    passes = layer.op in (*_MEANS, "Add", "Sub") or (layer.op == "Slice" and _takes_in_order(network, layer))
    return axis if passes and len(old) == len(new) else None


def _takes_in_order(network: Network, layer: Layer) -> bool:
    steps = network.constants.get((*layer.operands, *[""] * 4)[4])
    return steps is None or bool((steps > 0).all())
