"""What gradients on a few calibration pictures say about each layer: its own error, and its channels' weight.

A layer's rounding of its weights and of its result is measured on float inputs, so that it inherits nothing,
and is carried to the outputs by their gradient.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from pipeline.graph.runtime import Tensors
from pipeline.output.accuracy import Blame
from pipeline.progress import track
from pipeline.quantize.layers import SHARING
from pipeline.quantize.network import Network
from pipeline.quantize.observe import Ranges
from pipeline.quantize.parallel import each
from pipeline.quantize.simulate import encoding_of
from pipeline.quantize.trace import Tracer, add_to, affordable, by_channel, spaced
from pipeline.targets.boards import Quantization
from pipeline.targets.encoding import Encoding
from pipeline.tasks.decoder import Decoder

PICTURES = 24
BUDGET = 120_000_000  # tensor values, over all pictures


@dataclass(frozen=True)
class Survey:
    """Means over the pictures, by tensor. *Harm* is the expected square of an error's effect on the task."""

    own: Tensors = field(default_factory=dict)  # the harm of the rounding in the layer that makes it
    harm: Tensors = field(default_factory=dict)  # by channel: the harm of noise with variance 1
    power: Tensors = field(default_factory=dict)  # by channel: the mean square, of tensors that meet weights


def survey(
    network: Network,
    ranges: Ranges,
    quantization: Quantization,
    pictures: Sequence[np.ndarray],
    decoder: Decoder | None,
) -> Survey:
    encodings = {
        name: Encoding.for_range(*extent, quantization)
        for name, extent in ranges.tensors.items()
        if _rounds(network, ranges, name)
    }
    sources = {layer.inputs[0] for layer in network.layers if network.weight(layer) is not None}
    tracer = Tracer(network, decoder, _weight_errors(network, quantization))

    def measure(at: int) -> Survey:
        values, gradients = tracer(pictures[at], at)
        found = Survey()
        for name, gradient in gradients:
            rows = by_channel(gradient)
            found.harm[name] = np.vecdot(rows, rows).sum(axis=0)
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

    total, chosen = Survey(), spaced(range(len(pictures)), affordable(network, BUDGET, PICTURES))
    for found in each(measure, track(chosen, "Finding the layers to blame")):
        for sums, more in ((total.own, found.own), (total.harm, found.harm), (total.power, found.power)):
            add_to(sums, more, 1 / len(chosen))
    return total


def blame(network: Network, found: Survey) -> tuple[Blame, ...]:
    """Every layer that adds an error, worst first."""
    whole = sum(found.own.values())
    return tuple(
        Blame(name, network.producer[name].op if name in network.producer else "input", float(harm / whole))
        for name, harm in sorted(found.own.items(), key=lambda item: -item[1])
        if harm > 0
    )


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
            graph.node.add(op_type=layer.op, input=inputs, output=outputs, attribute=layer.node.attribute)
    return graph
