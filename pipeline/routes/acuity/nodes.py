"""A model's nodes as plain data, by which a tensor is found among the layers that a toolkit imported."""

from typing import Any

import onnx

from pipeline.graph.nodes import output_names
from pipeline.graph.view import View


def node_list(model: onnx.ModelProto) -> list[dict[str, Any]]:
    """What depends on the input, in order. Constants are left out, as nodes and as inputs."""
    view = View(model)
    nodes = [
        {
            "op": node.op_type,
            "name": message.name,
            "inputs": view.live_reads(node),
            "outputs": output_names(node),
        }
        for node, message in view.nodes.items()
        if view.is_live(node)
    ]
    return [{"op": "Input", "name": view.inputs[0], "inputs": [], "outputs": view.inputs[:1]}, *nodes]
