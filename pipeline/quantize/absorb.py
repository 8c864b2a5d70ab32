"""Folds a BatchNorm into the Conv before it, as the toolkit does before it quantizes."""

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.graph.edit import Draft, attribute, constant_of


def absorb(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model itself where there is nothing to fold."""
    if all(node.op_type != "BatchNormalization" for node in model.graph.node):
        return model
    draft = Draft(model)
    folded = [_fold(draft, node) for node in list(draft.graph) if node.op_type == "BatchNormalization"]
    return draft.finish() if any(folded) else model


def _fold(draft: Draft, norm: ir.Node) -> bool:
    source = norm.inputs[0]
    conv = source.producer() if source else None
    if not source or not conv or conv.op_type != "Conv" or len(source.uses()) > 1 or source.is_graph_output():
        return False
    given = [value for value in (*norm.inputs[1:], *conv.inputs[1:]) if value is not None]
    arrays = [array.astype(np.float64) for value in given if (array := constant_of(value)) is not None]
    if len(arrays) < len(given):
        return False
    gamma, beta, mean, variance, weight, *bias = arrays
    gain = gamma / np.sqrt(variance + attribute(norm, "epsilon", 1e-5))
    name = str(norm.outputs[0].name)
    conv.resize_inputs(3)
    scaled = weight * gain.reshape(-1, *[1] * (weight.ndim - 1))
    conv.replace_input_with(1, draft.constant(f"{name}_weight", scaled, np.float32))
    conv.replace_input_with(2, draft.constant(f"{name}_bias", (sum(bias) - mean) * gain + beta, np.float32))
    draft.replace(norm.outputs[0], source)
    draft.graph.remove(norm, safe=True)
    conv.name = name
    return True
