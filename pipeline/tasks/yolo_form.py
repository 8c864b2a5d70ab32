"""How a YOLO's outputs are laid out, and how that is found.

Whatever their shapes, they make one table. It has a row for each candidate, with a box and then its scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pipeline.pictures.fit import Size
from pipeline.tasks import grid
from pipeline.tasks.task import OutputSamples, UnfitOutputs


@dataclass(frozen=True)
class Head:
    """An output that holds rows of the table."""

    output: int
    axis: int  # the one along which a box and its scores lie


@dataclass(frozen=True)
class YoloForm:
    heads: tuple[Head, ...]  # in the order of their rows
    scores: Literal["objectness and classes", "classes", "score and class"]
    # "raw" is an offset from the cell and the logarithm of the size, both in strides. "centres" has the size too.
    boxes: Literal["raw", "centres", "corners"] = "corners"
    in_fractions: bool = False  # of the input's size, and not in pixels
    strides: tuple[int, ...] = ()  # of the rows' cells, for raw boxes
    masks: int = 0  # a model that also segments ends each row with this many weights


def tables(sampled: OutputSamples) -> list[tuple[tuple[Head, ...], int]]:
    """Each way to see the outputs as the table, with its number of rows. Rows first, and then columns first.

    It is one output with two axes beside the batch, or one such output for each stride.
    """
    found = {}
    for place, output in enumerate(sampled.outputs):
        axes = (
            [axis for axis in range(1, output.ndim) if output.shape[axis] != 1] if output.ndim > 2 else [0, 1]
        )
        if output.ndim > 1 and len(axes) == 2 and output.size:
            found[place] = {axis: output.shape[axis] for axis in axes}
    places = sorted(found, key=lambda place: -sampled.outputs[place].size)
    if len(places) == 1 and _is_after_nms(sampled, places[0]):
        return []
    if len(places) > 1 and (
        whole := [p for p in places if _levels(max(found[p].values()), sampled.network) > 1]
    ):
        places = whole if len(whole) == 1 else []  # two are boxes and scores apart, and neither is the table
    ways = []
    for side in (1, 0):
        heads = tuple(Head(place, list(found[place])[side]) for place in places)
        if len({found[head.output][head.axis] for head in heads}) == 1:
            ways.append((heads, sum(list(found[place].values())[1 - side] for place in places)))
    return ways


def _is_after_nms(sampled: OutputSamples, place: int) -> bool:
    """Six columns, the last a class number. 300 such rows are also the cells of 480x640 at stride 32."""
    outputs = [run[place] for run in sampled.runs]
    if outputs[0].shape[-1] != 6 or any((x[..., 5] != np.rint(x[..., 5])).any() for x in outputs):
        return False
    return _levels(outputs[0].shape[-2], sampled.network) < 3


def _levels(rows: int, network: Size) -> int:
    return max(len(grid.strides_for(rows, network, anchors) or ()) for anchors in (1, 3))


def columns(sampled: OutputSamples, heads: Sequence[Head]) -> int:
    return sampled.outputs[heads[0].output].shape[heads[0].axis]


def mask_count(sampled: OutputSamples, heads: Sequence[Head]) -> int:
    """The channels of an output at stride 4, which holds the masks that the rows weigh."""
    for output in sampled.outputs:
        is_masks = output.ndim == 4 and grid.stride_of(Size(*output.shape[2:]), sampled.network) == 4
        if is_masks and columns(sampled, heads) - output.shape[1] > 4:
            return output.shape[1]
    return 0


def with_boxes(form: YoloForm, sampled: OutputSamples, raw_strides: tuple[int, ...] = ()) -> YoloForm:
    """Says how the boxes are given, from all samples' rows. Only with `raw_strides` may they be raw."""
    table, network = _rows(form, sampled), sampled.network
    boxes = table[:, :4]
    if raw_strides and not _cover_the_picture(boxes, network):
        form = replace(form, boxes="raw", strides=raw_strides)
    else:
        in_fractions = bool(boxes[:, :2].max() <= 2 and boxes[:, 2:].min() > -0.1)
        covers = _cover_the_picture(
            boxes * ([network.width, network.height] * 2 if in_fractions else 1), network
        )
        if not covers and (np.abs(boxes) > 0).any(axis=1).mean() > 0.5:  # rows of zeros are only padding
            raise UnfitOutputs("boxes that are decoded in the graph, and these are raw")
        # Far from the origin, most boxes are smaller than their coordinates; a second corner never is.
        are_corners = covers and (boxes[:, 2:] >= boxes[:, :2]).all(axis=1).mean() > 0.95
        form = replace(form, boxes="corners" if are_corners else "centres", in_fractions=in_fractions)
    _require_scores(table[:, 4 : table.shape[1] - form.masks])
    return form


def after_nms(sampled: OutputSamples, wanted: str) -> YoloForm:
    """An export that does its own NMS: rows of x1, y1, x2, y2, score, class. `wanted` is the task's usual form."""
    outputs = sampled.outputs
    if len(outputs) != 1 or outputs[0].ndim not in (2, 3) or outputs[0].shape[-1] != 6:
        raise UnfitOutputs(wanted)
    form = YoloForm((Head(0, outputs[0].ndim - 1),), "score and class")
    _require_scores(_rows(form, sampled)[:, 4])
    return form


def _rows(form: YoloForm, sampled: OutputSamples) -> np.ndarray:
    """The tables of all samples, one under another."""
    parts = [np.moveaxis(run[head.output], head.axis, -1) for run in sampled.runs for head in form.heads]
    firsts = [part[:1] if part.ndim > 2 else part for part in parts]
    return np.concatenate([part.reshape(-1, part.shape[-1]) for part in firsts], dtype=np.float64)


def _cover_the_picture(boxes: np.ndarray, network: Size) -> bool:
    """Decoded boxes lie all over the picture, and raw ones near 0."""
    return bool(np.median(boxes[:, 0] + boxes[:, 1]) > (network.height + network.width) / 8)


def _require_scores(values: np.ndarray) -> None:
    if values.min(initial=0) < -0.01 or values.max(initial=0) > 2:
        raise UnfitOutputs("scores from 0 to 1 after each box, and these hold other values")
