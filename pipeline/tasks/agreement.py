"""How far a model's results agree with a reference model's, from 0 to 1, with no labels."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from pipeline.output.manifest import TaskName
from pipeline.tasks.boxes import overlaps
from pipeline.tasks.results import CONFIDENT, Classes, Detections, Result, Segments

METRICS: dict[TaskName, str] = {
    "yolox": "box agreement",
    "yolov5": "box agreement",
    "yolov8": "box agreement",
    "classify": "top-1 agreement",
    "segment": "mean IoU",
}

SLACK = 0.5  # a box that lacks this much IoU earns 1/e of its credit
RARE = 0.005  # a class on a smaller share of the cells counts in proportion
FEW_OBJECTS = 5


def agreement(task: TaskName, reference: Sequence[Result], got: Sequence[Result]) -> float:
    """1 for the same results, also where both are empty: `doubt` tells when the figure says little."""
    pairs = list(zip(reference, got, strict=True))
    if task == "classify":
        classes = cast(list[tuple[Classes, Classes]], pairs)
        return float(np.mean([one.classes[0] == other.classes[0] for one, other in classes]))
    if task == "segment":
        return _mean_iou(cast(list[tuple[Segments, Segments]], pairs))
    return _box_agreement(cast(list[tuple[Detections, Detections]], pairs))


def doubt(reference: Sequence[Result]) -> str | None:
    """A warning, if the float model finds too little in these pictures for agreement with it to mean much."""
    if detections := [result for result in reference if isinstance(result, Detections)]:
        count = sum(len(result.above(CONFIDENT).scores) for result in detections)
        if count >= FEW_OBJECTS:
            return None
        finding = f"finds only {count} object{'s' * (count > 1)} in" if count else "finds nothing in"
    elif len(set().union(*map(_classes_in, reference))) < 2:
        finding = "sees only one class in"
    else:
        return None
    pictures = "the picture" if len(reference) == 1 else f"the {len(reference)} pictures"
    return (
        f"the float model {finding} {pictures} measured, so the agreement says little; "
        "give calibration.images that show what the model is for, and check [preprocess]"
    )


def _classes_in(result: Result) -> set[int]:
    return set((np.unique(result.labels) if isinstance(result, Segments) else result.classes[:1]).tolist())


def _box_agreement(pairs: list[tuple[Detections, Detections]]) -> float:
    """A Dice coefficient of scores: twice the sum of matched products, over the sum of all squares.

    Like AP, it is led by confident detections, hardly feels a small change of a score or a box, and falls
    with each object that is lost, invented or given another class.
    """
    total = sum(float(np.square(found.scores, dtype=np.float64).sum()) for pair in pairs for found in pair)
    return min(1.0, round(2 * sum(_matched(*pair) for pair in pairs) / total, 9)) if total else 1.0


def _matched(reference: Detections, got: Detections) -> float:
    """The credit of a greedy one-to-one matching, best pairs first."""
    overlap = overlaps(reference.boxes, got.boxes)
    credit = np.outer(reference.scores.astype(np.float64), got.scores) * np.exp(
        -(((1 - overlap) / SLACK) ** 2)
    )
    credit[(reference.classes[:, None] != got.classes) | (overlap == 0)] = 0
    total = 0.0
    while credit.any():
        row, column = np.unravel_index(credit.argmax(), credit.shape)
        total += float(credit[row, column])
        credit[row] = credit[:, column] = 0
    return total


def _mean_iou(pairs: list[tuple[Segments, Segments]]) -> float:
    """Over the classes that either model sees, each pooled over all pictures."""
    classes = np.unique(np.concatenate([np.unique(result.labels) for pair in pairs for result in pair]))
    shared, union = np.zeros((2, len(classes)))
    for pair in pairs:
        one, other = (np.searchsorted(classes, result.labels.ravel()) for result in pair)
        shared += np.bincount(one[one == other], minlength=len(classes))
        union += np.bincount(np.concatenate([one, other[one != other]]), minlength=len(classes))
    return float(np.average(shared / union, weights=np.minimum(union / union.sum(), RARE)))
