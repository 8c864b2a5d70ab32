import re

import numpy as np
import onnx
import pytest

from pipeline.graph.runtime import Session
from pipeline.output.manifest import read_manifest
from pipeline.portable.fit import Size
from pipeline.quantize.gradients.backward import RULES, Backward, guessed_gradients
from pipeline.quantize.network import Network
from pipeline.quantize.sensitivity import Objective
from pipeline.quantize.tune.linear import Linear
from tests.acuity.runs import prepare
from tests.quantize.nets import integers, net
from tests.support import random, small_net
from tests.tasks.decoding import decoder_for

WEIGHTED = {
    "dense": ("y = Conv<pads=[1,0,0,2]>(x, w)", (5, 4, 3, 3)),
    "pointwise": ("y = Conv(x, w)", (5, 4, 1, 1)),
    "strided pointwise": ("y = Conv<strides=[2,2]>(x, w)", (5, 4, 1, 1)),
    "padded pointwise": ("y = Conv<pads=[1,1,1,1]>(x, w)", (5, 4, 1, 1)),
    "strided": ("y = Conv<strides=[2,3], pads=[1,1,1,1]>(x, w)", (5, 4, 3, 2)),
    "same": ('y = Conv<strides=[2,2], auto_pad="SAME_UPPER">(x, w)', (5, 4, 3, 3)),
    "depthwise": ("y = Conv<group=4, dilations=[2,2], pads=[2,2,2,2]>(x, w)", (4, 1, 3, 3)),
    "strided depthwise": ("y = Conv<group=4, strides=[2,2]>(x, w)", (4, 1, 3, 3)),
    "grouped": ("y = Conv<group=2>(x, w)", (6, 2, 3, 3)),
    "transposed": (
        "y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, w)",
        (4, 3, 3, 3),
    ),
    "grouped transposed": ("y = ConvTranspose<strides=[2,2], group=2>(x, w)", (4, 3, 2, 2)),
    "gemm": ("f = Flatten(x) y = Gemm<transB=1>(f, w)", (5, 192)),
    "matmul": ("y = MatMul(x, w)", (8, 5)),
}
OTHERS = [
    "s = Sigmoid(x) y = Mul(x, s)",
    "s = Softplus(x) t = Tanh(s) y = Mul(x, t)",
    "s = HardSigmoid(x) y = Mul(x, s)",
    "y = LeakyRelu<alpha=0.2>(x)",
    "y = Clip(x, zero, six)",
    "y = Mul(x, x)",
    "e = Exp(x) y = Div(x, e)",
    "m = GlobalAveragePool(x) y = Sub(x, m)",
    "y = ReduceMean<axes=[2,3], keepdims=0>(x)",
    "y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(x)",
    "y = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
    'y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, none, twice)',
    "a, b = Split<axis=1>(x) y = Concat<axis=2>(b, a, b)",
    "y = Pad(x, pads)",
    "y = Gather<axis=1>(x, order)",
    "t = Transpose<perm=[0,2,3,1]>(x) y = Softmax<axis=3>(t)",
    "t = Transpose<perm=[0,1,3,2]>(x) y = MatMul(x, t)",
    "y = MatMul(x, row)",
    "y = MatMul(column, x)",
    "y = InstanceNormalization(x, gains, gains)",
    "y = LRN<size=3, alpha=0.9>(x)",
    "y = LogSoftmax<axis=2>(x)",
    "y = GlobalMaxPool(x)",
    *(
        f"y = Reduce{kind}<axes=[1,-1], keepdims=0>(x)"
        for kind in "Sum SumSquare L1 L2 Max Min LogSumExp".split()
    ),
    "y = ReduceProd<axes=[1]>(x)",
    "e = Exp(x) y = ReduceLogSum(e)",
    "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
    "y = AveragePool<kernel_shape=[3,3], pads=[1,0,1,0], strides=[2,2], count_include_pad=1>(x)",
    "y = AveragePool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)",
    'y = Resize<mode="linear">(x, none, twice)',
    'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, none, none, sizes)',
    "y = Sin(x)",
    "g = Greater(x, zero) e = Exp(x) y = Where(g, x, e)",
    "y = GatherND(x, cell)",
    "g = GatherND(x, cell) e = Exp(g) y = ScatterND(x, cell, e)",
    "m = ReduceSum<axes=[0,2,3]>(x) a = ArgMax<axis=1>(m) y = Gather<axis=1>(x, a)",
]
CONSTANTS = {
    "none": np.zeros(0, np.float32),
    "twice": np.float32([1, 1, 2, 2]),
    "pads": integers(0, 0, 1, 2, 0, 0, 0, 1),
    "order": integers(3, 0, 0),
    "row": random(8),
    "column": random(6),
    "gains": np.float32([0.1, 1, 3, 10]),
    "sizes": integers(1, 4, 4, 13),
    "cell": np.array([[0, 2]]),
}


def traced(body, **weights):
    model = net(f"g (float[1,4,6,8] x) => (float[?] y) {{ {body} }}", **weights)
    session = Session(model, [name for node in model.graph.node for name in node.output])
    x = random(1, 4, 6, 8, seed=1)
    return Network(model), session, {"x": x} | session({"x": x})


@pytest.mark.parametrize(("body", "shape"), [*WEIGHTED.values(), *((body, None) for body in OTHERS)])
def test_gradients_match_finite_differences(body, shape):
    used = {name: value for name, value in CONSTANTS.items() if re.search(rf"\b{name}[,)]", body)}
    network, session, values = traced(body, **used, **({"w": random(*shape)} if shape else {}))
    probe, nudge = random(*values["y"].shape, seed=2), random(1, 4, 6, 8, seed=3) * np.float32(3e-4)
    gradient = dict(Backward(network)(values, {"y": probe}))["x"]
    up, down = (session({"x": values["x"] + step})["y"] for step in (nudge, -nudge))
    assert np.vdot(gradient, nudge) == pytest.approx(np.vdot(probe, up - down) / 2, rel=0.02)
    assert guessed_gradients(network) == []


def test_a_run_warns_of_an_operator_without_a_rule(monkeypatch, tmp_path):
    monkeypatch.delitem(RULES, "Relu")
    onnx.save(small_net(), tmp_path / "net.onnx")
    out = prepare(tmp_path, tmp_path / "net.onnx", '[preprocess]\ncolor = "rgb"')
    assert 'no gradient rule for Relu "y"' in " ".join(read_manifest(out).warnings)


@pytest.mark.parametrize(("body", "shape"), WEIGHTED.values(), ids=WEIGHTED)
def test_every_layer_with_weights_is_a_matrix_times_patches(body, shape):
    network, _, values = traced(body, w=random(*shape))
    linear = Linear.at(network, network.layers[-1])
    kernels, wanted = linear.kernels(random(*shape)), linear.by_place(values["y"])
    patches = linear.patches(values[linear.layer.inputs[0]], np.arange(wanted.shape[1]))
    matrix = kernels.reshape(*kernels.shape[:2], -1)
    np.testing.assert_allclose((matrix @ patches).reshape(wanted.shape), wanted, atol=1e-4)
    assert np.array_equal(linear.stored(matrix), random(*shape))


def probe_for(task, output, size):
    shape = ",".join(map(str, output.shape))
    network = Network(net(f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}"))
    return Objective(network, decoder_for(task, [output], size)).probes(
        {"y": output}, np.random.default_rng(0)
    )["y"]


@pytest.mark.parametrize(("task", "anchors"), [("yolox", 1), ("yolov5", 3), ("yolov8", 1)])
def test_a_detectors_errors_count_where_it_finds_something(task, anchors):
    rows = np.full((1, 42 * anchors, 8), 1e-4, np.float32)
    rows[..., :4] = [30, 20, 10, 10]
    rows[0, 7, 4:6] = 0.8
    turn = (lambda table: table.mT) if task == "yolov8" else (lambda table: table)
    boxes = np.abs(turn(probe_for(task, turn(rows), Size(32, 64)))[0, :, :4])
    assert boxes[7].min() > 20 * np.delete(boxes, 7, axis=0).max()


def test_a_classifiers_errors_count_among_its_likely_classes():
    logits = np.float32([[20, 19, 18, 0, 0, 0]])
    probe = probe_for("classify", logits, Size(8, 8))[0]
    assert np.abs(probe[:3]).max() > 20 * np.abs(probe[3:]).max()
    assert probe.sum() == pytest.approx(0, abs=1e-6)  # the same shift of every logit costs nothing
