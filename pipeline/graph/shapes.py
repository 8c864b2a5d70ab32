"""Fills in the shape of every tensor, trusting none that was there before."""

import math
from collections.abc import Sequence

import numpy as np
import onnx

from pipeline.graph.nodes import reads
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.ports import dtype_of, graphs, shape_of, shapes, static, written
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.graph.view import MEASURES, View

_SIZED_BY_RESULT = ops_with(Trait.SIZED_BY_RESULT)  # one run says nothing about the next
_SIZED_BY_SETTINGS = ops_with(Trait.SIZED_BY_SETTINGS)
_SIZED_BY_INPUTS = ops_with(Trait.SIZED_BY_INPUTS)


def inferred(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with the shapes that ONNX's inference adds to those that are there."""
    return _with_weights(onnx.shape_inference.infer_shapes(_outline(model), data_prop=True), model)


def _is_bulk(weight: onnx.TensorProto) -> bool:
    """Whether only its shape can matter to other shapes."""
    return weight.data_type == onnx.TensorProto.FLOAT and math.prod(weight.dims) > 1024


def _outline(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy without the values of large weights, which ONNX's inference would copy four times."""
    outline = onnx.ModelProto(**{key.name: value for key, value in model.ListFields() if key.name != "graph"})
    fields = {key.name: value for key, value in model.graph.ListFields()}
    fields["initializer"] = [
        onnx.TensorProto(name=weight.name, data_type=weight.data_type, dims=weight.dims)
        if _is_bulk(weight)
        else weight
        for weight in model.graph.initializer
    ]
    outline.graph.CopyFrom(onnx.GraphProto(**fields))
    return outline


def _with_weights(outline: onnx.ModelProto, model: onnx.ModelProto) -> onnx.ModelProto:
    for blank, weight in zip(outline.graph.initializer, model.graph.initializer, strict=True):
        if _is_bulk(weight):
            blank.CopyFrom(weight)
    return outline


def with_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with fresh shapes: ONNX's inference first, and one run for what that leaves open.

    A broken model gets the shapes that can be had. Running it, which every stage's check does, reports it.
    """
    fresh = _outline(model)
    for graph in graphs(fresh.graph):
        del graph.value_info[:]
        for output in graph.output:
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")
    try:
        fresh = _with_weights(inferred(fresh), model)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return model
    _measure_the_rest(fresh)
    for output, before in zip(fresh.graph.output, model.graph.output, strict=True):
        if shape_of(output) is None and (rank := shape_of(before)) is not None:
            output.type.tensor_type.shape.dim.extend(onnx.TensorShapeProto.Dimension() for _ in rank)
    return fresh


def declarations(model: onnx.ModelProto, names: Sequence[str], sample: Tensors) -> list[onnx.ValueInfoProto]:
    """The type and shape of these tensors. Where free sizes hid one's rank from inference, a run shows it."""
    known = {info.name: info for info in (*model.graph.value_info, *model.graph.input, *model.graph.output)}
    if unknown := [name for name in names if name not in known or shape_of(known[name]) is None]:
        values = Session(model, unknown)(sample)
        for name in unknown:
            kind = onnx.helper.np_dtype_to_tensor_dtype(np.asarray(values[name]).dtype)
            known[name] = onnx.helper.make_tensor_value_info(name, kind, [None] * np.ndim(values[name]))
    return [known[name] for name in names]


def _varying(view: View, open_shapes: set[str]) -> set[str]:
    """Of the tensors whose shapes inference left open, those whose shapes may differ from one input to the next."""
    varying = set[str]()
    changing = set(view.live)  # in their values; the measurement of a varying shape joins them
    for node, message in view.nodes.items():
        sources = reads(node)
        inner = (step for a in message.attribute if a.HasField("g") for g in graphs(a.g) for step in g.node)
        if (
            any(step.op_type in _SIZED_BY_RESULT for step in (message, *inner))
            or varying.intersection(sources)
            or (node.op_type in _SIZED_BY_SETTINGS and changing.intersection(message.input[1:]))
            or (node.op_type in _SIZED_BY_INPUTS and changing.intersection(message.input))
        ):
            varying.update(open_shapes.intersection(message.output))
        if (varying if node.op_type in MEASURES else changing).intersection(sources):
            changing.update(filter(None, message.output))
    return varying


def _measure_the_rest(model: onnx.ModelProto) -> None:
    graph, known = model.graph, shapes(model)
    left_open = [name for name in written(graph) if static(known.get(name)) is None]
    sizes = {info.name: size for info in graph.input if (size := static(shape_of(info))) is not None}
    if not left_open or len(sizes) < len(graph.input):
        return
    try:
        varying = _varying(View(model), set(left_open))
        wanted = [name for name in left_open if name not in varying]
        ones = {info.name: np.ones(sizes[info.name], dtype_of(info)) for info in graph.input}
        values = Session(model, wanted)(ones) if wanted else {}
    except DoesNotRun:
        return
    infos = {info.name: info for info in (*graph.value_info, *graph.output)}
    for name in wanted:
        if isinstance(value := values[name], np.ndarray):
            info = infos[name] if name in infos else graph.value_info.add(name=name)
            kind = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
            info.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind, value.shape))
