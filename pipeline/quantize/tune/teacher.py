"""The float model that the refit aims at. It is the network itself, but for layers that only approximate others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx.helper import make_node

from pipeline.quantize.network import Layer, Network, Nodes


def rescaled(
    network: Network, layer: Layer, gain: np.ndarray, shift: np.ndarray, factor: np.ndarray
) -> Nodes:
    """Returns the nodes for factor * layer(gain * x + shift), where each of the three is by channel."""
    (source,), shape = layer.inputs, (-1, *[1] * (len(network.shapes[layer.name]) - 2))
    a, b, c, scaled, x, y = (
        f"{layer.name}:{part}" for part in ("gain", "shift", "factor", "scaled", "x", "y")
    )
    part = network.part([layer])
    for node in part.graph.node:
        node.input[:] = [x if name == source else name for name in node.input]
    part.graph.node[-1].output[0] = y
    nodes = [make_node("Mul", [source, a], [scaled]), make_node("Add", [scaled, b], [x]), *part.graph.node]
    own = {name: network.constants[name] for name in network.sources(layer) if name != source}
    more = {name: v.astype(np.float32).reshape(shape) for name, v in ((a, gain), (b, shift), (c, factor))}
    return Nodes([*nodes, make_node("Mul", [y, c], [layer.name])], own | more)


@dataclass(frozen=True)
class Teacher:
    network: Network
    originals: Mapping[str, Nodes] = field(default_factory=dict)  # what each such layer should give

    def part(self, layers: Sequence[Layer]) -> onnx.ModelProto:
        return self.network.part(layers, self.originals)

    def model(self) -> onnx.ModelProto:
        network = self.network
        model = self.part(network.layers)
        model.graph.output.extend(network.model.graph.output)
        missing = (network.constants.keys() & set(network.outputs)) - set(network.sources(*network.layers))
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(network.constants[name], name) for name in missing
        )
        return model
