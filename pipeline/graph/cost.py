"""How much arithmetic a model is."""

from math import prod

import onnx

from pipeline.graph.nodes import attribute
from pipeline.graph.ports import shapes, static


def multiply_adds(model: onnx.ModelProto) -> int | None:
    """Of convolutions and matrix products, for one run. None if one of them has a free axis."""
    declared, total = shapes(model), 0
    for node in model.graph.node:
        if node.op_type not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
            continue
        data, weights, result = (static(declared.get(name)) for name in (*node.input[:2], node.output[0]))
        if data is None or weights is None or result is None:
            return None
        if node.op_type.startswith("Conv"):
            total += prod(result if node.op_type == "Conv" else data) * prod(weights[1:])
        else:
            total += prod(result) * data[0 if attribute(node, "transA") else -1]
    return total


def weight_count(model: onnx.ModelProto) -> int:
    held = [
        a.t
        for node in model.graph.node
        if node.op_type == "Constant"
        for a in node.attribute
        if a.HasField("t")
    ]
    whole_numbers = (onnx.TensorProto.INT64, onnx.TensorProto.INT32, onnx.TensorProto.BOOL)
    return sum(prod(t.dims) for t in (*model.graph.initializer, *held) if t.data_type not in whole_numbers)
