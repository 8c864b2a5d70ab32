"""Forms of opsets 7 to 10 that opset 11 spells differently. None of these rules needs a fixed size."""

from collections.abc import Callable

import numpy as np

from pipeline.graph.nodes import constant_of
from pipeline.stages.lower.rule import NoForm, Replacement, Rule, Site

EMPTY = np.zeros(0, np.float32)  # onnx 1.6.0 takes an empty `roi` or `scales`, but not one that is left out


def _old_resize(site: Site) -> Replacement:
    scales = site.input(1) or np.array(site.attribute("scales"), np.float32)
    mode = "nearest" if site.attribute("mode", "nearest") == "nearest" else "linear"
    form = {"mode": mode, "coordinate_transformation_mode": "asymmetric"}
    if mode == "linear":
        return site.op("Resize", site.x, EMPTY, scales, **form)
    known = scales if isinstance(scales, np.ndarray) else constant_of(scales)
    if known is None or known.min() >= 1:
        return site.op("Resize", site.x, EMPTY, scales, **form, nearest_mode="floor")
    # onnxruntime rounds the old operator's coordinates up on an axis that shrinks.
    shrunk = site.op("Resize", site.x, EMPTY, np.minimum(known, 1), **form, nearest_mode="ceil")
    if known.max() <= 1:
        return shrunk
    return site.op("Resize", shrunk, EMPTY, np.maximum(known, 1), **form, nearest_mode="floor")


def _old_slice(site: Site) -> Replacement:
    starts = site.attribute("starts")
    axes = site.attribute("axes", list(range(len(starts))))
    return site.op("Slice", site.x, starts, site.attribute("ends"), axes, [1] * len(starts))


def _old_clip(site: Site) -> Replacement:
    largest = float(np.finfo(np.float32).max)
    low, high = site.attribute("min", -largest), site.attribute("max", largest)
    return site.op("Clip", site.x, site.scalar(low), site.scalar(high))


def _old_pad(site: Site) -> Replacement:
    value = site.scalar(site.attribute("value", 0))
    return site.again(site.x, site.attribute("pads"), value, pads=None, value=None)


def _old_top_k(site: Site) -> Replacement:
    return site.again(site.x, [site.attribute("k")], k=None)


def _old_scatter(site: Site) -> Replacement:
    return site.op("ScatterElements", *site.node.inputs, axis=site.attribute("axis"))


def _old_batch_norm(site: Site) -> Replacement:
    if site.attribute("spatial") is None:
        return None
    if site.attribute("spatial") == 0 and site.rank(site.required(1)) > 1:
        scale, bias, mean, variance = (site.required(index) for index in range(1, 5))
        if len(site.node.outputs) > 1:
            raise NoForm("is in training mode", "export the model in evaluation mode")
        spread = site.op("Sqrt", site.op("Add", variance, site.attribute("epsilon", 1e-5)))
        centred = site.op("Sub", site.x, mean)
        return site.op("Add", site.op("Mul", centred, site.op("Div", scale, spread)), bias)
    return site.again(*site.node.inputs, spatial=None)


def _older(until: int, ops: str, rewrite: Callable[[Site], Replacement], does: str) -> Rule:
    return Rule(ops, rewrite, does, f"opset {until} replaced this form", "documented", range(until))


RULES = (
    _older(11, "Upsample Resize", _old_resize, "becomes a Resize with asymmetric coordinates"),
    _older(10, "Slice", _old_slice, "takes its bounds as inputs"),
    _older(11, "Clip", _old_clip, "takes its bounds as inputs"),
    _older(11, "Pad", _old_pad, "takes its widths and value as inputs"),
    _older(10, "TopK", _old_top_k, "takes k as an input"),
    _older(11, "Scatter", _old_scatter, "becomes ScatterElements"),
    _older(9, "BatchNormalization", _old_batch_norm, "loses the attribute spatial"),
)
