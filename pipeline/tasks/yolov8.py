"""YOLOv8 and its successors: a column (or a row) for each cell, with a decoded box and classes."""

from pipeline.tasks.task import OutputSamples
from pipeline.tasks.yolo import has_usual_rows, is_like_yolov8, ultralytics, yolo_task
from pipeline.tasks.yolo_form import YoloForm, are_chosen_rows, cell_table, chosen_rows, ignoring_masks


def _is_usual(sampled: OutputSamples) -> bool:
    """A transposed table comes here only if it has no objectness, since `yolox` is asked first."""
    is_transposed = len(sampled.outputs) == 1 and has_usual_rows(sampled, axis=1)
    return is_like_yolov8(sampled) or (is_transposed and not are_chosen_rows(sampled, 0))


def _find_form(sampled: OutputSamples) -> YoloForm:
    wanted = "1 x (4 + classes) x cells, decoded in the graph"
    return cell_table(sampled, ignoring_masks) or chosen_rows(sampled, wanted)


TASK = yolo_task(
    name="yolov8",
    gives_plain_boxes=True,
    preset=ultralytics("YOLOv8"),
    is_usual=_is_usual,
    find_form=_find_form,
)
