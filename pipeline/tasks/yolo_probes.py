"""Weighs the errors in a YOLO's table, each by the root of its row's best score."""

from collections.abc import Sequence

import numpy as np

from pipeline.portable.fit import Size
from pipeline.tasks.rows import (
    BOX_WEIGHT,
    USUAL_SCORE_SUM,
    as_output,
    as_rows,
    box_sides,
    box_weights,
    class_weights,
    keypoint_weight,
    sides_of,
)
from pipeline.tasks.scores import heeded, probabilities, random_signs
from pipeline.tasks.yolo_form import YoloForm

_MASKS = 64  # so many of the best rows stand for all, where masks are weighed
_LONGEST = 10  # times its width; a longer box's angle counts no more


def probes(
    form: YoloForm, outputs: Sequence[np.ndarray], network: Size, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """No gradient passes NMS, so rows that come from it get no probe."""
    found: dict[int, np.ndarray] = {}
    for head in () if form.scores == "score and class" else sorted(form.heads, key=lambda head: head.output):
        rows = as_rows(outputs[head.output], head.axis)
        probe, best = _probe(form, rows, network, rng)
        if masks := form.prototypes:
            prototypes = np.moveaxis(outputs[masks.output], masks.axis, 1)[0]
            probe[:, -form.masks :], of_prototypes = _mask_probes(form, rows, best, prototypes, network, rng)
            shaped = as_output(of_prototypes, outputs[masks.output], masks.axis)
            found[masks.output] = found.get(masks.output, 0) + shaped
        found[head.output] = as_output(probe, outputs[head.output], head.axis)
    return {place: probe / np.sqrt(USUAL_SCORE_SUM) for place, probe in found.items()}


def _probe(
    form: YoloForm, rows: np.ndarray, network: Size, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Weighs the root of each score, and each box's edges as a share of its size. Also gives the best roots."""
    scored = slice(form.first_class, rows.shape[1] - form.extras)
    has_objectness = form.scores == "objectness and classes"
    classes = np.clip(rows[:, scored], 1e-9, 1)
    objectness = np.clip(rows[:, 4:5], 1e-9, 1) if has_objectness else np.float32(1)
    roots = np.sqrt(objectness * classes) * heeded(objectness * classes)
    roots *= class_weights(roots.shape[1], form.kept_classes)
    best = roots.max(axis=1, keepdims=True, initial=0)

    probe = random_signs(rows.shape, rng)
    probe[:, scored] *= roots / 2
    if has_objectness:
        probe[:, 4:5] = probe[:, scored].sum(axis=1, keepdims=True) / objectness
    probe[:, scored] /= classes
    probe[:, :4] *= best * box_weights(rows[:, :4], form.boxes)
    if form.extras:
        probe[:, scored.stop :] *= best * _extra_weights(form, rows[:, scored.stop :], rows[:, :4], network)
    return probe, best


def _extra_weights(form: YoloForm, extras: np.ndarray, boxes: np.ndarray, network: Size) -> np.ndarray:
    sides, (count, numbers) = box_sides(boxes, form.boxes), form.keypoints
    if form.has_angle:  # a turn moves the ends of a box sideways, which a square hardly feels
        length = np.minimum(sides.max(axis=1, keepdims=True) / sides.min(axis=1, keepdims=True), _LONGEST)
        return BOX_WEIGHT * length / 3
    if not count:
        return np.full(1, 0.25)  # a mask's weights, without their prototypes
    if form.has_fractional_keypoints != form.in_fractions:
        sides = sides * sides_of(network) if form.in_fractions else sides / sides_of(network)
    keypoints = extras.reshape(len(extras), count, numbers)
    weights = np.full_like(keypoints, 1 / np.sqrt(count))
    visible = np.clip(keypoints[..., 2:], 0, 1) if numbers == 3 else 1
    weights[..., :2] = keypoint_weight(sides, count)[..., None] * visible
    return weights.reshape(extras.shape)


def _mask_probes(
    form: YoloForm,
    rows: np.ndarray,
    best: np.ndarray,
    prototypes: np.ndarray,
    network: Size,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Weighs each mask's logits where they are near 0, by its area. Gives rows for the weights and the prototypes."""
    chosen, (channels, height, width) = np.argsort(-best[:, 0], kind="stable")[:_MASKS], prototypes.shape
    boxes = rows[chosen, :4] / (1 if form.in_fractions else sides_of(network, 2))
    if form.boxes == "centres":
        boxes = np.concatenate([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2], axis=1)
    ys, xs = ((np.arange(cells) + 0.5) / cells for cells in (height, width))
    across, down = (xs >= boxes[:, :1]) & (xs < boxes[:, 2:3]), (ys >= boxes[:, 1:2]) & (ys < boxes[:, 3:])
    inside = (down[:, :, None] & across[:, None]).reshape(len(chosen), -1)

    weights, flat = rows[chosen, -channels:], prototypes.reshape(channels, -1)
    masks = probabilities(weights @ flat, "logits") * inside
    areas = np.maximum(masks.sum(axis=1, keepdims=True), 4)
    of_logits = best[chosen] * np.sqrt(masks * (1 - masks) / areas) * random_signs(masks.shape, rng)
    of_weights = np.zeros((len(rows), channels), np.float32)
    of_weights[chosen] = of_logits @ flat.T
    return of_weights, of_logits.T @ weights
