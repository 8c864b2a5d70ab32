"""Blocks of current networks, as PyTorch writes them at opset 20."""

import numpy as np

from tests.stages.lower.cases import case

CASES = [
    case(
        "mobilenet-v3",
        "hard-swish axes-input dropped-axes",
        """c = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w, b); h = HardSwish(c); m = ReduceMean(h, hw)
        e = Conv(m, v); g = HardSigmoid<alpha=0.1666667>(e); s = Mul(g, h); p = ReduceMean<keepdims=0>(s, hw)
        y = Gemm<transB=1>(p, u, k)""",
        opset=20,
        w=(6, 4, 3, 3),
        b=(6,),
        hw=[-1, -2],
        v=(6, 6, 1, 1),
        u=(3, 6),
        k=(3,),
    ),
    case(
        "efficientnet",
        "axes-input allow-zero",
        """q = Pad(x, p); c = Conv<group=4, strides=[2,2]>(q, w); g = Sigmoid(c); s = Mul(c, g)
        m = ReduceMean(s, hw); y = Reshape<allowzero=1>(m, flat)""",
        opset=20,
        p=[0, 0, 0, 0, 0, 0, 1, 1],
        w=(4, 1, 3, 3),
        hw=[-1, -2],
        flat=[1, 4],
    ),
    case(
        "convnext",
        "layer-norm gelu",
        """c = Conv<group=4, pads=[3,3,3,3]>(x, w, b); t = Transpose<perm=[0,2,3,1]>(c)
        n = LayerNormalization<axis=-1, stash_type=1>(t, s, b); m = MatMul(n, up); a = Add(m, k); g = Gelu(a)
        d = MatMul(g, down); r = Transpose<perm=[0,3,1,2]>(d); y = Add(r, x)""",
        opset=20,
        w=(4, 1, 7, 7),
        b=(4,),
        s=(4,),
        up=(4, 16),
        k=(16,),
        down=(16, 4),
    ),
    case(
        "yolov8-head",
        "newer-resize split-input softmax-one-axis",
        """u = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, "", twice)
        c = Conv(u, w); f = Reshape(c, cells); box, cls = Split<axis=1>(f, parts); r = Reshape(box, bins)
        t = Transpose<perm=[0,2,1,3]>(r); p = Softmax<axis=1>(t); d = Conv(p, steps); e = Reshape(d, sides)
        lt, rb = Split<axis=1, num_outputs=2>(e); a = Sub(grid, lt); b = Add(grid, rb); s = Sigmoid(cls)
        y = Concat<axis=1>(a, b, s)""",
        (1, 4, 2, 3),
        20,
        twice=[1, 1, 2, 2.0],
        w=(35, 4, 1, 1),
        cells=[1, 35, -1],
        parts=[32, 3],
        bins=[1, 4, 8, 24],
        sides=[1, 4, 24],
        grid=(1, 2, 24),
        steps=np.arange(8.0).reshape(1, 8, 1, 1),
    ),
]
