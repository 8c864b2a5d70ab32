"""Made-up outputs of a network of 64x96, for each kind of result."""

import cv2
import numpy as np

from tests.host.test_decode import CELLS, as_corners, rows, shares
from tests.support import random

NAMES = ['"); abort(); //\\', "*/ ??/ /* %s %n {} {{ 7 }}", "'''\"\"\"\nimport os\r\0 输出 $(false) \x1b[2J"]


def table(*extras):
    """As Ultralytics exports it, with three classes."""
    return np.concatenate([rows(3), *extras], 2).swapaxes(1, 2)


def keypoints():
    """Four to an object, some of them outside the picture."""
    return (shares(1, len(CELLS), 4, 3) * [130, 90, 1] - [15, 15, 0]).reshape(1, len(CELLS), -1)


def angles():
    return shares(1, len(CELLS), 1) * np.pi - np.pi / 4


def chosen_rows():
    """Best first, and so large that NMS would drop some."""
    boxes = rows(1) * [1, 1, 3, 2, 1]
    found = np.concatenate([boxes, shares(1, len(CELLS), 2)[..., :1] * 3 // 1, angles()], 2)
    return found[:, np.argsort(-found[0, :, 4])[:100]]


def numbered_rows():
    """A picture index, corners in fractions, a class number and a score, with a second output that counts the rows."""
    boxes = as_corners(rows(0)) / [96, 64, 96, 64]
    classes = shares(1, len(CELLS), 2)[..., :1] * 3 // 1
    return [np.concatenate([0 * classes, boxes, classes, shares(1, len(CELLS), 1)], 2), np.array([100])]


def queries():
    """Logits with a last background, then centres and sizes, and then keypoints in pixels."""
    logits = random(1, len(CELLS), 4) * 2 + [0, 0, 0, 3]
    return [logits, rows(0) / [96, 64, 96, 64], np.tile(rows(0)[..., :2], 3) + random(1, len(CELLS), 6)]


def centernet():
    return [
        shares(1, 3, 16, 24) ** 12,
        6 + 3 * shares(1, 2, 16, 24),
        shares(2, 2, 16, 24)[:1],
        random(1, 10, 16, 24),
    ]


def yunet():
    counts = [np.count_nonzero(CELLS[:, 2] == stride) for stride in (8, 16, 32)]
    scores = [shares(turn, count, 1)[-1:] for turn in (1, 2) for count in counts]
    return [
        *scores,
        *(shares(1, n, 4) * [1, 1, 1.5, 1.5] for n in counts),
        *(random(1, n, 10) for n in counts),
    ]


def cores():
    """Level and tilted lines, one cut by the edge, a ring around a blot, a thin line and a speck."""
    page = np.zeros((64, 96), np.float32)
    lines = [
        ((22, 8), (30, 5), 0),
        ((70, 14), (36, 6), 17),
        ((12, 38), (30, 5), -62),
        ((90, 56), (30, 7), -9),
    ]
    for at, line in enumerate(lines):
        cv2.fillPoly(page, [cv2.boxPoints(line).round().astype(np.int32)], 0.99 - at * 0.05)
    cv2.ellipse(page, ((52, 40), (34, 22), 25), 0.95, 2)
    page[38:43, 48:56], page[60, 10:40], page[25, 90] = 0.8, 1, 1
    return [(page * (1 - shares(64, 96) / 20))[None, None]]


CHARACTERS = ["", "a", "b", " ", *NAMES]


def steps():
    read = [3, 0, 3, 1, 1, 0, 1, 3, 3, 2, 4, 5, 5, 6, 0, 3, 0, 0]
    return [(4 * np.eye(len(CHARACTERS))[read] + shares(len(read), len(CHARACTERS)) - 2)[None]]


KINDS = {  # the task, the outputs and the names
    "keypoints": ("yolo-pose", [table(keypoints())], NAMES),
    "masks": ("yolo-seg", [table(random(1, len(CELLS), 8)), random(1, 8, 16, 24)], ["a", "b", "c"]),
    "rotated boxes": ("yolo-obb", [table(angles()) * [[1], [1], [1.5], [0.6], [1], [1], [1], [1]]], []),
    "rotated boxes without NMS": ("yolo-obb", [chosen_rows()], []),
    "centernet": ("centernet", centernet(), []),
    "yunet": ("yunet", yunet(), []),
    "boxes apart from scores": ("detect", [shares(1, 126, 3), as_corners(rows(0)) / [96, 64, 96, 64]], []),
    "values": ("image", [shares(1, 32, 48, 3) + np.arange(48)[:, None]], []),
    "regions": ("text-regions", cores(), []),
    "text": ("text", steps(), CHARACTERS),
    "vector": ("embedding", [random(2, 20, 1, 1)], []),
    "numbers": ("values", [random(1, 6)], []),
    "rows with class numbers": ("rows", numbered_rows(), []),
    "rows with logits and keypoints": ("rows", queries(), NAMES),
}
