"""Merges into each Conv what the toolkit merges into it before it quantizes.

Done here first, the simulation rounds the same weights as the toolkit, and no range in ranges.json names a
tensor that the import has removed.
"""

from collections.abc import Collection

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.graph.edit import Draft
from pipeline.graph.nodes import attribute, constant_of, gain_and_offset, input_of
from pipeline.graph.ops import LINEAR
from pipeline.graph.view import View
from pipeline.targets.fusions import layers_of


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


def _merged(model: onnx.ModelProto, *, factors: bool, kept: Collection[str | None]) -> onnx.ModelProto:
    draft = Draft(model)
    merged = False
    for node in [node for node in draft.graph if node.outputs[0].name not in kept]:
        merged |= any(rule(draft, node, factors) for rule in (_into_producer, _into_reader, _sum_of_convs))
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
    return draft.finish()


def _private(value: ir.Value | None) -> bool:
    return value is not None and len(value.uses()) == 1 and not value.is_graph_output()


def _parameters(node: ir.Node | None) -> tuple[np.ndarray, np.ndarray] | None:
    """The weights, with output channels first, and the bias of a layer that can take a merge."""
    if node is None or node.op_type not in LINEAR:
        return None
    weight, given = constant_of(node.inputs[1]), input_of(node, 2)
    shape = node.outputs[0].shape
    plain = attribute(node, "alpha", 1) == attribute(node, "beta", 1) == 1
    if weight is None or shape is None or len(shape) != weight.ndim or not plain:
        return None
    if (node.op_type == "ConvTranspose" and attribute(node, "group", 1) > 1) or (
        node.op_type == "MatMul" and weight.ndim != 2
    ):
        return None
    weight = _turned(node, weight)
    bias = np.zeros(len(weight)) if given is None else constant_of(given)
    return None if bias is None or bias.size != len(weight) else (weight.astype(np.float64), bias.ravel())


def _turned(node: ir.Node, weight: np.ndarray) -> np.ndarray:
    return weight if node.op_type == "Conv" or attribute(node, "transB", 0) else weight.swapaxes(0, 1)


def _set_parameters(draft: Draft, node: ir.Node, weight: np.ndarray, bias: np.ndarray) -> None:
    if node.op_type == "MatMul":
        node.op_type = "Gemm"
    node.resize_inputs(3)
    node.replace_input_with(1, draft.constant(f"{node.name}_weight", _turned(node, weight), np.float32))
    node.replace_input_with(2, draft.constant(f"{node.name}_bias", bias, np.float32))


def _take_over(draft: Draft, old: ir.Node, new: ir.Node) -> None:
    draft.replace(old.outputs[0], new.outputs[0])
    draft.graph.remove(old, safe=True)
    new.name = new.outputs[0].name


def _affine(node: ir.Node, factors: bool) -> tuple[ir.Value, np.ndarray, np.ndarray] | None:
    """The input, and a gain and an offset for each channel, of a node that does nothing else."""
    arrays = [constant_of(value) for value in node.inputs]
    sources = [value for value, array in zip(node.inputs, arrays, strict=True) if array is None]
    given = [array.astype(np.float64) for array in arrays if array is not None]
    if len(sources) != 1 or (source := sources[0]) is None or source.shape is None or len(source.shape) < 2:
        return None
    if node.op_type == "BatchNormalization":
        return source, *gain_and_offset(node, given)
    if (
        node.op_type not in (("Add", "Mul", "Div") if factors else ("Add",))
        or source.shape != node.outputs[0].shape
    ):
        return None
    lengths = (1,) * (len(source.shape) - given[0].ndim) + given[0].shape
    if given[0].size != lengths[1] or (node.op_type == "Div" and (arrays[1] is None or not given[0].all())):
        return None
    value = np.broadcast_to(given[0].ravel(), source.shape.numpy()[1])
    if node.op_type == "Add":
        return source, np.ones_like(value), value
    return source, value if node.op_type == "Mul" else 1 / value, np.zeros_like(value)


def _into_producer(draft: Draft, node: ir.Node, factors: bool) -> bool:
    """A BatchNorm after a Conv, or an Add that stands for its missing bias."""
    if (affine := _affine(node, factors)) is None:
        return False
    source, gain, offset = affine
    conv = source.producer()
    if conv is None or not _private(source) or (parameters := _parameters(conv)) is None:
        return False
    if node.op_type == "Add" and len(conv.inputs) > 2 and not factors:
        return False
    weight, bias = parameters
    _set_parameters(draft, conv, (weight.T * gain).T, bias * gain + offset)
    _take_over(draft, node, conv)
    return True


def _into_reader(draft: Draft, node: ir.Node, factors: bool) -> bool:
    """A Pad of zeros before a Conv, or a BatchNorm before one that pads nothing."""
    conv = node.outputs[0].consumers()[0] if _private(node.outputs[0]) else None
    if conv is None or conv.op_type != "Conv" or (parameters := _parameters(conv)) is None:
        return False
    weight, bias = parameters
    pads = np.array(attribute(conv, "pads", [0] * 2 * (weight.ndim - 2)))
    if attribute(conv, "auto_pad", "NOTSET") != "NOTSET":
        return False
    if node.op_type == "Pad":
        added, *fill = (constant_of(value) for value in node.inputs[1:] if value is not None)
        if (
            added is None
            or attribute(node, "mode", "constant") != "constant"
            or any(value != 0 for value in fill)
        ):
            return False
        added = added.reshape(2, -1)
        if added[:, :2].any() or added.min() < 0:
            return False
        conv.attributes["pads"] = ir.AttrInt64s("pads", (pads + added[:, 2:].ravel()).tolist())
        conv.replace_input_with(0, node.inputs[0])
    else:
        if (node.op_type == "Add" and not factors) or (affine := _affine(node, factors)) is None:
            return False
        source, gain, offset = affine
        if (offset.any() and pads.any()) or attribute(conv, "group", 1) > 1:
            return False
        shift = weight.reshape(*weight.shape[:2], -1).sum(axis=2) @ offset
        _set_parameters(draft, conv, weight * gain.reshape(-1, *[1] * (weight.ndim - 2)), bias + shift)
        conv.replace_input_with(0, source)
    draft.graph.remove(node, safe=True)
    return True


def _sum_of_convs(draft: Draft, node: ir.Node, _: bool) -> bool:
    """The sum of two Convs with one window becomes one Conv on the Concat of their inputs."""
    if node.op_type != "Add" or not all(_private(value) for value in node.inputs):
        return False
    forms, convs, parameters = [], [], []
    for value in node.inputs:
        conv = value.producer() if value else None
        if conv is None or conv.op_type != "Conv" or (found := _parameters(conv)) is None:
            return False
        source, ones = conv.inputs[0], (1,) * (found[0].ndim - 2)
        if attribute(conv, "group", 1) > 1 or source is None or source.shape is None:
            return False
        defaults = {"strides": ones, "dilations": ones, "pads": (0, 0) * len(ones), "auto_pad": "NOTSET"}
        window = [tuple(attribute(conv, key, default)) for key, default in defaults.items()]
        forms.append((window, source.shape[2:], found[0].shape[2:], len(found[0])))
        convs.append(conv)
        parameters.append(found)
    if forms[0] != forms[1]:
        return False
    weights, biases = zip(*parameters, strict=True)
    joined = draft.op("Concat", [conv.inputs[0] for conv in convs], f"{node.name}_inputs", axis=1)
    convs[0].replace_input_with(0, joined)
    _set_parameters(draft, convs[0], np.concatenate(weights, axis=1), biases[0] + biases[1])
    _take_over(draft, node, convs[0])
    return True
