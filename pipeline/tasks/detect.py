"""Decoded boxes in one output and their scores in another, as UltraFace and SSD give them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pipeline.codegen.arithmetic import ROUND
from pipeline.codegen.values import Value, apply, reshape, sliced
from pipeline.portable.boxes import FACE_OVERLAP, NMS_OVERLAP
from pipeline.portable.decode import Names
from pipeline.portable.fit import Size
from pipeline.tasks import grid, rows
from pipeline.tasks.detector import detector
from pipeline.tasks.rows import BoxKind, Head
from pipeline.tasks.scores import random_signs, root_weights
from pipeline.tasks.task import OutputSamples, Preset, Setting, UnfitOutputs, counted

_WANTED = "1 x boxes x 4, decoded in the graph, and 1 x boxes x classes or a score and a class for each box"
_SSD_OVERLAP = 0.45
_MOST_CHOSEN = 1000  # A TopK, an NMS or a transformer gives no more rows than this.


@dataclass(frozen=True)
class DetectForm:
    boxes: Head
    scores: int  # the output
    class_axis: int | None  # None where each box has one score
    labels: int | None = None  # the output that then holds each box's class
    classes: tuple[int, int] = (0, 1)  # the range of the scores' columns, without that of the background
    kind: BoxKind = "corners"
    in_fractions: bool = False
    order: Literal["xy", "yx"] = "xy"
    order_is_known: bool = False  # the rows' sequence shows it
    kept_classes: tuple[int, ...] = ()
    iou: float | None = NMS_OVERLAP


def _find_form(sampled: OutputSamples) -> DetectForm:
    """With four classes the shapes don't say which output is which, so the values do."""
    unfit = UnfitOutputs(_WANTED)
    for place, output in enumerate(sampled.outputs):
        for axis in (output.ndim - 1, 1) if output.ndim > 1 and output.dtype.kind == "f" else ():
            if output.shape[axis] == 4 and sampled.score_kinds[place] != "probabilities":
                try:
                    return _with_boxes(_with_scores(Head(place, axis), sampled), sampled)
                except UnfitOutputs as reason:
                    unfit = reason
    raise unfit


def _with_scores(boxes: Head, sampled: OutputSamples) -> DetectForm:
    count, batch = len(rows.as_rows(sampled.outputs[boxes.output], boxes.axis)), _batch(sampled, boxes)
    others = {place: output for place, output in enumerate(sampled.outputs) if place != boxes.output}
    single = [place for place, output in others.items() if output.size == count * batch]
    whole = [place for place in single if all((x == np.rint(x)).all() for x in sampled.of(place))]
    if len(single) == 2:
        labels = max(single, key=lambda at: (others[at].dtype.kind in "iu", at in whole, others[at].sum()))
        (scores,) = set(single) - {labels}
        rows.require_scores(np.concatenate([x.ravel() for x in sampled.of(scores)]))
        is_final = "NonMaxSuppression" in sampled.operators
        return DetectForm(boxes, scores, None, labels, iou=None if is_final else NMS_OVERLAP)
    for place, output in others.items():
        if place in single and output.dtype.kind == "f":
            rows.require_scores(np.concatenate([x.ravel() for x in sampled.of(place)]))
            return DetectForm(boxes, place, None)
        for axis in (2, 1) if output.ndim == 3 else (1,) if output.ndim == 2 else ():
            if len(rows.as_rows(output, axis)) == count:
                table = np.concatenate([rows.as_rows(x, axis) for x in sampled.of(place)])
                rows.require_scores(table)
                first, end = _classes(table)
                iou = (
                    NMS_OVERLAP
                    if end - first == table.shape[1]
                    else _SSD_OVERLAP
                    if end > 2
                    else FACE_OVERLAP
                )
                return DetectForm(boxes, place, axis, classes=(first, end), iou=iou)
    raise UnfitOutputs(_WANTED)


def _batch(sampled: OutputSamples, boxes: Head) -> int:
    output = sampled.outputs[boxes.output]
    return max(len(output), 1) if output.ndim > 2 else 1


def _classes(scores: np.ndarray) -> tuple[int, int]:
    """After a softmax, a first or last column that wins most rows is the background."""
    columns = scores.shape[1]
    if columns > 1 and np.allclose(scores.sum(axis=1), 1, atol=0.01):
        return (0, columns - 1) if scores[:, -1].mean() > max(scores[:, 0].mean(), 0.5) else (1, columns)
    return 0, columns


def _with_boxes(form: DetectForm, sampled: OutputSamples) -> DetectForm:
    tables = [rows.as_rows(output, form.boxes.axis) for output in sampled.of(form.boxes.output)]
    boxes = np.concatenate(tables)
    kind, in_fractions = rows.box_kind(boxes, sampled.network) if boxes.any() else ("corners", False)
    shown = rows.order_of_anchors(tables[0])
    order: Literal["xy", "yx"] = "yx" if sampled.keys.get("order", shown) == "yx" else "xy"
    return replace(form, kind=kind, in_fractions=in_fractions, order=order, order_is_known=shown is not None)


def _is_usual(sampled: OutputSamples) -> bool:
    """An SSD gives the scores of each anchor. The task `rows` has more ways to read chosen rows, or a row a cell."""
    if len(sampled.outputs) != 2 or all(x.ndim > 3 for x in sampled.outputs):
        return False
    form = _find_form(sampled)
    count = len(rows.as_rows(sampled.outputs[form.boxes.output], form.boxes.axis))
    are_cells = any(grid.strides_for(count, sampled.network, anchors) in grid.USUAL for anchors in (1, 3))
    return count > _MOST_CHOSEN and not are_cells


def _settings(form: DetectForm, outputs: Sequence[str]) -> dict[str, Setting]:
    return {} if form.order_is_known else {"order": form.order}


def _class_count(form: DetectForm, outputs: Sequence[np.ndarray]) -> int | None:
    return form.classes[1] - form.classes[0] if form.labels is None else None


def _class_names(form: DetectForm, sampled: OutputSamples) -> Names:
    """The names may include the background's."""
    names, (first, end) = sampled.stated.names, form.classes
    if form.class_axis and len(names) == sampled.outputs[form.scores].shape[form.class_axis]:
        return names[first:end]
    return counted(names, _class_count(form, sampled.outputs))


def _to_parts(form: DetectForm, outputs: Sequence[Value], network: Size) -> dict[str, Value]:
    boxes = rows.rows_of(outputs[form.boxes.output], form.boxes.axis)

    def one_each(place: int) -> Value:
        return sliced(reshape(outputs[place], (outputs[place].size, 1)), {0: slice(boxes.shape[0])})

    table = (
        one_each(form.scores)
        if form.class_axis is None
        else rows.rows_of(outputs[form.scores], form.class_axis)
    )
    if form.labels is None:
        scores, classes = rows.best_class(rows.columns(table, *form.classes), form.kept_classes)
    else:
        classes = apply(ROUND, one_each(form.labels))
        scores = rows.of_kept_classes(table, classes, form.kept_classes)
    boxes = rows.swapped(boxes) if form.order == "yx" else boxes
    return {
        "corners": rows.to_corners(boxes, form.kind, form.in_fractions, network),
        "scores": rows.flat(scores),
        "classes": rows.flat(classes),
    }


def _probes(
    form: DetectForm, outputs: Sequence[np.ndarray], network: Size, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """Boxes with labels have been chosen, and no gradient passes that."""
    if form.labels is not None:
        return {}
    boxes, scores = rows.as_rows(outputs[form.boxes.output], form.boxes.axis), outputs[form.scores]
    shaped, axis = (
        (scores.reshape(-1, len(boxes), 1), 2) if form.class_axis is None else (scores, form.class_axis)
    )
    table, classes = np.clip(rows.as_rows(shaped, axis), 0, 1), slice(*form.classes)
    table[:, classes] *= rows.class_weights(classes.stop - classes.start, form.kept_classes)
    of_scores = np.zeros_like(table)
    of_scores[:, classes] = root_weights(table[:, classes], "probabilities")
    of_boxes = np.sqrt(table[:, classes].max(axis=1, keepdims=True)) * rows.box_weights(boxes, form.kind)
    of_scores, of_boxes = (
        weights * random_signs(weights.shape, rng) / np.sqrt(rows.USUAL_SCORE_SUM)
        for weights in (of_scores, of_boxes)
    )
    return {
        form.scores: rows.as_output(of_scores, shaped, axis).reshape(scores.shape),
        form.boxes.output: rows.as_output(of_boxes, outputs[form.boxes.output], form.boxes.axis),
    }


TASK = detector(
    name="detect",
    gives_plain_boxes=True,
    preset=Preset(
        "SSD and UltraFace", Size(320, 320), {"color": "rgb", "mean": 127, "std": 128, "fit": "stretch"}
    ),
    is_usual=_is_usual,
    form=DetectForm,
    find_form=_find_form,
    keys=("order",),
    settings=_settings,
    class_names=_class_names,
    class_count=_class_count,
    to_parts=_to_parts,
    probes=_probes,
)
