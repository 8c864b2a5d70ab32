"""The few choices in which the raw heads of detectors differ. docs/raw-heads.md explains each."""

import math
from dataclasses import dataclass
from typing import Literal

from pipeline.portable.boxes import NMS_OVERLAP
from pipeline.portable.fit import Size

ScoreFunction = Literal["none", "sigmoid", "softmax"]  # what makes probabilities of the scores
Background = Literal["none", "first", "last"]  # the column that is no class
BoxCoding = Literal["distances", "bins", "linear", "exp", "sigmoid-exp", "sigmoid-square", "tanh-sigmoid"]
BoxUnit = Literal["stride", "anchor", "picture", "pixel"]
AnchorLayout = Literal["by-cell", "by-anchor", "by-part"]


@dataclass(frozen=True)
class Part:
    """Where one level's scores, objectness, boxes or keypoints lie."""

    output: int
    axes: str  # the order of its axes: H and W for the cell, A for the anchor, and K for an anchor's numbers
    width: int  # the length of K
    start: int  # along K
    stop: int
    first_row: int = 0  # where the level begins, in an output that joins all levels

    @property
    def count(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class Grid:
    """The cells and anchors of one level."""

    stride: float
    anchors_per_cell: int
    # A last cell that is not whole is dropped, as by a pool, and not kept, as by a Conv.
    rounds_down: bool = False

    def cells(self, network: Size) -> Size:
        counts = (side / self.stride for side in (network.height, network.width))
        return Size(
            *(max(1, math.floor(count)) if self.rounds_down else math.ceil(count - 0.01) for count in counts)
        )

    def rows(self, network: Size) -> int:
        cells = self.cells(network)
        return cells.height * cells.width * self.anchors_per_cell


@dataclass(frozen=True)
class Level:
    grid: Grid
    scores: Part
    boxes: Part
    objectness: Part | None = None
    keypoints: Part | None = None
    anchors: tuple[float, ...] = ()  # the width and the height of each, in pixels


@dataclass(frozen=True)
class DenseForm:
    levels: tuple[Level, ...]
    score_function: ScoreFunction
    box_coding: BoxCoding
    box_unit: BoxUnit = "stride"
    cell_offset: float = 0.5
    background: Background = "none"
    anchor_layout: AnchorLayout = "by-cell"
    variances: tuple[float, float] = (1, 1)  # the factors on the offsets and on the sizes' logarithms
    order: Literal["xy", "yx"] = "xy"
    # These three follow from the outputs' values and widths, and have no keys.
    objectness_is_logit: bool = False
    boxes_are_squashed: bool = False  # The graph has applied the coding's sigmoid, or the bins' softmax.
    keypoint_numbers: int = 2  # The third is a score.
    kept_classes: tuple[int, ...] = ()
    iou: float | None = NMS_OVERLAP

    @property
    def classes(self) -> range:
        """The columns of the scores that stand for classes."""
        return range(self.background == "first", self.levels[0].scores.count - (self.background == "last"))
