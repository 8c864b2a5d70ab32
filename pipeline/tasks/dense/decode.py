"""Decodes raw heads into candidates. This program runs here, and is also written into the host code."""

from collections.abc import Sequence

import numpy as np

from pipeline.codegen.arithmetic import SIGMOID, softmax
from pipeline.codegen.values import Value, apply, broadcast, concat, constant, reduce, reshape
from pipeline.portable.fit import Size
from pipeline.tasks import rows
from pipeline.tasks.dense.form import DenseForm, Level, Part
from pipeline.tasks.dense.layout import in_program
from pipeline.tasks.rows import columns


def to_parts(form: DenseForm, outputs: Sequence[Value], network: Size) -> dict[str, Value]:
    levels = [_Level(form, level, outputs, network).parts() for level in form.levels]
    return {name: concat([level[name] for level in levels], 0) for name in levels[0]}


def unit_of(form: DenseForm, level: Level, network: Size) -> np.ndarray:
    """Returns the pixels in one unit of a box's numbers, as a row of x and y for each anchor or for all."""
    if form.box_unit == "anchor":
        return np.reshape(level.anchors, (-1, 2))
    if form.box_unit == "picture":
        return rows.sides_of(network)[None]
    return np.full((1, 2), level.grid.stride if form.box_unit == "stride" else 1)


class _Level:
    """Its values have the axes height x width x anchors x numbers, until `parts` makes rows of them."""

    def __init__(self, form: DenseForm, level: Level, outputs: Sequence[Value], network: Size) -> None:
        self._form, self._level, self._outputs, self._network = form, level, outputs, network
        cells = level.grid.cells(network)
        self._shape = (cells.height, cells.width, level.grid.anchors_per_cell)
        self._unit = constant(unit_of(form, level, network)[None, None])

    def parts(self) -> dict[str, Value]:
        level, parts = self._level, self._scores()
        parts["corners"] = self._as_rows(self._corners(self._read(level.boxes)))
        if level.keypoints:
            parts["keypoints"] = self._keypoints(self._read(level.keypoints))
        return parts

    def _read(self, part: Part, *, is_shared: bool = False) -> Value:
        numbers = in_program(part, self._level.grid, self._network, self._form.anchor_layout, self._outputs)
        if is_shared:
            return broadcast(numbers, (*self._shape, part.count))
        return reshape(numbers, (*self._shape, numbers.size // self._level.grid.rows(self._network)))

    def _as_rows(self, numbers: Value) -> Value:
        return reshape(numbers, (self._level.grid.rows(self._network), *numbers.shape[3:]))

    def _scores(self) -> dict[str, Value]:
        """A sigmoid keeps the order of scores, so only the best one needs it."""
        form = self._form
        by_class = self._as_rows(self._read(self._level.scores, is_shared=True))
        by_class = softmax(by_class, 1) if form.score_function == "softmax" else by_class
        best, classes = rows.best_class(
            columns(by_class, form.classes.start, form.classes.stop), form.kept_classes
        )
        best = rows.flat(apply(SIGMOID, best) if form.score_function == "sigmoid" else best)
        parts = {"scores": best, "classes": rows.flat(classes)}
        if not self._level.objectness:
            return parts
        objectness = rows.flat(self._read(self._level.objectness))
        objectness = apply(SIGMOID, objectness) if form.objectness_is_logit else objectness
        return parts | {"scores": objectness * best, "score_bound": objectness}

    def _placed(self, offsets: Value, cell_offset: float) -> Value:
        """Adds each cell's place to offsets in pixels, whose last axis holds x and y."""
        ys, xs = (
            np.indices((*self._shape[:2], *[1] * (offsets.rank - 2)))[:2] + cell_offset
        ) * self._level.grid.stride
        return concat(
            [columns(offsets, 0, 1) + constant(xs), columns(offsets, 1, 2) + constant(ys)], offsets.rank - 1
        )

    def _ordered(self, pairs: Value) -> Value:
        if self._form.order == "xy":
            return pairs
        return concat([columns(pairs, 1, 2), columns(pairs, 0, 1)], pairs.rank - 1)

    def _squashed(self, numbers: Value) -> Value:
        return numbers if self._form.boxes_are_squashed else apply(SIGMOID, numbers)

    def _corners(self, numbers: Value) -> Value:
        form, unit, stride = self._form, self._unit, self._level.grid.stride
        numbers = self._expected_bins(numbers) if form.box_coding == "bins" else numbers
        first, second = self._ordered(columns(numbers, 0, 2)), self._ordered(columns(numbers, 2, 4))
        match form.box_coding:
            case "distances" | "bins":
                return concat(
                    [self._placed(way, form.cell_offset) for way in (first * unit * -1, second * unit)], 3
                )
            case "linear":
                offsets, sizes = first * unit, second
            case "exp":
                offsets, sizes = (
                    first * unit * form.variances[0],
                    rows.exponential(second * form.variances[1]),
                )
            case "sigmoid-exp":
                offsets, sizes = self._squashed(first) * stride, rows.exponential(second)
            case "sigmoid-square":
                doubled = self._squashed(second) * 2
                offsets, sizes = (self._squashed(first) * 2 - 0.5) * stride, doubled * doubled
            case "tanh-sigmoid":
                offsets, sizes = (apply(SIGMOID, first * 2) * 2 - 1) * stride, apply(SIGMOID, second)
        return rows.around(self._placed(offsets, form.cell_offset), sizes * unit)

    def _expected_bins(self, numbers: Value) -> Value:
        """Distribution focal loss (DFL): each distance is sum(i * softmax(bins)[i])."""
        bins = reshape(numbers, (*self._shape, 4, numbers.shape[3] // 4))
        shares = bins if self._form.boxes_are_squashed else softmax(bins, 4)
        steps = constant(np.arange(bins.shape[4]).reshape(1, 1, 1, 1, -1))
        return reshape(reduce("sum", shares * steps, [4]), (*self._shape, 4))

    def _keypoints(self, numbers: Value) -> Value:
        """Points are offsets in the box's own unit. With a score each, they are coded as in Ultralytics' pose heads."""
        form = self._form
        points = reshape(
            numbers, (*self._shape, numbers.shape[3] // form.keypoint_numbers, form.keypoint_numbers)
        )
        offsets = self._ordered(columns(points, 0, 2))
        if form.keypoint_numbers == 2:
            unit = constant(
                unit_of(form, self._level, self._network)[None, None, :, None] * form.variances[0]
            )
            return rows.always_visible(self._as_rows(self._placed(offsets * unit, form.cell_offset)))
        places = self._placed(offsets * (2 * self._level.grid.stride), form.cell_offset - 0.5)
        return self._as_rows(concat([places, apply(SIGMOID, columns(points, 2, 3))], 4))
