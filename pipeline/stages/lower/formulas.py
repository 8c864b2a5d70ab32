"""Operators that opset 11 has and the toolkit lacks, written out in those that it imports."""

import math

import numpy as np
import onnx_ir as ir

from pipeline.stages.lower.pools import window_sums
from pipeline.stages.lower.rule import NoForm, Replacement, Rule, Site, newer


def _require_floats(site: Site) -> None:
    if site.x.dtype is not None and not site.x.dtype.is_floating_point():
        raise NoForm("works on integers")


def _thresholded_relu(site: Site) -> Replacement:
    above = site.op("Greater", site.x, site.scalar(site.attribute("alpha", 1.0)))
    return site.op("Where", above, site.x, site.scalar(0))


def _shrink(site: Site) -> Replacement:
    _require_floats(site)
    x, bias, limit = site.x, site.attribute("bias", 0.0), site.attribute("lambd", 0.5)
    lowered, raised = (site.op("Sub", x, site.scalar(shift)) if bias else x for shift in (bias, -bias))
    rest = site.op("Where", site.op("Greater", x, site.scalar(limit)), lowered, site.scalar(0))
    return site.op("Where", site.op("Less", x, site.scalar(-limit)), raised, rest)


def _hardmax(site: Site) -> Replacement:
    """ArgMax settles ties as Hardmax does. The result is 1 less the distance from its place, or else 0."""
    shape = site.shape()
    axis = site.attribute("axis", 1) % len(shape)
    count, length = math.prod(shape[:axis]), math.prod(shape[axis:])
    first = site.op("ArgMax", site.reshape(site.x, (count, length)), axis=1, keepdims=0)
    place = site.reshape(site.op("Cast", first, to=int(site.x.dtype or ir.DataType.FLOAT)), (count, 1))
    distance = site.op("Abs", site.op("Sub", place, np.arange(length, dtype=site.scalar(0).dtype)[None]))
    return site.reshape(site.op("Relu", site.op("Sub", site.scalar(1), distance)), shape)


def _lp_pool(site: Site) -> Replacement:
    p = site.attribute("p", 2)
    powers = site.x if p % 2 == 0 else site.op("Abs", site.x)
    if p != 1:
        powers = site.op("Pow", powers, site.scalar(p))
    if site.node.op_type == "GlobalLpPool":
        sums = site.op("ReduceSum", powers, axes=list(range(2, site.rank())), keepdims=1)
    else:
        sums = window_sums(site, powers, 1)
    if p == 1:
        return sums
    return site.op("Sqrt", sums) if p == 2 else site.op("Pow", sums, site.scalar(1 / p))


def _float_mod(site: Site) -> Replacement:
    """The remainder with the divisor's sign, from the one with the dividend's, which is all that opset 11 has."""
    if site.attribute("fmod") or site.x.dtype is None or not site.x.dtype.is_floating_point():
        return None
    divisor, known = site.required(1), site.constant(1)
    rest = site.op("Mod", site.x, divisor, fmod=1)
    signed = site.op("Mul", rest, site.op("Sign", divisor) if known is None else np.sign(known))
    return site.op("Where", site.op("Less", signed, site.scalar(0)), site.op("Add", rest, divisor), rest)


_NO_RULE = "the toolkit's importer has no rule for it"
_LP_POOL = "becomes a sum of powers, and its root"

# These forms would not pass for opset 11, which the safe rules start from.
NEWER_RULES = (
    newer(18, "LpPool", _lp_pool, _LP_POOL),
    newer(28, "Mod", _float_mod, "of floats gets fmod, and a correction of the sign"),
)
RULES = (
    Rule("ThresholdedRelu", _thresholded_relu, "becomes Greater and Where", _NO_RULE),
    Rule("Shrink", _shrink, "becomes comparisons and Where", _NO_RULE),
    Rule("Hardmax", _hardmax, "is written out with ArgMax", _NO_RULE),
    Rule("LpPool GlobalLpPool", _lp_pool, _LP_POOL, _NO_RULE),
)
