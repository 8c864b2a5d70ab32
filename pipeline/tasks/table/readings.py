"""Lists the ways to read decoded rows that their values allow, as keys of [outputs]."""

from collections.abc import Iterator, Sequence

from pipeline.portable.fit import Size
from pipeline.tasks import grid
from pipeline.tasks.references import reference
from pipeline.tasks.rows import order_of_anchors
from pipeline.tasks.table import contents
from pipeline.tasks.table.layout import Tables
from pipeline.tasks.table.roles import Roles, roles_in
from pipeline.tasks.task import IMAGENET, OutputSamples, Preset, Reading, Setting
from pipeline.tasks.yolo import ultralytics

YOLO = Preset("YOLOs", Size(640, 640), ultralytics("").preprocess)
_RT_DETR = Preset("RT-DETR", Size(640, 640), {"color": "rgb", "divide_by": 255, "fit": "stretch"})
_DETR = Preset("DETR", Size(640, 640), {"color": "rgb", **IMAGENET, "fit": "stretch"})
_PADDLE = Preset("PaddleDetection", Size(640, 640), _DETR.preprocess)
_TENSORFLOW = Preset(
    "TensorFlow's detectors", Size(320, 320), {"color": "rgb", "mean": 127.5, "std": 127.5, "fit": "stretch"}
)

_MOST_QUERIES = 1000  # of a transformer


def readings(sampled: OutputSamples) -> Iterator[Sequence[Reading]]:
    for tables, roles in roles_in(sampled):
        named: dict[str, Setting] = {
            role: reference(sampled.names[one.output], one.start, one.stop, one.width)
            for role, one in roles.items()
        }
        if tables.counters:
            named["row_count"] = sampled.names[tables.counters[0]]
        yield [Reading(named | coding, _preset(tables, roles, coding)) for coding in codings(tables, roles)]


def codings(tables: Tables, roles: Roles) -> list[dict[str, Setting]]:
    """Returns the keys that say how the numbers in these columns are meant, the likeliest first."""
    boxes, scores = tables.values(roles["boxes"]), tables.values(roles["scores"])
    function, background = contents.score_coding(scores, are_chosen=tables.is_after_nms) or ("none", "none")
    keys: dict[str, Setting] = {
        "score_function": function,
        "background": background,
        "box_unit": contents.unit_of(boxes),
        "nms": not (tables.is_after_nms or tables.sampled.stated.end_to_end or _are_queries(tables, roles)),
    }
    if "keypoints" in roles:
        keys["keypoint_unit"] = contents.unit_of(tables.values(roles["keypoints"]))
    orders = ("yx", "xy") if order_of_anchors(boxes[: tables.row_counts[0]]) == "yx" else ("xy", "yx")
    return [
        keys | {"box_format": box_format, "order": order}
        for box_format in contents.box_formats(boxes, tables.sampled.network)
        for order in orders
    ]


def _are_queries(tables: Tables, roles: Roles) -> bool:
    """A DETR has one row for each object, and so needs no NMS. Its rows are few, and are not the cells of maps."""
    sampled, rows = tables.sampled, tables.row_counts[0]
    are_cells = any(grid.strides_for(rows, sampled.network, count) in grid.USUAL for count in (1, 3))
    if rows > _MOST_QUERIES or are_cells:
        return False
    has_logits = not contents.are_probabilities(tables.values(roles["scores"]))
    return "GridSample" in sampled.operators or (has_logits and sampled.operators >= {"MatMul", "Softmax"})


def _preset(tables: Tables, roles: Roles, coding: dict[str, Setting]) -> Preset:
    if _are_queries(tables, roles):
        return _DETR if coding["score_function"] == "softmax" else _RT_DETR
    if coding["order"] == "yx":
        return _TENSORFLOW
    return _PADDLE if roles["boxes"].start == 2 and "labels" in roles and tables.counters else YOLO
