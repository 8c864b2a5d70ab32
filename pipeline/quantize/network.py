"""A model as the toolkit sees it: its layers, the tensors that the NPU stores, and which share a range."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import onnx
from scipy.cluster.hierarchy import DisjointSet

from pipeline.graph.ports import dtype_of, reads, shapes, static
from pipeline.graph.runtime import Session, Tensors
from pipeline.quantize.layers import SHARING, WEIGHTED, Layer, layers_of, scalars

FLOAT_AT_THE_END = frozenset({"Clip", "ReduceMean", "Softmax", "Tanh"})  # with no stored tensor after them

Group = tuple[str, ...]


class Network:
    """Reads a sorted model whose shapes are fixed and filled in."""

    def __init__(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        self.model = model
        self.input = graph.input[0].name
        self.outputs = tuple(output.name for output in graph.output)
        self.shapes = {
            name: size for name, shape in shapes(model).items() if (size := static(shape)) is not None
        }
        self.types = {
            info.name: info.type.tensor_type.elem_type
            for info in (*graph.input, *graph.value_info, *graph.output)
        }
        self.floats = {name for name, kind in self.types.items() if kind == onnx.TensorProto.FLOAT}
        self.constants, nodes = self._constants()
        self.layers = layers_of(nodes, self.outputs, self.constants, self.floats)
        self.producer = {name: layer for layer in self.layers for name in layer.outputs}
        self.readers: dict[str, list[Layer]] = defaultdict(list)
        for layer in self.layers:
            for name in layer.inputs:
                self.readers[name].append(layer)
        self.stored = self._stored()

    @property
    def fixed(self) -> bool:
        """Whether every shape is known; one that depends on values, as after NMS, is not."""
        return all(name in self.shapes for name in self.producer)

    def only_reader(self, name: str) -> Layer | None:
        readers = self.readers[name]
        return readers[0] if len(readers) == 1 and name not in self.outputs else None

    def weight(self, layer: Layer) -> np.ndarray | None:
        """None for a layer without weights."""
        if layer.op not in WEIGHTED or layer.inputs != (layer.node.input[0],):
            return None
        return self.constants.get(layer.node.input[1])

    def bias(self, layer: Layer) -> np.ndarray | None:
        return self.constants.get(layer.node.input[2]) if len(layer.node.input) > 2 else None

    def ceiling(self, layer: Layer | None) -> float | None:
        """Infinity for a Relu, 6 for a Relu6, and None for any other layer."""
        if layer and layer.op == "Clip" and scalars(layer.node, self.constants) == [0, 6]:
            return 6
        return np.inf if layer and layer.op == "Relu" else None

    def clamped(self, name: str) -> bool:
        """Whether the tensor takes the range of the Relu or Relu6 that is its only reader."""
        layer = self.producer.get(name)
        return (
            layer is not None and layer.op not in SHARING and self.ceiling(self.only_reader(name)) is not None
        )

    def passes_on(self, layer: Layer) -> bool:
        """Whether the layer's output can have its inputs' range."""
        return layer.op in SHARING or any(map(self.clamped, layer.inputs))

    def copies(self, layer: Layer) -> bool:
        """Whether the layer is a Conv that only reorders channels."""
        weight, bias = self.weight(layer), self.bias(layer)
        if weight is None or layer.op != "Conv" or (bias is not None and bias.any()):
            return False
        rows = weight.reshape(len(weight), -1)
        return bool((rows.max(axis=1) == 1).all() and np.count_nonzero(rows) == len(rows))

    def groups(self, shares: Callable[[str, Layer], bool]) -> list[Group]:
        """The stored tensors, in sets that have one range. `shares` says so of an input and its reader."""
        sets = DisjointSet(self.stored)
        for name in self.stored:
            for layer in self.readers[name]:
                for output in layer.outputs:
                    if output in sets and shares(name, layer):
                        sets.merge(name, output)
        groups = defaultdict(list)
        for name in self.stored:
            groups[sets[name]].append(name)
        return [tuple(group) for group in groups.values()]

    def sources(self, *layers: Layer) -> list[str]:
        """What the layers read and do not make, of any type, constants too."""
        nodes = [node for layer in layers for node in layer.nodes]
        made = {name for node in nodes for name in node.output}
        return list(dict.fromkeys(name for node in nodes for name in reads(node) if name not in made))

    def part(self, layers: Sequence[Layer]) -> onnx.ModelProto:
        """A model of these layers alone. It has no outputs: name them to `Session`."""
        sources = self.sources(*layers)
        constants = {name: self.constants[name] for name in sources if name in self.constants}
        return self.model_of((node for layer in layers for node in layer.nodes), sources, constants)

    def model_of(
        self, nodes: Iterable[onnx.NodeProto], inputs: Iterable[str], constants: Tensors
    ) -> onnx.ModelProto:
        ports = [
            onnx.helper.make_tensor_value_info(name, self.types[name], self.shapes.get(name))
            for name in inputs
            if name in self.types and name not in self.constants
        ]
        weights = [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()]
        graph = onnx.helper.make_graph(list(nodes), self.model.graph.name, ports, [], weights)
        return onnx.helper.make_model(
            graph, opset_imports=self.model.opset_import, ir_version=self.model.ir_version
        )

    def save_constants(self) -> None:
        """Makes `model` a copy that holds `constants` as they are now."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for weight in model.graph.initializer:
            weight.CopyFrom(onnx.numpy_helper.from_array(self.constants[weight.name], weight.name))
        self.model = model

    def _constants(self) -> tuple[Tensors, list[onnx.NodeProto]]:
        """The value of everything that does not depend on the input, and the nodes that do."""
        graph = self.model.graph
        constants = {weight.name: onnx.numpy_helper.to_array(weight) for weight in graph.initializer}
        computed: list[str] = []
        known, nodes = set(constants), []
        for node in graph.node:
            if known.issuperset(reads(node)) or (node.op_type == "Shape" and node.input[0] in self.shapes):
                computed += filter(None, node.output)
                known.update(node.output)
            else:
                nodes.append(node)
        if computed:
            blank = {port.name: np.zeros(self.shapes[port.name], dtype_of(port)) for port in graph.input}
            values = Session(self.model, computed)(blank)
            constants |= {name: values[name] for name in computed}
        return constants, nodes

    def _stored(self) -> tuple[str, ...]:
        left_float: set[str] = set()
        for layer in reversed(self.layers):
            last = all(reader.name in left_float for reader in self.readers[layer.name])
            if last and layer.op in FLOAT_AT_THE_END and self.ceiling(layer) is None:
                left_float.add(layer.name)
        return tuple(
            name for name in (self.input, *self.producer) if name in self.floats and name not in left_float
        )
