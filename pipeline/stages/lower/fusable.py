"""Writes each layer that an importer may fuse in a spelling that all importers treat alike.

A layer norm, a GELU and a swish have one spelling that every importer makes a single layer of, which rounds once.
A Mish and some norms have none, so they are kept apart in all, and the simulation rounds each of their steps.
"""

import numpy as np
import onnx_ir as ir

from pipeline.graph.formulas import Norm, gelu_ending_at, is_closed, norm_ending_at, with_constant, writer
from pipeline.graph.nodes import constant_of, input_of
from pipeline.stages.lower.expand import gelu_formula, norm_formula
from pipeline.stages.lower.rule import Replacement, Rule, Site
from pipeline.targets.fusions import is_fused_gelu, is_fused_norm


def _whole_layer_norm(site: Site) -> Replacement:
    """A norm along other axes than the last gets Transposes, and a gain and an offset where it has none."""
    if not (norm := norm_ending_at(site.node)) or norm.x.shape is None or not norm.x.shape.is_static():
        return None
    shape = site.shape(norm.x)
    axes = sorted(axis % len(shape) for axis in norm.axes)
    longer = (norm_ending_at(reader) for reader in site.node.outputs[0].consumers())
    if 0 in axes or is_fused_norm(norm, shape) or any(one and _fits(one, shape, axes) for one in longer):
        return None
    if not _fits(norm, shape, axes):
        return None  # An earlier node was the norm's end.
    order = [*(axis for axis in range(len(shape)) if axis not in axes), *axes]
    lengths = [length if axis in axes else 1 for axis, length in enumerate(shape)]
    gain, offset = (
        np.broadcast_to(usual if given is None else given, lengths).reshape([shape[axis] for axis in axes])
        for given, usual in ((norm.gain, site.scalar(1)), (norm.offset, site.scalar(0)))
    )
    x = _transposed(site, norm.x, order)
    last = list(range(len(shape) - len(axes), len(shape)))
    result = site.op("Add", site.op("Mul", norm_formula(site.op, x, last, norm.epsilon), gain), offset)
    return _transposed(site, result, np.argsort(order).tolist())


def _fits(norm: Norm, shape: tuple[int, ...], axes: list[int]) -> bool:
    """Says whether the gain and the offset vary along no other axes than the norm's."""
    shapes = [one.shape[::-1] for one in (norm.gain, norm.offset) if one is not None]
    return all(
        len(own) <= len(shape)
        and all(length == 1 or len(shape) - 1 - at in axes for at, length in enumerate(own))
        for own in shapes
    )


def _transposed(site: Site, value: ir.Value, order: list[int]) -> ir.Value:
    return value if order == sorted(order) else site.op("Transpose", value, perm=order)


def _whole_gelu(site: Site) -> Replacement:
    gelu = gelu_ending_at(site.node)
    return gelu_formula(site.op, gelu.x, by_tanh=False) if gelu and not is_fused_gelu(gelu) else None


def _whole_swish(site: Site) -> Replacement:
    """x * sigmoid(k x) is swish(k x) / k, and the speed stage merges both factors into the layers beside them."""
    for x, other in (site.node.inputs, site.node.inputs[::-1]):
        gate = writer(other, "Sigmoid")
        scale = gate and writer(gate.inputs[0], "Mul")
        if not (gate and scale and (pair := with_constant(scale)) and is_closed((scale, gate, site.node))):
            continue
        if pair[0] is x and pair[1].size == 1 and (factor := pair[1].item()):
            scaled = x if factor == 1 else site.op("Mul", x, site.scalar(factor))
            swish = site.op("Mul", scaled, site.op("Sigmoid", scaled))
            return swish if factor == 1 else site.op("Mul", swish, site.scalar(1 / factor))
    return None


def _whole_hard_swish(site: Site) -> Replacement:
    product, six = writer(site.x, "Mul"), site.constant(1)
    clips = [writer(value, "Clip") for value in product.inputs] if product else []
    is_shared = any(clip and input_of(clip, 2) is site.input(1) for clip in clips)
    return site.op("Div", site.x, six) if is_shared and six is not None else None


def _mish_apart(site: Site) -> Replacement:
    tanh = writer(site.input(1), "Tanh")
    soft = tanh and writer(tanh.inputs[0], "Softplus")
    return site.op("Mul", site.input(1), site.x) if soft and soft.inputs[0] is site.x else None


def _l2_apart(site: Site) -> Replacement:
    axes = site.attribute("axes") or list(range(site.rank()))
    squares = site.op("Pow", site.x, site.scalar(2))
    total = site.op("ReduceSum", squares, axes=axes, keepdims=site.attribute("keepdims", 1))
    return site.op("Sqrt", total) if site.node.op_type == "ReduceL2" else total


def _rms_apart(site: Site) -> Replacement:
    """The Add of an RMS norm's epsilon becomes a Sub. In a layer norm, what is squared has lost its mean."""
    mean = (pair := with_constant(site.node)) and writer(pair[0], "ReduceMean")
    if not (pair and mean and (square := writer(mean.inputs[0], "Pow"))):
        return None
    centred = writer(square.inputs[0], "Sub")
    if centred and writer(centred.inputs[1], "ReduceMean"):
        return None
    return site.op("Sub", pair[0], -pair[1])


def _whole_inverse_root(site: Site) -> Replacement:
    *numerator, divisor = site.node.inputs
    root = writer(divisor, "Sqrt")
    ones = [constant_of(value) for value in numerator]
    if not root or not all(
        one is not None and one.ndim <= 1 and np.array_equal(one.ravel(), [1]) for one in ones
    ):
        return None
    return site.op("Pow", root.inputs[0], site.scalar(-0.5)) if site.rank(divisor) else None


def _logit_apart(site: Site) -> Replacement:
    quotient = writer(site.x, "Div")
    clips = [writer(value, "Clip") for value in quotient.inputs] if quotient else []
    lows = [constant_of(input_of(clip, 1)) if clip else None for clip in clips]
    if not quotient or not all(low is not None and low > 0 for low in lows):
        return None
    return site.op("Sub", *(site.op("Log", value) for value in quotient.inputs))


_APART = "acuitylite 6.57.1 makes fewer layers of it than 6.6.0 does"
_WHY = "in this spelling, one importer or both make several layers of it, and round each"
RULES = (
    Rule(
        "Add Div Mul", _whole_layer_norm, "ends a layer norm, which is written as the importers fuse it", _WHY
    ),
    Rule("Mul", _whole_gelu, "ends a GELU, which is written as the importers fuse it", _WHY),
    Rule("Mul", _whole_swish, "ends a swish with a factor, which moves out of it", _WHY),
    Rule("Div", _whole_hard_swish, "ends a hard swish, and gets a 6 that its Clip does not read too", _WHY),
    Rule("Mul", _mish_apart, "ends a Mish, and takes its inputs in the other order", _APART),
    Rule("ReduceL2 ReduceSumSquare", _l2_apart, "is written out with Pow and ReduceSum", _APART),
    Rule("Add", _rms_apart, "adds the epsilon of an RMS norm, and becomes a Sub", _APART),
    Rule("Div Reciprocal", _whole_inverse_root, "is one over a root, and becomes a Pow", _APART),
    Rule("Log", _logit_apart, "ends an inverse sigmoid, and becomes a difference of two Logs", _APART),
)
