"""Operators that opset 11 lacks, written out in those that it has."""

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from pipeline.graph.nodes import constant_of
from pipeline.stages.lower import products, rotary
from pipeline.stages.lower.rule import NoForm, NotFixed, Replacement, Site, newer


def _hard_swish(site: Site) -> Replacement:
    return site.op("Mul", site.x, site.op("HardSigmoid", site.x, alpha=1 / 6, beta=0.5))


def _swish(site: Site) -> Replacement:
    alpha = site.attribute("alpha", 1.0)
    return site.op("Mul", site.x, site.op("Sigmoid", site.x if alpha == 1 else site.op("Mul", site.x, alpha)))


def _mish(site: Site) -> Replacement:
    return site.op("Mul", site.x, site.op("Tanh", site.op("Softplus", site.x)))


def _gelu(site: Site) -> Replacement:
    return gelu_formula(site.op, site.x, by_tanh=site.attribute("approximate") == "tanh")


def gelu_formula(op: Callable[..., ir.Value], x: ir.Value, *, by_tanh: bool) -> ir.Value:
    """Builds x / 2 * (1 + erf(x / sqrt(2))), or its approximation. `op` adds one node."""
    if by_tanh:
        cubic = op("Add", x, op("Mul", op("Pow", x, 3.0), 0.044715))
        curve = op("Tanh", op("Mul", cubic, math.sqrt(2 / math.pi)))
    else:
        curve = op("Erf", op("Div", x, math.sqrt(2)))
    return op("Mul", op("Mul", x, op("Add", curve, 1.0)), 0.5)


def _celu(site: Site) -> Replacement:
    if (alpha := site.attribute("alpha", 1.0)) == 1:
        return site.op("Elu", site.x, alpha=1.0)
    if alpha < 0:
        raise NoForm("has a negative alpha")
    return site.op("Mul", site.op("Elu", site.op("Div", site.x, alpha), alpha=1.0), alpha)


def _over_root_mean_square(
    op: Callable[..., ir.Value], x: ir.Value, axes: list[int], epsilon: float
) -> ir.Value:
    squares = op("ReduceMean", op("Pow", x, 2.0), axes=axes)
    return op("Div", x, op("Sqrt", op("Add", squares, epsilon)))


def norm_formula(op: Callable[..., ir.Value], x: ir.Value, axes: list[int], epsilon: float) -> ir.Value:
    """Builds (x - mean) / sqrt(variance + epsilon). `op` adds one node."""
    return _over_root_mean_square(op, op("Sub", x, op("ReduceMean", x, axes=axes)), axes, epsilon)


def _trailing_axes(site: Site) -> list[int]:
    return list(range(site.attribute("axis", -1) % site.rank(), site.rank()))


def _layer_norm(site: Site) -> Replacement:
    normal = norm_formula(site.op, site.x, _trailing_axes(site), site.attribute("epsilon", 1e-5))
    scaled = site.op("Mul", normal, site.required(1))
    return site.op("Add", scaled, site.input(2)) if site.input(2) else scaled


def _rms_norm(site: Site) -> Replacement:
    normal = _over_root_mean_square(site.op, site.x, _trailing_axes(site), site.attribute("epsilon", 1e-5))
    return site.op("Mul", normal, site.required(1))


def _group_norm(site: Site) -> Replacement:
    shape, groups = site.shape(), site.attribute("num_groups")
    width = shape[-1] if len(shape) > 2 else 1
    grouped = site.reshape(site.x, (shape[0], groups, math.prod(shape[1:]) // groups // width, width))
    ones, zeros = np.ones(groups, np.float32), np.zeros(groups, np.float32)
    normal = site.op("InstanceNormalization", grouped, ones, zeros, epsilon=site.attribute("epsilon", 1e-5))
    result = site.reshape(normal, shape)
    for op, index, what in (("Mul", 1, "scale"), ("Add", 2, "bias")):
        values = site.fixed(index, what)  # one a group in opset 18, and one a channel from 21 on
        by_channel = np.repeat(values, shape[1] // values.size)
        result = site.op(op, result, by_channel.reshape(1, -1, *[1] * (len(shape) - 2)))
    return result


def _or_equal(site: Site) -> Replacement:
    strict = site.op(site.node.op_type.removesuffix("OrEqual"), *site.node.inputs)
    return site.op("Or", strict, site.op("Equal", *site.node.inputs))


def _cast_like(site: Site) -> Replacement:
    if (kind := site.required(1).dtype) is None:
        raise NotFixed("casts to a type that is not known")
    return site.op("Cast", site.x, to=int(kind))


def _triangle(site: Site) -> Replacement:
    offset = site.setting(1, "diagonal")
    half = np.triu if site.attribute("upper", 1) else np.tril
    kept = half(np.ones(site.shape()[-2:], bool), 0 if offset is None else offset.item())
    return site.op("Where", kept, site.x, site.scalar(0))


def _centre_crop_pad(site: Site) -> Replacement:
    shape, lengths = site.shape(), site.fixed(1, "shape")
    widths = np.zeros((2, len(shape)), np.int64)
    for axis, length in zip(site.attribute("axes", range(len(shape))), lengths, strict=True):
        before = math.trunc((length - shape[axis]) / 2)
        widths[:, axis] = before, length - shape[axis] - before
    return site.op("Pad", site.x, widths.ravel())


def constants_to_weights(site: Site) -> bool:
    """Makes a Constant node a weight, in place. The importers stop at one that is spelled `value_int`."""
    output = site.node.outputs[0]
    if output.is_graph_output() or (value := constant_of(output)) is None:
        return False
    site.draft.replace(output, site.draft.constant(site.stem, value))
    return True


RULES = (
    newer(14, "HardSwish", _hard_swish, "becomes HardSigmoid and Mul"),
    newer(24, "Swish", _swish, "becomes Sigmoid and Mul"),
    newer(18, "Mish", _mish, "becomes Softplus, Tanh and Mul"),
    newer(20, "Gelu", _gelu, "is written out with Erf, or with Tanh where it asks for that"),
    newer(12, "Celu", _celu, "becomes Elu"),
    newer(17, "LayerNormalization", _layer_norm, "is written out with ReduceMean, Sqrt and Div"),
    newer(23, "RMSNormalization", _rms_norm, "is written out with ReduceMean, Sqrt and Div"),
    newer(18, "GroupNormalization", _group_norm, "becomes an InstanceNormalization of its groups"),
    newer(12, "GreaterOrEqual LessOrEqual", _or_equal, "becomes two comparisons and Or"),
    newer(15, "CastLike", _cast_like, "becomes Cast"),
    newer(14, "Trilu", _triangle, "becomes Where with a constant mask"),
    newer(18, "CenterCropPad", _centre_crop_pad, "becomes Slice and Pad"),
    newer(12, "Einsum", products.einsum, "becomes Transpose, Reshape and MatMul"),
    newer(23, "Attention", products.attention, "is written out with MatMul and Softmax"),
    newer(23, "RotaryEmbedding", rotary.rotary_embedding, "is written out with Gather, Mul and Add"),
)
