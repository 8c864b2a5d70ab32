"""Recognises a layer norm, a GELU or a global mean that is written out in other operators."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from pipeline.graph.nodes import attribute, constant_of, input_names, input_of, output_names
from pipeline.graph.ports import Shape, static

CELLS_FIRST = (0, 3, 2, 1)  # from 1 x 1 x channels x cells


@dataclass(frozen=True)
class Norm:
    """gain * (x - mean) / sqrt(variance + epsilon) + offset"""

    nodes: tuple[ir.Node, ...]  # in running order
    x: ir.Value
    axes: tuple[int, ...]  # as the nodes give them
    epsilon: float
    gain: np.ndarray | None = None
    offset: np.ndarray | None = None


@dataclass(frozen=True)
class Gelu:
    """x * (1 + erf(x / sqrt(2))) / 2"""

    nodes: tuple[ir.Node, ...]
    x: ir.Value


def writer(value: ir.Value | None, *ops: str) -> ir.Node | None:
    """Returns the value's producer, if that is one of these operators."""
    node = value.producer() if value else None
    return node if node is not None and node.op_type in ops else None


def with_constant(node: ir.Node | None) -> tuple[ir.Value, np.ndarray] | None:
    """Returns the computed input and the constant one, which must be the second unless the order is free."""
    if node is None or len(node.inputs) != 2:
        return None
    for value, other in (node.inputs, node.inputs[::-1])[: 2 if node.op_type in ("Add", "Mul") else 1]:
        if value is not None and constant_of(value) is None and (constant := constant_of(other)) is not None:
            return value, constant
    return None


def _operand(node: ir.Node | None, number: float) -> ir.Value | None:
    """Returns the node's computed input, if its other one is this number."""
    pair = with_constant(node)
    return (
        pair[0] if pair and pair[1].size == 1 and math.isclose(pair[1].item(), number, rel_tol=1e-5) else None
    )


def is_closed(nodes: tuple[ir.Node, ...]) -> bool:
    """Says whether nothing else needs a tensor from inside these nodes."""
    inner = [node.outputs[0] for node in nodes[:-1]]
    return not any(value.is_graph_output() or set(value.consumers()) - set(nodes) for value in inner)


def norm_ending_at(node: ir.Node) -> Norm | None:
    """The last node may be the Div, the Mul by the gain, or the Add of the offset."""
    if node.op_type == "Div":
        return _bare_norm(node)
    pair = with_constant(node) if node.op_type in ("Add", "Mul") else None
    before = pair and writer(pair[0], "Div", *["Mul"] * (node.op_type == "Add"))
    if not (pair and before and (norm := norm_ending_at(before)) and is_closed((before, node))):
        return None
    norm = replace(norm, nodes=(*norm.nodes, node))
    return replace(norm, gain=pair[1]) if node.op_type == "Mul" else replace(norm, offset=pair[1])


def _bare_norm(div: ir.Node) -> Norm | None:
    centre, root = writer(div.inputs[0], "Sub"), writer(div.inputs[1], "Sqrt")
    shift = root and writer(root.inputs[0], "Add")
    if not (centre and root and shift and (pair := with_constant(shift)) and pair[1].size == 1):
        return None
    mean, variance = writer(centre.inputs[1], "ReduceMean"), writer(pair[0], "ReduceMean")
    square, x = variance and writer(variance.inputs[0], "Pow"), centre.inputs[0]
    if not (mean and variance and square and x and mean.inputs[0] is x):
        return None
    axes = {tuple(attribute(node, "axes", ())) for node in (mean, variance)}
    nodes = (mean, centre, square, variance, shift, root, div)
    keeps_axes = attribute(mean, "keepdims", 1) and attribute(variance, "keepdims", 1)
    if len(axes) > 1 or not (
        all(axes) and keeps_axes and _operand(square, 2) is centre.outputs[0] and is_closed(nodes)
    ):
        return None
    return Norm(nodes, x, axes.pop(), pair[1].item())


def gelu_ending_at(node: ir.Node) -> Gelu | None:
    """The two Muls may take the three factors in any order."""
    if node.op_type != "Mul":
        return None
    for inner, third in (node.inputs, node.inputs[::-1]):
        if not (first := writer(inner, "Mul")):
            continue
        factors = [*first.inputs, third]
        halves = [c for c in map(constant_of, factors) if c is not None and c.size == 1 and c.item() == 0.5]
        for shift in filter(None, (writer(factor, "Add") for factor in factors)):
            erf = writer(_operand(shift, 1), "Erf")
            scale = erf and writer(erf.inputs[0], "Div", "Mul")
            x = scale and _operand(scale, math.sqrt(2 if scale.op_type == "Div" else 0.5))
            if (
                halves
                and erf
                and scale
                and x
                and x in factors
                and is_closed(nodes := (scale, erf, shift, first, node))
            ):
                return Gelu(nodes, x)
    return None


def mean_ending_at(node: ir.Node, shapes: Mapping[str, Shape | None]) -> tuple[ir.Node, ...]:
    """Returns the Reshape, Transpose, Conv and Reshape that the speed stage makes of a global mean, or no nodes."""
    conv = writer(node.inputs[0], "Conv") if node.op_type == "Reshape" else None
    turn = conv and writer(conv.inputs[0], "Transpose")
    rows = turn and writer(turn.inputs[0], "Reshape")
    if not (conv and turn and rows and is_closed(nodes := (rows, turn, conv, node))):
        return ()
    source, flat, result = (
        static(shapes.get(name))
        for name in (*input_names(rows)[:1], *output_names(rows), *output_names(node))
    )
    weight, bias = (constant_of(input_of(conv, at)) for at in (1, 2))
    if not (
        source
        and len(source) == 4
        and weight is not None
        and tuple(attribute(turn, "perm", ())) == CELLS_FIRST
    ):
        return ()
    channels, cells = source[1], math.prod(source[2:])
    fits = (flat, weight.shape, result) == ((1, 1, channels, cells), (1, cells, 1, 1), (1, channels, 1, 1))
    return (
        nodes if fits and (weight == np.float32(1 / cells)).all() and (bias is None or not bias.any()) else ()
    )
