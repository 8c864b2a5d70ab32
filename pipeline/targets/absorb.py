"""Merges into each Conv what the toolkit merges into it before it quantizes.

Done here first, the simulation rounds the same weights as the toolkit, and no range in ranges.json names a
tensor that the import has removed.
"""

from collections.abc import Callable, Collection

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.graph.conv import Conv
from pipeline.graph.edit import Draft
from pipeline.graph.formulas import writer
from pipeline.graph.nodes import attribute, constant_of, gain_and_offset
from pipeline.graph.ops import LINEAR
from pipeline.graph.ports import Shape
from pipeline.graph.view import View
from pipeline.targets.fusions import layers_of

ShapeOf = Callable[[ir.Value], Shape | None]
Merge = Callable[[Draft], None]  # A rule only looks, and returns this to do the work.

_AFFINE = ("BatchNormalization", "Add", "Mul", "Div")


def absorb(model: onnx.ModelProto) -> onnx.ModelProto:
    return _merged(model, factors=False, kept=())


def with_factors_merged(model: onnx.ModelProto) -> onnx.ModelProto:
    """Also merges a Mul or Div by a constant, which the toolkit leaves as a layer that rounds.

    One that ends a fused layer, as in HardSwish, stays: without it the rest would be three layers.
    """
    view = View(model)
    chains = (chain for _, chain in layers_of(view, view.nodes, view.constant))
    fused = {node.outputs[0].name for chain in chains if len(chain) > 1 for node in chain}
    return _merged(model, factors=True, kept=fused)


def is_absorbed(view: View, node: ir.Node) -> bool:
    """Says whether `absorb` would merge this node into the layer in front of it, or is a Pad that it would merge.

    A BatchNorm in front of a Conv does not count. The speed stage then gains by merging it, and must do so for its
    later rules to see the bare Convs.
    """
    return any(
        rule(node, lambda value: view.shapes.get(value.name or ""), False)
        for rule in (_into_producer, _pad_into_reader)
    )


def _merged(model: onnx.ModelProto, *, factors: bool, kept: Collection[str | None]) -> onnx.ModelProto:
    draft, merged = Draft(model), False
    for node in [node for node in draft.graph if node.outputs[0].name not in kept]:
        offers = (rule(node, _own_shape, factors) for rule in _RULES)
        if merge := next(filter(None, offers), None):
            merge(draft)
            merged = True
    return draft.finish() if merged else model


def with_own_parameters(model: onnx.ModelProto) -> onnx.ModelProto:
    """Each layer with weights gets a copy that no other reads, and a bias, so that tuning can change both."""
    draft = Draft(model)
    for node in draft.graph:
        if node.op_type in LINEAR and (weight := constant_of(node.inputs[1])) is not None:
            node.replace_input_with(1, draft.constant(f"{node.name}_weight", weight))
            if node.op_type != "MatMul" and (shape := node.outputs[0].shape) is not None:
                node.resize_inputs(3)
                given = node.inputs[2]
                if (bias := np.zeros(shape.numpy()[1]) if given is None else constant_of(given)) is not None:
                    node.replace_input_with(2, draft.constant(f"{node.name}_bias", bias, np.float32))
        elif node.op_type == "Add" and any(writer(value, "MatMul") for value in node.inputs):
            for at, bias in enumerate(map(constant_of, node.inputs)):
                if bias is not None:
                    node.replace_input_with(at, draft.constant(f"{node.name}_bias", bias))
    return draft.finish()


def _own_shape(value: ir.Value) -> Shape | None:
    return (
        None
        if value.shape is None
        else tuple(dim if isinstance(dim, int) else dim.value for dim in value.shape)
    )


def _private(value: ir.Value | None) -> bool:
    return value is not None and len(value.uses()) == 1 and not value.is_graph_output()


def _conv(node: ir.Node, shape_of: ShapeOf) -> Conv | None:
    """Reads a layer that can take a merge."""
    conv, shape = Conv.of(node, constant_of), shape_of(node.outputs[0])
    if not conv or shape is None or len(shape) != conv.weight.ndim or (conv.inputs_first and conv.group > 1):
        return None
    return conv


def _outputs_first(conv: Conv) -> np.ndarray:
    """Returns a copy of the weights in float64, with the output channels first."""
    return conv.weight.swapaxes(0, int(conv.inputs_first)).astype(np.float64)


def _set_parameters(draft: Draft, node: ir.Node, conv: Conv, weight: np.ndarray, bias: np.ndarray) -> None:
    if node.op_type == "MatMul":
        node.op_type = "Gemm"
    node.resize_inputs(3)
    stored = weight.swapaxes(0, int(conv.inputs_first))
    node.replace_input_with(1, draft.constant(f"{node.name}_weight", stored, np.float32))
    node.replace_input_with(2, draft.constant(f"{node.name}_bias", bias, np.float32))


def _affine(
    node: ir.Node, shape_of: ShapeOf, ops: Collection[str]
) -> tuple[ir.Value, np.ndarray, np.ndarray] | None:
    """Returns x, gain and offset if the node is one of `ops` and computes gain * x + offset for each channel."""
    if node.op_type not in ops:
        return None
    arrays = [constant_of(value) for value in node.inputs]
    sources = [value for value, array in zip(node.inputs, arrays, strict=True) if array is None]
    given = [array.astype(np.float64) for array in arrays if array is not None]
    if len(sources) != 1 or (source := sources[0]) is None or len(shape := shape_of(source) or ()) < 2:
        return None
    if node.op_type == "BatchNormalization":
        return source, *gain_and_offset(node, given)
    lengths = (1,) * (len(shape) - given[0].ndim) + given[0].shape
    if shape != shape_of(node.outputs[0]) or not isinstance(shape[1], int) or given[0].size != lengths[1]:
        return None
    if node.op_type == "Div" and (arrays[1] is None or not given[0].all()):
        return None
    value = np.broadcast_to(given[0].ravel(), shape[1])
    if node.op_type == "Add":
        return source, np.ones_like(value), value
    return source, value if node.op_type == "Mul" else 1 / value, np.zeros_like(value)


def _into_producer(node: ir.Node, shape_of: ShapeOf, factors: bool) -> Merge | None:
    """Merges a BatchNorm behind a Conv, or an Add that stands for its missing bias."""
    if not (affine := _affine(node, shape_of, _AFFINE if factors else ("BatchNormalization", "Add"))):
        return None
    source, gain, offset = affine
    if (layer := source.producer()) is None or not _private(source) or not (conv := _conv(layer, shape_of)):
        return None

    def merge(draft: Draft) -> None:
        _set_parameters(draft, layer, conv, (_outputs_first(conv).T * gain).T, conv.bias * gain + offset)
        draft.replace_node(node, layer.outputs[0])

    return None if node.op_type == "Add" and len(layer.inputs) > 2 and not factors else merge


def _only_reader(node: ir.Node, shape_of: ShapeOf) -> tuple[ir.Node, Conv, np.ndarray] | None:
    """Returns the Conv that alone reads this node's result, as a node and as arrays, and its pads."""
    layer = node.outputs[0].consumers()[0] if _private(node.outputs[0]) else None
    if layer is None or layer.op_type != "Conv" or attribute(layer, "auto_pad", "NOTSET") != "NOTSET":
        return None
    conv = _conv(layer, shape_of)
    return (
        (layer, conv, np.array(attribute(layer, "pads", [0] * 2 * (conv.weight.ndim - 2)))) if conv else None
    )


def _pad_into_reader(node: ir.Node, shape_of: ShapeOf, _: bool) -> Merge | None:
    """Merges a Pad of zeros in front of a Conv."""
    added = _zero_padding(node) if node.op_type == "Pad" else None
    if added is None or not (reader := _only_reader(node, shape_of)):
        return None

    def merge(draft: Draft) -> None:
        layer, _, pads = reader
        layer.attributes["pads"] = ir.AttrInt64s("pads", (pads + added).tolist())
        layer.replace_input_with(0, node.inputs[0])
        draft.graph.remove(node, safe=True)

    return merge


def _affine_into_reader(node: ir.Node, shape_of: ShapeOf, factors: bool) -> Merge | None:
    """Merges a BatchNorm in front of a dense Conv that pads nothing."""
    affine = _affine(node, shape_of, _AFFINE if factors else ("BatchNormalization",))
    if not affine or not (reader := _only_reader(node, shape_of)):
        return None
    (source, gain, offset), (layer, conv, pads) = affine, reader

    def merge(draft: Draft) -> None:
        weight = _outputs_first(conv)
        bias = conv.bias + weight.reshape(*weight.shape[:2], -1).sum(axis=2) @ offset
        _set_parameters(draft, layer, conv, weight * gain.reshape(-1, *[1] * (weight.ndim - 2)), bias)
        layer.replace_input_with(0, source)
        draft.graph.remove(node, safe=True)

    return None if conv.group > 1 or (offset.any() and pads.any()) else merge


def _zero_padding(pad: ir.Node) -> np.ndarray | None:
    """Returns the Pad's amounts as a Conv's `pads`, or None unless it only adds zeros to the spatial axes."""
    added, *fill = [constant_of(value) for value in pad.inputs[1:] if value is not None] or [None]
    if added is None or attribute(pad, "mode", "constant") != "constant" or any(value != 0 for value in fill):
        return None
    added = added.reshape(2, -1)
    return None if added[:, :2].any() or added.min() < 0 else added[:, 2:].ravel()


def _sum_of_convs(node: ir.Node, shape_of: ShapeOf, _: bool) -> Merge | None:
    """Turns the sum of two Convs with one window into one Conv on the Concat of their inputs."""
    if node.op_type != "Add" or not all(_private(value) for value in node.inputs):
        return None
    forms, layers, convs = [], [], []
    for value in node.inputs:
        layer = value.producer() if value else None
        if layer is None or layer.op_type != "Conv" or not (conv := _conv(layer, shape_of)):
            return None
        source, ones = layer.inputs[0], (1,) * (conv.weight.ndim - 2)
        if conv.group > 1 or source is None or (shape := shape_of(source)) is None:
            return None
        defaults = {"strides": ones, "dilations": ones, "pads": (0, 0) * len(ones), "auto_pad": "NOTSET"}
        window = [tuple(attribute(layer, key, default)) for key, default in defaults.items()]
        forms.append((window, shape[2:], conv.weight.shape[2:], len(conv.weight)))
        layers.append(layer)
        convs.append(conv)

    def merge(draft: Draft) -> None:
        joined = draft.op("Concat", [layer.inputs[0] for layer in layers], f"{node.name}_inputs", axis=1)
        layers[0].replace_input_with(0, joined)
        weight = np.concatenate([_outputs_first(conv) for conv in convs], axis=1)
        _set_parameters(draft, layers[0], convs[0], weight, convs[0].bias + convs[1].bias)
        draft.replace_node(node, layers[0].outputs[0])

    return merge if forms[0] == forms[1] else None


_RULES = (_into_producer, _pad_into_reader, _affine_into_reader, _sum_of_convs)
