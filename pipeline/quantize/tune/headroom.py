"""Room for the classes that the calibration pictures lack.

A network's last layers have channels for single classes. Such a channel is quiet on all pictures without its class,
and gives greater values than any seen once that class appears.
"""

import numpy as np

from pipeline.graph.runtime import Session
from pipeline.quantize.network import Group, Network
from pipeline.tasks.decoder import Decoder

# Distances are counted in layers with weights, to the nearest output.
RAISED, FACTOR = 7, 1.3  # within this distance, the top of a range is raised by this factor
UNSCALED = 3  # within this one, equalisation makes no channel of a gated activation louder
_BOUNDED = frozenset({"Clip", "HardSigmoid", "Sigmoid", "Softmax", "Tanh"})


class Headroom:
    """There is none for a task with one class, or without a task."""

    def __init__(self, network: Network, decoder: Decoder | None, picture: np.ndarray) -> None:
        classes = decoder and decoder.class_count(Session(network.model)({network.input: picture}))
        distances = _distances(network) if classes and classes > 1 else {}
        self.unscaled = {name for name, distance in distances.items() if distance <= UNSCALED}
        self._raised = {name for name, distance in distances.items() if distance <= RAISED}
        self._bounded = {name for name, layer in network.producer.items() if layer.op in _BOUNDED}
        self._bounded |= {network.input, *network.outputs}

    def factor(self, group: Group) -> float:
        return FACTOR if self._raised.intersection(group) and self._bounded.isdisjoint(group) else 1


def _distances(network: Network) -> dict[str, int]:
    found = dict.fromkeys(network.outputs, 0)
    for layer in reversed(network.layers):
        if own := [found[name] for name in layer.outputs if name in found]:
            distance = min(own) + (network.weight(layer) is not None and not network.shifts(layer))
            found |= {name: min(found.get(name, distance), distance) for name in layer.inputs}
    return found
