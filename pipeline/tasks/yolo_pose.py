"""Ultralytics' pose models: each row ends with keypoints, as x, y and perhaps a score."""

from dataclasses import replace

import numpy as np

from pipeline.tasks.rows import are_fractions
from pipeline.tasks.task import OutputSamples, UnfitOutputs
from pipeline.tasks.yolo import is_like_yolov8, ultralytics, yolo_task
from pipeline.tasks.yolo_form import YoloForm, all_rows, cell_table, chosen_rows

_WANTED = "1 x (4 + classes + keypoints x 2 or 3) x cells, decoded in the graph"


def _with_keypoints(form: YoloForm, sampled: OutputSamples) -> YoloForm:
    """Where the file does not state them, they begin with the first column after the box that holds pixels."""
    if sampled.stated.keypoints:
        return replace(form, keypoints=sampled.stated.keypoints)
    largest = all_rows(form, sampled).max(axis=0, initial=0)
    in_pixels = largest > 4  # an angle is under pi
    if form.scores == "score and class":
        first = 6
    elif in_pixels[5:].any():
        first = 5 + int(np.argmax(in_pixels[5:]))
    else:
        raise UnfitOutputs(_WANTED)
    in_pixels, is_blank = in_pixels[first:], not largest.any()  # NMS may have left no row
    for pattern in ([True, True, False], [True, True]):
        count, rest = divmod(len(in_pixels), len(pattern))
        if count and not rest and (is_blank or in_pixels.tolist() == pattern * count):
            return replace(form, keypoints=(count, len(pattern)))
    raise UnfitOutputs(_WANTED)


def _find_form(sampled: OutputSamples) -> YoloForm:
    """The keypoints may have another unit than the boxes."""
    form = cell_table(sampled, _with_keypoints) or chosen_rows(sampled, _WANTED, _with_keypoints)
    places = all_rows(form, sampled)[:, -form.extras :].reshape(-1, form.keypoints[1])[:, :2]
    return replace(form, keypoints_in_fractions=are_fractions(places)) if places.any() else form


TASK = yolo_task(
    name="yolo-pose",
    preset=ultralytics("Ultralytics' pose models"),
    is_usual=is_like_yolov8,
    find_form=_find_form,
    metric="keypoint agreement",
)
