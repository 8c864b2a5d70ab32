"""Decoded rows of many layouts, which all hold the same two objects, for a network of 64x96."""

import numpy as np

from pipeline.portable.fit import Size

NETWORK = Size(64, 96)
SIDES = np.array([96, 64, 96, 64])
COUNT = 200
BOXES, SCORES, CLASSES = [[10, 20, 40, 50], [60, 8, 90, 30]], [0.9, 0.8], [2, 1]

_rng = np.random.default_rng(0)
_middles, _halves = _rng.uniform(0.1, 0.9, (COUNT, 2)) * SIDES[:2], _rng.uniform(3, 6, (COUNT, 2))
corners = np.hstack([_middles - _halves, _middles + _halves])
corners[:2] = BOXES
sizes = corners[:, 2:] - corners[:, :2]
centres, left_top = np.hstack([corners[:, :2] + sizes / 2, sizes]), np.hstack([corners[:, :2], sizes])
by_class = _rng.uniform(1e-4, 1e-3, (COUNT, 3))
by_class[[0, 1], CLASSES] = SCORES
score, label = by_class.max(1, keepdims=True), by_class.argmax(1)[:, None]
points = np.hstack([corners[:, :2] + sizes * share for share in (0.2, 0.5, 0.7)])
softmax = np.hstack([by_class, 1 - by_class.sum(1, keepdims=True)])


def table(*columns):
    return np.hstack(columns, dtype=np.float32)[None]


def _padded_with_objects():
    """The rows past the count hold what an earlier picture left there."""
    return table(np.where(np.arange(COUNT)[:, None] < 150, score, 0.95))[..., 0]


# The outputs, and the keys that only pictures could settle.
LAYOUTS = {
    "a class number": ([table(corners, score, label)], {}),
    "the class first": ([table(label, score, corners)[0]], {}),
    "a picture index": ([table(0 * label, corners, label, score)[0]], {}),
    "DetectionOutput": ([table(0 * label, label, score, corners / SIDES)[None]], {}),
    "padded with -1": ([np.hstack([table(label, score, corners), np.full((1, 300, 6), -1, "f")])], {}),
    "dets and labels": ([table(corners, score), label.T], {}),
    "labels, boxes and scores": ([label.T, table(corners), table(score)[..., 0]], {}),
    "a count, and y first": (
        [
            table((corners / SIDES)[:, [1, 0, 3, 2]]),
            table(label)[..., 0],
            _padded_with_objects(),
            np.float32([150]),
        ],
        {"order": "yx"},
    ),
    "left, top and size": ([table(left_top, by_class)], {"box_format": "left-top-size"}),
    "transposed centres": ([table(centres, by_class).swapaxes(1, 2)], {}),
    "an objectness": ([table(centres, score / 0.95, 0.95 * (by_class == score))], {}),
    "an auxiliary head": ([table(centres, by_class), table(centres + 3, by_class)], {}),
    "logits for a sigmoid": ([table(np.log(by_class / (1 - by_class))), table(centres / SIDES)], {}),
    "logits for a softmax": ([table(np.log(softmax) + 4), table(centres / SIDES)], {}),
    "keypoints in pixels": ([table(corners / SIDES, score, label, points)], {}),
    "keypoints apart": ([table(corners), table(by_class), table(points / np.tile(SIDES[:2], 3))], {}),
}
