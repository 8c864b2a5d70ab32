"""YOLOv8 and its successors: a column (or a row) for each cell, with a decoded box and classes."""

from pipeline.tasks.task import OutputSamples
from pipeline.tasks.yolo import is_like_yolov8, ultralytics, yolo_task
from pipeline.tasks.yolo_form import YoloForm, cell_table, chosen_rows, ignoring_masks


def _find_form(sampled: OutputSamples) -> YoloForm:
    wanted = "1 x (4 + classes) x cells, decoded in the graph"
    return cell_table(sampled, ignoring_masks) or chosen_rows(sampled, wanted)


TASK = yolo_task(name="yolov8", preset=ultralytics("YOLOv8"), is_usual=is_like_yolov8, find_form=_find_form)
