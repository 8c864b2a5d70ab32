"""Ultralytics' instance segmentation: each row ends with weights, by which a second output's prototypes add up."""

from dataclasses import replace

from pipeline.tasks.task import OutputSamples, UnfitOutputs
from pipeline.tasks.yolo import has_usual_rows, is_like_yolov8, ultralytics, yolo_task
from pipeline.tasks.yolo_form import YoloForm, anchor_table, cell_table, chosen_rows, prototypes_in, width

_WANTED = "1 x (4 + classes + masks) x cells, decoded in the graph, and 1 x masks x height/4 x width/4"


def _is_usual(sampled: OutputSamples) -> bool:
    is_yolo = is_like_yolov8(sampled) or has_usual_rows(sampled, axis=1, anchors=3)
    return is_yolo and len(sampled.outputs) == 2 and prototypes_in(sampled) is not None


def _with_masks(form: YoloForm, sampled: OutputSamples) -> YoloForm:
    if not (prototypes := prototypes_in(sampled)):
        raise UnfitOutputs(_WANTED)
    return replace(form, masks=width(sampled, [prototypes]), prototypes=prototypes)


def _find_form(sampled: OutputSamples) -> YoloForm:
    table = cell_table(sampled, _with_masks) or anchor_table(sampled, _with_masks, [3])
    return table or chosen_rows(sampled, _WANTED, _with_masks)


TASK = yolo_task(
    name="yolo-seg",
    preset=ultralytics("Ultralytics' segmenters"),
    is_usual=_is_usual,
    is_evident=_is_usual,
    find_form=_find_form,
    metric="mask agreement",
)
