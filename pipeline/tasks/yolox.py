"""YOLOX: a row for each cell, or a map for each stride, of box, objectness and classes. The box may be raw."""

from pipeline.pictures.fit import Size
from pipeline.tasks import grid
from pipeline.tasks.task import Evidence, Preset
from pipeline.tasks.yolo import has_usual_rows, yolo_task
from pipeline.tasks.yolo_form import Head, YoloForm, after_nms, columns, tables, with_boxes


def _find_form(evidence: Evidence) -> YoloForm:
    for axis in (1, 3):
        if strides := _strides_of_maps(evidence, axis):
            heads = tuple(Head(place, axis) for place in range(len(strides)))
            return with_boxes(YoloForm(heads, "objectness and classes"), evidence, strides)
    for heads, rows in tables(evidence)[:1]:
        if columns(evidence, heads) > 5 and (strides := grid.strides_for(rows, evidence.network)):
            return with_boxes(YoloForm(heads, "objectness and classes"), evidence, strides)
    return after_nms(evidence, "1 x cells x (5 + classes), or a map of 5 + classes channels a stride")


def _strides_of_maps(evidence: Evidence, axis: int) -> tuple[int, ...] | None:
    """Each output's stride, if each is the whole head of another stride, with its channels on this axis."""
    shapes = [output.shape for output in evidence.outputs]
    if not all(len(shape) == 4 and shape[axis] == shapes[0][axis] > 5 for shape in shapes):
        return None
    sizes = [Size(*(shape[2:] if axis == 1 else shape[1:3])) for shape in shapes]
    strides = tuple(dict.fromkeys(filter(None, (grid.stride_of(size, evidence.network) for size in sizes))))
    return strides if len(strides) == len(shapes) else None


TASK = yolo_task(
    "yolox",
    Preset("YOLOX", 416, {"color": "bgr", "divide_by": 1, "fit": "letterbox", "pad": 114}, is_standard=True),
    lambda evidence: len(evidence.outputs) == 1 and has_usual_rows(evidence, axis=1),
    _find_form,
)
