"""Says what each column of a detector's decoded rows means. docs/tasks.md explains each choice."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pipeline.portable.boxes import NMS_OVERLAP
from pipeline.tasks.dense.form import Background, ScoreFunction

BoxFormat = Literal["corners", "centre-size", "left-top-size"]
Unit = Literal["pixel", "picture"]  # pixels of the network's input, or fractions of its sides

ROLES = ("boxes", "scores", "objectness", "labels", "keypoints", "picture_index")


@dataclass(frozen=True)
class Columns:
    """A range of the columns of one output, which holds `width` numbers for each row."""

    output: int
    width: int
    start: int
    stop: int
    is_transposed: bool = False  # The rows run along the last axis.

    @property
    def count(self) -> int:
        return self.stop - self.start

    def view(self, output: np.ndarray) -> np.ndarray:
        """Returns rows x columns. Unless the output is transposed, the rows of a whole batch follow each other."""
        if self.is_transposed:
            return output.reshape(-1, *output.shape[-2:])[0].T[:, self.start : self.stop]
        return output.reshape(-1, self.width)[:, self.start : self.stop]


@dataclass(frozen=True)
class RowsForm:
    boxes: Columns
    scores: Columns  # one for each class, or a single one
    objectness: Columns | None = None
    labels: Columns | None = None  # the class number that goes with a single score
    keypoints: Columns | None = None
    picture_index: Columns | None = None  # the picture of the batch to which a row belongs
    row_count: int | None = None  # the output that says how many rows are not padding
    score_function: ScoreFunction = "none"
    background: Background = "none"
    box_format: BoxFormat = "corners"
    box_unit: Unit = "pixel"
    order: Literal["xy", "yx"] = "xy"
    keypoint_unit: Unit = "pixel"
    # These two follow from the outputs' values, and have no keys.
    keypoint_numbers: int = 2  # The third is a score.
    objectness_is_logit: bool = False
    kept_classes: tuple[int, ...] = ()
    iou: float | None = NMS_OVERLAP  # None where the rows are final

    @property
    def classes(self) -> range:
        """Returns the columns of the scores that stand for classes."""
        return range(self.background == "first", self.scores.count - (self.background == "last"))


def row_count(shape: tuple[int, ...], boxes: Columns) -> int:
    """Returns the number of rows of the first picture, from the shape of the output that holds the boxes."""
    if boxes.is_transposed:
        return shape[-1]
    return int(np.prod(shape[1:] if len(shape) > 2 else shape)) // boxes.width
