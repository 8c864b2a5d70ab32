"""Where a wrong size may come from: nodes that an importer may misread, and the first layer that differs."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from pipeline.board.names import plain
from pipeline.board.readers import ImportedLayer
from pipeline.board.shapes import long_axes
from pipeline.graph.nodes import attribute, label
from pipeline.graph.ports import opset_of, shapes, static
from pipeline.graph.runtime import model_of
from pipeline.graph.shapes import inferred
from pipeline.graph.view import View

_POOL = (("ceil_mode",), ("pads",), ("ceil_mode", "pads"), ("auto_pad",))
# The attributes that an importer has to carry over for a node's size to be right, the likeliest node first.
_FRAGILE = {
    "ConvTranspose": (("output_padding",), ("output_shape",), ("auto_pad",), ("pads",)),
    "MaxPool": _POOL,
    "AveragePool": _POOL,
    "Conv": (("auto_pad",), ("pads",)),
}
_SIZING = (*_FRAGILE, "Resize", "Upsample", "Pad", "Slice")
_TRIALS = 200
_SHOWN = 5
_SMALL = 64  # values in a constant that may hold a shape, and so matters to inference


@dataclass(frozen=True)
class Suspect:
    node: str
    why: str
    reproduces: bool  # whether that misreading gives exactly the listed size


@dataclass(frozen=True)
class Difference:
    layer: str
    op: str
    shape: tuple[int, ...]
    tensor: str
    onnx_shape: tuple[int, ...]


def suspects(model: onnx.ModelProto, output: str, listed: Sequence[int]) -> tuple[Suspect, ...]:
    """The nodes before `output` that give the listed size when misread, or else those that set its size."""
    view, bare = View(model), _without_weights(model)
    before = view.upstream([output])
    nodes = [view.nodes[node] for node in reversed(view.nodes) if node in before and node.op_type in _SIZING]
    nodes.sort(key=lambda node: _SIZING.index(node.op_type))
    trials = [(node, lost) for node in nodes for lost in _FRAGILE.get(node.op_type, ()) if _has(node, lost)]
    wanted = sorted(long_axes(listed))
    found: dict[str, Suspect] = {}
    for node, lost in trials[:_TRIALS]:
        if node.name not in found and sorted(long_axes(_shape_without(bare, node, lost, output))) == wanted:
            why = f"without its {' and '.join(lost)} it gives exactly this size"
            found[node.name] = Suspect(label(node), why, reproduces=True)
            if len(found) == _SHOWN:
                break
    if found:
        return tuple(found.values())
    resizing = [
        node
        for node in nodes
        if view.shapes.get(node.input[0], ())[2:] != view.shapes.get(node.output[0], ())[2:]
    ]
    return tuple(Suspect(label(node), "it changes the size", reproduces=False) for node in resizing[:_SHOWN])


def first_difference(model: onnx.ModelProto, layers: Sequence[ImportedLayer]) -> Difference | None:
    """By the number of values, since Acuity moves axes about. Layers are named after tensors or nodes."""
    known = shapes(model)
    tensors = {plain(f"{node.op_type}_{node.name}"): node.output[0] for node in model.graph.node}
    tensors |= {plain(node.output[0]): node.output[0] for node in model.graph.node}
    tensors |= {plain(info.name): info.name for info in model.graph.input}
    last = {layer.name: layer for layer in layers}  # a node may become several layers of one name
    for layer in (layer for layer in layers if last[layer.name] is layer and layer.op != "variable"):
        tensor = tensors.get(plain(layer.name), "")
        shape = static(known.get(tensor))
        if layer.shape and shape and math.prod(layer.shape) != math.prod(shape):
            return Difference(layer.lid, layer.op, layer.shape, tensor, shape)
    return None


def _has(node: onnx.NodeProto, names: Sequence[str]) -> bool:
    """Whether each of these attributes is set to something that changes a size."""
    values = (attribute(node, name, 0) for name in names)
    return all(value.startswith("SAME") if isinstance(value, str) else np.any(value) for value in values)


def _without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy that is quick to infer shapes for, with none filled in."""
    graph = model.graph
    large = [weight for weight in graph.initializer if math.prod(weight.dims) > _SMALL]
    declared = [onnx.helper.make_tensor_value_info(w.name, w.data_type, list(w.dims)) for w in large]
    small = {w.name: onnx.numpy_helper.to_array(w) for w in graph.initializer if math.prod(w.dims) <= _SMALL}
    bare = model_of(graph.node, opset_of(model), small, [*graph.input, *declared])
    bare.opset_import.extend(entry for entry in model.opset_import if entry.domain)
    return bare


def _shape_without(
    bare: onnx.ModelProto, node: onnx.NodeProto, lost: Sequence[str], output: str
) -> tuple[int, ...]:
    """Empty where that leaves the output's shape open."""
    trial = copy.deepcopy(bare)
    twin = next(twin for twin in trial.graph.node if twin.name == node.name)
    del twin.attribute[:]
    twin.attribute.extend(kept for kept in node.attribute if kept.name not in lost)
    return static(shapes(inferred(trial)).get(output)) or ()
