"""Other forms that are valid in opset 11, and that an importer gets wrong or refuses."""

import math
from functools import reduce

import numpy as np

from pipeline.graph.nodes import constant_of
from pipeline.stages.lower.down import REDUCTIONS
from pipeline.stages.lower.lookalikes import by_channel
from pipeline.stages.lower.rule import Operand, Replacement, Rule, Site


def _softmax_flattened(site: Site) -> Replacement:
    axis = site.attribute("axis", 1) % site.rank()
    if axis == site.rank() - 1:
        return None
    shape = site.shape()
    rows = site.reshape(site.x, (math.prod(shape[:axis]), math.prod(shape[axis:])))
    return site.reshape(site.again(rows, axis=1)[0], shape)


def _square(site: Site) -> Replacement:
    return site.op("Pow", site.x, site.scalar(2)) if site.x is site.input(1) else None


def _own_inputs(site: Site) -> Replacement:
    inputs: list[Operand] = list(site.node.inputs)
    repeats = [
        i for i, value in enumerate(site.node.inputs) if site.input(i) and value in site.node.inputs[:i]
    ]
    for index in repeats:
        copy = constant_of(site.input(index))
        inputs[index] = site.op("Mul", site.input(index), site.scalar(1)) if copy is None else copy
    return site.again(*inputs) if repeats else None


def _loose_parts(site: Site) -> Replacement:
    parts = site.node.outputs
    if all(part.uses() and not part.is_graph_output() for part in parts):
        return None
    axis = site.attribute("axis", 0) % site.rank()
    lengths = site.attribute("split") or [site.shape()[axis] // len(parts)] * len(parts)
    ends = np.cumsum(lengths).tolist()
    return [site.slice(site.x, axis, end - length, end) for length, end in zip(lengths, ends, strict=True)]


def _dropped_axes(site: Site) -> Replacement:
    if site.attribute("keepdims", 1):
        return None
    shape = site.shape()
    axes = sorted(axis % len(shape) for axis in site.attribute("axes") or range(len(shape)))
    if len(axes) == len(shape):
        return None
    kept = site.again(site.x, axes=axes, keepdims=1)[0]
    return site.reshape(kept, [length for axis, length in enumerate(shape) if axis not in axes])


def _kept_axis(site: Site) -> Replacement:
    if not site.attribute("keepdims", 1):
        return None
    axis = site.attribute("axis", 0) % site.rank()
    return site.op("Unsqueeze", site.again(site.x, axis=axis, keepdims=0)[0], axes=[axis])


def _block_order(site: Site) -> Replacement:
    return None if site.attribute("mode") else site.again(site.x, mode="DCR")


def _open_clip(site: Site) -> Replacement:
    bounds = {op: bound for op, index in (("Max", 1), ("Min", 2)) if (bound := site.input(index))}
    if not bounds:
        return site.op("Identity", site.x)
    if all(constant_of(bound) is not None for bound in bounds.values()):
        return None
    return reduce(lambda x, op: site.op(op, x, bounds[op]), bounds, site.x)


def _general_slope(site: Site) -> Replacement:
    slope = constant_of(site.input(1))
    if slope is not None and (slope.size == 1 or by_channel(slope, site.rank())):
        return None
    below = site.op("Mul", site.op("Relu", site.op("Neg", site.x)), site.input(1))
    return site.op("Sub", site.op("Relu", site.x), below)


def _sum_in_pairs(site: Site) -> Replacement:
    inputs = [site.required(index) for index in range(len(site.node.inputs))]
    if len(inputs) == 1:
        return site.op("Identity", site.x)
    total = reduce(lambda left, right: site.op("Add", left, right), inputs)
    return total if site.node.op_type == "Sum" else site.op("Mul", total, 1 / len(inputs))


def _selu(site: Site) -> Replacement:
    curve = site.op("Elu", site.x, alpha=site.attribute("alpha", 1.6732632423543772))
    return site.op("Mul", curve, site.attribute("gamma", 1.0507009873554805))


def _cosine(site: Site) -> Replacement:
    return site.op("Sin", site.op("Add", site.x, math.pi / 2))


def _lp_norm(site: Site) -> Replacement:
    axis = site.attribute("axis", -1) % site.rank()
    norm = site.op("ReduceL1" if site.attribute("p") == 1 else "ReduceL2", site.x, axes=[axis], keepdims=1)
    return site.op("Div", site.x, site.op("Clip", norm, 1e-30))  # a vector of zeros stays one


def _mean_variance(site: Site) -> Replacement:
    axes = site.attribute("axes", [0, 2, 3])
    centred = site.op("Sub", site.x, site.op("ReduceMean", site.x, axes=axes))
    spread = site.op("Sqrt", site.op("ReduceMean", site.op("Pow", centred, 2.0), axes=axes))
    return site.op("Div", centred, site.op("Add", spread, 1e-9))


_OLD_FAILS = "acuitylite 6.6.0 fails on it"
_TWO_INPUTS = "Add Sub Div Pow MatMul BatchNormalization InstanceNormalization Clip"

RULES = (
    Rule(
        "Softmax LogSoftmax",
        _softmax_flattened,
        "over several axes works on rows, between Reshapes",
        "the importers take its axis for one axis alone, or fail",
    ),
    Rule("Mul", _square, "of a tensor with itself becomes Pow", "it failed on a 5.x toolkit", "documented"),
    Rule(_TWO_INPUTS, _own_inputs, "gets a copy of a tensor that it reads twice", "the importers fail on it"),
    Rule(
        "Slice",
        _own_inputs,
        "gets a copy of a tensor that it reads twice",
        "the rules of Khadas's importer match a different constant for each input",
        "read",
    ),
    Rule(
        "Split",
        _loose_parts,
        "with a part that is an output, or that nothing reads, becomes Slices",
        "acuitylite 6.57.1 hands on the wrong part, and 6.6.0 fails",
    ),
    Rule(
        f"{REDUCTIONS} ReduceSum",
        _dropped_axes,
        "keeps its axes, and a Reshape drops them",
        "acuitylite 6.6.0 transposes what is left, and both importers fail on a negative axis",
    ),
    Rule(
        "ArgMax ArgMin", _kept_axis, "with keepdims is followed by Unsqueeze", "the importers drop the axis"
    ),
    Rule(
        "DepthToSpace", _block_order, "gets its default mode spelled out", "acuitylite 6.6.0 fails without it"
    ),
    Rule(
        "Clip",
        _open_clip,
        "with computed bounds or none becomes Max and Min, or Identity",
        "the importers fail without bounds, and their rules read them once, on import",
    ),
    Rule(
        "PRelu",
        _general_slope,
        "whose slope is not one a channel is written out with Relu",
        "both importers apply the slope by channel",
    ),
    Rule("Sum Mean", _sum_in_pairs, "becomes Adds", "acuitylite 6.6.0 fails where it broadcasts"),
    Rule("Selu", _selu, "becomes Elu and Mul", "acuitylite 6.6.0 fails on it, and 6.57.1 gets it wrong"),
    Rule("Cos", _cosine, "becomes Add and Sin", _OLD_FAILS),
    Rule("LpNormalization", _lp_norm, "becomes a Div by the norm", _OLD_FAILS),
    Rule(
        "MeanVarianceNormalization",
        _mean_variance,
        "is written out with ReduceMean, Sqrt and Div",
        "acuitylite 6.57.1 gets it wrong",
    ),
)
