"""Finds which columns hold the boxes, the scores and the rest, by trying the usual layouts on the values."""

from collections.abc import Iterator

from pipeline.tasks.maps import map_axes
from pipeline.tasks.rows import has_objectness
from pipeline.tasks.table import contents
from pipeline.tasks.table.form import Columns
from pipeline.tasks.table.layout import Tables, box_table, narrowed
from pipeline.tasks.task import OutputSamples

Roles = dict[str, Columns]

# The columns of the output that holds the boxes, the likeliest first. A role with * takes all that the others leave.
_LAYOUTS = (
    "boxes",
    "boxes scores",
    "boxes labels",
    "scores boxes",
    "boxes scores labels",
    "boxes labels scores",
    "labels scores boxes",  # PaddleDetection
    "scores labels boxes",
    "labels boxes scores",
    "picture_index labels boxes",
    "picture_index boxes labels scores",  # YOLOv7
    "picture_index boxes scores labels",
    "picture_index labels scores boxes",  # Caffe's DetectionOutput
    "boxes objectness scores labels",  # YOLOX after its own postprocessing
    "boxes scores keypoints*",
    "boxes scores labels keypoints*",
    "boxes keypoints* scores",
    "boxes objectness keypoints* scores",  # YOLOv5-face
    "boxes objectness scores*",
    "boxes scores*",
    "scores* boxes",
)
_FEWEST_ROWS = 10  # of a table that no NMS has shortened


def roles_in(sampled: OutputSamples) -> Iterator[tuple[Tables, Roles]]:
    """Yields one assignment for each place where the boxes may lie.

    Moved pictures test boxes and hardly scores, so the values alone choose among the layouts that agree on the boxes.
    Only an objectness is left to the pictures, since the reading that is wrong about it finds nothing or a crowd.
    """
    for place, output in enumerate(sampled.outputs):
        if not (main := box_table(sampled, place)):
            continue
        tables, seen = Tables(sampled, main), set()
        if not tables.is_after_nms and (
            tables.row_counts[0] < _FEWEST_ROWS
            or not len(tables.values(main))
            or map_axes(output.shape, sampled.network)
        ):
            continue
        for layout in _LAYOUTS:
            if not (own := _laid_out(layout, main)) or own["boxes"] in seen:
                continue
            if _fit(own, tables) and (roles := _with_other_outputs(own, tables)):
                yield tables, roles
                if layout != "boxes objectness scores*":
                    seen.add(own["boxes"])


def _laid_out(layout: str, table: Columns) -> Roles | None:
    counts = {word: 4 if word == "boxes" else 0 if word.endswith("*") else 1 for word in layout.split()}
    rest = table.width - sum(counts.values())
    if rest < 0 or bool(rest) != ("*" in layout):
        return None
    roles, start = {}, 0
    for word, count in counts.items():
        roles[word.rstrip("*")] = narrowed(table, start, count or rest)
        start += count or rest
    return roles


def _fit(roles: Roles, tables: Tables) -> bool:
    return all(_fits(role, roles, tables) for role in roles)


def _fits(role: str, roles: Roles, tables: Tables) -> bool:
    values, are_chosen = tables.values(roles[role]), tables.is_after_nms
    match role:
        case "boxes":
            may_gather = are_chosen or "TopK" in tables.sampled.operators
            return contents.are_boxes(values, tables.sampled.network, are_chosen=may_gather)
        case "labels":
            return values.shape[1] == 1 and contents.are_whole(values)
        case "picture_index":
            return contents.are_whole(values) and values.max(initial=0) < tables.sampled.batch
        case "keypoints":
            return contents.keypoint_numbers(values, tables.values(roles["boxes"])) is not None
        case "objectness":
            scores = tables.values(roles["scores"])
            are_shares = contents.are_probabilities(values) and contents.are_probabilities(scores)
            is_cold = are_chosen or contents.are_cold(values)
            return are_shares and is_cold and has_objectness(values[:, 0], scores)
    if tables.sampled.outputs[roles[role].output].dtype.kind != "f" or (len(values) and not values.any()):
        return False
    if not (coding := contents.score_coding(values, are_chosen=are_chosen)):
        return False
    is_plain_table = coding == ("none", "none") and values.shape[1] > 1 and "objectness" not in roles
    return are_chosen or not is_plain_table or contents.are_cold(values)


def _with_other_outputs(own: Roles, tables: Tables) -> Roles | None:
    """Takes what the boxes' own output lacks from the others, and ignores the rest, such as an auxiliary head."""
    roles, outputs = dict(own), tables.sampled.outputs
    free = [columns for columns in tables.by_output.values() if columns != tables.main]
    for role in ("scores", "labels", "keypoints"):
        if role in roles or (role == "labels" and roles["scores"].count > 1):
            continue
        fitting = [columns for columns in free if _fits(role, roles | {role: columns}, tables)]
        if (
            role == "labels"
        ):  # Integers come first, and then the lowest numbers, since others may index the rows.
            fitting.sort(
                key=lambda one: (outputs[one.output].dtype.kind == "f", tables.values(one).max(initial=0))
            )
        if role == "keypoints":  # An auxiliary head's boxes would pass for two keypoints.
            fitting = [columns for columns in fitting if columns.width > 4]
        if fitting:
            roles[role] = free.pop(free.index(fitting[0]))
        elif role == "scores":
            return None
    return None if "labels" in roles and roles["scores"].count > 1 else roles
