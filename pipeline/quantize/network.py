"""A model as the toolkit sees it: its layers, the tensors that the NPU stores, and which share a range."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from scipy.cluster.hierarchy import DisjointSet

from pipeline.graph.formulas import mean_ending_at
from pipeline.graph.nodes import attribute, input_names, output_names, reads
from pipeline.graph.ops import LINEAR, Trait, ops_with
from pipeline.graph.ports import dtype_of, opset_of, static
from pipeline.graph.runtime import Session, Tensors, model_of
from pipeline.graph.view import MEASURES, View
from pipeline.targets.acuity import FLOAT_AT_THE_END, SHARING
from pipeline.targets.fusions import layers_of, scalars

# The elementwise layers that tuning sees through.
SMOOTH = ops_with(Trait.ELEMENTWISE).difference(
    ops_with(Trait.STEPWISE),
    "Acos Asin Atan Celu Cos Cosh Mean Shrink Sin Sinh Tan ThresholdedRelu".split(),
)
GATED = frozenset({"Swish", "HardSwish", "Gelu"})  # like a Relu, but for a bend near 0
_WITH_PARAMETERS = ("MatMul", "LayerNormalization")  # as chains, these end in a factor and an offset

Group = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Layer:
    """One node, or the nodes that the toolkit fuses into one."""

    op: str
    nodes: tuple[ir.Node, ...]
    inputs: tuple[str, ...]  # the float tensors that it reads; no constants
    # These are its last node's inputs by position, or else the input, the factor and the offset.
    operands: tuple[str, ...]
    outputs: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.outputs[0]

    @property
    def interpolates(self) -> bool:
        return self.op == "Resize" and self.attribute("mode", "nearest") != "nearest"

    @property
    def stored_inside(self) -> dict[str, str]:
        """Returns the tensors that the toolkit stores within a mean, each with the tensor whose range it has."""
        if self.op != "GlobalAveragePool" or len(self.nodes) == 1:
            return {}
        inner = (output_names(node)[0] for node in self.nodes[:-1])
        return dict(zip(inner, (*self.inputs, *self.inputs, self.name), strict=True))

    def attribute(self, name: str, default: Any = None) -> Any:
        return attribute(self.nodes[-1], name, default)


@dataclass(frozen=True)
class Nodes:
    """Some nodes, and the further constants that they read."""

    messages: list[onnx.NodeProto]
    constants: Tensors


class Network:
    """Reads a sorted model whose shapes are filled in.

    Tuning changes the weights in `constants`. `model` has them after `save_constants`, and `view` never does.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self.view, self.opset = model, View(model), opset_of(model)
        self.input, self.outputs = self.view.inputs[0], self.view.outputs
        self.shapes = {
            name: size for name, shape in self.view.shapes.items() if (size := static(shape)) is not None
        }
        declared = (*model.graph.value_info, *model.graph.input, *model.graph.output)
        self.types = {
            info.name: ir.DataType(kind) for info in declared if (kind := info.type.tensor_type.elem_type)
        } | {weight.name: ir.DataType(weight.data_type) for weight in model.graph.initializer}
        self.floats = {name for name, kind in self.types.items() if kind == ir.DataType.FLOAT}
        # A shape that depends on values, as after NMS, is no constant either.
        self._varying = set(filter(self.view.is_live, self.view.nodes)) | self.view.downstream(
            node for node in self.view.nodes if node.op_type in MEASURES and reads(node)[0] not in self.shapes
        )
        self.constants = self._constants()
        self.layers = tuple(self._layers())
        self.producer = {name: layer for layer in self.layers for name in layer.outputs}
        self.readers: dict[str, list[Layer]] = defaultdict(list)
        for layer in self.layers:
            for name in layer.inputs:
                self.readers[name].append(layer)
        self.weighted = [layer for layer in self.layers if self.weight(layer) is not None]
        self.stored = self._stored()

    @property
    def fixed(self) -> bool:
        """Says whether every shape is known; one that depends on values, as after NMS, is not."""
        return all(name in self.shapes for name in self.producer)

    def only_reader(self, name: str) -> Layer | None:
        readers = self.readers[name]
        return readers[0] if len(readers) == 1 and name not in self.outputs else None

    def weight(self, layer: Layer) -> np.ndarray | None:
        """Returns None for a layer without weights. A norm's gain is none, since the toolkit leaves it in float."""
        if layer.op not in LINEAR or layer.inputs != (layer.operands[0],):
            return None
        return self.constants.get(layer.operands[1])

    def bias(self, layer: Layer) -> np.ndarray | None:
        return self.constants.get(layer.operands[2]) if len(layer.operands) > 2 else None

    def scalars(self, names: Iterable[str]) -> list[float | None]:
        return scalars(names, self.constants.get)

    def ceiling(self, layer: Layer | None) -> float | None:
        """Returns infinity for a Relu, 6 for a Relu6, and None for any other layer."""
        if layer and layer.op == "Clip" and self.scalars(layer.operands) == [0, 6]:
            return 6
        return np.inf if layer and layer.op == "Relu" else None

    def clamped(self, name: str) -> bool:
        """Says whether the tensor takes the range of the Relu or Relu6 that is its only reader."""
        layer = self.producer.get(name)
        return (
            layer is not None and layer.op not in SHARING and self.ceiling(self.only_reader(name)) is not None
        )

    def passes_on(self, layer: Layer) -> bool:
        """Says whether the layer's output can have its inputs' range."""
        return layer.op in SHARING or any(map(self.clamped, layer.inputs))

    def copies(self, layer: Layer) -> bool:
        """Says whether the layer is a Conv that only moves values."""
        return self.shifts(layer) and ((bias := self.bias(layer)) is None or not bias.any())

    def shifts(self, layer: Layer) -> bool:
        """Says whether the layer is a Conv that only moves values and adds its bias. Tuning leaves it as it is."""
        if (weight := self.weight(layer)) is None or layer.op != "Conv":
            return False
        rows = weight.reshape(len(weight), -1)
        return bool((rows.max(axis=1) == 1).all() and np.count_nonzero(rows) == len(rows))

    def groups(self, shares: Callable[[str, Layer], bool]) -> list[Group]:
        """Returns the stored tensors, in sets that have one range. `shares` says so of an input and its reader."""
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
        """Names what the layers read and do not make, of any type, constants too."""
        nodes = [node for layer in layers for node in layer.nodes]
        made = {name for node in nodes for name in output_names(node)}
        return list(dict.fromkeys(name for node in nodes for name in reads(node) if name not in made))

    def part(self, layers: Sequence[Layer], instead: Mapping[str, Nodes] | None = None) -> onnx.ModelProto:
        """Returns a model of these layers alone. It has no outputs: name them to `Session`.

        `instead` has other nodes to take the place of some layers, by their names.
        """
        sources, messages = self.sources(*layers), list[onnx.NodeProto]()
        constants = {name: self.constants[name] for name in sources if name in self.constants}
        for layer in layers:
            own = (instead or {}).get(layer.name) or Nodes(
                [self.view.nodes[node] for node in layer.nodes], {}
            )
            messages += own.messages
            constants |= own.constants
        return model_of(messages, self.opset, constants, self.ports(sources))

    def ports(self, names: Iterable[str]) -> list[onnx.ValueInfoProto]:
        """Declares these tensors as the inputs of a model, less the constants."""
        return [
            onnx.helper.make_tensor_value_info(name, self.types[name], self.shapes.get(name))
            for name in names
            if name in self.types and name not in self.constants
        ]

    def copy(self) -> "Network":
        """Returns a copy whose `constants` can be replaced on their own."""
        other = copy(self)
        other.constants = dict(self.constants)
        return other

    def save_constants(self) -> None:
        """Makes `model` a copy that holds `constants` as they are now."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for weight in model.graph.initializer:
            weight.CopyFrom(onnx.numpy_helper.from_array(self.constants[weight.name], weight.name))
        self.model = model

    def _constants(self) -> Tensors:
        """Computes everything that does not depend on the input."""
        graph = self.model.graph
        constants = {weight.name: onnx.numpy_helper.to_array(weight) for weight in graph.initializer}
        nodes = [node for node in self.view.nodes if node not in self._varying]
        if computed := [name for node in nodes for name in output_names(node) if name]:
            blank = {port.name: np.zeros(self.shapes[port.name], dtype_of(port)) for port in graph.input}
            values = Session(self.model, computed)(blank)
            constants |= {name: values[name] for name in computed}
        return constants

    def _layers(self) -> Iterator[Layer]:
        """The toolkit keeps the four layers of a mean apart. They round only once, so they count as one here."""
        means = {
            node: chain
            for last in self.view.nodes
            for chain in [mean_ending_at(last, self.view.shapes)]
            for node in chain
        }
        for op, chain in layers_of(self.view, self._varying, self.constants.get):
            if mean := means.get(chain[0]):
                if chain[0] is mean[-1]:
                    source = reads(mean[0])[:1]
                    yield Layer("GlobalAveragePool", mean, (*source,), (*source,), (*output_names(mean[-1]),))
                continue
            inputs = dict.fromkeys(
                name for name in reads(chain[0]) if name in self.floats and name not in self.constants
            )
            outputs = tuple(filter(None, output_names(chain[-1])))
            operands = input_names(chain[-1])
            if op in _WITH_PARAMETERS and len(chain) > 1:
                given = [name for node in chain[-2:] for name in reads(node) if name in self.constants]
                operands = [*inputs, *given]
            yield Layer(op, tuple(chain), tuple(inputs), tuple(operands), outputs)

    def _stored(self) -> tuple[str, ...]:
        left_float: set[str] = set()
        for layer in reversed(self.layers):
            last = all(reader.name in left_float for reader in self.readers[layer.name])
            if last and layer.op in FLOAT_AT_THE_END and self.ceiling(layer) is None:
                left_float.add(layer.name)
        return tuple(
            name for name in (self.input, *self.producer) if name in self.floats and name not in left_float
        )
