"""Decodes rows into candidates, here and in the host code, and weighs their errors for tuning."""

from collections.abc import Sequence

import numpy as np

from pipeline.codegen.arithmetic import GREATER, ROUND, SIGMOID, UNEQUAL, softmax
from pipeline.codegen.values import Value, apply, concat, constant, reshape, sliced
from pipeline.portable.decode import Names
from pipeline.portable.fit import Size
from pipeline.tasks import rows
from pipeline.tasks.detector import detector
from pipeline.tasks.rows import columns
from pipeline.tasks.scores import random_signs, score_probes
from pipeline.tasks.table.form import Columns, RowsForm, row_count
from pipeline.tasks.table.keys import KEYS, find_form, settings
from pipeline.tasks.table.readings import YOLO, readings
from pipeline.tasks.task import OutputSamples, counted


def _to_parts(form: RowsForm, outputs: Sequence[Value], network: Size) -> dict[str, Value]:
    count = row_count(outputs[form.boxes.output].shape, form.boxes)

    def read(part: Columns) -> Value:
        output = outputs[part.output]
        if part.is_transposed:
            table = rows.rows_of(output, output.rank - 2)
        else:
            table = reshape(output, (output.size // part.width, part.width))
        return sliced(table, {0: slice(count), 1: slice(part.start, part.stop)})

    by_class = softmax(read(form.scores), 1) if form.score_function == "softmax" else read(form.scores)
    by_class = columns(by_class, form.classes.start, form.classes.stop)
    scores, classes = rows.best_class(by_class, () if form.labels else form.kept_classes)
    scores = apply(SIGMOID, scores) if form.score_function == "sigmoid" else scores
    if form.objectness:
        objectness = read(form.objectness)
        scores *= apply(SIGMOID, objectness) if form.objectness_is_logit else objectness
    if form.labels:
        classes = apply(ROUND, read(form.labels))
        scores = rows.dropping(
            rows.of_kept_classes(scores, classes, form.kept_classes), apply(GREATER, 0, classes)
        )
    if form.picture_index:
        scores = rows.dropping(scores, apply(UNEQUAL, apply(ROUND, read(form.picture_index)), 0))
    if form.row_count is not None:
        filled = reshape(sliced(rows.flat(outputs[form.row_count]), {0: slice(1)}), (1, 1))
        scores = rows.dropping(scores, apply(GREATER, constant(np.arange(count)[:, None] + 0.5), filled))
    parts = {
        "corners": _corners(form, read(form.boxes), network),
        "scores": rows.flat(scores),
        "classes": rows.flat(classes),
    }
    return parts | ({"keypoints": _keypoints(form, read(form.keypoints), network)} if form.keypoints else {})


def _corners(form: RowsForm, boxes: Value, network: Size) -> Value:
    boxes = rows.swapped(boxes) if form.order == "yx" else boxes
    if form.box_format == "left-top-size":
        boxes = concat([columns(boxes, 0, 2), columns(boxes, 0, 2) + columns(boxes, 2, 4)], 1)
    kind: rows.BoxKind = "centres" if form.box_format == "centre-size" else "corners"
    return rows.to_corners(boxes, kind, form.box_unit == "picture", network)


def _keypoints(form: RowsForm, numbers: Value, network: Size) -> Value:
    each = form.keypoint_numbers
    points = reshape(numbers, (numbers.shape[0], numbers.shape[1] // each, each))
    x, y = (columns(points, at, at + 1) for at in ((1, 0) if form.order == "yx" else (0, 1)))
    if form.keypoint_unit == "picture":
        x, y = x * network.width, y * network.height
    return concat([x, y, columns(points, 2, 3)], 2) if each == 3 else rows.always_visible(concat([x, y], 2))


def _probes(
    form: RowsForm, outputs: Sequence[np.ndarray], network: Size, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """Weighs the root of each score, and each box's edges and keypoints by the root of its best score."""
    count = row_count(outputs[form.boxes.output].shape, form.boxes)
    found: dict[int, np.ndarray] = {}

    def read(part: Columns) -> np.ndarray:
        return part.view(outputs[part.output])[:count].astype(np.float32)

    def write(part: Columns, weights: np.ndarray) -> None:
        probe = found.setdefault(part.output, np.zeros(outputs[part.output].shape, np.float32))
        part.view(probe)[:count] = weights / np.sqrt(rows.USUAL_SCORE_SUM)

    matters = np.zeros((count, form.scores.count), np.float32)
    if form.labels and form.kept_classes:
        matters[:] = np.isin(np.rint(read(form.labels)), form.kept_classes)
    else:
        matters[:, form.classes] = rows.class_weights(len(form.classes), form.kept_classes)
    objectness = (read(form.objectness), form.objectness_is_logit) if form.objectness else None
    scores = score_probes(read(form.scores), form.score_function, matters, objectness, rng)
    write(form.scores, scores.of_scores)
    if form.objectness:
        write(form.objectness, scores.of_objectness)
    best, boxes = scores.best_roots, read(form.boxes)
    kind: rows.BoxKind = "corners" if form.box_format == "corners" else "centres"
    write(form.boxes, best * rows.box_weights(boxes, kind) * random_signs(boxes.shape, rng))
    if form.keypoints:
        pixels = {"pixel": 1, "picture": np.sqrt(network.height * network.width)}
        sides = rows.box_sides(boxes, kind) * pixels[form.box_unit] / pixels[form.keypoint_unit]
        is_place = np.arange(form.keypoints.count) % form.keypoint_numbers < 2
        points = form.keypoints.count // form.keypoint_numbers
        weights = np.where(is_place, rows.keypoint_weight(sides, points), 1 / np.sqrt(points))
        write(form.keypoints, best * weights * random_signs(weights.shape, rng))
    return found


def _class_count(form: RowsForm, outputs: Sequence[np.ndarray]) -> int | None:
    return None if form.labels else len(form.classes)


def _class_names(form: RowsForm, sampled: OutputSamples) -> Names:
    """The names may include the background's."""
    names = sampled.stated.names
    if not form.labels and len(names) == form.scores.count:
        return names[form.classes.start : form.classes.stop]
    return counted(names, _class_count(form, sampled.outputs))


TASK = detector(
    name="rows",
    gives_plain_boxes=True,
    reads_class_numbers=True,
    preset=YOLO,
    is_usual=lambda _: True,  # Outputs in which it finds a table of boxes and scores by itself are its own.
    form=RowsForm,
    find_form=find_form,
    keys=KEYS,
    settings=settings,
    readings=readings,
    class_names=_class_names,
    class_count=_class_count,
    to_parts=_to_parts,
    probes=_probes,
)
