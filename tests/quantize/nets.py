"""Small networks that 8 bits hurt, and pictures for them."""

import cv2
import numpy as np
import onnx

from pipeline.graph.ports import shape_of
from pipeline.quantize.steps import quantize
from pipeline.targets.chips import A311D, S905D3
from tests.support import build, random

ACTIVATIONS = {
    "relu": "{y} = Relu({x})",
    "leaky": "{y} = LeakyRelu<alpha=0.1>({x})",
    "relu6": "{y} = Clip({x}, zero, six)",
    "silu": "{x}_gate = Sigmoid({x}) {y} = Mul({x}, {x}_gate)",
    "hardswish": "{x}_gate = HardSigmoid<alpha=0.16666667, beta=0.5>({x}) {y} = Mul({x}, {x}_gate)",
}
NUMBERS = {"zero": np.float32(0), "three": np.float32(3), "six": np.float32(6)}


def net(text, **weights):
    """A model as the lower stage leaves one. It may use the names in NUMBERS."""
    used = {name: value for name, value in NUMBERS.items() if f" {name}" in text}
    model = build(text, **used, **weights)
    for node in model.graph.node:
        if node.op_type.startswith("Conv"):
            node.attribute.append(
                onnx.helper.make_attribute("kernel_shape", weights[node.input[1]].shape[2:])
            )
    return model


def kernel(*shape, seed=0):
    """Weights that keep their input's spread."""
    return random(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[1:])))


def integers(*values):
    return np.array(values, np.int64)


def uneven(activation, spread=300):
    """Conv, depthwise Conv, Conv. The first one's channels lie far apart, and the second evens them out."""
    gains = np.random.default_rng(0).permutation(np.geomspace(4 / spread, 4, 12)).astype(np.float32)
    act = ACTIVATIONS[activation]
    return net(
        f"""g (float[1,3,16,24] x) => (float[1,6,8,12] y) {{
            a = Conv<pads=[1,1,1,1]>(x, wa)
            {act.format(x="a", y="b")}
            c = Conv<group=12, pads=[1,1,1,1], strides=[2,2]>(b, wc, bc)
            {act.format(x="c", y="d")}
            y = Conv(d, wy)
        }}""",
        wa=kernel(12, 3, 3, 3) * gains[:, None, None, None] / (8 if activation == "relu6" else 1),
        wc=kernel(12, 1, 3, 3, seed=1) / gains[:, None, None, None] * (8 if activation == "relu6" else 1),
        bc=random(12, seed=2) / 4,
        wy=kernel(6, 12, 1, 1, seed=3),
    )


def pictures(model, count, seed=0, pixels=False):
    """Smooth noise in the shape of the model's input."""
    shape = shape_of(model.graph.input[0])
    found = []
    for number in range(count):
        noise = random(*shape, seed=1000 * seed + number)
        values = 2 * cv2.GaussianBlur(noise.reshape(-1, shape[-1]), (3, 3), 0).reshape(shape)
        found.append(np.clip(np.rint(128 + 80 * values), 0, 255) if pixels else values.clip(-2, 2))
    return found


def quantized(
    model, *, tune, quantization="uint8", decoder=None, pixels=False, count=8, has_int16=True, **options
):
    return quantize(
        model,
        chip=A311D if has_int16 else S905D3,
        quantization=quantization,
        calibration=pictures(model, count, pixels=pixels),
        unseen=pictures(model, 4, seed=1, pixels=pixels),
        decoder=decoder,
        tune=tune,
        pixel_input=pixels,
        **options,
    )


def worst(score):
    return max(score.errors.values())


def everything():
    """One of each form that the quantizer has a rule for, from an NHWC frame to a map and class scores."""
    return net(
        """g (float[1,20,24,3] x) => (float[1,16,16,4] map, float[1,5] odds) {
            planes = Transpose<perm=[0,3,1,2]>(x)
            small = Resize<mode="linear">(planes, none, none, sizes)
            padded = Concat<axis=2>(small, border)
            swapped = Gather<axis=1>(padded, order)
            centred = Sub(swapped, mean)
            scaled = Mul(centred, gain)
            a = Conv<pads=[1,1,1,1], strides=[2,2]>(scaled, wa)
            normed = BatchNormalization(a, gamma, beta, mu, variance)
            b = LeakyRelu<alpha=0.1>(normed)
            left, right = Split<axis=1>(b)
            wide = Pad(right, pads)
            c = Conv<group=2, dilations=[2,2]>(wide, wc)
            d = Clip(c, zero, six)
            joined = Concat<axis=1>(left, d)
            pairs = Reshape(joined, five)
            turned = Transpose<perm=[0,2,1,3,4]>(pairs)
            mixed = Reshape(turned, four)
            e = Conv(mixed, we)
            shifted = Add(e, three)
            gate = Clip(shifted, zero, six)
            product = Mul(e, gate)
            f = Div(product, six)
            pooled = GlobalAveragePool(f)
            squeezed = Conv(pooled, ws)
            excited = Sigmoid(squeezed)
            g = Mul(f, excited)
            peaks = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(g)
            h = Add(peaks, mixed)
            up = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(h, wu)
            i = Tanh(up)
            j = Conv(i, wj)
            map = Transpose<perm=[0,2,3,1]>(j)
            k = Conv(h, wk)
            l = Relu(k)
            means = ReduceMean<axes=[2,3], keepdims=0>(l)
            m = Gemm<transB=1>(means, wm, bm)
            n = Relu(m)
            o = MatMul(n, wo)
            logits = Add(o, bo)
            odds = Softmax(logits)
        }""",
        none=np.zeros(0, np.float32),
        sizes=integers(1, 3, 12, 16),
        border=np.full((1, 3, 4, 16), 114, np.float32),
        order=integers(2, 1, 0),
        mean=np.float32([104, 117, 123]).reshape(1, 3, 1, 1),
        gain=np.float32([0.017, 0.018, 0.016]).reshape(1, 3, 1, 1),
        wa=kernel(8, 3, 3, 3),
        gamma=np.geomspace(0.1, 4, 8).astype(np.float32),
        beta=random(8, seed=1) / 8,
        mu=random(8, seed=2) / 8,
        variance=np.full(8, 0.5, np.float32),
        pads=integers(0, 0, 2, 2, 0, 0, 2, 2),
        wc=kernel(4, 2, 3, 3, seed=3),
        five=integers(1, 2, 4, 8, 8),
        four=integers(1, 8, 8, 8),
        we=kernel(8, 8, 1, 1, seed=4),
        ws=kernel(8, 8, 1, 1, seed=5),
        wu=kernel(8, 6, 3, 3, seed=6),
        wj=kernel(4, 6, 1, 1, seed=7),
        wk=kernel(10, 8, 1, 1, seed=8),
        wm=kernel(7, 10, seed=9),
        bm=random(7, seed=10),
        wo=kernel(7, 5, seed=11),
        bo=random(5, seed=12),
    )


def attention():
    """Three MatMuls with weights read one tensor of three axes."""
    gains = np.geomspace(0.02, 1, 8, dtype=np.float32)
    return net(
        """g (float[1,3,8,12] x) => (float[?] y) {
            a = Conv<strides=[2,2]>(x, w)  b = Relu(a)  c = Conv(b, u)
            flat = Reshape(c, places)  t = Transpose<perm=[0,2,1]>(flat)
            q = MatMul(t, wq)  k = MatMul(t, wk)  v = MatMul(t, wv)
            turned = Transpose<perm=[0,2,1]>(k)  scores = MatMul(q, turned)  shares = Sigmoid(scores)
            active = Relu(v)  y = MatMul(shares, active)
        }""",
        w=kernel(8, 3, 2, 2) * gains[:, None, None, None],
        u=kernel(8, 8, 1, 1) / gains[:, None, None],
        places=integers(1, 8, 24),
        **{name: kernel(8, 8, seed=seed) for seed, name in enumerate(("wq", "wk", "wv"))},
    )
