"""How much the task depends on each tensor, from gradients on a few calibration pictures.

The *cost* of an error is the expected square of its effect on the task. A value's *sensitivity* is the cost of
noise with variance 1 in it: its mean squared gradient, which is a diagonal Fisher estimate.

A layer's rounding of its weights and of its result is measured on float inputs, so that it inherits nothing,
and is carried to the outputs by their gradient.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from pipeline.graph.runtime import Session, Tensors
from pipeline.progress import track
from pipeline.quantize.gradients import Backward
from pipeline.quantize.network import SHARING, Network
from pipeline.quantize.objective import Objective
from pipeline.quantize.observe import Ranges
from pipeline.quantize.parallel import each, spaced
from pipeline.quantize.simulate import encoding_of
from pipeline.targets.boards import Quantization
from pipeline.tasks.decoder import Decoder

PICTURES = 24
BUDGET = 120_000_000  # tensor values, over all pictures

FEWEST = 8
MULTIPLY_ADDS = 300  # take as long to trace as one tensor value


@dataclass(frozen=True)
class ChannelStats:
    """Means over the pictures, by tensor."""

    own: Tensors = field(default_factory=dict)  # the cost of the rounding in the layer that makes it
    sensitivity: Tensors = field(default_factory=dict)  # by channel
    power: Tensors = field(default_factory=dict)  # by channel: the mean square, of tensors that meet weights


def channel_stats(
    network: Network,
    ranges: Ranges,
    pictures: Sequence[np.ndarray],
    decoder: Decoder | None,
) -> ChannelStats:
    encodings = {name: ranges.encoding(name) for name in ranges.tensors if _rounds(network, ranges, name)}
    sources = {layer.inputs[0] for layer in network.layers if network.weight(layer) is not None}
    tracer = Tracer(network, decoder, _weight_errors(network, ranges.quantization))

    def measure(at: int) -> ChannelStats:
        values, gradients = tracer(pictures[at], at)
        found = ChannelStats()
        for name, gradient in gradients:
            rows = by_channel(gradient)
            found.sensitivity[name] = np.vecdot(rows, rows).sum(axis=0)
            errors = [values[f"{name}:error"]] if f"{name}:error" in values else []
            if name in encodings:
                errors.append(encodings[name].rounded(values[name]) - values[name])
            # Summed within a channel first: the errors of a channel that fits inside one step add up.
            found.own[name] = np.square(
                [np.vecdot(rows, by_channel(error)) for error in errors], dtype=float
            ).sum()
        for name in sources:
            rows = by_channel(values[name])
            found.power[name] = np.vecdot(rows, rows).mean(axis=0) / rows.shape[2]
        return found

    total, chosen = ChannelStats(), spaced(len(pictures), affordable(network, BUDGET, PICTURES))
    for found in each(measure, track(chosen, "Finding the layers to blame")):
        for sums, more in (
            (total.own, found.own),
            (total.sensitivity, found.sensitivity),
            (total.power, found.power),
        ):
            add_to(sums, more, 1 / len(chosen))
    return total


def _rounds(network: Network, ranges: Ranges, name: str) -> bool:
    """A tensor that only repeats stored values, under the same range, loses nothing."""
    layer = network.producer.get(name)
    if layer is None or layer.interpolates or (layer.op not in SHARING and network.ceiling(layer) is None):
        return True
    return any(ranges.tensors.get(source) != ranges.tensors[name] for source in layer.inputs)


def _weight_errors(network: Network, quantization: Quantization) -> onnx.GraphProto:
    """Beside each layer with weights, a twin that computes what their rounding adds."""
    graph = onnx.GraphProto()
    for layer in network.layers:
        if (weight := network.weight(layer)) is not None:
            error = encoding_of(weight, quantization).rounded(weight) - weight
            graph.initializer.append(onnx.numpy_helper.from_array(error, f"{layer.name}:weight"))
            inputs, outputs = [layer.inputs[0], f"{layer.name}:weight"], [f"{layer.name}:error"]
            graph.node.add(
                op_type=layer.op,
                input=inputs,
                output=outputs,
                attribute=network.view.nodes[layer.nodes[0]].attribute,
            )
    return graph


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
