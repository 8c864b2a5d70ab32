"""Ultralytics' oriented boxes: each row ends with the angle by which its box is turned."""

from dataclasses import replace

import numpy as np

from pipeline.tasks.task import OutputSamples, UnfitOutputs
from pipeline.tasks.yolo import is_like_yolov8, ultralytics, yolo_task
from pipeline.tasks.yolo_form import YoloForm, all_rows, cell_table, chosen_rows

_WANTED = "1 x (4 + classes + an angle in radians) x cells, decoded in the graph"


def _is_usual(sampled: OutputSamples) -> bool:
    """An angle may pass for one more class, but the graph turns the boxes' centres by it."""
    return is_like_yolov8(sampled) and sampled.operators >= {"Cos", "Sin"}


def _with_angle(form: YoloForm, sampled: OutputSamples) -> YoloForm:
    if np.abs(all_rows(form, sampled)[:, -1]).max(initial=0) > 4 * np.pi:
        raise UnfitOutputs(_WANTED)
    return replace(form, has_angle=True)


def _find_form(sampled: OutputSamples) -> YoloForm:
    return cell_table(sampled, _with_angle) or chosen_rows(sampled, _WANTED, _with_angle)


TASK = yolo_task(
    name="yolo-obb",
    preset=ultralytics("Ultralytics' oriented boxes", 1024),
    is_usual=_is_usual,
    is_evident=_is_usual,
    find_form=_find_form,
    moves=("shifted", "mirrored", "shrunk"),  # A narrowed rectangle that is turned is no rectangle.
    metric="rotated box agreement",
)
