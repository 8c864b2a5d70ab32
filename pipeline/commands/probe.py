"""A model of one Conv: 12 filters of 2x2 at stride 2."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from pipeline.targets.acuity import IR_VERSION, OPSET


def probe_model(height: int, width: int) -> onnx.ModelProto:
    """Every filter differs and weighs each colour and position differently, so that any mix-up shows."""
    weights = np.random.default_rng(0).uniform(-0.5, 0.5, (12, 3, 2, 2)).astype(np.float32)
    bias = np.linspace(-1, 1, 12, dtype=np.float32)
    conv = helper.make_node(
        "Conv",
        ["images", "weights", "bias"],
        ["output"],
        "output",
        kernel_shape=[2, 2],
        strides=[2, 2],
        pads=[0] * 4,
    )
    graph = helper.make_graph(
        [conv],
        "probe",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, height, width])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, [1, 12, height // 2, width // 2])],
        [numpy_helper.from_array(weights, "weights"), numpy_helper.from_array(bias, "bias")],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="prep")
