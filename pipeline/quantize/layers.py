"""The layers that the toolkit makes of a graph's nodes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from pipeline.graph.ports import reads
from pipeline.graph.runtime import Tensors

WEIGHTED = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
RESHAPES = frozenset({"Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"})
# These only move values about.
MOVES = RESHAPES | {
    *("Concat", "DepthToSpace", "Expand", "Gather", "Pad"),
    *("Slice", "SpaceToDepth", "Split", "Tile", "Transpose"),
}
SHARING = MOVES | {"MaxPool", "Resize"}  # input and output have one range
ELEMENTWISE = frozenset(
    {
        *("Abs", "Add", "BatchNormalization", "Clip", "Div", "Elu", "Erf", "Exp", "HardSigmoid", "HardSwish"),
        *("LeakyRelu", "Log", "Max", "Min", "Mish", "Mul", "Neg", "Pow", "PRelu", "Reciprocal", "Relu"),
        *("Selu", "Sigmoid", "Softplus", "Softsign", "Sqrt", "Sub", "Sum", "Swish", "Tanh"),
    }
)

# Chains of nodes that become one layer: each node's operator and constants. The Mul also reads the input.
Steps = Sequence[tuple[str, list[int]]]
_FUSIONS: Sequence[tuple[str, Steps]] = (
    ("Swish", (("Sigmoid", []), ("Mul", []))),
    ("Mish", (("Softplus", []), ("Tanh", []), ("Mul", []))),
    ("HardSwish", (("Add", [3]), ("Clip", [0, 6]), ("Mul", []), ("Div", [6]))),
    ("HardSwish", (("Add", [3]), ("Clip", [0, 6]), ("Div", [6]), ("Mul", []))),
)


@dataclass(frozen=True, eq=False)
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

    @property
    def interpolates(self) -> bool:
        return self.op == "Resize" and self.attribute("mode", b"nearest") != b"nearest"

    def attribute(self, name: str, default: Any = None) -> Any:
        found = (onnx.helper.get_attribute_value(item) for item in self.node.attribute if item.name == name)
        return next(found, default)


def scalars(node: onnx.NodeProto, constants: Tensors) -> list[float | None]:
    """A node's constants, with None for each that is more than one number."""
    values = (constants[name] for name in node.input if name in constants)
    return [value.item() if value.size == 1 else None for value in values]


def layers_of(
    nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], constants: Tensors, floats: set[str]
) -> tuple[Layer, ...]:
    readers = defaultdict(list)
    for node in nodes:
        for name in reads(node):
            readers[name].append(node)

    def chain(first: onnx.NodeProto, steps: Steps) -> list[onnx.NodeProto]:
        found, following = [], [first]
        for op, numbers in steps:
            if (
                len(following) != 1
                or following[0].op_type != op
                or scalars(following[0], constants) != numbers
            ):
                return []
            found.append(node := following[0])
            if op == "Mul" and not set(node.input) & set(first.input):
                return []
            following = [] if node.output[0] in outputs else readers[node.output[0]]
        return found

    fused: dict[str, tuple[str, list[onnx.NodeProto]]] = {}  # by the first output of each node in a chain
    for node in nodes:
        for op, steps in _FUSIONS:
            members = chain(node, steps)
            fused |= {member.output[0]: (op, members) for member in members}
    layers = []
    for node in nodes:
        op, members = fused.get(node.output[0], (node.op_type, [node]))
        if node.output[0] == members[-1].output[0]:
            inputs = dict.fromkeys(
                name for name in reads(members[0]) if name in floats and name not in constants
            )
            layers.append(Layer(op, tuple(members), tuple(inputs), tuple(filter(None, node.output))))
    return tuple(layers)
