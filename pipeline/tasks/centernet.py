"""CenterNet: an object is a peak in its class's heat map. Other maps hold its size, its offset and its landmarks."""

from collections.abc import Sequence
from functools import partial
from functools import reduce as folded

import numpy as np

from pipeline.codegen.arithmetic import GREATER, MAX, SIGMOID
from pipeline.codegen.values import Value, apply, concat, constant, reduce, reshape, sliced, take
from pipeline.portable.fit import Size
from pipeline.tasks import rows
from pipeline.tasks.centernet_form import KEYS, CenterForm, Channels, find_form, is_usual, settings
from pipeline.tasks.detector import detector
from pipeline.tasks.maps import channels_first
from pipeline.tasks.scores import probabilities, random_signs, root_weights
from pipeline.tasks.task import Preset, counted

_POINT_CELLS = 4  # the side of the box that stands for a peak, where the model gives no sizes


def _to_parts(form: CenterForm, outputs: Sequence[Value], network: Size) -> dict[str, Value]:
    def pairs(part: Channels) -> Value:
        """A row for each cell, with x before y."""
        values = rows.columns(rows.rows_of(outputs[part.output], form.channel_axis), part.start, part.stop)
        return rows.swapped(values) if form.order == "yx" else values

    heat = channels_first(outputs[form.heat.output], form.channel_axis)
    heat = sliced(heat, {0: slice(form.heat.start, form.heat.stop)})
    if form.kept_classes:
        heat = concat([sliced(heat, {0: slice(index, index + 1)}) for index in form.kept_classes], 0)
    size, count = Size(*heat.shape[1:]), heat.shape[1] * heat.shape[2]
    heat = apply(SIGMOID, heat) if form.scores == "logits" else heat
    peaks = heat - heat * apply(GREATER, _largest_around(heat), heat)

    offsets = pairs(form.offset) if form.offset else constant(np.zeros((count, 2)))
    offsets = offsets + 0.5 if form.from_cell_centres else offsets
    centres = reshape(rows.from_cells(reshape(offsets, (count, 1, 2)), size), (count, 2))
    sides = pairs(form.size) if form.size else constant(np.full((count, 2), _POINT_CELLS))
    sides = rows.exponential(sides) if form.log_size else sides
    classes = rows.flat(reduce("argmax", peaks, [0]))
    parts = {
        "corners": rows.around(centres, sides) * form.stride,
        "scores": rows.flat(reduce("max", peaks, [0])),
        "classes": take(constant(np.array(form.kept_classes)), classes, 0) if form.kept_classes else classes,
    }
    if form.landmarks:
        points = reshape(pairs(form.landmarks), (count, form.landmarks.count // 2, 2))
        if form.landmarks_in_box:
            points = reshape(centres, (count, 1, 2)) + (points - 0.5) * reshape(sides, (count, 1, 2))
        else:
            points = rows.from_cells(points, size)
        parts["keypoints"] = rows.always_visible(points * form.stride)
    return parts | {"score_bound": rows.flat(reduce("max", heat, [0]))}


def _largest_around(heat: Value) -> Value:
    """In the 3x3 cells about each cell."""
    for axis in (1, 2):
        cells = np.arange(heat.shape[axis])
        before, after = (take(heat, constant(np.clip(cells + step, 0, cells[-1])), axis) for step in (-1, 1))
        heat = folded(partial(apply, MAX), [before, heat, after])
    return heat


def _probes(
    form: CenterForm, outputs: Sequence[np.ndarray], network: Size, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """Weighs the root of the heat, and the other maps by the root of the heat in their cell."""
    tables = {part.output: rows.as_rows(outputs[part.output], form.channel_axis) for part in form.parts}
    weights = {place: np.zeros_like(table) for place, table in tables.items()}

    def of(part: Channels, among: dict[int, np.ndarray]) -> np.ndarray:
        return among[part.output][:, part.start : part.stop]

    heat = probabilities(of(form.heat, tables), form.scores)
    heat = heat * rows.class_weights(form.heat.count, form.kept_classes)
    best = np.sqrt(heat.max(axis=1, keepdims=True))
    of(form.heat, weights)[:] = root_weights(heat, form.scores)
    sides = np.full((1, 2), _POINT_CELLS, np.float32)
    if form.size:
        sizes = of(form.size, tables)
        sides = np.exp(np.clip(sizes, 0, 8)) if form.log_size else np.maximum(sizes, 1)
        of(form.size, weights)[:] = rows.BOX_WEIGHT * best / (2 if form.log_size else 2 * sides)
    if form.offset:
        of(form.offset, weights)[:] = rows.BOX_WEIGHT * best / sides
    if form.landmarks:
        units = np.ones_like(sides) if form.landmarks_in_box else sides
        of(form.landmarks, weights)[:] = best * rows.keypoint_weight(units, form.landmarks.count // 2)
    return {
        place: rows.as_output(weight * random_signs(weight.shape, rng), outputs[place], form.channel_axis)
        / np.sqrt(rows.USUAL_SCORE_SUM)
        for place, weight in weights.items()
    }


TASK = detector(
    name="centernet",
    preset=Preset(
        "CenterNet",
        Size(512, 512),
        {
            "color": "bgr",
            "divide_by": 255,
            "mean": [0.408, 0.447, 0.470],
            "std": [0.289, 0.274, 0.278],
            "fit": "letterbox-center",
            "pad": 0,
        },
    ),
    is_usual=is_usual,
    form=CenterForm,
    find_form=find_form,
    keys=KEYS,
    settings=settings,
    class_names=lambda form, sampled: counted(sampled.stated.names, form.heat.count),
    class_count=lambda form, _: form.heat.count,
    to_parts=_to_parts,
    probes=_probes,
)
