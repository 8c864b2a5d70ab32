"""Runs the float model forward and backward on one picture."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import onnx

from pipeline.graph.runtime import Session, Tensors
from pipeline.quantize.gradients import Backward
from pipeline.quantize.network import Network
from pipeline.quantize.objective import Objective
from pipeline.tasks.decoder import Decoder

FEWEST = 8
MULTIPLY_ADDS = 300  # take as long to trace as one tensor value


class Tracer:
    """`extra` holds further nodes and constants to compute beside the network's own."""

    def __init__(
        self, network: Network, decoder: Decoder | None, extra: onnx.GraphProto | None = None
    ) -> None:
        model = network.part(network.layers)
        if extra:
            model.graph.MergeFrom(extra)
        self._network = network
        self._session = Session(
            model, [name for node in model.graph.node for name in node.output if name], threads=1
        )
        self._objective, self._backward = Objective(network, decoder), Backward(network)

    def __call__(self, picture: np.ndarray, seed: int) -> tuple[Tensors, Iterator[tuple[str, np.ndarray]]]:
        """Every tensor's value, and the gradients from last to first."""
        feed = {self._network.input: picture}
        values = self._network.constants | feed | self._session(feed)
        return values, self._backward(values, self._objective.probes(values, np.random.default_rng(seed)))


def spaced(positions: Sequence[int], count: int) -> list[int]:
    """At most `count` of them, spread evenly."""
    count = min(count, len(positions))
    return [positions[step * len(positions) // count] for step in range(count)]


def affordable(network: Network, budget: int, most: int) -> int:
    """How many pictures to trace: more for a small network, within a budget of tensor values."""
    values = sum(math.prod(network.shapes[name]) for name in network.stored)
    for layer in network.layers:
        if (weight := network.weight(layer)) is not None:
            values += weight.size * math.prod(network.shapes[layer.name][2:]) // MULTIPLY_ADDS
    return min(max(budget // values, FEWEST), most)


def add_to(sums: Tensors, more: Tensors, weight: float = 1) -> None:
    """A gradient that overflowed on one picture is left out."""
    for name, amounts in more.items():
        finite = amounts if np.isfinite(amounts.sum()) else np.zeros_like(amounts)
        sums[name] = sums.get(name, 0) + finite * np.float64(weight)


def by_channel(tensor: np.ndarray) -> np.ndarray:
    """Batch x channel x place. Axis 1 stands for the channels."""
    return tensor.reshape(*tensor.shape[:2], -1) if tensor.ndim > 1 else tensor.reshape(1, 1, -1)
