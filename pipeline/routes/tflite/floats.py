"""Rules for the layers that need more than 8 bits inside. They compute in float, between two conversions."""

from typing import Any

import numpy as np

from pipeline.graph.formulas import norm_ending_at
from pipeline.routes.tflite.graph import FLOAT32, INT32, Axes, Graph, NoForm, Tensor, Value, picked
from pipeline.routes.tflite.site import Site


def _op(graph: Graph, op: str, inputs: list[Tensor], shape: Axes | None = None, **options: Any) -> Tensor:
    """The result has the first input's shape, unless it is given one."""
    result = Tensor(graph.stem, shape or inputs[0].shape, "float32")
    graph.add(op, inputs, [result], **options)
    return result


def _constant(graph: Graph, values: np.ndarray | float, order: Axes) -> Tensor:
    data = np.ascontiguousarray(np.array(values, np.float32, ndmin=len(order)).transpose(order))
    return Tensor(f"{graph.stem}_constant", data.shape, "float32", data=data)


def _operand(site: Site, name: str, order: Axes) -> Tensor:
    if name in site.values:
        if not (stored := site.operand(name, order)).encoding:
            raise NoForm("computes with integers")
        return _op(site.graph, "DEQUANTIZE", [stored])
    return _constant(site.graph, site.network.constants[name], order)


def _stored(site: Site, tensor: Tensor, order: Axes) -> Value:
    return site.graph.op("QUANTIZE", [tensor], site.shape, order, site.encoding)


def quotient(site: Site) -> Value:
    """One over the divisor would lose too much in 8 bits."""
    order = site.common_order
    operands = [_operand(site, name, order) for name in site.layer.operands]
    if (divisor := site.values.get(site.layer.operands[1])) and (encoding := divisor.tensor.encoding):
        # A divisor may round to 0, and QUANTIZE wraps an infinity around where it should saturate.
        nudge = _constant(site.graph, encoding.scale / 1024, order)
        operands[1] = _op(site.graph, "ADD", [operands[1], nudge])
    return _stored(site, _op(site.graph, "DIV", operands, picked(site.shape, order)), order)


def _normalised(site: Site, axes: Axes, epsilon: float, gain: np.ndarray, offset: np.ndarray) -> Value:
    """It divides by a root. The delegate would make one layer of the usual form with RSQRT, which needs a shader."""
    graph, order = site.graph, site.x.order
    x = _operand(site, site.layer.inputs[0], order)
    along = sorted(order.index(axis % len(order)) for axis in axes)
    kept = tuple(1 if axis in along else length for axis, length in enumerate(x.shape))

    def mean(values: Tensor) -> Tensor:
        return _op(graph, "MEAN", [values, graph.integers(along)], kept, keepDims=True)

    x = _op(graph, "SUB", [x, mean(x)])
    variance = _op(graph, "ADD", [mean(_op(graph, "MUL", [x, x])), _constant(graph, epsilon, order)])
    x = _op(graph, "DIV", [x, _op(graph, "SQRT", [variance])])
    for op, values, idle in (("MUL", gain, 1), ("ADD", offset, 0)):
        x = x if (values == idle).all() else _op(graph, op, [x, _constant(graph, values, order)])
    return _stored(site, x, order)


def layer_norm(site: Site) -> Value:
    norm = norm_ending_at(site.layer.nodes[-1])
    assert norm and norm.gain is not None and norm.offset is not None
    return _normalised(site, norm.axes, norm.epsilon, norm.gain, norm.offset)


def instance_norm(site: Site) -> Value:
    axes = tuple(range(2, len(site.shape)))
    gain, offset = (
        site.network.constants[name].reshape(-1, *[1] * len(axes)) for name in site.layer.operands[1:]
    )
    return _normalised(site, axes, site.layer.attribute("epsilon", 1e-5), gain, offset)


def cast(site: Site) -> Value:
    """Only an output may change between floats and integers, since nothing else here computes with integers."""
    name, network = site.layer.name, site.network
    if (name in network.floats) == bool(site.x.tensor.encoding):
        return site.x
    if any(name in network.sources(layer) for layer in network.layers):
        raise NoForm("turns floats into integers, or the reverse, for a later layer")
    if name in network.floats:
        return site.x  # The host reads an output of either type as numbers.
    if not network.types[name].is_integer():
        raise NoForm(f"gives {network.types[name].name.lower()}")
    real = _operand(site, site.layer.inputs[0], site.x.order)
    return site.graph.op(
        "CAST", [real], site.shape, site.x.order, None, inDataType=FLOAT32, outDataType=INT32
    )
