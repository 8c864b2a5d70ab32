"""Finds the levels that a model's outputs may hold, and which of their numbers may be scores, boxes and keypoints."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, permutations

import numpy as np

from pipeline.tasks.candidates import SUPPRESSING
from pipeline.tasks.dense import anchors
from pipeline.tasks.dense.form import AnchorLayout, Background, Grid, Part, ScoreFunction
from pipeline.tasks.dense.layout import in_arrays, locate
from pipeline.tasks.task import OutputSamples

BINS = (64, 32, 68)  # numbers for the four sides: YOLOv8's 16 each, NanoDet's 8, and GFL's and YOLOv6's 17
_STRIDES = (4, 8, 16, 32, 64, 128)
_ANCHORS_PER_CELL = (1, 3, 2, 4, 6, 9)
_LAYOUTS: tuple[AnchorLayout, ...] = ("by-cell", "by-part")
_ROWS_LOOKED_AT = 2000  # of each picture and level
_COLD = 0.25  # Most candidates score under this.
_MASK_WEIGHTS = 32  # An output of so many is no keypoints.


@dataclass(frozen=True, eq=False)
class Block:
    """Some neighbouring numbers of each anchor, at every level."""

    parts: tuple[Part, ...]
    values: np.ndarray  # a row for some of the anchors of each sample

    @property
    def count(self) -> int:
        return self.values.shape[1]

    def cut(self, *counts: int) -> list["Block"]:
        edges = np.cumsum([0, *counts]).tolist()
        return [
            Block(
                tuple(replace(part, start=start, stop=stop) for part in self.parts),
                self.values[:, start:stop],
            )
            for start, stop in pairwise(edges)
        ]

    @cached_property
    def as_scores(self) -> tuple[ScoreFunction, Background, bool]:
        """Returns the function and the background that these numbers would have as scores, and if they are cold."""
        values, are_shares = self.values, self.values.min() >= 0 and self.values.max() <= 1.01
        for background, column in (("first", 0), ("last", self.count - 1)) if self.count > 1 else ():
            is_hot = np.median(values[:, column]) > (0.5 if are_shares else 0)
            if is_hot and np.mean(values.argmax(axis=1) == column) > 0.9:
                return "none" if are_shares else "softmax", "first" if background == "first" else "last", True
        best = float(np.median(values.max(axis=1)))
        return "none" if are_shares else "sigmoid", "none", best < (_COLD if are_shares else math.log(_COLD))


@dataclass(frozen=True)
class Roles:
    grids: tuple[Grid, ...]
    layout: AnchorLayout
    scores: Block
    boxes: Block
    objectness: Block | None = None
    keypoints: Block | None = None


def roles_in(sampled: OutputSamples) -> Iterator[Roles]:
    """Yields each likely assignment, those that explain the most outputs first."""
    if sampled.operators & SUPPRESSING:  # An NMS gives rows of any number, which are no cells.
        return
    found: list[tuple[tuple[Grid, ...], AnchorLayout, tuple[tuple[Part, ...], ...]]] = [
        (grids, layout, slots)
        for grids in _pyramids(sampled)
        for layout in _LAYOUTS[: 1 + all(grid.anchors_per_cell == 3 for grid in grids)]
        for channels_last in (False, True)
        if (slots := _slots(sampled, grids, layout, channels_last))
    ]

    def outputs_of(slots: Sequence[Sequence[Part]]) -> int:
        return len({part.output for slot in slots for part in slot})

    most = max((outputs_of(slots) for *_, slots in found), default=0)
    for grids, layout, slots in dict.fromkeys(one for one in found if outputs_of(one[2]) == most):
        blocks = [_block(sampled, grids, layout, slot) for slot in slots]
        yield from filter(
            _is_likely, _by_part(grids, blocks) if layout == "by-part" else _assigned(grids, blocks)
        )


def _pyramids(sampled: OutputSamples) -> list[tuple[Grid, ...]]:
    runs = [_STRIDES[first:last] for first in range(5) for last in range(len(_STRIDES), first, -1)]
    published = [table.grids for table in anchors.tables(sampled.network)]
    uniform = [tuple(Grid(stride, count) for stride in run) for count in _ANCHORS_PER_CELL for run in runs]
    usual = [*uniform[: len(runs)], *published, *anchors.MEDIAPIPE, *uniform]
    rounded_down = [tuple(replace(grid, rounds_down=True) for grid in grids) for grids in usual]
    by_cells: dict[object, tuple[Grid, ...]] = {}
    for grids in (*usual, *rounded_down):
        by_cells.setdefault(
            (anchors.as_published(grids), *(grid.cells(sampled.network) for grid in grids)), grids
        )
    return list(by_cells.values())


def _slots(
    sampled: OutputSamples, grids: tuple[Grid, ...], layout: AnchorLayout, channels_last: bool
) -> tuple[tuple[Part, ...], ...]:
    """Returns the outputs that play one role at every level. It is empty unless all levels have the same widths."""
    floats = [
        (place, x.shape) for place, x in enumerate(sampled.outputs) if x.dtype.kind == "f" and x.ndim > 1
    ]
    levels = []
    for level in range(len(grids)):
        parts = (
            locate(*output, grids, level, sampled.network, layout, channels_last=channels_last)
            for output in floats
        )
        levels.append(sorted(filter(None, parts), key=lambda part: part.width))
    if len({tuple(part.width for part in level) for level in levels}) > 1:
        return ()
    return tuple(zip(*levels, strict=True))


def _block(
    sampled: OutputSamples, grids: Sequence[Grid], layout: AnchorLayout, parts: tuple[Part, ...]
) -> Block:
    tables = []
    for run in sampled.runs:
        for part, grid in zip(parts, grids, strict=True):
            numbers = in_arrays(part, grid, sampled.network, layout, run)
            step = math.ceil(math.sqrt(grids[0].rows(sampled.network) / _ROWS_LOOKED_AT))
            tables.append(numbers[::step, ::step].reshape(-1, part.width))
    return Block(parts, np.concatenate(tables))


def _assigned(grids: tuple[Grid, ...], blocks: Sequence[Block]) -> Iterator[Roles]:
    blocks = _without_sums(blocks)  # The widest come first, and so do the readings with the most classes.
    if len(blocks) == 1:
        yield from _in_one_output(grids, blocks[0])
    for scores, boxes in permutations(blocks, 2) if len(blocks) <= 5 else ():
        others = [block for block in blocks if block not in (scores, boxes)]
        points = [block for block in others if _may_be_keypoints(block.count)]
        ways: list[tuple[Block, Block | None]] = (
            [(boxes, [*points, None][0])] if boxes.count in (4, *BINS) else []
        )
        if not ways and _may_be_keypoints(boxes.count - 4):
            first, rest = boxes.cut(4, boxes.count - 4)
            ways.append((first, rest))
        for objectness in (*(block for block in others if block.count == 1), None):
            for corners, keypoints in ways:
                yield Roles(grids, "by-cell", scores, corners, objectness, keypoints)


def _without_sums(blocks: Sequence[Block]) -> list[Block]:
    """Rockchip's exports add the sum of the class scores, to pass over cells quickly. It plays no role here."""
    kept: list[Block] = []
    for block in sorted(blocks, key=lambda block: -block.count):
        sums = (other.values.sum(axis=1, keepdims=True).clip(0, 1) for other in kept)
        if block.count > 1 or not any(np.allclose(block.values, one, rtol=1e-2, atol=1e-6) for one in sums):
            kept.append(block)
    return kept


def _may_be_keypoints(count: int) -> bool:
    return 4 <= count != _MASK_WEIGHTS and (count % 2 == 0 or count % 3 == 0)


def _in_one_output(grids: tuple[Grid, ...], block: Block) -> Iterator[Roles]:
    """The orders are those of YOLOv5-Face, of YOLOv3 and YOLOX, of FastestDet, and then of heads without objectness."""
    orders: list[dict[str, int]] = [
        {"boxes": 4, "objectness": 1, "keypoints": 10, "scores": 1},
        {"boxes": 4, "objectness": 1, "scores": block.count - 5},
        {"objectness": 1, "boxes": 4, "scores": block.count - 5},
        *({"boxes": count, "scores": block.count - count} for count in (*BINS, 4)),
        *({"scores": block.count - count, "boxes": count} for count in (*BINS, 4)),
        {"boxes": 64, "scores": 1, "keypoints": block.count - 65 if block.count % 3 == 2 else 0},
    ]
    for order in orders:
        if min(order.values()) > 0 and sum(order.values()) == block.count:
            yield Roles(grids, "by-cell", **dict(zip(order, block.cut(*order.values()), strict=True)))


def _by_part(grids: tuple[Grid, ...], blocks: Sequence[Block]) -> Iterator[Roles]:
    """One map holds all anchors' boxes, then their objectness, and then class scores that they share."""
    count = grids[0].anchors_per_cell
    if len(blocks) == 1 and blocks[0].count > 5 * count:
        boxes, objectness, scores = blocks[0].cut(4 * count, count, blocks[0].count - 5 * count)
        yield Roles(grids, "by-part", scores, boxes, objectness)


def _is_likely(roles: Roles) -> bool:
    """Few candidates are objects, so the scores or the objectness must be cold."""
    scores, objectness = roles.scores, roles.objectness
    if not objectness:
        return scores.as_scores[2]
    are_bins = scores.count in BINS and np.median(scores.values.max(axis=1)) > 2
    is_centreness = scores.as_scores[2] and objectness.parts[0].output != roles.boxes.parts[0].output
    return not are_bins and (objectness.as_scores[2] or is_centreness)
