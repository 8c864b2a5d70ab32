"""Encodes known objects as each family's raw head does, by code that shares nothing with the decoder."""

from dataclasses import dataclass, field

import numpy as np

HEIGHT, WIDTH, CLASSES = 64, 96, 3
# The level, the cell's row and column, the anchor, the class, and the centre and size in pixels.
OBJECTS = [(0, 2, 9, -1, 1, (75.5, 21.0, 22.0, 14.0)), (1, 2, 1, 0, 2, (25.0, 42.5, 30.0, 36.0))]
STRIDES, SCORE = (8, 16), 0.9
ANCHORS = [[10, 14, 16, 12, 20, 20], [24, 30, 40, 28, 50, 50]]


def logit(share):
    return np.log(share / (1 - share))


def distances(box, centre, unit):
    (x, y, w, h), (cx, cy) = box, centre
    return np.array([cx - x + w / 2, cy - y + h / 2, x + w / 2 - cx, y + h / 2 - cy]) / unit


def bins(lengths, count):
    return np.log((1 - abs(lengths[:, None] - np.arange(count))).clip(1e-9)).ravel()


def points_of(box):
    x, y, w, h = box
    return np.array([[x - w / 4, y - h / 4], [x + w / 4, y]])


# Each takes the box, the cell's top left corner, the stride and the anchor.
def gfl(box, corner, stride, anchor):
    return bins(distances(box, corner + stride / 2, stride), 8)


def scrfd(box, corner, stride, anchor):
    return [*distances(box, corner, stride), *((points_of(box) - corner) / stride).ravel()]


def yolov5(box, corner, stride, anchor):
    return logit(np.array([*((box[:2] - corner) / stride + 0.5) / 2, *np.sqrt(box[2:] / anchor) / 2]))


def yolov3(box, corner, stride, anchor):
    return [*logit((box[:2] - corner) / stride), *np.log(box[2:] / anchor)]


def ssd(box, corner, stride, anchor):
    x, y, w, h = *(box[:2] - corner - stride / 2) / anchor / 0.1, *np.log(box[2:] / anchor) / 0.2
    return [y, x, h, w]


def blazeface(box, corner, stride, anchor):
    return [*box[:2] - corner - stride / 2, *box[2:], *(points_of(box) - corner - stride / 2).ravel()]


def fastestdet(box, corner, stride, anchor):
    return [*np.arctanh((box[:2] - corner) / stride), *logit(box[2:] / [WIDTH, HEIGHT])]


def tables(encode, anchors):
    """Returns the class logits, the objectness logits and the coded boxes of each level, as H x W x A x numbers."""
    levels = []
    for stride, count in zip(STRIDES, anchors, strict=True):
        shape = (HEIGHT // stride, WIDTH // stride, count)
        width = len(encode(np.array([4.0] * 4), np.zeros(2), 8, np.array([8, 8])))
        levels.append(
            [np.full((*shape, CLASSES), -9.0), np.full((*shape, 1), -9.0), np.zeros((*shape, width))]
        )
    for level, row, column, anchor, index, box in OBJECTS:
        stride, sizes = STRIDES[level], np.reshape(ANCHORS[level], (-1, 2))[: anchors[level]]
        scores, objectness, boxes = (table[row, column, anchor] for table in levels[level])
        scores[index], objectness[0] = logit(SCORE), 20
        boxes[:] = encode(np.array(box), np.array([column, row]) * float(stride), stride, sizes[anchor])
    return levels


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def as_rows(x):
    return x.reshape(1, -1, x.shape[-1])


def as_map(x):
    return x.reshape(1, *x.shape[:2], -1).transpose(0, 3, 1, 2)


@dataclass
class Head:
    outputs: list
    keys: dict = field(default_factory=dict)  # The outputs are called "0", "1" and so on.

    def __post_init__(self):
        self.outputs = [np.ascontiguousarray(output, np.float32) for output in self.outputs]
        self.keys = {"strides": list(STRIDES), "score_function": "sigmoid", **self.keys}


def _joined(numbers, boxes, objectness, scores):
    return {
        "boxes": [f"{n}[{boxes}]" for n in numbers],
        "objectness": [f"{n}[{objectness}]" for n in numbers],
        "scores": [f"{n}[{scores}]" for n in numbers],
    }


def _with_background(scores):
    shares = sigmoid(scores)
    return np.log(np.concatenate([1 - shares.sum(axis=-1, keepdims=True), shares], -1))


_YOLO = {"anchors_per_cell": 3, "box_unit": "anchor", "cell_offset": 0, "anchors": ANCHORS}
_V5 = [np.concatenate([b, o, s], -1) for s, o, b in tables(yolov5, (3, 3))]
HEADS = {
    "NanoDet": Head(
        [as_rows(x) for s, _, b in tables(gfl, (1, 1)) for x in (b, sigmoid(s))],
        {
            "boxes": ["0", "2"],
            "scores": ["1", "3"],
            "score_function": "none",
            "box_coding": "bins",
            "cell_offset": 0.5,
        },
    ),
    "joined columns": Head(
        [
            np.concatenate(
                [as_rows(np.concatenate([s, b], -1)) for s, _, b in tables(gfl, (1, 1))], 1
            ).swapaxes(1, 2)
        ],
        {"scores": "0[0:3]", "boxes": "0[3:35]", "box_coding": "bins", "cell_offset": 0.5},
    ),
    "SCRFD": Head(
        [as_rows(x)[0] for s, _, b in tables(scrfd, (2, 2)) for x in (s, b[..., :4], b[..., 4:])],
        {
            "anchors_per_cell": 2,
            "scores": ["0", "3"],
            "boxes": ["1", "4"],
            "keypoints": ["2", "5"],
            "box_coding": "distances",
            "cell_offset": 0,
        },
    ),
    "YOLOv5's maps": Head(
        list(map(as_map, _V5)),
        _YOLO | _joined((0, 1), "0:4", "4:5", "5:8") | {"box_coding": "sigmoid-square"},
    ),
    "YOLOv5 behind its Sigmoid, in five axes": Head(
        [sigmoid(x).transpose(2, 0, 1, 3)[None] for x in _V5],
        _YOLO
        | _joined((0, 1), "0:4", "4:5", "5:8")
        | {"box_coding": "sigmoid-square", "score_function": "none"},
    ),
    "YOLOv5's rows": Head(
        [np.concatenate([as_rows(x.transpose(2, 0, 1, 3)) for x in _V5], 1)],
        _YOLO
        | _joined((0, 0), "0:4", "4:5", "5:8")
        | {"box_coding": "sigmoid-square", "anchor_layout": "by-anchor"},
    ),
    "YOLOv3, channels last and coarse first": Head(
        [as_map(np.concatenate([b, o, s], -1)).transpose(0, 2, 3, 1) for s, o, b in tables(yolov3, (3, 3))][
            ::-1
        ],
        _YOLO | _joined((1, 0), "0:4", "4:5", "5:8") | {"box_coding": "sigmoid-exp"},
    ),
    "Yolo-FastestV2": Head(
        [
            np.concatenate([as_map(b), as_map(o), as_map(s.max(axis=2, keepdims=True))], 1)
            for s, o, b in tables(yolov5, (3, 3))
        ],
        _YOLO
        | _joined((0, 1), "0:12", "12:15", "15:18")
        | {"box_coding": "sigmoid-square", "anchor_layout": "by-part"},
    ),
    "SSD": Head(
        [
            np.concatenate([as_rows(part(level)) for level in tables(ssd, (3, 3))], 1)
            for part in (lambda x: x[2], lambda x: _with_background(x[0]))
        ],
        _YOLO
        | {
            "boxes": "0",
            "scores": "1",
            "score_function": "softmax",
            "background": "first",
            "box_coding": "exp",
            "cell_offset": 0.5,
            "variances": [0.1, 0.2],
            "order": "yx",
        },
    ),
    "BlazeFace": Head(
        [np.concatenate([as_rows(level[at]) for level in tables(blazeface, (2, 3))], 1) for at in (2, 0)],
        {
            "anchors_per_cell": [2, 3],
            "boxes": "0[0:4]",
            "keypoints": "0[4:8]",
            "scores": "1",
            "box_coding": "linear",
            "box_unit": "pixel",
            "cell_offset": 0.5,
        },
    ),
    "FastestDet": Head(
        [as_map(np.concatenate([sigmoid(o), b, sigmoid(s)], -1)) for s, o, b in tables(fastestdet, (1, 1))],
        _joined((0, 1), "1:5", "0:1", "5:8")
        | {"score_function": "none", "box_coding": "tanh-sigmoid", "box_unit": "picture", "cell_offset": 0},
    ),
}
