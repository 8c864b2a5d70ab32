"""The chains of nodes that the toolkit makes one layer of."""

from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
import onnx_ir as ir

from pipeline.graph.nodes import output_names, reads
from pipeline.graph.view import View

# Each node's operator and constants. The Mul also reads the chain's input.
_Pattern = Sequence[tuple[str, list[int]]]
_FUSIONS: Sequence[tuple[str, _Pattern]] = (
    ("Swish", (("Sigmoid", []), ("Mul", []))),
    ("Mish", (("Softplus", []), ("Tanh", []), ("Mul", []))),
    ("HardSwish", (("Add", [3]), ("Clip", [0, 6]), ("Mul", []), ("Div", [6]))),
    ("HardSwish", (("Add", [3]), ("Clip", [0, 6]), ("Div", [6]), ("Mul", []))),
)

Constants = Callable[[str], np.ndarray | None]


def scalars(names: Iterable[str], constant: Constants) -> list[float | None]:
    """The constants among these tensors, with None for each that is more than one number."""
    values = (value for name in names if (value := constant(name)) is not None)
    return [value.item() if value.size == 1 else None for value in values]


def layers_of(
    view: View, computed: Collection[ir.Node], constant: Constants
) -> list[tuple[str, list[ir.Node]]]:
    """The operator and the nodes of each layer, in running order. A chain takes the place of its last node.

    `computed` are the nodes that do not fold into constants.
    """

    def chain_from(first: ir.Node, pattern: _Pattern) -> list[ir.Node]:
        """The nodes that match the pattern, each the only reader of the one before; or none."""
        found, following = [], [first]
        for op, numbers in pattern:
            if [node.op_type for node in following] != [op]:
                return []
            found.append(node := following[0])
            if scalars(reads(node), constant) != numbers:
                return []
            if op == "Mul" and set(reads(node)).isdisjoint(reads(first)):
                return []
            result = output_names(node)[0]
            readers = [] if result in view.outputs else view.consumers(result)
            following = [reader for reader in readers if reader in computed]
        return found

    fused: dict[ir.Node, tuple[str, list[ir.Node]]] = {}
    layers = []
    for node in (node for node in view.nodes if node in computed):
        for op, pattern in _FUSIONS:
            chain = chain_from(node, pattern)
            fused |= dict.fromkeys(chain, (op, chain))
        op, chain = fused.get(node, (node.op_type, [node]))
        if node is chain[-1]:
            layers.append((op, chain))
    return layers


def is_rectifier(node: ir.Node, constant: Constants) -> bool:
    """Whether it is a Relu or a Relu6, which the convolution cores apply for nothing."""
    return node.op_type == "Relu" or (node.op_type == "Clip" and scalars(reads(node), constant) == [0, 6])
