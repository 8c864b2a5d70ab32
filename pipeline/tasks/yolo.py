"""What the YOLO family shares: decoding the table that `yolo_form` describes."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pipeline.codegen.arithmetic import ROUND
from pipeline.codegen.values import Value, apply, concat, constant, reshape, sliced
from pipeline.portable.decode import Names
from pipeline.portable.fit import Size
from pipeline.tasks import grid, maps
from pipeline.tasks.detector import detector
from pipeline.tasks.rows import (
    always_visible,
    best_class,
    columns,
    flat,
    of_kept_classes,
    raw_corners,
    rows_of,
    sides_of,
    to_corners,
)
from pipeline.tasks.task import OutputSamples, Preset, Setting, counted
from pipeline.tasks.yolo_form import CHOOSING, YoloForm, are_chosen_rows
from pipeline.tasks.yolo_probes import probes

_ULTRALYTICS: dict[str, Setting] = {"color": "rgb", "divide_by": 255, "fit": "letterbox-center", "pad": 114}


def ultralytics(source: str, side: int = 640) -> Preset:
    return Preset(source, Size(side, side), _ULTRALYTICS, is_standard=True)


def has_usual_rows(sampled: OutputSamples, axis: int, anchors: int = 1) -> bool:
    """Whether the first output has three axes, and on this one the cells of the usual strides."""
    first = sampled.outputs[0]
    if first.ndim != 3 or first.dtype.kind != "f":
        return False
    return grid.strides_for(first.shape[axis], sampled.network, anchors) in grid.USUAL


def is_like_yolov8(sampled: OutputSamples) -> bool:
    first = sampled.outputs[0]
    if has_usual_rows(sampled, axis=2) and first.shape[2] > first.shape[1]:
        return True
    return first.dtype.kind == "f" and bool(sampled.operators & CHOOSING) and are_chosen_rows(sampled, 0)


def _class_count(form: YoloForm, outputs: Sequence[np.ndarray]) -> int | None:
    head = form.heads[0]
    classes = outputs[head.output].shape[head.axis] - form.first_class - form.extras
    return None if form.scores == "score and class" else classes


def _class_names(form: YoloForm, sampled: OutputSamples) -> Names:
    return counted(sampled.stated.names, _class_count(form, sampled.outputs))


def _to_parts(form: YoloForm, outputs: Sequence[Value], network: Size) -> dict[str, Value]:
    table = concat([rows_of(outputs[head.output], head.axis) for head in form.heads], 0)
    end, bound = table.shape[1] - form.extras, {}
    if form.scores == "score and class":
        scores, classes = columns(table, 4, 5), apply(ROUND, columns(table, 5, 6))
        scores = of_kept_classes(scores, classes, form.kept_classes)
    else:
        scores, classes = best_class(columns(table, form.first_class, end), form.kept_classes)
    if form.scores == "objectness and classes":
        scores, bound = columns(table, 4, 5) * scores, {"score_bound": flat(columns(table, 4, 5))}
    parts = {"corners": _corners(form, table, network), "scores": flat(scores), "classes": flat(classes)}
    return parts | _extra_parts(form, columns(table, end, table.shape[1]), outputs, network) | bound


def _corners(form: YoloForm, table: Value, network: Size) -> Value:
    if form.boxes != "raw":
        return to_corners(columns(table, 0, 4), form.boxes, form.in_fractions, network)
    levels, start = [], 0
    for stride in form.strides:
        size = grid.map_size(network, stride)
        level = sliced(table, {0: slice(start, start + size.height * size.width), 1: slice(4)})
        levels.append(raw_corners(level, stride, network))
        start += level.shape[0]
    return concat(levels, 0)


def _extra_parts(form: YoloForm, extras: Value, outputs: Sequence[Value], network: Size) -> dict[str, Value]:
    if form.has_angle:
        return {"angles": flat(extras)}
    if form.prototypes:
        prototypes = maps.channels_first(outputs[form.prototypes.output], form.prototypes.axis)
        return {"mask_weights": extras, "prototypes": prototypes}
    if not form.keypoints[0]:
        return {}
    keypoints = reshape(extras, (extras.shape[0], *form.keypoints))
    keypoints = keypoints if form.keypoints[1] == 3 else always_visible(keypoints)
    if form.has_fractional_keypoints:
        keypoints = keypoints * constant(np.append(sides_of(network), 1))
    return {"keypoints": keypoints}


yolo_task = partial(
    detector,
    form=YoloForm,
    class_names=_class_names,
    class_count=_class_count,
    to_parts=_to_parts,
    is_family=lambda form: form.scores != "score and class",  # Any detector may end in such rows.
    probes=probes,
)
