"""A small network for each board. Two of its outputs have the same shape, and a third has as many values."""

import onnx

from tests.acuity.runs import prepare
from tests.quantize.nets import kernel, net
from tests.support import random

SECTIONS = '[camera]\nheight = 24\nwidth = 36\n[preprocess]\ncolor = "bgr"\ndivide_by = 255'


def network():
    return net(
        """g (float[1,3,16,24] x) => (float[1,4,8,12] y, float[1,4,8,12] z, float[1,16,4,6] coarse) {
            a = Conv<pads=[1,1,1,1]>(x, wa, ba)  gate = Sigmoid(a)  b = Mul(a, gate)
            c = Conv<group=12, pads=[1,1,1,1], strides=[2,2]>(b, wc)  d = Relu(c)
            y = Conv(d, wy)  z = Conv(d, wz)  coarse = Conv<strides=[2,2]>(d, wd)
        }""",
        wa=kernel(12, 3, 3, 3) * 3,
        ba=random(12) / 4,
        wc=kernel(12, 1, 3, 3, seed=1),
        wy=kernel(4, 12, 1, 1, seed=2),
        wz=kernel(4, 12, 1, 1, seed=3),
        wd=kernel(16, 12, 2, 2, seed=4),
    )


def run_for(board, place, target="tune = false"):
    onnx.save(network(), place / "net.onnx")
    return prepare(place, place / "net.onnx", SECTIONS, target=target, board=board)
