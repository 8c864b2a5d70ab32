"""Operators that opset 11 has, in forms that came later."""

import numpy as np
import onnx

from pipeline.graph.nodes import constant_of
from pipeline.graph.ops import Trait, ops_with
from pipeline.stages.lower import pads, pools, resize
from pipeline.stages.lower.rule import NoForm, Replacement, Rule, Site, newer
from pipeline.targets.acuity import OPSET

# Those whose axes became an input in opset 18. Those of ReduceSum did in opset 13.
REDUCTIONS = " ".join(sorted(ops_with(Trait.REDUCES) - {"ReduceSum"}))
# They steer types that opset 11 lacks.
_IDLE = {("Cast", "saturate"), ("Cast", "round_mode"), ("Range", "stash_type")}


def drop_idle_attributes(site: Site) -> None:
    """Removes, in place, the attributes that opset 11 lacks and that ask for what it does anyway."""
    op = site.node.op_type
    if not (onnx.defs.has(op, OPSET) and onnx.defs.has(op, site.opset)):
        return
    known = onnx.defs.get_schema(op, OPSET).attributes
    own = onnx.defs.get_schema(op, site.opset).attributes
    for name, given in list(site.node.attributes.items()):
        if name in known or name not in own:
            continue
        default = own[name].default_value
        usual = onnx.helper.get_attribute_value(default) if default.type else None
        usual = usual.decode() if isinstance(usual, bytes) else usual
        if given.value == usual or (op, name) in _IDLE or (name == "dilations" and set(given.value) == {1}):
            del site.node.attributes[name]


def _axes_input(site: Site) -> Replacement:
    axes = site.setting(1, "axes")
    if axes is None and site.attribute("noop_with_empty_axes"):
        if site.node.op_type in ("ReduceL1", "ReduceL2"):
            return site.op("Abs", site.x)
        if site.node.op_type == "ReduceSumSquare":
            return site.op("Pow", site.x, 2.0)
        return site.op("Log" if site.node.op_type == "ReduceLogSum" else "Identity", site.x)
    if len(site.node.inputs) == 1 and "noop_with_empty_axes" not in site.node.attributes:
        return None
    return site.again(site.x, axes=None if axes is None else axes.ravel().tolist(), noop_with_empty_axes=None)


def _split_input(site: Site) -> Replacement:
    given = site.setting(1, "lengths")
    if given is not None:
        return site.again(site.x, split=given.tolist(), num_outputs=None)
    whole, count = site.shape()[site.attribute("axis", 0)], len(site.node.outputs)
    part = -(-whole // count)
    return site.again(site.x, split=[part] * (count - 1) + [whole - part * (count - 1)], num_outputs=None)


def _softmax_one_axis(site: Site) -> Replacement:
    """Before opset 13, `axis` meant that axis and all those after it."""
    last = site.rank() - 1
    axis = site.attribute("axis", -1) % (last + 1)
    return site.swap(site.op(site.node.op_type, site.swap(site.x, axis, last), axis=last), axis, last)


def _allow_zero(site: Site) -> Replacement:
    if not site.attribute("allowzero"):
        return None
    if (target := site.setting(1, "target")) is not None and 0 in target:
        raise NoForm("makes an empty tensor")
    return site.again(*site.node.inputs, allowzero=None)


def _pad_axes(site: Site) -> Replacement:
    if len(site.node.inputs) < 4 and site.attribute("mode") != "wrap":
        return None
    given, axes, rank = site.setting(1, "widths"), site.setting(3, "axes"), site.rank()
    widths = np.zeros((2, rank), np.int64)
    if given is not None:
        widths[:, slice(None) if axes is None else axes] = given.reshape(2, -1)
    if site.attribute("mode") == "wrap":
        return pads.gathered(site, widths, "wrap")
    return site.again(site.x, widths.ravel(), site.input(2))


def _dropout_inputs(site: Site) -> Replacement:
    if site.setting(2, "training mode"):
        raise NoForm("is in training mode", "export the model in evaluation mode")
    return site.op("Identity", site.x)


def _exponent_type(site: Site) -> Replacement:
    exponent = site.required(1)
    if site.x.dtype is None or exponent.dtype in (None, site.x.dtype) or not site.x.dtype.is_floating_point():
        return None
    if (constant := constant_of(exponent)) is not None:
        return site.op("Pow", site.x, constant.astype(site.x.dtype.numpy()))
    return site.op("Pow", site.x, site.op("Cast", exponent, to=int(site.x.dtype)))


def _last_index(site: Site) -> Replacement:
    if not site.attribute("select_last_index"):
        return None
    axis = site.attribute("axis", 0)
    last = site.shape()[axis] - 1
    backwards = site.op("Gather", site.x, np.arange(last, -1, -1), axis=axis)
    return site.op("Sub", last, site.again(backwards, select_last_index=None)[0])


def _channels_first_blocks(site: Site) -> Replacement:
    if site.attribute("mode") != "CRD":
        return None
    channels, cells = site.shape()[1], site.attribute("blocksize") ** 2
    order = np.arange(cells * channels).reshape(cells, channels).T.ravel()
    return site.op("Gather", site.again(site.x, mode=None)[0], order, axis=1)


RULES: tuple[Rule, ...] = (
    newer(13, "Squeeze Unsqueeze ReduceSum", _axes_input, "takes its axes as an attribute"),
    newer(18, REDUCTIONS, _axes_input, "takes its axes as an attribute"),
    newer(13, "Split", _split_input, "takes its lengths as an attribute"),
    Rule(
        "Softmax LogSoftmax Hardmax",
        _softmax_one_axis,
        "works on the last axis, between Transposes if need be",
        "in opset 11 its axis stands for all the following ones too",
        opsets=range(13, 1000),
    ),
    newer(14, "Reshape", _allow_zero, "loses the attribute allowzero"),
    newer(18, "Pad", _pad_axes, "gives widths for every axis; wrapping becomes Gather"),
    newer(12, "Dropout", _dropout_inputs, "becomes Identity"),
    newer(12, "Pow", _exponent_type, "gets an exponent of its base's type"),
    newer(12, "ArgMax ArgMin", _last_index, "with select_last_index searches the reversed axis"),
    newer(28, "SpaceToDepth", _channels_first_blocks, "in CRD order is followed by a Gather"),
    newer(19, "AveragePool", pools.dilated_average, "with dilations becomes a depthwise Conv"),
    newer(
        13, "Resize", resize.newer_resize, "becomes a plain Resize, or a Gather or a 1x1 Conv for each axis"
    ),
)
