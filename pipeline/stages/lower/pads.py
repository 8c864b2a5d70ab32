"""Pad, in forms that both importers get right. They merge it into the next layer, and check too little."""

from typing import Literal

import numpy as np
import onnx_ir as ir

from pipeline.stages.lower.rule import Replacement, Rule, Site


def _widths(site: Site) -> np.ndarray:
    """A row for the start of the axes, and one for their end."""
    return site.fixed(1, "widths").reshape(2, -1)


def _cropped(site: Site, widths: np.ndarray) -> ir.Value:
    x = site.x
    for axis, (before, after) in enumerate(np.minimum(widths, 0).T.tolist()):
        if before or after:
            x = site.slice(x, axis, -before, site.shape()[axis] + after)
    return x


def _only_feeds_convs(site: Site) -> bool:
    """Whether it pads just the height and width of what Convs alone read: the one merge that is right."""
    output = site.node.outputs[0]
    convs = all(use.node.op_type == "Conv" and use.idx == 0 for use in output.uses())
    # A padded 1x1 Conv may be merged wrongly with what is in front of it.
    convs = convs and all(site.shape(conv.inputs[1])[2:] != (1, 1) for conv in output.consumers())
    return convs and site.rank() == 4 and not output.is_graph_output() and not _widths(site)[:, :2].any()


def _negative_pad(site: Site) -> Replacement:
    if (widths := _widths(site)).min() >= 0:
        return None
    x = _cropped(site, widths)
    return site.again(x, np.maximum(widths, 0).ravel(), site.input(2)) if widths.max() > 0 else x


def gathered(site: Site, widths: np.ndarray, mode: Literal["edge", "reflect", "wrap"]) -> ir.Value:
    """Padding that repeats the tensor's own values."""
    x = _cropped(site, widths)
    for axis, sides in enumerate(np.maximum(widths, 0).T):
        if sides.any():
            x = site.op("Gather", x, np.pad(np.arange(site.shape(x)[axis]), sides, mode), axis=axis)
    return site.op("Identity", x) if x is site.x else x


def _pad_by_gather(site: Site) -> Replacement:
    mode = site.attribute("mode", "constant")
    if mode == "constant" or (mode == "reflect" and _only_feeds_convs(site)):
        return None
    return gathered(site, _widths(site), mode)


def _pad_by_blocks(site: Site) -> Replacement:
    if site.attribute("mode", "constant") != "constant":
        return None
    given = site.setting(2, "value")
    value = site.scalar(0 if given is None else given.item())
    if value == 0 and _only_feeds_convs(site):
        return None
    return with_blocks(site, _widths(site), value)


def with_blocks(site: Site, widths: np.ndarray, value: np.ndarray) -> ir.Value:
    """The first input, joined to blocks of a constant value."""
    x = site.x
    for axis, sides in enumerate(widths.T.tolist()):
        if any(sides):
            shape = site.shape(x)
            head, tail = (
                [np.full((*shape[:axis], n, *shape[axis + 1 :]), value)] if n else [] for n in sides
            )
            x = site.op("Concat", *head, x, *tail, axis=axis)
    return site.op("Identity", x) if x is site.x else x


RULES = (
    Rule("Pad", _negative_pad, "with negative widths becomes Slice", "both importers fail on it"),
    Rule(
        "Pad",
        _pad_by_gather,
        "that repeats values becomes Gather, unless it reflects in front of a Conv",
        "acuitylite 6.6.0 fails on edge padding, or makes zeros of it",
    ),
    Rule(
        "Pad",
        _pad_by_blocks,
        "becomes a Concat with constant blocks, unless it is the zero padding of a Conv",
        "the importers merge it wrongly into a pool or a Conv, and 6.6.0 drops a fraction",
    ),
)
