"""Rewrites a finished graph so that VeriSilicon's vx-delegate computes it correctly. No value changes.

The faults were seen on the vendor's simulator, and docs/tflite.md describes them.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from pipeline.errors import listed
from pipeline.routes.tflite.graph import INT32, INT64, Graph, Operator, Tensor

_CUTS = frozenset({"SLICE", "SPLIT", "SPLIT_V"})
_VIEWS = _CUTS | {"CONCATENATION", "RESHAPE"}  # The driver lets their inputs and outputs share memory.


def with_copies(graph: Graph) -> Graph:
    """Returns the graph with a copy wherever the driver would make two views of one tensor.

    The copy is a LEAKY_RELU with a slope of 1, because the driver removes a QUANTIZE that changes nothing.
    """
    producers = {tensor: operator.op for operator in graph.operators for tensor in operator.outputs}
    readers: dict[Tensor, list[Operator]] = defaultdict(list)
    for operator in graph.operators:
        for tensor in operator.inputs:
            readers[tensor].append(operator)

    def needs_copy(operator: Operator, position: int) -> bool:
        tensor = operator.inputs[position]
        if tensor.data is not None or tensor.dtype != "uint8":
            return False
        is_view = producers.get(tensor) in _VIEWS
        is_repeated = tensor in operator.inputs[:position]
        others = {reader.op for reader in readers[tensor] if reader is not operator}
        if operator.op == "CONCATENATION":
            return is_view or is_repeated or bool(others & _VIEWS) or tensor in graph.outputs
        if operator.op in _CUTS:
            return is_view
        if operator.op == "RESHAPE" and producers.get(tensor) in _CUTS:
            return True  # It would read the start of the whole.
        if operator.op in ("RESHAPE", "TRANSPOSE"):
            return bool(others)  # The driver merges the Transposes around a tensor that others still read.
        if operator.op == "MAX_POOL_2D":
            return producers.get(tensor) in _CUTS  # It takes a pool of the part for a like pool of the whole.
        if operator.op == "QUANTIZE":
            return producers.get(tensor) == "MAX_POOL_2D"  # It fuses both into the Conv before them, wrongly.
        return operator.op in ("ADD", "SUB") and is_repeated  # The NPU adds by joining its two inputs.

    result = Graph(inputs=graph.inputs, outputs=graph.outputs)
    for operator in graph.operators:
        inputs = list(operator.inputs)
        for position, tensor in enumerate(operator.inputs):
            if needs_copy(operator, position):
                inputs[position] = replace(tensor, name=f"{tensor.name}_copy")
                result.add("LEAKY_RELU", [tensor], [inputs[position]], alpha=1.0)
        result.operators.append(replace(operator, inputs=tuple(inputs)))
    return result


def without_shaders(graph: Graph) -> Graph:
    """Returns the graph with an int64 tensor on each operator that would need a shader.

    Khadas's driver cannot compile shaders, and the delegate leaves an operator with such a tensor to the CPU.
    """
    result = Graph(inputs=graph.inputs, outputs=graph.outputs)
    for operator in graph.operators:
        if operator.op == "GATHER":
            values, indices = operator.inputs
            wide = replace(indices, dtype="int64", data=np.asarray(indices.data, np.int64))
            result.operators.append(replace(operator, inputs=(values, wide)))
        elif operator.op in ("ARG_MAX", "ARG_MIN", "CAST"):
            (indices,) = operator.outputs
            wide = replace(indices, name=f"{indices.name}_int64", dtype="int64")
            key = "outDataType" if operator.op == "CAST" else "outputType"
            result.add(operator.op, operator.inputs, [wide], **operator.options | {key: INT64})
            result.add("CAST", [wide], [indices], inDataType=INT64, outDataType=INT32)
        else:
            result.operators.append(operator)
    return result


def notes(graph: Graph, *, has_shaders: bool = False) -> tuple[str, ...]:
    """Says which operators the delegate leaves to the CPU, and which need a driver that compiles shaders."""
    found = []
    on_cpu = (
        one.op for one in graph.operators if any(t.dtype == "int64" for t in (*one.inputs, *one.outputs))
    )
    if names := list(dict.fromkeys(on_cpu)):
        found.append(f"The delegate leaves {listed(names)} to the CPU, since the NPU would need a shader.")
    if not has_shaders and any(one.op == "RESIZE_BILINEAR" for one in graph.operators):
        found.append(
            "A Resize is too large to be written as Convs, so it needs a shader, which Khadas's stock driver "
            "cannot compile. Use a .nb there, or resize on the host."
        )
    return tuple(found)
