"""The model's half of decoding, as a program: from the tail's results to candidate boxes, scores or a map.

`pipeline.tasks` tells the forms of an output apart by their values, on every picture. Host code does the same
thing every time, so each form is tried here on one run, and the one that gives the `Reader`'s result is kept.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from pipeline.codegen import evaluate
from pipeline.codegen.arithmetic import EXP, MAX, MIN, ROUND
from pipeline.codegen.values import (
    Program,
    Unwritable,
    Value,
    apply,
    concat,
    constant,
    reduce,
    reshape,
    sliced,
    transpose,
)
from pipeline.graph.runtime import Tensors
from pipeline.output.manifest import TaskName
from pipeline.pictures.fit import Size
from pipeline.tasks import Classes, Detections, Reader, Result, dense, grid
from pipeline.tasks.boxes import suppress

Decoding = Literal["nothing", "boxes", "classes", "labels"]
Parts = dict[str, Value]


def decoding(task: TaskName, network: Size, sample: Tensors) -> tuple[Decoding, Program]:
    """`sample` holds the tail's results for any one frame."""
    wanted = Reader(task, network, score=0).read(sample)
    arrays = list(sample.values())
    inputs = tuple(Value("input", array.shape, detail=position) for position, array in enumerate(arrays))
    kind: Decoding
    if isinstance(wanted, Detections):
        kind, forms = "boxes", _box_forms(inputs, network)
    elif isinstance(wanted, Classes):
        kind, forms = "classes", _score_forms(inputs)
    else:
        kind, forms = "labels", _map_forms(inputs, arrays, wanted.labels.shape)
    for parts in forms:
        program = Program(inputs, parts, {value: name for name, value in parts.items()})
        if _agrees(evaluate(program, arrays), wanted):
            return kind, program
    raise Unwritable(f"no form of output that host code knows gives the same result as the {task} decoder")


def _agrees(parts: Sequence[np.ndarray], wanted: Result) -> bool:
    if isinstance(wanted, Classes):
        got = dense.classify(parts)
        return np.array_equal(got.classes, wanted.classes) and np.allclose(
            got.probabilities, wanted.probabilities
        )
    if not isinstance(wanted, Detections):
        return np.array_equal(dense.segment(parts, Size(*parts[0].shape)).labels, wanted.labels)
    # Rounding may tip an overlap past the threshold, so the two lists need not be the same throughout.
    found = suppress(parts[0], parts[1], parts[2], 0)
    alike = [
        np.isclose(found.boxes, box, 1e-4, 1e-2).all(1)
        & np.isclose(found.scores, score)
        & (found.classes == label)
        for box, score, label in zip(wanted.boxes[:100], wanted.scores, wanted.classes, strict=False)
    ]
    return bool(alike) and np.mean([matches.any() for matches in alike]) >= 0.95


def _first(x: Value) -> Value:
    """The first picture of the batch."""
    return reshape(sliced(x, {0: slice(1)}), x.shape[1:])


def _columns(table: Value, start: int, stop: int | None) -> Value:
    return sliced(table, {table.rank - 1: slice(start, stop)})


def _score_forms(inputs: Sequence[Value]) -> Iterator[Parts]:
    for x in inputs:
        scores = _first(x) if x.rank > 1 else x
        if scores.size == max(scores.shape, default=1):
            yield {"scores": reshape(scores, (1, scores.size))}


def _map_forms(
    inputs: Sequence[Value], arrays: Sequence[np.ndarray], shape: tuple[int, ...]
) -> Iterator[Parts]:
    for x, array in zip(inputs, arrays, strict=True):
        first = _first(x) if x.rank > 2 else x
        for axis in (0, 2) if x.rank == 4 else ():
            if first.shape[axis] > 1 and (first.shape[1:] if axis == 0 else first.shape[:2]) == shape:
                yield {"map": reshape(reduce("argmax", first, [axis]), shape)}
        if tuple(length for length in first.shape if length > 1) == shape:
            yield {"map": reshape(first if array.dtype.kind == "f" else apply(MAX, first, 0), shape)}


def _box_forms(inputs: Sequence[Value], network: Size) -> Iterator[Parts]:
    masks = [
        0,
        *(x.shape[1] for x in inputs if x.rank == 4),
    ]  # a model that also segments ends rows with these
    for table, strides in _tables(inputs, network):
        scorings = [
            found for count in masks for found in _scorings(_columns(table, 4, table.shape[1] - count))
        ]
        for corners, (scores, labels) in itertools.product(_corners(table, strides, network), scorings):
            rows = table.shape[:1]
            yield {"corners": corners, "scores": reshape(scores, rows), "classes": reshape(labels, rows)}


def _tables(inputs: Sequence[Value], network: Size) -> Iterator[tuple[Value, tuple[int, ...] | None]]:
    """Each way to see a row a candidate, with the strides of the rows where they are a grid's cells."""
    firsts = [_first(x) if x.rank > 2 else x for x in inputs]
    squeezed = [reshape(x, [length for length in x.shape if length > 1]) for x in firsts]
    tables = sorted((x for x in squeezed if x.rank == 2), key=lambda x: -x.size)
    joinable = [axis for axis in (0, 1) if len(tables) > 1 and len({x.shape[1 - axis] for x in tables}) == 1]
    for stored in (*(concat(tables, axis) for axis in joinable), *tables):
        for table in sorted((stored, transpose(stored, (1, 0))), key=lambda x: x.shape[1]):
            if table.shape[1] > 4:
                yield table, grid.strides_for(table.shape[0], network)
    for axes in ((1, 2, 0), (0, 1, 2)) if all(x.rank == 4 for x in inputs) else ():
        maps = [transpose(_first(x), axes) for x in inputs]
        strides = tuple(grid.stride_of(Size(*level.shape[:2]), network) or 0 for level in maps)
        if all(strides) and all(level.shape[2] == maps[0].shape[2] > 4 for level in maps):
            yield concat([reshape(x, (x.shape[0] * x.shape[1], x.shape[2])) for x in maps], 0), strides


def _corners(table: Value, strides: tuple[int, ...] | None, network: Size) -> Iterator[Value]:
    if strides:
        yield _from_cells(table, strides, network)
    pixels = _columns(table, 0, 4)
    for boxes in (pixels, pixels * constant(np.array([network.width, network.height] * 2))):
        yield _around(_columns(boxes, 0, 2), _columns(boxes, 2, 4))
        yield boxes


def _around(centres: Value, sides: Value) -> Value:
    half = sides * 0.5
    return concat([centres - half, centres + half], centres.rank - 1)


def _from_cells(table: Value, strides: tuple[int, ...], network: Size) -> Value:
    """YOLOX's raw boxes: an offset from the cell and the logarithm of the size, both in strides."""
    levels, start = [], 0
    for stride in strides:
        size = grid.map_size(network, stride)
        count = size.height * size.width
        raw = reshape(
            sliced(table, {0: slice(start, start + count), 1: slice(4)}), (size.height, size.width, 4)
        )
        cells = grid.cells(network, (stride,)).reshape(size.height, size.width, 3)
        centres = concat(
            [(_columns(raw, i, i + 1) + constant(cells[..., i : i + 1])) * stride for i in (0, 1)], 2
        )
        sides = apply(EXP, apply(MIN, _columns(raw, 2, 4), 20)) * stride
        levels.append(reshape(_around(centres, sides), (count, 4)))
        start += count
    return concat(levels, 0)


def _scorings(columns: Value) -> Iterator[tuple[Value, Value]]:
    """Score and class, from objectness and classes, from classes alone, or from a score and a class."""
    if columns.shape[1] > 1:
        classes = _columns(columns, 1, None)
        yield _columns(columns, 0, 1) * reduce("max", classes, [1]), reduce("argmax", classes, [1])
    if columns.shape[1] > 0:
        yield reduce("max", columns, [1]), reduce("argmax", columns, [1])
    if columns.shape[1] == 2:
        yield _columns(columns, 0, 1), apply(ROUND, _columns(columns, 1, 2))
