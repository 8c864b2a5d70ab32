"""Fills in the shape of every tensor, trusting none that was there before."""

import numpy as np
import onnx

from pipeline.graph.ports import Shape, dtype_of, graphs, reads, shape_of, shapes, static
from pipeline.graph.runtime import DoesNotRun, Session

# Their outputs' lengths depend on values, so one run says nothing about the next.
DATA_DEPENDENT = frozenset({"NonMaxSuppression", "NonZero", "Unique", "Compress", "Loop"})
# The inputs whose values decide an operator's output lengths.
_SIZING_INPUTS = dict.fromkeys(
    "Reshape Expand Tile Slice Resize Upsample Pad TopK Split Squeeze Unsqueeze OneHot".split(),
    slice(1, None),
) | {"Range": slice(None), "ConstantOfShape": slice(None), "If": slice(None)}


def with_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with fresh shapes: ONNX's inference first, and one run for what that leaves open.

    A broken model gets the shapes that can be had. Running it, which every stage's check does, reports it.
    """
    fresh = onnx.ModelProto()
    fresh.CopyFrom(model)
    for graph in graphs(fresh.graph):
        del graph.value_info[:]
        for output in graph.output:
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")
    try:
        fresh = onnx.shape_inference.infer_shapes(fresh, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return model
    _measure_the_rest(fresh)
    for output, before in zip(fresh.graph.output, model.graph.output, strict=True):
        if shape_of(output) is None and (rank := shape_of(before)) is not None:
            output.type.tensor_type.shape.dim.extend(onnx.TensorShapeProto.Dimension() for _ in rank)
    return fresh


def _varying(graph: onnx.GraphProto, known: dict[str, Shape]) -> set[str]:
    """The tensors whose shapes may differ from one input to the next."""
    data, varying = {info.name for info in graph.input}, set[str]()
    for node in graph.node:
        sources = reads(node)
        inner = (step for a in node.attribute if a.HasField("g") for g in graphs(a.g) for step in g.node)
        if (
            any(step.op_type in DATA_DEPENDENT for step in (node, *inner))
            or varying.intersection(sources)
            or data.intersection(node.input[_SIZING_INPUTS.get(node.op_type, slice(0))])
        ):
            varying.update(name for name in node.output if static(known.get(name)) is None)
        if (varying if node.op_type in ("Shape", "Size") else data).intersection(sources):
            data.update(filter(None, node.output))
    return varying


def _measure_the_rest(model: onnx.ModelProto) -> None:
    graph, known = model.graph, shapes(model)
    varying = _varying(graph, known)
    wanted = [
        name
        for node in graph.node
        for name in node.output
        if name and name not in varying and static(known.get(name)) is None
    ]
    sizes = {info.name: size for info in graph.input if (size := static(shape_of(info))) is not None}
    if not wanted or len(sizes) < len(graph.input):
        return
    try:
        values = Session(model, wanted)({i.name: np.ones(sizes[i.name], dtype_of(i)) for i in graph.input})
    except DoesNotRun:
        return
    infos = {info.name: info for info in (*graph.value_info, *graph.output)}
    for name in wanted:
        if isinstance(value := values[name], np.ndarray):
            info = infos[name] if name in infos else graph.value_info.add(name=name)
            kind = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
            info.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind, value.shape))
