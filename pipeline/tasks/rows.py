"""Tables with a row for each candidate: how their boxes are given, decoding them, and weighing their errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pipeline.codegen.arithmetic import EXP, MIN, UNEQUAL
from pipeline.codegen.values import (
    Value,
    apply,
    concat,
    constant,
    first_picture,
    reduce,
    reshape,
    sliced,
    take,
    transpose,
)
from pipeline.portable.fit import Size
from pipeline.tasks import grid
from pipeline.tasks.task import UnfitOutputs

# "raw" is an offset from the cell and the logarithm of the size, both in strides. "centres" has the size too.
BoxKind = Literal["raw", "centres", "corners"]

BOX_WEIGHT = 2.0  # a box that is off by 3% of its size costs about as much AP as 0.3 on its logits
KEYPOINT_WEIGHT = 3.0  # likewise, for all keypoints of an object together
# Over a photo. Dividing by its root makes a weighed error about the share of agreement lost.
USUAL_SCORE_SUM = 30


@dataclass(frozen=True)
class Head:
    """An output that holds rows of a table."""

    output: int
    axis: int  # the one along which a row lies


def box_kind(boxes: np.ndarray, network: Size) -> tuple[BoxKind, bool]:
    """Of decoded boxes: their kind, and whether they are fractions of the input's size."""
    in_fractions = bool(boxes[:, :2].max(initial=0) <= 2 and boxes[:, 2:].min(initial=0) > -0.1)
    covers = cover_the_picture(boxes * (sides_of(network, 2) if in_fractions else 1), network)
    if not covers and (np.abs(boxes) > 0).any(axis=1).mean() > 0.5:  # rows of zeros are only padding
        raise UnfitOutputs("boxes that are decoded in the graph, and these are raw")
    # Far from the origin, most boxes are smaller than their coordinates; a second corner never is.
    are_corners = covers and (boxes[:, 2:] >= boxes[:, :2]).all(axis=1).mean() > 0.95
    return "corners" if are_corners else "centres", in_fractions


def are_fractions(coordinates: np.ndarray) -> bool:
    """Returns whether these are fractions of the input's sides, and not pixels. A few may lie far outside it."""
    return bool(coordinates.any() and np.median(np.abs(coordinates[coordinates != 0])) <= 2)


def order_of_anchors(boxes: np.ndarray) -> str | None:
    """Anchors run along the picture's rows, so over the first of them y grows steadily and x does not."""
    first = boxes[: len(boxes) // 4, :2]
    if len(first) < 16 or not first.std(axis=0).all():
        return None
    steady = np.corrcoef(np.arange(len(first)), first.T)[0, 1:]
    return None if steady.max() < 0.7 or np.ptp(steady) < 0.3 else "xy" if steady[1] > steady[0] else "yx"


def has_objectness(first: np.ndarray, others: np.ndarray) -> bool:
    """Returns whether the first column of scores may be an objectness, and need not be one more class.

    Beside an objectness, the classes are trained only on objects. So one of them is high where it is high, and
    nothing has pushed them to 0 elsewhere.
    """
    best, is_object = others.max(axis=1), first >= 0.5
    if is_object.any():
        return bool(np.median(best[is_object]) >= 0.2)
    return not (best.any() and np.median(best[best != 0]) < 0.002)


def cover_the_picture(boxes: np.ndarray, network: Size) -> bool:
    """Decoded boxes lie all over the picture, and raw ones near 0."""
    return bool(np.median(boxes[:, 0] + boxes[:, 1]) > (network.height + network.width) / 8)


def require_scores(values: np.ndarray) -> None:
    if values.min(initial=0) < -0.01 or values.max(initial=0) > 2:
        raise UnfitOutputs("scores from 0 to 1 with each box, and these hold other values")


def sides_of(network: Size, times: int = 1) -> np.ndarray:
    return np.array([network.width, network.height] * times)


def as_rows(output: np.ndarray, axis: int) -> np.ndarray:
    """Those of the batch's first picture."""
    moved = np.moveaxis(output, axis, -1)
    return (moved[:1] if moved.ndim > 2 else moved).reshape(-1, moved.shape[-1])


def as_output(rows: np.ndarray, like: np.ndarray, axis: int) -> np.ndarray:
    """Undoes `as_rows`, with zeros for the batch's other pictures."""
    moved = np.zeros(np.moveaxis(like, axis, -1).shape, np.float32)
    moved.reshape(-1, like.shape[axis])[: len(rows)] = rows
    return np.moveaxis(moved, -1, axis)


def rows_of(output: Value, axis: int) -> Value:
    """`as_rows`, in a program."""
    others = [other for other in range(output.rank) if other != axis]
    rows = transpose(first_picture(output) if output.rank > 2 else output, [*others, axis])
    return reshape(rows, (rows.size // output.shape[axis], output.shape[axis]))


def columns(table: Value, start: int, stop: int) -> Value:
    return sliced(table, {table.rank - 1: slice(start, stop)})


def best_class(by_class: Value, kept: Sequence[int] = ()) -> tuple[Value, Value]:
    """Returns each row's highest score and its class, as two columns. Only the `kept` classes count, if any are."""
    if not kept:
        return reduce("max", by_class, [1]), reduce("argmax", by_class, [1])
    chosen = concat([columns(by_class, index, index + 1) for index in kept], 1)
    places = reduce("argmax", chosen, [1])
    return reduce("max", chosen, [1]), take(constant(np.array(kept)), places, 0)


def dropping(scores: Value, is_dropped: Value) -> Value:
    """Returns the scores with -1, which passes no threshold, where `is_dropped` is 1."""
    return scores * (constant(1) - is_dropped) - is_dropped


def of_kept_classes(scores: Value, classes: Value, kept: Sequence[int]) -> Value:
    """Drops the rows whose class is not among the `kept` ones, if any are. Both values are one column."""
    if not kept:
        return scores
    return dropping(scores, reduce("min", apply(UNEQUAL, classes, constant(np.array([kept]))), [1]))


def class_weights(count: int, kept: Sequence[int]) -> np.ndarray:
    """For a probe: 1 for each class that matters, and 0 for the others."""
    return np.isin(np.arange(count), kept or range(count)).astype(np.float32)


def flat(column: Value) -> Value:
    return reshape(column, (column.size,))


def swapped(pairs: Value) -> Value:
    """Rows of y, x, y, x and so on, as x, y, x, y."""
    apart = reshape(pairs, (pairs.shape[0], pairs.shape[1] // 2, 2))
    return reshape(concat([columns(apart, 1, 2), columns(apart, 0, 1)], 2), pairs.shape)


def around(centres: Value, sides: Value) -> Value:
    half = sides * 0.5
    return concat([centres - half, centres + half], centres.rank - 1)


def to_corners(boxes: Value, kind: BoxKind, in_fractions: bool, network: Size) -> Value:
    """From decoded boxes."""
    if in_fractions:
        boxes = boxes * constant(sides_of(network, 2))
    return around(columns(boxes, 0, 2), columns(boxes, 2, 4)) if kind == "centres" else boxes


def from_cells(offsets: Value, size: Size) -> Value:
    """Cells x points x 2 offsets from each cell of a map, as places on that map."""
    laid_out = reshape(offsets, (size.height, size.width, offsets.shape[1], 2))
    ys, xs = np.indices((size.height, size.width, 1, 1))[:2]
    places = concat([columns(laid_out, 0, 1) + constant(xs), columns(laid_out, 1, 2) + constant(ys)], 3)
    return reshape(places, offsets.shape)


def exponential(logarithms: Value) -> Value:
    return apply(EXP, apply(MIN, logarithms, 20))


def raw_corners(raw: Value, stride: int, network: Size) -> Value:
    """From the raw boxes of one stride."""
    count = raw.shape[0]
    centres = from_cells(reshape(columns(raw, 0, 2), (count, 1, 2)), grid.map_size(network, stride))
    return around(reshape(centres, (count, 2)) * stride, exponential(columns(raw, 2, 4)) * stride)


def always_visible(points: Value) -> Value:
    """Keypoints of x and y, with a score of 1."""
    return concat([points, constant(np.ones((*points.shape[:2], 1)))], 2)


def box_sides(boxes: np.ndarray, kind: BoxKind) -> np.ndarray:
    """Each box's width and height, in the units of its centre, and never near 0."""
    if kind == "raw":
        return np.exp(np.clip(boxes[:, 2:], -2, 8))
    sides = boxes[:, 2:] - boxes[:, :2] if kind == "corners" else boxes[:, 2:]
    return np.maximum(sides, 0.005 * boxes[:, :2].max(initial=1e-6))


def box_weights(boxes: np.ndarray, kind: BoxKind) -> np.ndarray:
    """For a probe: what makes an error in each of a box's numbers a shift of its edges, as a share of its size."""
    sides = box_sides(boxes, kind)
    return BOX_WEIGHT / np.concatenate(
        [sides, np.full_like(sides, 2) if kind == "raw" else 2 * sides], axis=1
    )


def keypoint_weight(sides: np.ndarray, keypoints: int) -> np.ndarray:
    """Likewise for a keypoint's x or y, as one column."""
    return KEYPOINT_WEIGHT / np.sqrt(sides.prod(axis=1, keepdims=True) * keypoints)
