"""Gives explicit pads to the pools that have both dilations and `auto_pad`.

onnxruntime leaves the dilations out when it works out SAME padding, so it gives fewer values than ONNX defines, and
shifted ones. Every check runs in onnxruntime, so these pools get ONNX's padding as the model is loaded.
"""

import onnx

from pipeline.errors import Refused
from pipeline.graph.nodes import attribute, label
from pipeline.graph.view import View
from pipeline.graph.windows import declared_pads, sweeps

WAY_OUT = "export the model at the size that you need, or with explicit pads"

_POOLS = ("MaxPool", "AveragePool", "LpPool")


def misread_pools(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [
        node
        for node in model.graph.node
        if node.op_type in _POOLS
        and attribute(node, "auto_pad", "").startswith("SAME")
        and max(attribute(node, "dilations", [1])) > 1
    ]


def is_strided(pool: onnx.NodeProto) -> bool:
    """Only a pool with a stride has SAME padding that depends on the size of its input."""
    return max(attribute(pool, "strides", [1])) > 1


def write_pads(model: onnx.ModelProto, pool: onnx.NodeProto) -> None:
    """Changes the pool, which is a node of the model, in place."""
    view, kernel = View(model), attribute(pool, "kernel_shape")
    node = view.producer(pool.output[0])
    assert node
    lengths = [length for length in (view.shapes.get(pool.input[0]) or ())[2:] if isinstance(length, int)]
    if len(lengths) != len(kernel):
        if is_strided(pool):
            raise Refused(
                f"{label(pool)} has dilations, a stride and auto_pad, which onnxruntime computes wrongly, and "
                f"its input has no fixed size from which to work out the pads; {WAY_OUT}",
                key="model.path",
            )
        lengths = [1] * len(kernel)
    pads = declared_pads(sweeps(node, lengths, kernel))
    kept = [one for one in pool.attribute if one.name not in ("auto_pad", "pads", "ceil_mode")]
    del pool.attribute[:]
    pool.attribute.extend([*kept, onnx.helper.make_attribute("pads", pads)])
