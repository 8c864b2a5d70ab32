"""Weighs the errors in raw heads for tuning: the root of each score, and each box's edges by its best score."""

from collections.abc import Sequence

import numpy as np

from pipeline.portable.fit import Size
from pipeline.tasks import rows
from pipeline.tasks.dense.decode import unit_of
from pipeline.tasks.dense.form import DenseForm, Level, Part
from pipeline.tasks.dense.layout import in_arrays
from pipeline.tasks.scores import probabilities, random_signs, score_probes, softmax


def probes(
    form: DenseForm, outputs: Sequence[np.ndarray], network: Size, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    found, read = [np.zeros(output.shape, np.float32) for output in outputs], set()
    for level in form.levels:
        for part, probe in _of_level(form, level, outputs, network, rng):
            place = in_arrays(part, level.grid, network, form.anchor_layout, found)
            place += probe.reshape(*place.shape[:3], -1, place.shape[3]).sum(axis=3) / np.sqrt(
                rows.USUAL_SCORE_SUM
            )
            read.add(part.output)
    return {place: found[place] for place in sorted(read)}


def _of_level(
    form: DenseForm, level: Level, outputs: Sequence[np.ndarray], network: Size, rng: np.random.Generator
) -> list[tuple[Part, np.ndarray]]:
    def read(part: Part) -> np.ndarray:
        numbers = in_arrays(part, level.grid, network, form.anchor_layout, outputs)
        return (
            numbers
            if part is level.scores
            else numbers.reshape(*numbers.shape[:2], level.grid.anchors_per_cell, -1)
        )

    matters = np.zeros(level.scores.count, np.float32)
    matters[form.classes] = rows.class_weights(len(form.classes), form.kept_classes)
    objectness = (read(level.objectness), form.objectness_is_logit) if level.objectness else None
    scores = score_probes(read(level.scores), form.score_function, matters, objectness, rng)
    found, best = [(level.scores, scores.of_scores)], scores.best_roots
    if level.objectness:
        found.append((level.objectness, scores.of_objectness))
    unit = unit_of(form, level, network)
    sides, of_boxes = _box_probe(form, read(level.boxes), unit / level.grid.stride, rng)
    found.append((level.boxes, best * of_boxes))
    if level.keypoints:
        points = read(level.keypoints)
        per_unit = (
            form.variances[0]
            if form.keypoint_numbers == 2
            else 2 * level.grid.stride / unit.mean(axis=1, keepdims=True)
        )
        weight = (
            rows.KEYPOINT_WEIGHT * per_unit / np.sqrt(sides.prod(axis=3, keepdims=True) * points.shape[3] / 2)
        )
        found.append((level.keypoints, best * weight * random_signs(points.shape, rng)))
    return found


def _box_probe(
    form: DenseForm, numbers: np.ndarray, strides_per_unit: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each box's sides in its own unit, and the probe that makes an error a share of those sides."""
    signs, least = rows.BOX_WEIGHT * random_signs((*numbers.shape[:3], 4), rng), 1 / strides_per_unit
    if form.box_coding == "bins":
        bins = numbers.reshape(*numbers.shape[:3], 4, -1)
        shares, steps = bins if form.boxes_are_squashed else softmax(bins), np.arange(bins.shape[4])
        distances = shares @ steps
        slopes = (steps - distances[..., None]) * (1 if form.boxes_are_squashed else shares)
        sides = np.maximum(distances[..., :2] + distances[..., 2:], least)
        return sides, (slopes * (signs / np.tile(sides, 2) / np.sqrt(2))[..., None]).reshape(numbers.shape)

    first, second = numbers[..., :2], numbers[..., 2:]
    shares = numbers.clip(1e-3, 1) if form.boxes_are_squashed else probabilities(numbers, "logits")
    slopes = np.ones_like(shares) if form.boxes_are_squashed else shares * (1 - shares)
    # For each coding: the sides, the slope of the centre in the box's unit, and that of the sides' logarithm.
    match form.box_coding:
        case "distances":
            sides = np.maximum(first + second, least)
            return sides, signs / np.tile(sides, 2) / np.sqrt(2)
        case "linear":
            sides = np.maximum(second, least)
            moves, grows = np.ones_like(first), 1 / sides
        case "exp" | "sigmoid-exp":
            sides, grows = (
                np.exp((second * form.variances[1]).clip(-8, 8)),
                np.full_like(second, form.variances[1]),
            )
            moves = (
                np.full_like(first, form.variances[0])
                if form.box_coding == "exp"
                else slopes[..., :2] * least
            )
        case "sigmoid-square":
            sides, moves, grows = (
                np.square(2 * shares[..., 2:]),
                2 * slopes[..., :2] * least,
                2 * slopes[..., 2:] / shares[..., 2:],
            )
        case _:
            sides, moves, grows = (
                shares[..., 2:],
                (1 - np.square(np.tanh(first))) * least,
                1 - shares[..., 2:],
            )
    sides = np.maximum(sides, least / 2)
    return sides, signs * np.concatenate([moves / sides, grows / 2], axis=3)
