"""A model as the toolkit sees it: fused layers, the tensors that the NPU stores, and shared ranges."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from scipy.cluster.hierarchy import DisjointSet

from pipeline.graph.ports import reads, shapes, static
from pipeline.runtime import Session, Tensors
from pipeline.target import IR_VERSION

WEIGHTED = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
# These only move values about.
MOVES = frozenset(
    {
        *("Concat", "DepthToSpace", "Dropout", "Expand", "Flatten", "Gather", "Identity", "Pad", "Reshape"),
        *("Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
    }
)
SHARING = MOVES | {"MaxPool", "Resize"}  # input and output have one range
# Where their other inputs are constants, those are stored in the tensors' format too.
STORE_CONSTANTS = frozenset({"Add", "Sub", "Mul", "Div", "Max", "Min", "Concat"})


@dataclass(frozen=True)
class Layer:
    """One node, or the nodes that the toolkit fuses into one."""

    op: str
    nodes: tuple[onnx.NodeProto, ...]
    inputs: tuple[str, ...]  # the float tensors that it reads; no constants
    outputs: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.outputs[0]

    @property
    def node(self) -> onnx.NodeProto:
        return self.nodes[-1]

    def attribute(self, name: str, default: Any = None) -> Any:
        found = (onnx.helper.get_attribute_value(item) for item in self.node.attribute if item.name == name)
        return next(found, default)


class Network:
    """Reads a sorted model that has one input and fixed shapes."""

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
        self.constants, nodes = _constants(model)
        self.layers = self._fuse(nodes)
        self.producer = {name: layer for layer in self.layers for name in layer.outputs}
        self.readers: dict[str, list[Layer]] = defaultdict(list)
        for layer in self.layers:
            for name in layer.inputs:
                self.readers[name].append(layer)
        self.stored = tuple(name for name in (self.input, *self.producer) if self._is_stored(name))
        self.groups = self._share()
        self.group = {name: group for group in self.groups for name in group}

    def is_float(self, name: str) -> bool:
        return self.types.get(name) == onnx.TensorProto.FLOAT

    def only_reader(self, name: str) -> Layer | None:
        readers = self.readers[name]
        return readers[0] if len(readers) == 1 and name not in self.outputs else None

    def weight(self, layer: Layer) -> np.ndarray | None:
        """None for a layer without weights."""
        if layer.op not in WEIGHTED or layer.node.input[0] in self.constants:
            return None
        return self.constants.get(layer.node.input[1])

    def bias(self, layer: Layer) -> np.ndarray | None:
        return self.constants.get(layer.node.input[2]) if len(layer.node.input) > 2 else None

    def clamped(self, name: str) -> bool:
        """Whether the tensor takes the range of the Relu or Relu6 that is its only reader."""
        layer, reader = self.producer.get(name), self.only_reader(name)
        if layer is None or reader is None or self.weight(layer) is None:
            return False
        bounds = [self.constants[bound].item() for bound in reader.node.input[1:] if bound in self.constants]
        return reader.op == "Relu" or (reader.op == "Clip" and bounds == [0, 6])

    def rounds(self, name: str) -> bool:
        """Whether storing the tensor rounds it. One that only repeats stored values loses nothing."""
        layer = self.producer.get(name)
        if layer is None or not layer.inputs:
            return True
        if layer.op == "Resize" and layer.attribute("mode", b"nearest") != b"nearest":
            return True
        return any(self.group.get(source) is not self.group[name] for source in layer.inputs)

    def part(
        self, layers: Iterable[Layer], constants: Mapping[str, np.ndarray] | None = None
    ) -> onnx.ModelProto:
        """A model of these layers alone, with `constants` in place of those of the same name."""
        nodes = [node for layer in layers for node in layer.nodes]
        made = {name for node in nodes for name in node.output}
        needed = dict.fromkeys(name for node in nodes for name in reads(node) if name not in made)
        values = {**self.constants, **constants} if constants else self.constants
        inputs = [
            onnx.helper.make_tensor_value_info(name, self.types[name], self.shapes.get(name))
            for name in needed
            if name not in values and name in self.types
        ]
        weights = [onnx.numpy_helper.from_array(values[name], name) for name in needed if name in values]
        graph = onnx.helper.make_graph(nodes, "part", inputs, [], weights)
        return onnx.helper.make_model(graph, opset_imports=self.model.opset_import, ir_version=IR_VERSION)

    def _fuse(self, nodes: Sequence[onnx.NodeProto]) -> tuple[Layer, ...]:
        readers = defaultdict(list)
        for node in nodes:
            for name in reads(node):
                readers[name].append(node)
        gates = {}  # by the output of each Mul that completes a swish
        for node in nodes:
            gate = node.output[0]
            if node.op_type == "Sigmoid" and len(readers[gate]) == 1 and gate not in self.outputs:
                product = readers[gate][0]
                if product.op_type == "Mul" and set(product.input) == {gate, node.input[0]}:
                    gates[product.output[0]] = node
        fused = {gate.output[0] for gate in gates.values()}
        layers = []
        for node in nodes:
            outputs = tuple(name for name in node.output if name)
            if outputs[0] in gates:
                layers.append(
                    Layer("Swish", (gates[outputs[0]], node), (gates[outputs[0]].input[0],), outputs)
                )
            elif outputs[0] not in fused:
                inputs = (name for name in reads(node) if name not in self.constants and self.is_float(name))
                layers.append(Layer(node.op_type, (node,), tuple(dict.fromkeys(inputs)), outputs))
        return tuple(layers)

    def _is_stored(self, name: str) -> bool:
        layer = self.producer.get(name)
        return self.is_float(name) and not (layer and layer.op == "Softmax" and not self.readers[name])

    def _share(self) -> tuple[tuple[str, ...], ...]:
        sets = DisjointSet(self.stored)
        for layer in self.layers:
            if layer.op in SHARING or (layer.inputs and self.clamped(layer.inputs[0])):
                members = [name for name in (*layer.inputs, *layer.outputs) if name in sets]
                for name in members:
                    sets.merge(members[0], name)
        groups = defaultdict(list)
        for name in self.stored:
            groups[sets[name]].append(name)
        return tuple(tuple(group) for group in groups.values())


def _constants(model: onnx.ModelProto) -> tuple[Tensors, list[onnx.NodeProto]]:
    """The value of everything that does not depend on the input, and the nodes that do."""
    constants = {weight.name: onnx.numpy_helper.to_array(weight) for weight in model.graph.initializer}
    computed: list[str] = []
    known, nodes = set(constants), []
    for node in model.graph.node:
        if node.op_type == "Shape" or known.issuperset(reads(node)):
            computed += filter(None, node.output)
            known.update(node.output)
        else:
            nodes.append(node)
    if computed:
        port = model.graph.input[0]
        size = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
        values = Session(model, computed)({port.name: np.zeros(size, np.float32)})
        constants |= {name: values[name] for name in computed}
    return constants, nodes
