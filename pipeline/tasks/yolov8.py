"""YOLOv8 and YOLO11: a column (or a row) for each cell, with a decoded box and classes."""

from pipeline.tasks import grid
from pipeline.tasks.task import OutputSamples, Preset
from pipeline.tasks.yolo import ULTRALYTICS, has_usual_rows, yolo_task
from pipeline.tasks.yolo_form import YoloForm, after_nms, columns, mask_count, tables, with_boxes


def _is_usual(sampled: OutputSamples) -> bool:
    shape = sampled.outputs[0].shape
    return has_usual_rows(sampled, axis=2) and shape[2] > shape[1]


def _find_form(sampled: OutputSamples) -> YoloForm:
    for heads, rows in reversed(tables(sampled)):
        if columns(sampled, heads) > 4 and grid.strides_for(rows, sampled.network):
            return with_boxes(YoloForm(heads, "classes", masks=mask_count(sampled, heads)), sampled)
    return after_nms(sampled, "1 x (4 + classes) x cells, decoded in the graph")


TASK = yolo_task("yolov8", Preset("YOLOv8", 640, ULTRALYTICS, is_standard=True), _is_usual, _find_form)
