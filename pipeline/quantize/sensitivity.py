"""How much the task depends on each tensor, from gradients on a few calibration pictures.

A *probe* is a random gradient for the outputs, as in Hutchinson's estimator. Averaged over its signs, the square
of its product with an error is that error's *cost*. The task says how it weighs the outputs that it reads. Any
other output counts by its error as a share of its size.

A backward pass carries the probe to every tensor. A value's *sensitivity* is its mean squared gradient, a
diagonal Fisher estimate: the cost of noise with variance 1 in that value.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np
import onnx

from pipeline.errors import Refused
from pipeline.graph.ports import written
from pipeline.graph.release import release_copies
from pipeline.graph.runtime import Session, Tensors, Values
from pipeline.graph.view import View
from pipeline.progress import track
from pipeline.quantize.gradients.backward import Backward
from pipeline.quantize.memory import Forward, Twins
from pipeline.quantize.network import GATED, Layer, Network
from pipeline.quantize.observe import Ranges
from pipeline.quantize.parallel import each, spaced
from pipeline.quantize.simulate import bias_limit, rounded_bias, weight_encoding
from pipeline.targets.acuity import SHARING
from pipeline.tasks import TASKS, candidates
from pipeline.tasks.decoder import Decoder, find_decoder
from pipeline.tasks.scores import class_probe, kind_by_graph, random_signs

FEWEST_PICTURES, MOST_PICTURES = 8, 24
BUDGET = 120_000_000  # tensor values, over all pictures
MULTIPLY_ADDS = 300  # take as long to trace as one tensor value

_Found = TypeVar("_Found")


@dataclass(frozen=True)
class ChannelStats:
    """Means over the pictures, by tensor."""

    own: Tensors = field(default_factory=dict)  # the cost of the rounding in the layer that makes it
    sensitivity: Tensors = field(default_factory=dict)  # by channel
    power: Tensors = field(default_factory=dict)  # by channel: the mean square, of tensors that meet weights
    # By channel of a gated activation f: the cost of f(s x) / s in the place of f(x), over log(s) squared.
    bend: Tensors = field(default_factory=dict)


def channel_stats(
    network: Network, ranges: Ranges, pictures: Sequence[np.ndarray], decoder: Decoder | None
) -> ChannelStats:
    """Each layer's rounding, of its weights and its result, is measured on float inputs, so it inherits nothing."""
    encodings = {
        name: ranges.encoding(name, ranges.coarsest(network, name))
        for name in ranges.tensors
        if _rounds(network, ranges, name)
    }
    sources = {layer.inputs[0] for layer in network.weighted}
    gates = {
        layer.inputs[0]: layer.name
        for layer in network.layers
        if layer.op in GATED and network.only_reader(layer.inputs[0])
    }
    gated = set(gates.values())

    def measure(_: int, values: Values, gradients: Iterable[tuple[str, np.ndarray]]) -> ChannelStats:
        found, moved = ChannelStats(), Tensors()
        for name, gradient in gradients:
            rows = by_channel(gradient)
            found.sensitivity[name] = np.vecdot(rows, rows).sum(axis=0)
            if name in gated:
                moved[name] = gradient * values[name]
            if (result := moved.pop(gates.get(name, ""), None)) is not None:
                change = by_channel(gradient * values[name] - result)
                found.bend[gates[name]] = np.vecdot(change, change).sum(axis=0)
            errors = [values[f"{name}:error"]] if f"{name}:error" in values else []
            if name in encodings:
                errors.append(encodings[name].rounded(values[name]) - values[name])
            # Summed within a channel first: the errors of a channel that fits inside one step add up.
            found.own[name] = np.square(
                [np.vecdot(rows, by_channel(error)) for error in errors], dtype=float
            ).sum()
            if name in sources:  # now, while its segment is held
                found.power[name] = _power(values[name])
        for name in sources - found.power.keys():
            found.power[name] = _power(values[name])
        return found

    total, chosen = ChannelStats(), spaced(len(pictures), affordable(network, BUDGET, MOST_PICTURES))
    progress = track(chosen, "Finding the layers to blame")
    for found in traced(
        measure, network, decoder, pictures, progress, partial(_weight_errors, network, ranges)
    ):
        for name, sums in vars(total).items():
            add_to(sums, vars(found)[name], 1 / len(chosen))
    return total


def _power(tensor: np.ndarray) -> np.ndarray:
    rows = by_channel(tensor)
    return np.vecdot(rows, rows).mean(axis=0) / rows.shape[2]


def _rounds(network: Network, ranges: Ranges, name: str) -> bool:
    """A tensor that only repeats stored values, under the same range, loses nothing."""
    layer = network.producer.get(name)
    if layer is None or layer.interpolates or (layer.op not in SHARING and network.ceiling(layer) is None):
        return True
    is_converted = ranges.format_of(layer) != ranges.coarsest(network, name)
    return is_converted or any(ranges.tensors.get(source) != ranges.tensors[name] for source in layer.inputs)


def _weight_errors(
    network: Network, ranges: Ranges, layers: Sequence[Layer]
) -> tuple[list[onnx.NodeProto], Tensors]:
    """Beside each layer with weights, a twin that computes what their rounding adds, and a clipped bias."""
    nodes, constants = [], Tensors()
    for layer in layers:
        if (weight := network.weight(layer)) is None:
            continue
        quantization, encoding = ranges.format_of(layer), weight_encoding(network, ranges, layer)
        errors = {f"{layer.name}:weight": encoding.rounded(weight) - weight}
        bias = network.bias(layer) if layer.op != "MatMul" else None  # whose node takes none
        if bias is not None and layer.inputs[0] in ranges.tensors:
            step = encoding.scale * ranges.encoding(layer.inputs[0], quantization).scale
            if float(np.abs(bias).max()) > step * bias_limit(quantization):
                errors[f"{layer.name}:bias"] = rounded_bias(bias, step, quantization) - bias
        constants |= errors
        nodes.append(
            onnx.NodeProto(
                op_type=layer.op,
                input=[layer.inputs[0], *errors],
                output=[f"{layer.name}:error"],
                attribute=network.view.nodes[layer.nodes[0]].attribute,
            )
        )
    return nodes, constants


def traced(
    measure: Callable[[int, Values, Iterable[tuple[str, np.ndarray]]], _Found],
    network: Network,
    decoder: Decoder | None,
    pictures: Sequence[np.ndarray],
    chosen: Iterable[int],
    twins: Twins | None = None,
) -> Iterable[_Found]:
    """Runs the float model forward and backward on each chosen picture, and gives what `measure` makes of that.

    `measure` gets the picture's position, every tensor's value, and the gradients from last to first.
    `twins` adds further nodes to compute beside the network's own.
    """
    objective = Objective(network, decoder)
    forward = Forward(network, twins, objective.reads)
    release_copies(network.model)
    backward = Backward(network)
    release_copies(network.model)

    def trace(at: int) -> _Found:
        values = forward(pictures[at])
        return measure(at, values, backward(values, objective.probes(values, np.random.default_rng(at))))

    return each(trace, chosen)


def affordable(network: Network, budget: int, most: int) -> int:
    """How many pictures to trace: more for a small network, within a budget of tensor values."""
    values = sum(math.prod(network.shapes[name]) for name in network.stored)
    for layer in network.weighted:
        values += (
            network.constants[layer.operands[1]].size
            * math.prod(network.shapes[layer.name][2:])
            // MULTIPLY_ADDS
        )
    return min(max(budget // values, FEWEST_PICTURES), most)


def add_to(sums: Tensors, more: Tensors, weight: float = 1) -> None:
    """A gradient that overflowed on one picture is left out."""
    for name, amounts in more.items():
        finite = amounts if np.isfinite(amounts.sum()) else np.zeros_like(amounts)
        sums[name] = sums.get(name, 0) + finite * np.float64(weight)


def by_channel(tensor: np.ndarray) -> np.ndarray:
    """Batch x channel x place. Axis 1 stands for the channels."""
    return tensor.reshape(*tensor.shape[:2], -1) if tensor.ndim > 1 else tensor.reshape(1, 1, -1)


def differentiable(decoder: Decoder | None, model: onnx.ModelProto, sample: np.ndarray) -> Decoder | None:
    """No gradient passes a selection in the tail. The task then reads what comes before it, if that fits."""
    if not (decoder and decoder.tail):
        return decoder
    tail = Network(decoder.tail)
    # Decoded rows may hold an ArgMax's class numbers, and the gradient passes through the scores beside them.
    selections = ("TopK",) if decoder.task.reads_class_numbers else ("ArgMax", "TopK")
    if tail.fixed and all(layer.op not in selections for layer in tail.layers):
        return decoder
    if decoder.task not in TASKS.values():  # a user's scorer
        return None
    name, feed, view = decoder.task.name, {model.graph.input[0].name: sample}, View(decoder.tail)
    for tensors in candidates.tables(view, candidates.CHOOSING):
        with suppress(Refused):
            part = candidates.up_to(view, tensors)
            found = find_decoder(
                name, part, decoder.network, [Session(model)(feed)], classes=decoder.kept_classes
            )
            return replace(found, tail=part)
    with suppress(Refused):
        return find_decoder(name, model, decoder.network, [feed], classes=decoder.kept_classes)
    return None


class Objective:
    """`decoder` is one that `differentiable` gave."""

    def __init__(self, network: Network, decoder: Decoder | None) -> None:
        self._network, self._decoder = network, decoder
        self._argmax_inputs = [
            (layer.inputs[0], layer.attribute("axis", 0), kind_by_graph(network.view, layer.inputs[0]))
            for layer in network.layers
            if layer.op == "ArgMax" and layer.inputs
        ]
        self.reads = [*network.outputs, *(name for name, _, _ in self._argmax_inputs)]
        self._tail: tuple[Session, Backward] | None = None
        if decoder and decoder.tail:
            self._tail = Session(decoder.tail, written(decoder.tail.graph)), Backward(Network(decoder.tail))

    def probes(self, values: Values, rng: np.random.Generator) -> Tensors:
        """For each float output, and for each tensor that an ArgMax chooses a class from."""
        probes = self._by_task(values, rng)
        for name in self._network.outputs:
            if name in self._network.floats and name not in probes:
                size = np.float32(np.linalg.norm(values[name].ravel()) or 1)
                probes[name] = random_signs(values[name].shape, rng) / size
        for name, axis, kind in self._argmax_inputs:
            if values[name].shape[axis] > 1:
                probes[name] = class_probe(values[name], axis, kind, rng).astype(np.float32)
        return probes

    def _by_task(self, values: Values, rng: np.random.Generator) -> Tensors:
        if not self._decoder:
            return {}
        names = self._network.outputs
        if self._tail:
            session, backward = self._tail
            given = {name: values[name] for name in names}
            values, names = backward.network.constants | given | session(given), backward.network.outputs
        found = self._decoder.task.probes(
            self._decoder.form, [values[name] for name in names], self._decoder.network, rng
        )
        probes = {names[place]: probe.astype(np.float32) for place, probe in found.items()}
        gradients = dict(backward(values, probes)) if self._tail else probes
        return {
            name: gradients[name].astype(np.float32) for name in self._network.outputs if name in gradients
        }
