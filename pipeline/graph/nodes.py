"""Reads one onnx_ir node: its attributes, its constant inputs and the tensors that it depends on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.errors import quoted


def attribute(node: ir.Node | onnx.NodeProto, name: str, default: Any = None) -> Any:
    if isinstance(node, onnx.NodeProto):
        return next(
            (ir.serde.deserialize_attribute(a).value for a in node.attribute if a.name == name), default
        )
    return node.attributes[name].value if name in node.attributes else default


def input_of(node: ir.Node, position: int) -> ir.Value | None:
    """None for an input that is left out."""
    value = node.inputs[position] if position < len(node.inputs) else None
    return value if value is not None and value.name else None


def constant_of(value: ir.Value | None) -> np.ndarray | None:
    """The value of a weight or of a Constant node's output; None for anything else."""
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def gain_and_offset(batch_norm: ir.Node, statistics: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """What a BatchNormalization multiplies each channel by and then adds, from its four constant inputs."""
    scale, bias, mean, variance = statistics
    gain = scale / np.sqrt(variance + attribute(batch_norm, "epsilon", 1e-5))
    return gain, bias - mean * gain


def input_names(node: ir.Node) -> list[str]:
    """By position, with "" for an input that is left out."""
    return [value.name or "" if value else "" for value in node.inputs]


def output_names(node: ir.Node) -> list[str]:
    """By position, with "" for an output that is left out."""
    return [value.name or "" for value in node.outputs]


def reads(node: ir.Node) -> list[str]:
    """The tensors that a node reads, with those that the graphs inside it mention."""
    names = input_names(node)
    for graph in (held.value for held in node.attributes.values() if held.type == ir.AttributeType.GRAPH):
        names += [name for inner in graph for name in reads(inner)] + [value.name for value in graph.outputs]
    return [name for name in names if name]


def label(node: ir.Node | onnx.NodeProto) -> str:
    """How messages name a node."""
    return f"{node.op_type} {quoted(node.name)}"
