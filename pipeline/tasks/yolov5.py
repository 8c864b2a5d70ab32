"""YOLOv5: a row for each anchor of each cell, with a decoded box, objectness and classes."""

from pipeline.tasks.task import OutputSamples
from pipeline.tasks.yolo import has_usual_rows, ultralytics, yolo_task
from pipeline.tasks.yolo_form import YoloForm, anchor_table, chosen_rows, ignoring_masks


def _find_form(sampled: OutputSamples) -> YoloForm:
    wanted = "1 x anchors x (5 + classes), decoded in the graph, since raw heads do not hold their anchors"
    return anchor_table(sampled, ignoring_masks, (1, 2, 3, 4)) or chosen_rows(sampled, wanted)


TASK = yolo_task(
    name="yolov5",
    gives_plain_boxes=True,
    preset=ultralytics("YOLOv5"),
    is_usual=lambda sampled: has_usual_rows(sampled, axis=1, anchors=3),
    find_form=_find_form,
)
