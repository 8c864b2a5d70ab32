"""What the YOLO family shares: decoding the table that `yolo_form` describes, and weighing its errors."""

from collections.abc import Callable, Sequence

import numpy as np

from pipeline.codegen.arithmetic import EXP, MIN, ROUND
from pipeline.codegen.values import (
    Value,
    apply,
    concat,
    constant,
    first_picture,
    reduce,
    reshape,
    sliced,
    transpose,
)
from pipeline.pictures.fit import Size
from pipeline.tasks import boxes, grid
from pipeline.tasks.scores import random_signs
from pipeline.tasks.task import OutputSamples, Preset, Setting, Task
from pipeline.tasks.yolo_form import Head, YoloForm

ULTRALYTICS: dict[str, Setting] = {"color": "rgb", "divide_by": 255, "fit": "letterbox-center", "pad": 114}

_BOX_WEIGHT = 2.0  # a box that is off by 3% of its size costs about as much AP as 0.3 on its logits
_USUAL_SCORE_SUM = 30  # over a photo; dividing by it makes a weighed error about the share of agreement lost


def yolo_task(
    name: str,
    preset: Preset,
    is_usual: Callable[[OutputSamples], bool],
    find_form: Callable[[OutputSamples], YoloForm],
) -> Task[YoloForm, boxes.Detections]:
    return Task(
        name=name,
        preset=preset,
        is_usual=is_usual,
        form=YoloForm,
        find_form=find_form,
        to_parts=_to_parts,
        to_result=boxes.suppress,
        host_decoder="boxes",
        metric="box agreement",
        agreement=boxes.agreement,
        too_little=boxes.too_little,
        is_empty=boxes.is_empty,
        lost_classes=boxes.lost_classes,
        describe=boxes.describe,
        draw=boxes.draw,
        probes=_probes,
    )


def has_usual_rows(sampled: OutputSamples, axis: int, anchors: int = 1) -> bool:
    """Whether the first output has three axes, and on this one the cells of the usual strides."""
    first = sampled.outputs[0]
    if first.ndim != 3 or first.dtype.kind != "f":
        return False
    return grid.strides_for(first.shape[axis], sampled.network, anchors) in grid.USUAL


def _to_parts(form: YoloForm, outputs: Sequence[Value], network: Size) -> dict[str, Value]:
    """Every candidate's corners in the network's pixels, its score, and its likeliest class."""
    table = concat([_head_rows(outputs[head.output], head) for head in form.heads], 0)
    if form.boxes == "raw":
        corners = _from_cells(table, form.strides, network)
    else:
        corners = _columns(table, 0, 4)
        if form.in_fractions:
            corners = corners * constant(np.array([network.width, network.height] * 2))
        if form.boxes == "centres":
            corners = _around(_columns(corners, 0, 2), _columns(corners, 2, 4))
    if form.scores == "score and class":
        scores, classes = _columns(table, 4, 5), apply(ROUND, _columns(table, 5, 6))
    else:
        has_objectness = form.scores == "objectness and classes"
        by_class = _columns(table, 5 if has_objectness else 4, table.shape[1] - form.masks)
        scores, classes = reduce("max", by_class, [1]), reduce("argmax", by_class, [1])
        if has_objectness:
            scores = _columns(table, 4, 5) * scores
    rows = table.shape[:1]
    return {"corners": corners, "scores": reshape(scores, rows), "classes": reshape(classes, rows)}


def _head_rows(output: Value, head: Head) -> Value:
    others = [axis for axis in range(output.rank) if axis != head.axis]
    rows = transpose(first_picture(output) if output.rank > 2 else output, [*others, head.axis])
    return reshape(rows, (rows.size // rows.shape[-1], rows.shape[-1]))


def _columns(table: Value, start: int, stop: int) -> Value:
    return sliced(table, {table.rank - 1: slice(start, stop)})


def _around(centres: Value, sides: Value) -> Value:
    half = sides * 0.5
    return concat([centres - half, centres + half], centres.rank - 1)


def _from_cells(table: Value, strides: tuple[int, ...], network: Size) -> Value:
    """Corners from raw boxes, level by level."""
    levels, start = [], 0
    for stride in strides:
        size = grid.map_size(network, stride)
        count = size.height * size.width
        raw = reshape(
            sliced(table, {0: slice(start, start + count), 1: slice(4)}), (size.height, size.width, 4)
        )
        rows, columns = np.indices((size.height, size.width, 1))[:2]
        centres = concat([_columns(raw, 0, 1) + constant(columns), _columns(raw, 1, 2) + constant(rows)], 2)
        sides = apply(EXP, apply(MIN, _columns(raw, 2, 4), 20))
        levels.append(reshape(_around(centres * stride, sides * stride), (count, 4)))
        start += count
    return concat(levels, 0)


def _probes(form: YoloForm, outputs: Sequence[np.ndarray], rng: np.random.Generator) -> dict[int, np.ndarray]:
    """No gradient passes NMS, so rows that come from it get no probe."""
    heads = () if form.scores == "score and class" else sorted(form.heads, key=lambda head: head.output)
    return {
        head.output: np.moveaxis(
            _probe(form, np.moveaxis(outputs[head.output], head.axis, -1), rng), -1, head.axis
        )
        for head in heads
    }


def _probe(form: YoloForm, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Weighs the square root of each score, and each box's edges as a share of its size, by its best score."""
    has_objectness = form.scores == "objectness and classes"
    first_class = 5 if has_objectness else 4
    box, classes = rows[..., :4], np.clip(rows[..., first_class:], 1e-9, 1)
    objectness = np.clip(rows[..., 4:5], 1e-9, 1) if has_objectness else np.float32(1)
    roots = np.sqrt(objectness * classes)
    best = roots.max(axis=-1, keepdims=True, initial=0)

    probe = random_signs(rows.shape, rng)
    probe[..., first_class:] *= roots / 2
    if has_objectness:
        probe[..., 4:5] = probe[..., first_class:].sum(axis=-1, keepdims=True) / objectness
    probe[..., first_class:] /= classes
    # A column that goes below zero, as a mask's weight does, has no root. It counts by its row's best score.
    signed = (rows[..., first_class:] < -0.01).any(axis=tuple(range(rows.ndim - 1)))
    probe[..., first_class:][..., signed] = np.sign(probe[..., first_class:][..., signed]) * best / 4

    if form.boxes == "raw":
        sizes = np.concatenate([np.exp(np.clip(box[..., 2:], -2, 8)), np.full_like(box[..., 2:], 2)], axis=-1)
    else:
        sides = box[..., 2:] - box[..., :2] if form.boxes == "corners" else box[..., 2:]
        sides = np.maximum(sides, 0.005 * box[..., :2].max())
        sizes = np.concatenate([sides, 2 * sides], axis=-1)
    probe[..., :4] *= _BOX_WEIGHT * best / sizes
    return probe / np.sqrt(_USUAL_SCORE_SUM)
