"""How a YOLO's outputs are laid out, and how that is found.

Whatever their shapes, they make one table. It has a row for each candidate, with a box, then its scores, and then
perhaps keypoints, an angle, or the weights of a mask.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pipeline.portable.boxes import NMS_OVERLAP
from pipeline.portable.fit import Size
from pipeline.tasks import grid
from pipeline.tasks.rows import (
    BoxKind,
    Head,
    are_fractions,
    as_rows,
    box_kind,
    cover_the_picture,
    has_objectness,
    require_scores,
)
from pipeline.tasks.task import OutputSamples, UnfitOutputs

CHOOSING = {"NonMaxSuppression", "TopK"}
_DETR = "RTDETRDecoder"  # Ultralytics' name for the head, which gives centres and sizes and needs no NMS


@dataclass(frozen=True)
class YoloForm:
    heads: tuple[Head, ...]  # in the order of their rows
    scores: Literal["objectness and classes", "classes", "score and class"]
    boxes: BoxKind = "corners"
    in_fractions: bool = False  # of the input's size, and not in pixels
    strides: tuple[int, ...] = ()  # of the rows' cells, for raw boxes
    masks: int = 0  # a model that also segments ends each row with this many weights
    prototypes: Head | None = None  # what those weigh, with its channel axis; None where masks are ignored
    keypoints: tuple[int, int] = (0, 0)  # how many end each row, and the numbers that each has
    keypoints_in_fractions: bool | None = None  # None where they are in the unit of the boxes
    has_angle: bool = False  # each row ends with one, in radians
    kept_classes: tuple[int, ...] = ()
    iou: float | None = NMS_OVERLAP  # None where the rows are final

    @property
    def extras(self) -> int:
        """The columns after the scores."""
        return self.masks + self.keypoints[0] * self.keypoints[1] + self.has_angle

    @property
    def has_fractional_keypoints(self) -> bool:
        return self.in_fractions if self.keypoints_in_fractions is None else self.keypoints_in_fractions

    @property
    def first_class(self) -> int:
        return 4 if self.scores == "classes" else 5


Extras = Callable[[YoloForm, OutputSamples], YoloForm]  # says what follows the scores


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
    if len(places) == 1 and are_chosen_rows(sampled, places[0]):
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


def are_chosen_rows(sampled: OutputSamples, place: int) -> bool:
    """Those after NMS or TopK have a class number in their sixth column. They may be as many as the cells."""
    outputs = sampled.of(place)
    if outputs[0].ndim not in (2, 3) or outputs[0].shape[-1] < 6:
        return False
    if any((x[..., 5] != np.rint(x[..., 5])).any() for x in outputs):
        return False
    if sampled.operators & CHOOSING or ("ArgMax" in sampled.operators and outputs[0].shape[-1] == 6):
        return True
    # A lone class's score may be exactly 1 in every cell, but never another whole number in all of them.
    may_be_a_score = (
        all((x[..., 5] == 1).all() for x in outputs) and _levels(outputs[0].shape[-2], sampled.network) >= 3
    )
    return outputs[0].shape[-1] == 6 and not may_be_a_score


def _levels(rows: int, network: Size) -> int:
    return max(len(grid.strides_for(rows, network, anchors) or ()) for anchors in (1, 3))


def width(sampled: OutputSamples, heads: Sequence[Head]) -> int:
    return sampled.outputs[heads[0].output].shape[heads[0].axis]


def prototypes_in(sampled: OutputSamples) -> Head | None:
    """An output at stride 4, which holds the masks that the rows weigh. The graph's layout comes first."""
    for place, output in enumerate(sampled.outputs):
        for axis, sides in ((1, output.shape[2:]), (3, output.shape[1:3])) if output.ndim == 4 else ():
            is_allowed = sampled.channel_axes.get(place, axis) == axis
            if is_allowed and grid.stride_of(Size(*sides), sampled.network) == 4:
                return Head(place, axis)
    return None


def ignoring_masks(form: YoloForm, sampled: OutputSamples) -> YoloForm:
    masks = width(sampled, [head]) if (head := prototypes_in(sampled)) else 0
    return replace(form, masks=masks) if width(sampled, form.heads) - masks > 4 else form


def cell_table(sampled: OutputSamples, extras: Extras) -> YoloForm | None:
    """As YOLOv8 has it: a box and classes for each cell, or for each of a transformer's queries."""
    for heads, rows in reversed(tables(sampled)):
        columns = width(sampled, heads)
        if columns > 4 and (
            grid.strides_for(rows, sampled.network) or columns == 4 + len(sampled.stated.names)
        ):
            form = extras(YoloForm(heads, "classes"), sampled)
            if columns - form.extras > 4:
                is_final = sampled.stated.end_to_end or sampled.stated.head == _DETR
                return with_boxes(replace(form, iou=None) if is_final else form, sampled)
    return None


def anchor_table(sampled: OutputSamples, extras: Extras, anchors: Sequence[int]) -> YoloForm | None:
    """As YOLOv5 has it: a box, objectness and classes for each anchor of each cell."""
    for heads, rows in tables(sampled)[:1]:
        if any(grid.strides_for(rows, sampled.network, count) for count in anchors):
            form = extras(YoloForm(heads, "objectness and classes"), sampled)
            if width(sampled, heads) - form.extras > 5:
                return with_boxes(form, sampled)
    return None


def with_boxes(form: YoloForm, sampled: OutputSamples, raw_strides: tuple[int, ...] = ()) -> YoloForm:
    """Says how the boxes are given, from all samples' rows. Only with `raw_strides` may they be raw."""
    table = all_rows(form, sampled)
    if raw_strides and not cover_the_picture(table[:, :4], sampled.network):
        form = replace(form, boxes="raw", strides=raw_strides)
    else:
        kind, in_fractions = box_kind(table[:, :4], sampled.network)
        form = replace(form, boxes="centres" if form.has_angle else kind, in_fractions=in_fractions)
    scores = table[:, 4 : table.shape[1] - form.extras]
    require_scores(scores)
    # With one row for each cell, YOLOv8's table has the same shape, and its first class would pass for the objectness.
    is_like_yolov8 = form.boxes != "raw" and grid.strides_for(
        len(table) // len(sampled.runs), sampled.network
    )
    if form.first_class == 5 and is_like_yolov8 and not has_objectness(scores[:, 0], scores[:, 1:]):
        raise UnfitOutputs("an objectness before the class scores, and these rows hold only class scores")
    return form


def chosen_rows(sampled: OutputSamples, wanted: str, extras: Extras = ignoring_masks) -> YoloForm:
    """An export that holds NMS or TopK: rows of a box, a score and a class. `wanted` is the task's usual form."""
    places = [place for place, output in enumerate(sampled.outputs) if output.ndim != 4]
    if len(places) != 1 or (rank := sampled.outputs[places[0]].ndim) not in (2, 3):
        raise UnfitOutputs(wanted)
    form = extras(YoloForm((Head(places[0], rank - 1),), "score and class"), sampled)
    if width(sampled, form.heads) != 6 + form.extras:
        raise UnfitOutputs(wanted)
    table = all_rows(form, sampled)
    require_scores(table[:, 4])
    # RT-DETR gives centres and sizes, in fractions. Rows of padding show neither.
    boxes = table[(table[:, :4] > 0).any(axis=1), :4]
    are_centres = form.has_angle or (boxes[:, 2:] < boxes[:, :2]).any(axis=1).sum() > 0.2 * len(boxes)
    in_fractions = are_fractions(boxes)
    kind: BoxKind = "centres" if are_centres or sampled.stated.head == _DETR else "corners"
    # Another exporter may have used TopK to shorten the table, and left NMS to be done.
    is_final = sampled.stated.task or sampled.stated.end_to_end or "NonMaxSuppression" in sampled.operators
    return replace(form, boxes=kind, in_fractions=in_fractions, iou=None if is_final else form.iou)


def all_rows(form: YoloForm, sampled: OutputSamples) -> np.ndarray:
    """The tables of all samples, one under another."""
    parts = [as_rows(run[head.output], head.axis) for run in sampled.runs for head in form.heads]
    return np.concatenate(parts, dtype=np.float64)
