"""The bytes of a `.tflite` file, by the schema that comes with LiteRT."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from pipeline.routes.tflite.graph import Graph, Operator, Tensor
from pipeline.targets.layer_names import as_imported

# Each table of options is named after its operator, but for these.
_OPTIONS = {
    "CONV_2D": "Conv2D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "SPLIT_V": "SplitV",
    "BATCH_MATMUL": "BatchMatMul",
    **dict.fromkeys(("MAX_POOL_2D", "AVERAGE_POOL_2D"), "Pool2D"),
    **dict.fromkeys(("MEAN", "SUM"), "Reducer"),
}


class _AlignedBuffer(schema.BufferT):
    """A constant whose bytes start at a multiple of their own size, which LiteRT asks of int64."""

    def __init__(self, values: np.ndarray) -> None:
        super().__init__()
        self.data, self._alignment = np.frombuffer(values.tobytes(), np.uint8), values.itemsize

    def Pack(self, builder: flatbuffers.Builder) -> int:
        builder.Prep(self._alignment, len(self.data))
        return super().Pack(builder)


def serialized(graph: Graph) -> bytes:
    places = graph.places()
    kinds = list(dict.fromkeys((operator.op, operator.version) for operator in graph.operators))
    buffers, tensors = [schema.BufferT()], []
    for tensor, name in zip(places, _names(graph), strict=True):
        if tensor.data is not None:
            buffers.append(_AlignedBuffer(tensor.data))
        tensors.append(_tensor(tensor, name, 0 if tensor.data is None else len(buffers) - 1))
    subgraph = _table(
        "SubGraph",
        name="main",
        tensors=tensors,
        inputs=[places[tensor] for tensor in graph.inputs],
        outputs=[places[tensor] for tensor in graph.outputs],
        operators=[_operator(one, kinds.index((one.op, one.version)), places) for one in graph.operators],
    )
    codes = [_code(*kind) for kind in kinds]
    model = _table(
        "Model", version=3, description="prep", operatorCodes=codes, subgraphs=[subgraph], buffers=buffers
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _names(graph: Graph) -> list[str]:
    """No two that Acuity would confuse, and none with a slash in front, on which acuitylite 6.6.0 fails."""
    found, taken = [], set[str]()
    for tensor in graph.places():
        is_port = tensor in (*graph.inputs, *graph.outputs)
        name = stem = (tensor.name if is_port else as_imported(tensor.name)).lstrip("/") or "tensor"
        while as_imported(name) in taken:
            name = f"{stem}_{len(taken)}" if name == stem else f"{name}_"
        taken.add(as_imported(name))
        found.append(name)
    return found


def _table(kind: str, **fields: Any) -> Any:
    table = getattr(schema, f"{kind}T")()
    assert fields.keys() <= vars(table).keys(), (kind, fields.keys())
    vars(table).update(fields)
    return table


def _tensor(tensor: Tensor, name: str, buffer: int) -> Any:
    kind, encoding = getattr(schema.TensorType, tensor.dtype.upper()), tensor.encoding
    quantization = encoding and _table(
        "QuantizationParameters", scale=[encoding.scale], zeroPoint=[encoding.zero_point]
    )
    return _table(
        "Tensor", name=name, shape=list(tensor.shape), type=kind, buffer=buffer, quantization=quantization
    )


def _code(op: str, version: int) -> Any:
    code = getattr(schema.BuiltinOperator, op)
    return _table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127), version=version)


def _operator(operator: Operator, kind: int, places: dict[Tensor, int]) -> Any:
    inputs, outputs = ([places[one] for one in side] for side in (operator.inputs, operator.outputs))
    table = _table("Operator", opcodeIndex=kind, inputs=inputs, outputs=outputs)
    options = _OPTIONS.get(operator.op, operator.op.title().replace("_", "")) + "Options"
    if hasattr(schema.BuiltinOptions, options):
        table.builtinOptionsType = getattr(schema.BuiltinOptions, options)
        table.builtinOptions = _table(options, **operator.options)
    return table
