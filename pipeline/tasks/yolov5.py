"""YOLOv5: a row for each anchor of each cell, with a decoded box, objectness and classes."""

from pipeline.tasks import grid
from pipeline.tasks.task import OutputSamples, Preset
from pipeline.tasks.yolo import ULTRALYTICS, has_usual_rows, yolo_task
from pipeline.tasks.yolo_form import YoloForm, after_nms, columns, mask_count, tables, with_boxes


def _find_form(sampled: OutputSamples) -> YoloForm:
    for heads, rows in tables(sampled)[:1]:
        fits = any(grid.strides_for(rows, sampled.network, anchors) for anchors in (1, 2, 3, 4))
        if fits and columns(sampled, heads) - (masks := mask_count(sampled, heads)) > 5:
            return with_boxes(YoloForm(heads, "objectness and classes", masks=masks), sampled)
    wanted = "1 x anchors x (5 + classes), decoded in the graph, since raw heads do not hold their anchors"
    return after_nms(sampled, wanted)


TASK = yolo_task(
    "yolov5",
    Preset("YOLOv5", 640, ULTRALYTICS, is_standard=True),
    lambda sampled: has_usual_rows(sampled, axis=1, anchors=3),
    _find_form,
)
