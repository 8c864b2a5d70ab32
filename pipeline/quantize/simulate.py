"""Writes a model of what the NPU computes: every stored tensor and weight passes through its encoding."""

from collections.abc import Sequence

import numpy as np
import onnx

from pipeline.graph.nodes import reads
from pipeline.graph.release import release_copies
from pipeline.graph.runtime import model_of
from pipeline.quantize.network import Layer, Network
from pipeline.quantize.observe import Ranges
from pipeline.targets.acuity import STORE_CONSTANTS
from pipeline.targets.chips import Quantization
from pipeline.targets.encoding import Encoding


def encoding_of(values: np.ndarray, quantization: Quantization) -> Encoding:
    return Encoding.for_range(values.min(initial=0), values.max(initial=0), quantization)


def weight_encoding(network: Network, ranges: Ranges, layer: Layer) -> Encoding:
    quantization = ranges.format_of(layer)
    if chosen := ranges.weights.get(layer.name):
        return Encoding.for_range(*chosen, quantization)
    return encoding_of(network.constants[layer.operands[1]], quantization)


def bias_limit(quantization: Quantization) -> float:
    """The steps that a bias can hold either way: it has 32 bits, or 64 beside int16."""
    return 2.0 ** (63 if quantization == "int16" else 31)


def rounded_bias(bias: np.ndarray, step: float, quantization: Quantization) -> np.ndarray:
    """A whole number of steps, each the input's scale times the weights'."""
    limit = bias_limit(quantization)
    return (np.clip(np.rint(bias.astype(np.float64) / step), -limit, limit - 1) * step).astype(np.float32)


def simulation(network: Network, ranges: Ranges) -> onnx.ModelProto:
    """Returns a QDQ model with the same float inputs and outputs."""
    release_copies(network.model)
    writer = _Writer(network, ranges, packed=True)
    writer.store(network.input, network.input, writer.fresh(f"{network.input}_stored"), ranges.quantization)
    for layer in network.layers:
        writer.add(layer)
    for name in network.outputs:
        if name in network.constants:
            writer.weights[name] = network.constants[name]
    source = network.model
    model = model_of(writer.nodes, network.opset, writer.weights, source.graph.input)
    model.graph.output.extend(source.graph.output)
    model.graph.name, model.ir_version = source.graph.name, source.ir_version
    return model


def part_simulation(network: Network, layers: Sequence[Layer], ranges: Ranges) -> onnx.ModelProto:
    """Some layers of the simulation, for inputs that are rounded already."""
    writer, sources = _Writer(network, ranges, packed=False), network.sources(*layers)
    writer.stored = {name: {writer.format_under(name): name} for name in sources if name in ranges.tensors}
    for layer in layers:
        writer.add(layer)
    return model_of(writer.nodes, network.opset, writer.weights, network.ports(sources))


class _Writer:
    def __init__(self, network: Network, ranges: Ranges, *, packed: bool) -> None:
        """`packed` keeps weights as their integers."""
        self.network, self.ranges, self.packed = network, ranges, packed
        self.nodes: list[onnx.NodeProto] = []
        self.weights: dict[str, np.ndarray] = {}
        self.taken: set[str] = set()
        self.stored: dict[str, dict[Quantization, str]] = {}  # each tensor's name in each format that it has

    def format_under(self, name: str) -> Quantization:
        """Returns the format of the values that bear the tensor's own name. An output keeps the model's."""
        return self.ranges.format_of(
            None if name in self.network.outputs else self.network.producer.get(name)
        )

    def fresh(self, stem: str) -> str:
        while stem in self.taken or stem in self.network.view.values:
            stem += "_"
        self.taken.add(stem)
        return stem

    def constant(self, stem: str, value: np.ndarray | np.generic) -> str:
        name = self.fresh(stem)
        self.weights[name] = np.asarray(value)
        return name

    def op(self, op: str, inputs: list[str], output: str) -> str:
        self.nodes.append(onnx.helper.make_node(op, inputs, [output], name=output))
        return output

    def parameters(self, stem: str, encoding: Encoding) -> list[str]:
        return [
            self.constant(f"{stem}_scale", np.float32(encoding.scale)),
            self.constant(f"{stem}_zero_point", np.array(encoding.zero_point, encoding.dtype)),
        ]

    def store(self, tensor: str, source: str, result: str, quantization: Quantization) -> None:
        encoding = self.ranges.encoding(tensor, quantization)
        if quantization == "int16":  # opset 11's QuantizeLinear has 8 bits only
            scale = self.constant(f"{result}_scale", np.float32(encoding.scale))
            bounds = [self.constant(f"{result}_bound", np.float32(bound)) for bound in (-32768, 32767)]
            for op, others in (("Div", [scale]), ("Round", []), ("Clip", bounds)):
                source = self.op(op, [source, *others], self.fresh(f"{result}_{op}"))
            self.op("Mul", [source, scale], result)
        else:
            parameters = self.parameters(result, encoding)
            codes = self.op("QuantizeLinear", [source, *parameters], self.fresh(f"{result}_codes"))
            self.op("DequantizeLinear", [codes, *parameters], result)
        self.stored.setdefault(tensor, {})[quantization] = result

    def stored_constant(self, stem: str, values: np.ndarray, encoding: Encoding) -> str:
        codes = encoding.quantize(values)
        if encoding.dtype == "int16" or not self.packed:
            return self.constant(stem, encoding.dequantize(codes))
        inputs = [self.constant(f"{stem}_codes", codes), *self.parameters(stem, encoding)]
        return self.op("DequantizeLinear", inputs, self.fresh(stem))

    def read(self, name: str, quantization: Quantization) -> str:
        """The tensor in a layer's own format, through a converter if it is stored in another."""
        if name in self.network.constants:
            self.weights[name] = self.network.constants[name]
        if name not in self.stored:
            return name
        formats = self.stored[name]
        if quantization not in formats:
            self.store(name, next(iter(formats.values())), self.fresh(f"{name}_{quantization}"), quantization)
        return formats[quantization]

    def constants_of(self, layer: Layer, quantization: Quantization) -> dict[str, str]:
        """Returns the stored form of each of a layer's constant inputs."""
        network, found = self.network, {}
        if (weight := network.weight(layer)) is not None and layer.inputs[0] in self.stored:
            encoding = weight_encoding(network, self.ranges, layer)
            found[layer.operands[1]] = self.stored_constant(f"{layer.name}_weight", weight, encoding)
            if (bias := network.bias(layer)) is not None:
                step = encoding.scale * self.ranges.encoding(layer.inputs[0], quantization).scale
                found[layer.operands[2]] = self.constant(
                    f"{layer.name}_bias", rounded_bias(bias, step, quantization)
                )
        elif layer.stored_inside:  # In fixed point, one over the number of cells is no whole number of steps.
            weight = network.constants[name := reads(layer.nodes[-2])[1]]
            found[name] = self.stored_constant(
                f"{layer.name}_weight", weight, encoding_of(weight, quantization)
            )
        elif layer.op in STORE_CONSTANTS and layer.name in self.ranges.tensors:
            for name in layer.operands:
                if (value := network.constants.get(name)) is not None:
                    encoding = (
                        self.ranges.encoding(layer.name, quantization)
                        if layer.op == "Concat"
                        else encoding_of(value, quantization)
                    )
                    found[name] = self.stored_constant(f"{layer.name}_constant", value, encoding)
        return found

    def add(self, layer: Layer) -> None:
        quantization = self.ranges.format_of(layer)
        constants = self.constants_of(layer, quantization)
        unrounded = {
            name: self.fresh(f"{name}_unrounded") for name in layer.outputs if name in self.ranges.tensors
        }
        for node in (self.network.view.nodes[node] for node in layer.nodes):
            copy = onnx.NodeProto()
            copy.CopyFrom(node)
            copy.input[:] = [constants.get(name) or self.read(name, quantization) for name in node.input]
            copy.output[:] = [unrounded.get(name, name) for name in node.output]
            copy.name = copy.output[0]
            self.nodes.append(copy)
        for name, source in unrounded.items():
            if self.format_under(name) != quantization:
                wide = self.fresh(f"{name}_{quantization}")
                self.store(name, source, wide, quantization)
                source = wide
            self.store(name, source, name, self.format_under(name))
