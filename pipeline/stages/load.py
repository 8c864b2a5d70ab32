"""Brings any export to the form that the other stages count on.

- Weights are not listed as inputs, and the IR version allows that.
- float16 is float32.
- The standard domain is spelled "", never "ai.onnx".
- A free axis is a name or nothing, never -1.
- Every node has a name of its own, and they come in running order.
- A dilated pool has explicit pads, never `auto_pad`.
- The operators that onnxruntime's optimiser fused are standard ones.
- Stale shapes are gone, and fresh ones filled in.
"""

from collections import Counter
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from pipeline.errors import Refused, and_more, listed
from pipeline.graph.edit import Draft
from pipeline.graph.model_file import stored_tensors
from pipeline.graph.nodes import label
from pipeline.graph.ports import dtype_of, graphs, opset_of
from pipeline.graph.runtime import NEWEST_IR, Tensors
from pipeline.graph.shapes import with_shapes
from pipeline.stages import dilated_pools, fused
from pipeline.stages.state import State, Step
from pipeline.verify.claims import FLOAT16, Edited, Outcome, Same
from pipeline.verify.samples import why_it_fails

_QUANTIZED = (
    "QuantizeLinear",
    "DequantizeLinear",
    "DynamicQuantize",
    "QLinear",
    "ConvInteger",
    "MatMulInteger",
)


def run(state: State) -> Step:
    strided = filter(dilated_pools.is_strided, dilated_pools.misread_pools(state.model))
    return Step(apply(state.model), learned={"padded_for_one_size": tuple(map(label, strided))})


def apply(original: onnx.ModelProto) -> Outcome:
    _refuse_quantized(original)
    fused.refuse_hardware_layouts(original)
    model = onnx.ModelProto()
    model.CopyFrom(original)
    notes = []
    try:
        halves = _widen_float16(model)
        if halves:
            notes.append("float16 made float32")
        if count := _drop_weight_inputs(model):
            notes.append(f"{count} weights were listed as inputs")
        model.ir_version = min(max(model.ir_version, 4), NEWEST_IR)
        if model.ir_version != original.ir_version:
            notes.append(f"IR version {original.ir_version} made {model.ir_version}")
        for item in (*model.opset_import, *_all_nodes(model)):
            if item.domain == "ai.onnx":
                item.domain = ""
        _free_negative_axes(model)
        _name_nodes(model)
        model = with_shapes(model) if _in_running_order(model.graph) else Draft(model).finish()
        model, counts = fused.unfused(model)
        if counts:
            notes.append(
                f"{listed([f'{count} {op}' for op, count in counts.items()])} made standard operators"
            )
    except (ValueError, TypeError, KeyError, RuntimeError) as error:
        if not why_it_fails(original):
            raise  # the model is sound, so the fault is in one of the steps above
        raise Refused(f"the model is damaged ({error}); export it again", key="model.path") from None
    notes = ["; ".join([f"opset {opset_of(model)}, {len(model.graph.node)} nodes", *notes])]
    if pools := dilated_pools.misread_pools(model):
        warning = (
            f"{and_more(list(map(label, pools)))} has dilations and auto_pad. prep gave it the pads that ONNX "
            "defines, so the results differ from those of the original in onnxruntime, which pads it too little"
        )
        while pools:  # one at a time, since each changes the sizes that the next one meets
            dilated_pools.write_pads(model, pools[0])
            model = with_shapes(model)
            pools = dilated_pools.misread_pools(model)
        return Outcome(model, Edited(), tuple(notes), (warning,))
    if not halves:
        return Outcome(model, notes=tuple(notes))

    types = {info.name: dtype_of(info) for info in original.graph.input}

    def feed(inputs: Tensors) -> Tensors:
        return {name: value.astype(types[name]) for name, value in inputs.items()}

    return Outcome(model, Same(feed, tolerance=FLOAT16, says="same within float16 rounding"), tuple(notes))


def _all_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for graph in graphs(model.graph) for node in graph.node]


def _refuse_quantized(model: onnx.ModelProto) -> None:
    for node in _all_nodes(model):
        if node.op_type.startswith(_QUANTIZED):
            raise Refused(
                f"the model is already quantized ({label(node)}); give the float model "
                "that it was made from, which the toolkit quantizes in the NPU's own way",
                key="model.path",
            )


def holds_float16(model: onnx.ModelProto) -> bool:
    return any(_float16_parts(model))


def _float16_parts(model: onnx.ModelProto) -> tuple[list[TensorProto], list[Any], list[onnx.AttributeProto]]:
    """The tensors, the types of ports, and the attributes of casts that say float16."""
    half, inner = TensorProto.FLOAT16, list(graphs(model.graph))
    types = (info.type.tensor_type for graph in inner for info in (*graph.input, *graph.output))
    attributes = (attribute for node in _all_nodes(model) for attribute in node.attribute)
    return (
        [tensor for tensor in stored_tensors(model) if tensor.data_type == half],
        [kind for kind in types if kind.elem_type == half],
        [attribute for attribute in attributes if attribute.name in ("to", "dtype") and attribute.i == half],
    )


def _widen_float16(model: onnx.ModelProto) -> bool:
    """Gives whether there was any."""
    tensors, types, attributes = _float16_parts(model)
    for tensor in tensors:
        tensor.CopyFrom(
            numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name)
        )
    for kind in types:
        kind.elem_type = TensorProto.FLOAT
    for attribute in attributes:
        attribute.i = TensorProto.FLOAT
    return bool(tensors or types or attributes)


def _drop_weight_inputs(model: onnx.ModelProto) -> int:
    weights = {weight.name for weight in model.graph.initializer}
    listed = [index for index, info in enumerate(model.graph.input) if info.name in weights]
    for index in reversed(listed):
        del model.graph.input[index]
    return len(listed)


def _free_negative_axes(model: onnx.ModelProto) -> None:
    for info in model.graph.input:
        for dim in info.type.tensor_type.shape.dim:
            if dim.HasField("dim_value") and dim.dim_value <= 0:
                dim.ClearField("dim_value")


def _name_nodes(model: onnx.ModelProto) -> None:
    nodes = _all_nodes(model)
    taken = Counter(node.name for node in nodes)
    for node in reversed(nodes):  # of two with one name, the first keeps it
        if node.name and taken[node.name] == 1:
            continue
        taken[node.name] -= 1
        node.name = next(filter(None, node.output), node.op_type)
        while taken[node.name]:
            node.name += "_"
        taken[node.name] = 1


def _in_running_order(graph: onnx.GraphProto) -> bool:
    ready = {"", *(item.name for item in (*graph.input, *graph.initializer))}
    for node in graph.node:
        if not ready.issuperset(node.input):
            return False
        ready.update(node.output)
    return True
