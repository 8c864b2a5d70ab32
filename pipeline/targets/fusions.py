"""The chains of nodes that the toolkit makes one layer of."""

from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
import onnx_ir as ir

from pipeline.graph.formulas import (
    Gelu,
    Norm,
    gelu_ending_at,
    is_closed,
    norm_ending_at,
    with_constant,
    writer,
)
from pipeline.graph.nodes import constant_of, output_names, reads
from pipeline.graph.ports import Shape
from pipeline.graph.view import View

# Each node's operator and constants. The Mul also reads the chain's input.
_Pattern = Sequence[tuple[str, list[int]]]
_FUSIONS: Sequence[tuple[str, _Pattern]] = (
    ("Swish", (("Sigmoid", []), ("Mul", []))),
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
    nodes = [node for node in view.nodes if node in computed]
    for node in nodes:
        for op, pattern in _FUSIONS:
            chain = chain_from(node, pattern)
            fused |= dict.fromkeys(chain, (op, chain))
        if found := _formula_ending_at(view, node):
            fused |= dict.fromkeys(found[1], found)
    layers = {node: fused.get(node, (node.op_type, [node])) for node in nodes}
    return [(op, chain) for node, (op, chain) in layers.items() if node is chain[-1]]


def _formula_ending_at(view: View, node: ir.Node) -> tuple[str, list[ir.Node]] | None:
    if (gelu := gelu_ending_at(node)) and is_fused_gelu(gelu):
        return "Gelu", list(gelu.nodes)
    if (norm := norm_ending_at(node)) and is_fused_norm(norm, view.shapes.get(norm.x.name or "") or ()):
        return "LayerNormalization", list(norm.nodes)
    # On a matrix, `absorb` makes a Gemm of the two.
    if node.op_type == "Add" and (pair := with_constant(node)) and (product := writer(pair[0], "MatMul")):
        weight, rank = constant_of(product.inputs[1]), len(view.shapes.get(pair[0].name or "") or ())
        if (
            weight is not None
            and rank > 2
            and pair[1].shape == weight.shape[1:]
            and weight.ndim == 2
            and is_closed((product, node))
        ):
            return "MatMul", [product, node]
    return None


def is_fused_norm(norm: Norm, shape: Shape) -> bool:
    """It must span the last axes and not the first, with a gain and an offset for each place along them."""
    axes, count = sorted(axis % (len(shape) or 1) for axis in norm.axes), len(norm.axes)
    is_last = count < len(shape) and axes == list(range(len(shape) - count, len(shape)))
    return is_last and all(
        one is not None and one.shape == shape[-count:] for one in (norm.gain, norm.offset)
    )


def is_fused_gelu(gelu: Gelu) -> bool:
    """It must divide by the root of 2, and be halved last."""
    return gelu.nodes[0].op_type == "Div" and with_constant(gelu.nodes[-1]) is not None


def is_rectifier(node: ir.Node, constant: Constants) -> bool:
    """Whether it is a Relu or a Relu6, which the convolution cores apply for nothing."""
    return node.op_type == "Relu" or (node.op_type == "Clip" and scalars(reads(node), constant) == [0, 6])
