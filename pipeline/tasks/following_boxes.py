"""Tests whether detections follow their picture when it is moved.

Each move shows other faults. A shift shows swapped axes and a wrong stride or unit. A mirror shows a box that is
read from the wrong corner. Shrinking shows a size in the wrong function, and narrowing a width and height swapped.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.pictures.moves import Move
from pipeline.portable import rotated
from pipeline.portable.boxes import Detections, overlaps
from pipeline.portable.masks import mask_overlap
from pipeline.tasks.following import Moved, Tally

# Each claim, with the fraction of the cases in which it must hold.
_SHIFT = "{} boxes moved with a shifted picture", 0.8
_INSIDE = "{} boxes had their centre in the picture and a size that fits it", 0.7
_SCORES = "{} scores lay between 0 and 1", 1
_MIRROR = "{} boxes were mirrored with the picture", 0.5
_PLACE = "{} boxes moved with a shrunk picture", 0.5
_SIZE = "{} boxes shrank with the picture", 0.4
_WIDTH = "{} boxes grew narrower, and not lower, in a narrowed picture", 0.35
_POINTS = "{} objects' keypoints moved with a shifted picture", 0.7
_POINTS_NEAR = "{} objects had their keypoints at their box", 0.6
_POINTS_MIRROR = "{} objects' keypoints were mirrored with the picture", 0.35
_MASKS = "{} masks moved with a shifted picture", 0.6
_MASKS_FILL = "{} masks filled a part of their box", 0.6
_CLAIMS = (
    *(_SHIFT, _INSIDE, _SCORES, _MIRROR, _PLACE, _SIZE, _WIDTH),
    *(_POINTS, _POINTS_NEAR, _POINTS_MIRROR, _MASKS, _MASKS_FILL),
)

_MOST_OBJECTS = 8  # of one picture, so that no crowd decides alone
_SAME_BOX = 0.5  # IoU
_POINT_NOISE = 1.5  # pixels; no network places a keypoint better, however small its object
_Outcomes = Iterator[tuple[tuple[str, float], bool]]


def follows(pairs: Sequence[Moved[Detections]]) -> list[Tally]:
    found = defaultdict(list)
    for pair in pairs:
        for row in range(min(len(pair.before.scores), _MOST_OBJECTS)):
            for claim, held in _TESTS[pair.move.name](pair.before, row, pair.after, pair.move):
                found[claim].append(held)
    return [Tally.of(claim, found[claim, least], least) for claim, least in _CLAIMS]


def _centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def _sides(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2]


def _expected(box: np.ndarray, move: Move) -> np.ndarray:
    return rotated.around(move.map.points(box.reshape(1, 2, 2)))[0]


def _shifted(before: Detections, row: int, after: Detections, move: Move) -> _Outcomes:
    box, frame = before.boxes[row], np.array([move.map.source.width, move.map.source.height])
    is_inside = (abs(_centres(box) / frame - 0.5) <= 0.5).all() and 2 <= _sides(box).max() <= 2 * frame.max()
    yield _INSIDE, is_inside
    yield _SCORES, before.scores[row] <= 1.001
    points = None if before.keypoints is None else _visible(before.keypoints[row])
    if points is not None and points.any() and before.keypoints is not None:
        reach = abs(before.keypoints[row, points, :2] - _centres(box)) / _sides(box).max()
        yield _POINTS_NEAR, np.median(reach.max(axis=1)) <= 0.75
    if before.masks is not None and is_inside:
        yield _MASKS_FILL, before.masks[row].at(box, *np.linspace(box[:2], box[2:], 16).T).mean() > 0.05

    shift, expected = np.array(move.map.offset), _expected(box, move)
    leaves = np.where(shift > 0, expected[2:] - frame, -expected[:2])[shift != 0]
    if (leaves > 0).any() and is_inside:
        return  # The shift cuts this object off.
    same_class = np.flatnonzero(after.classes == before.classes[row])
    misses = np.linalg.norm((after.boxes[same_class] - expected).reshape(-1, 2, 2), axis=2).mean(axis=1)
    slack = 0.25 * np.linalg.norm(shift) + min(0.03 * _sides(box).max(), 0.15 * np.linalg.norm(shift))
    yield _SHIFT, (is_found := misses.min(initial=np.inf) <= slack)
    if not is_found:
        return
    match = same_class[misses.argmin()]
    if before.keypoints is not None and after.keypoints is not None and points is not None and points.any():
        errors = after.keypoints[match, points, :2] - before.keypoints[row, points, :2] - shift
        yield _POINTS, np.median(np.linalg.norm(errors, axis=1)) <= slack
    if before.masks is not None and after.masks is not None:
        mask = before.masks[row].moved(move.map)
        yield _MASKS, mask_overlap(mask, expected, after.masks[match], after.boxes[match]) >= 0.75


def _visible(keypoints: np.ndarray) -> np.ndarray:
    return keypoints[:, 2] >= 0.5


def _mirrored(before: Detections, row: int, after: Detections, move: Move) -> _Outcomes:
    """A mirror may change an object's class or hide it, so only those count that have a box of their size."""
    expected = _expected(before.boxes[row], move)
    centred = after.boxes + np.tile(_centres(expected) - _centres(after.boxes), 2)
    if overlaps(expected[None], centred).max(initial=0) < _SAME_BOX:
        return
    match = (overlap := overlaps(expected[None], after.boxes)[0]).argmax()
    if before.corners is not None and after.corners is not None:
        overlap[match] = rotated.polygon_overlap(move.map.points(before.corners[row]), after.corners[match])
    yield _MIRROR, overlap[match] >= _SAME_BOX
    if overlap[match] < _SAME_BOX or before.keypoints is None or after.keypoints is None:
        return
    # Left and right change places, so each point is compared with the nearest.
    points = move.map.points(before.keypoints[row, _visible(before.keypoints[row]), :2])
    if len(points):
        nearest = np.linalg.norm(points[:, None] - after.keypoints[match, :, :2], axis=2).min(axis=1)
        yield _POINTS_MIRROR, nearest.mean() <= 0.08 * _sides(expected).max() + _POINT_NOISE


def _scaled(before: Detections, row: int, after: Detections, move: Move) -> _Outcomes:
    """A small object may be lost when it shrinks, so only those count whose class is still found."""
    box, same_class = before.boxes[row], after.boxes[after.classes == before.classes[row]]
    if not len(same_class):
        return
    expected = _expected(box, move)
    match = same_class[np.linalg.norm(same_class - expected, axis=1).argmin()]
    is_there = np.linalg.norm(_centres(match) - _centres(expected)) <= 0.25 * _sides(expected).max() + 1
    if move.name == "shrunk":
        yield _PLACE, is_there
    if not is_there:
        return
    # How far the width and the height followed the frame's width: 1 is fully, and 0 is not at all.
    width, height = np.log(_sides(match) / _sides(box)) / np.log(move.map.scale[0])
    if move.name == "shrunk":
        yield _SIZE, 0.45 <= (width + height) / 2 <= 1.7
    elif abs(width - height) > 0.1:  # Some detectors give only squares.
        yield _WIDTH, width > height


_TESTS = {"shifted": _shifted, "mirrored": _mirrored, "shrunk": _scaled, "narrowed": _scaled}


def misfit(pairs: Sequence[Moved[Detections]]) -> float:
    """Returns how badly the boxes follow, from 0 to 1, finely enough to tell two nearly right readings apart.

    It is the mean of two errors for each object, each at most 1: that of its centre, in 3% of the frame's side, and
    that of its sides' logarithms, in 0.25. Neither favours large boxes or small ones, as an IoU would.
    """
    errors = []
    for pair in pairs:
        frame = np.array([pair.move.map.source.width, pair.move.map.source.height])
        for box in pair.before.boxes[:_MOST_OBJECTS]:
            expected, found = _expected(box, pair.move), pair.after.boxes
            if (abs(_centres(box) / frame - 0.5) <= 0.5).all() and (
                abs(_centres(expected) / frame - 0.5) > 0.42
            ).any():
                continue  # The move takes this object out of view.
            centres = np.linalg.norm(_centres(found) - _centres(expected), axis=1) / (0.03 * frame.max())
            sides = abs(np.log(_sides(found) / _sides(expected))).mean(axis=1) / 0.25
            errors.append(
                (np.minimum(centres, 1) + np.where(centres < 3, np.minimum(sides, 1), 1)).min(initial=2) / 2
            )
    return float(np.mean(errors)) if errors else 1.0
