"""The same network with the ONNX model's order of axes at both ends, for pegasus.

A `.nb` keeps the order of the file that it was made from, and the host code and `prep board` expect ONNX's.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pipeline.routes.tflite.graph import Axes, Graph, Tensor, in_order, picked


def with_onnx_ports(graph: Graph, orders: Mapping[str, Axes]) -> Graph:
    """`orders` are those that `graph` has."""
    result = Graph()

    def outside(port: Tensor) -> Tensor:
        if (order := orders[port.name]) == in_order(len(order)):
            return port
        return replace(port, shape=picked(port.shape, np.argsort(order).tolist()))

    result.inputs, result.outputs = list(map(outside, graph.inputs)), list(map(outside, graph.outputs))
    for inner, outer in zip(graph.inputs, result.inputs, strict=True):
        if inner is not outer:
            result.add("TRANSPOSE", [outer, result.integers(orders[inner.name])], [inner])
    result.operators += graph.operators
    for inner, outer in zip(graph.outputs, result.outputs, strict=True):
        if inner is not outer:
            result.add("TRANSPOSE", [inner, result.integers(np.argsort(orders[inner.name]))], [outer])
    return result
