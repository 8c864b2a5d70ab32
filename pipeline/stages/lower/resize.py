"""Resize, in the few forms that both importers get right.

A Resize treats each axis on its own, by a choice of indices (nearest) or by a matrix of weights.
Those are read off onnxruntime, which settles every tie and border as the original model did.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.graph.runtime import DoesNotRun, run_nodes
from pipeline.stages.lower.rule import LONGEST_MATRIX, NoForm, Replacement, Rule, Site
from pipeline.stages.lower.up import EMPTY
from pipeline.targets.acuity import OPSET

COORDINATES = "coordinate_transformation_mode"
_LINEAR = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
_PLAIN = "export the model with a linear or nearest Resize"


@dataclass(frozen=True)
class ResizedAxis:
    index: int
    before: int
    after: int
    scale: float | None  # None where `sizes` is given

    @property
    def whole(self) -> bool:
        """Whether the scale is the ratio of the lengths, so that `sizes` would say the same."""
        return self.scale is None or math.isclose(self.scale * self.before, self.after, rel_tol=2e-7)


def _axes(site: Site) -> list[ResizedAxis]:
    """The axes that change."""
    if site.attribute(COORDINATES) == "tf_crop_and_resize":
        raise NoForm("crops by its roi", "export the model with a Slice in front of a plain Resize")
    shape = site.shape()
    named = [axis % len(shape) for axis in site.attribute("axes", range(len(shape)))]
    if (sizes := site.setting(3, "sizes")) is not None:
        axes = [
            ResizedAxis(axis, shape[axis], int(size), None) for axis, size in zip(named, sizes, strict=True)
        ]
        if (policy := site.attribute("keep_aspect_ratio_policy", "stretch")) != "stretch":
            scale = (min if policy == "not_larger" else max)(axis.after / axis.before for axis in axes)
            axes = [replace(axis, after=int(axis.before * scale + 0.5), scale=scale) for axis in axes]
    elif (scales := site.setting(2, "scales")) is not None:
        axes = [
            ResizedAxis(axis, shape[axis], int(scale * np.float32(shape[axis])), float(scale))
            for axis, scale in zip(named, scales, strict=True)
        ]
    else:
        raise NoForm("has neither scales nor sizes", "export the model again")
    if all(axis.before == axis.after for axis in axes):
        return []
    return sorted((a for a in axes if a.before != a.after or not a.whole), key=lambda axis: axis.index)


def _probe(axis: ResizedAxis, lines: np.ndarray, attributes: dict[str, Any], opset: int) -> np.ndarray:
    """What a Resize with these attributes makes of each row of `lines`."""
    # The last axis is doubled because onnxruntime copies its input where no length changes.
    if axis.scale is None:
        settings = {"scales": EMPTY, "sizes": np.array([1, len(lines), axis.after, 2])}
    else:
        settings = {"scales": np.array([1, 1, axis.scale, 2], np.float32)}
    inputs = {"x": lines[None, :, :, None], "roi": EMPTY} | settings
    node = onnx.helper.make_node("Resize", list(inputs), ["y"], **attributes)
    try:
        result = run_nodes([node], opset, inputs, ["y"])["y"][0, :, :, 0]
    except DoesNotRun as error:
        raise NoForm(f"does not run ({error})", _PLAIN) from error
    if result.shape[1] != axis.after:
        raise NoForm(
            "keeps its aspect ratio at a size that no scale gives", "export the model with plain sizes"
        )
    return result


def _probe_node(site: Site, axis: ResizedAxis, lines: np.ndarray) -> np.ndarray:
    settled = ("axes", "keep_aspect_ratio_policy")  # `axis` already holds what these ask for
    attributes = {name: given.value for name, given in site.node.attributes.items() if name not in settled}
    return _probe(axis, lines, attributes, site.opset)


def _sized(site: Site, x: ir.Value, axes: list[ResizedAxis], **attributes: str) -> ir.Value:
    """A Resize with `sizes` on the last two of four axes, to which those that change are moved."""
    shape = list(site.shape(x))
    after = [next((a.after for a in axes if a.index == index), n) for index, n in enumerate(shape)]
    changed = [axis.index for axis in axes]
    if len(shape) == 4 and len(changed) <= 2:
        still = [index for index in range(4) if index not in changed]
        order = still[:2] + sorted(still[2:] + changed)
        if order == sorted(order):
            return site.op("Resize", x, EMPTY, EMPTY, after, **attributes)
        moved = site.op("Transpose", x, perm=order)
        resized = site.op("Resize", moved, EMPTY, EMPTY, [after[index] for index in order], **attributes)
        return site.op("Transpose", resized, perm=np.argsort(order).tolist())
    for axis in axes:
        view = _as_four_axes(site, x, axis)
        x = site.op(
            "Resize",
            view,
            EMPTY,
            EMPTY,
            [1, site.shape(view)[1], axis.after, site.shape(view)[3]],
            **attributes,
        )
        shape[axis.index] = axis.after
        x = site.reshape(x, shape)
    return x


def _as_four_axes(site: Site, x: ir.Value, axis: ResizedAxis) -> ir.Value:
    """A tensor of any rank as four axes, of which this one is the third."""
    shape = site.shape(x)
    return site.reshape(
        x, (1, math.prod(shape[: axis.index]), axis.before, math.prod(shape[axis.index + 1 :]))
    )


def _is_plain(site: Site, axes: list[ResizedAxis]) -> bool:
    """Whether it is spelled as in opset 11, and resizes the height and width of NCHW to whole sizes."""
    exact = all(axis.scale is None or axis.scale * axis.before == axis.after for axis in axes)
    return site.opset == OPSET and site.rank() == 4 and exact and all(axis.index >= 2 for axis in axes)


def _nearest(site: Site, axes: list[ResizedAxis]) -> Replacement:
    floor = {"mode": "nearest", COORDINATES: "asymmetric", "nearest_mode": "floor"}
    stays, picked = [], []
    for axis in axes:
        positions = np.arange(axis.before, dtype=np.float32)[None]
        indices = _probe_node(site, axis, positions)[0].astype(np.int64)
        steps = np.arange(axis.after)
        # At a whole coordinate, onnxruntime's division and the toolkit's product may round apart.
        ways = (
            _probe(replace(axis, scale=None), positions, floor, OPSET)[0],
            np.floor(steps.astype(np.float32) * np.float32(axis.before / axis.after)),
        )
        if all(np.array_equal(indices, way) for way in ways):
            stays.append(axis)
        else:
            picked.append((axis, indices))
    spelled = all(site.attribute(name) == floor[name] for name in (COORDINATES, "nearest_mode"))
    if spelled and not picked and _is_plain(site, axes):
        return None
    x = site.x
    for axis, indices in picked:
        x = site.op("Gather", x, indices, axis=axis.index)
    return _sized(site, x, stays, **floor) if stays else x


def _weighted(site: Site, x: ir.Value, axis: ResizedAxis) -> ir.Value:
    """Turns the axis into the channels of a 1x1 Conv that holds its weights."""
    if max(axis.before, axis.after) > LONGEST_MATRIX:
        raise NoForm(f"needs a matrix of weights for an axis longer than {LONGEST_MATRIX}", _PLAIN)
    weights = _probe_node(site, axis, np.eye(axis.before, dtype=np.float32)).T[:, :, None, None]
    shape = list(site.shape(x))
    direct = len(shape) == 4 and axis.index > 0
    view, index = (x, axis.index) if direct else (_as_four_axes(site, x, axis), 2)
    bias = np.zeros(axis.after, np.float32)
    mixed = site.swap(
        site.op("Conv", site.swap(view, 1, index), weights, bias, kernel_shape=[1, 1]), 1, index
    )
    shape[axis.index] = axis.after
    return mixed if direct else site.reshape(mixed, shape)


def _interpolated(site: Site, axes: list[ResizedAxis]) -> Replacement:
    coordinates = site.attribute(COORDINATES, "half_pixel")
    coordinates = "half_pixel" if coordinates == "half_pixel_symmetric" else coordinates
    blurs = site.attribute("antialias") and any(axis.after < axis.before for axis in axes)
    whole = coordinates == "align_corners" or all(axis.whole for axis in axes)
    if coordinates == "pytorch_half_pixel" and any(axis.after == 1 for axis in axes):
        whole = False  # it takes the first position, where half_pixel takes the middle
    if site.attribute("mode") == "linear" and coordinates in _LINEAR and whole and not blurs:
        if _is_plain(site, axes):
            return None
        return _sized(site, site.x, axes, mode="linear", **{COORDINATES: coordinates})
    x = site.x
    for axis in axes:
        x = _weighted(site, x, axis)
    return x


def _resize_form(site: Site) -> Replacement:
    if not (axes := _axes(site)):
        return site.op("Identity", site.x)
    return (_nearest if site.attribute("mode", "nearest") == "nearest" else _interpolated)(site, axes)


def newer_resize(site: Site) -> Replacement:
    return _resize_form(site)


RULES = (
    Rule(
        "Resize",
        _resize_form,
        "becomes a linear or floor-nearest Resize of NCHW, a Gather, or a 1x1 Conv for each axis",
        "the importers get cubic weights, fractional sizes and most nearest rounding wrong, and fail on NHWC",
    ),
)
