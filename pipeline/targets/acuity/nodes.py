"""A model's nodes as plain data, by which a tensor is found among the layers that a toolkit imported."""

from typing import Any

import onnx

from pipeline.graph.ports import reads


def node_list(model: onnx.ModelProto) -> list[dict[str, Any]]:
    """What depends on the input, in order. Constants are left out, as nodes and as inputs."""
    name = model.graph.input[0].name
    nodes, varying = [{"op": "Input", "name": name, "inputs": [], "outputs": [name]}], {name}
    for node in model.graph.node:
        if inputs := [source for source in reads(node) if source in varying]:
            nodes.append({"op": node.op_type, "name": node.name, "inputs": inputs, "outputs": [*node.output]})
            varying.update(node.output)
    return nodes
