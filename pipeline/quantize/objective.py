"""Which errors in the outputs matter.

A *probe* is a random gradient for the outputs, as in Hutchinson's estimator. Averaged over its signs, the square
of its product with an error is what that error costs. The task says how it weighs the outputs that it reads. Any
other output counts by its error as a share of its size.
"""

import numpy as np
import onnx

from pipeline.errors import Refused
from pipeline.graph.runtime import Session, Tensors
from pipeline.quantize.gradients import Backward
from pipeline.quantize.network import Network
from pipeline.tasks.decoder import Decoder, find_decoder
from pipeline.tasks.scores import class_probe, kind_by_graph, random_signs


def differentiable(decoder: Decoder | None, model: onnx.ModelProto, sample: np.ndarray) -> Decoder | None:
    """No gradient passes a selection in the tail. The task then reads the model's own outputs, if they fit it."""
    if not (decoder and decoder.tail):
        return decoder
    tail = Network(decoder.tail)
    if tail.fixed and all(layer.op not in ("ArgMax", "TopK") for layer in tail.layers):
        return decoder
    try:
        return find_decoder(decoder.task.name, model, decoder.network, [{model.graph.input[0].name: sample}])
    except Refused:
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
        self._tail: tuple[Session, Backward] | None = None
        if decoder and decoder.tail:
            inner = [name for node in decoder.tail.graph.node for name in node.output if name]
            self._tail = Session(decoder.tail, inner), Backward(Network(decoder.tail))

    def probes(self, values: Tensors, rng: np.random.Generator) -> Tensors:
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

    def _by_task(self, values: Tensors, rng: np.random.Generator) -> Tensors:
        if not self._decoder:
            return {}
        names = self._network.outputs
        if self._tail:
            session, backward = self._tail
            values, names = values | session(values), backward.network.outputs
        found = self._decoder.task.probes(self._decoder.form, [values[name] for name in names], rng)
        probes = {names[place]: probe.astype(np.float32) for place, probe in found.items()}
        gradients = dict(backward(values, probes)) if self._tail else probes
        return {
            name: gradients[name].astype(np.float32) for name in self._network.outputs if name in gradients
        }
