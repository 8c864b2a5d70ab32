"""Small networks with the heads that detectors are exported with, and a cut that is always verified."""

import numpy as np
import onnx

from pipeline.stages.cut import stage as cut
from pipeline.verify.checks import check_same
from tests.support import build, noise_for, random


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def filters(count, channels=3, seed=0):
    return random(count, channels, 1, 1, seed=seed + count)


def names(ports):
    return [port.name for port in ports]


def ends(outcome):
    return names(outcome.model.graph.output)


def tail_ops(outcome):
    return [node.op_type for node in outcome.claim.tail.graph.node]


def verified_cut(model, where="auto", samples=None):
    samples = samples or [noise_for(model, seed) for seed in (1, 2)]
    before = model.SerializeToString()
    outcome = cut.apply(model, where, samples)
    assert model.SerializeToString() == before
    if outcome.model is not model:
        tail = outcome.claim.tail
        for part in (outcome.model, tail):
            onnx.checker.check_model(part, full_check=True)
        assert names(outcome.model.graph.input) == names(model.graph.input)
        assert names(tail.graph.input) == ends(outcome)
        assert names(tail.graph.output) == names(model.graph.output)
        assert check_same(model, outcome.model, outcome.claim, samples)[0].difference == 0
    return outcome


def boxes_and_scores():
    """4 rows in 0..640 and 80 rows in 0..1."""
    return build(
        """g (float[1,3,4,6] x) => (float y) {
            raw = Conv(x, w4)  size = Abs(raw)  capped = Clip(size, zero, one)  boxes = Mul(capped, side)
            logits = Conv(x, w80)  scores = Sigmoid(logits)
            both = Concat<axis=1>(boxes, scores)  y = Reshape(both, rows)
        }""",
        w4=filters(4),
        w80=filters(80),
        zero=np.float32(0),
        one=np.float32(1),
        side=np.float32(640),
        rows=ints(1, 84, -1),
    )


def decoded_yolox(in_place=False):
    """Exp, grid and stride in the graph. Older exports write the decoded boxes back with ScatterND."""
    cells = np.indices((4, 6)).reshape(2, -1)[::-1].T[None].astype(np.float32)
    places = np.stack(np.indices((1, 24, 4)), axis=-1)
    join = (
        "boxes = Concat<axis=2>(centres, sides)  y = ScatterND(rows, places, boxes)"
        if in_place
        else "y = Concat<axis=2>(centres, sides, rest)"
    )
    return build(
        f"""g (float[1,3,4,6] x) => (float y) {{
            box = Conv(x, w4)  obj = Conv(x, w1)  cls = Conv(x, w3)  p = Sigmoid(obj)  q = Sigmoid(cls)
            level = Concat<axis=1>(box, p, q)  flat = Reshape(level, shape)
            rows = Transpose<perm=[0,2,1]>(flat)
            xy, wh, rest = Split<axis=2, split=[2,2,4]>(rows)
            moved = Add(xy, grid)  centres = Mul(moved, stride)  grown = Exp(wh)  sides = Mul(grown, stride)
            {join}
        }}""",
        w4=filters(4) / 4,
        w1=filters(1),
        w3=filters(3),
        shape=ints(1, 8, -1),
        grid=cells,
        stride=np.full((1, 24, 1), 32, np.float32),
        **({"places": places} if in_place else {}),
    )


def yolov8(projection="Conv"):
    """Two strides; each side of a box is the mean of a distribution over 16 bins."""
    ramp = np.arange(16, dtype=np.float32)
    dfl = {
        "Conv": "bins = Transpose<perm=[0,2,1,3]>(four)  shares = Softmax<axis=1>(bins)",
        "MatMul": "bins = Transpose<perm=[0,1,3,2]>(four)  shares = Softmax<axis=3>(bins)",
    }[projection]
    return build(
        f"""g (float[1,3,4,6] x) => (float y) {{
            small = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
            cls0 = Conv(x, w5)  cls1 = Conv(small, w5)  box0 = Conv(x, w64)  box1 = Conv(small, w64)
            level0 = Concat<axis=1>(box0, cls0)  level1 = Concat<axis=1>(box1, cls1)
            flat0 = Reshape(level0, rows)  flat1 = Reshape(level1, rows)  all = Concat<axis=2>(flat0, flat1)
            box, cls = Split<axis=1>(all, parts)
            four = Reshape(box, by_side)  {dfl}
            means = {projection}(shares, ramp)  sides = Reshape(means, plain)
            near, far = Split<axis=1>(sides)  low = Sub(points, near)  high = Add(points, far)
            corners = Concat<axis=1>(low, high)  boxes = Mul(corners, strides)
            scores = Sigmoid(cls)  y = Concat<axis=1>(boxes, scores)
        }}""",
        opset=17,
        w5=filters(5),
        w64=filters(64),
        rows=ints(1, 69, -1),
        parts=ints(64, 5),
        by_side=ints(1, 4, 16, -1),
        ramp=ramp.reshape(1, 16, 1, 1) if projection == "Conv" else ramp,
        plain=ints(1, 4, -1),
        points=random(1, 2, 30),
        strides=floats([8] * 24 + [16] * 6),
    )


def with_nms(after="", outputs="float kept", **weights):
    return build(
        f"""g (float[1,3,4,6] x) => ({outputs}) {{
            box = Conv(x, w4)  flat = Reshape(box, by_four)  centred = Transpose<perm=[0,2,1]>(flat)
            boxes = MatMul(centred, to_corners)
            cls = Conv(x, w2)  p = Sigmoid(cls)  scores = Reshape(p, by_two)
            chosen = NonMaxSuppression(boxes, scores, most, overlap, least)
            index = Gather<axis=1>(chosen, two)  kept = Gather<axis=1>(boxes, index)  {after}
        }}""",
        w4=filters(4),
        w2=filters(2),
        by_four=ints(1, 4, -1),
        by_two=ints(1, 2, -1),
        to_corners=floats([1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]),
        most=ints(10),
        overlap=floats(0.5),
        least=floats(0.6),
        two=np.int64(2),
        **weights,
    )
