"""YOLOX: a row for each cell, or a map for each stride, of box, objectness and classes. The box may be raw."""

from pipeline.portable.fit import Size
from pipeline.tasks import grid
from pipeline.tasks.rows import Head
from pipeline.tasks.task import OutputSamples, Preset
from pipeline.tasks.yolo import has_usual_rows, yolo_task
from pipeline.tasks.yolo_form import YoloForm, are_chosen_rows, chosen_rows, tables, width, with_boxes


def _find_form(sampled: OutputSamples) -> YoloForm:
    for axis in (1, 3):
        if strides := _strides_of_maps(sampled, axis):
            heads = tuple(Head(place, axis) for place in range(len(strides)))
            return with_boxes(YoloForm(heads, "objectness and classes"), sampled, strides)
    for heads, rows in tables(sampled)[:1]:
        if width(sampled, heads) > 5 and (strides := grid.strides_for(rows, sampled.network)):
            return with_boxes(YoloForm(heads, "objectness and classes"), sampled, strides)
    return chosen_rows(sampled, "1 x cells x (5 + classes), or a map of 5 + classes channels a stride")


def _strides_of_maps(sampled: OutputSamples, axis: int) -> tuple[int, ...] | None:
    """Each output's stride, if each is the whole head of another stride, with its channels on this axis."""
    shapes = [output.shape for output in sampled.outputs]
    if not all(len(shape) == 4 and shape[axis] == shapes[0][axis] > 5 for shape in shapes):
        return None
    sizes = [Size(*(shape[2:] if axis == 1 else shape[1:3])) for shape in shapes]
    strides = tuple(dict.fromkeys(filter(None, (grid.stride_of(size, sampled.network) for size in sizes))))
    return strides if len(strides) == len(shapes) else None


TASK = yolo_task(
    name="yolox",
    gives_plain_boxes=True,
    preset=Preset(
        "YOLOX",
        Size(416, 416),
        {"color": "bgr", "divide_by": 1, "fit": "letterbox", "pad": 114},
        is_standard=True,
    ),
    is_usual=lambda sampled: (
        len(sampled.outputs) == 1 and has_usual_rows(sampled, axis=1) and not are_chosen_rows(sampled, 0)
    ),
    find_form=_find_form,
)
