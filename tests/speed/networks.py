"""Small networks that the speed rules have work in."""

import numpy as np

from pipeline.stages.lower.stage import lower
from tests.support import build, random


def ints(*values):
    return np.array(values, np.int64)


def filters(*shape, seed=0):
    return random(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[1:])))


def lowered(body, shape=(1, 3, 64, 96), outputs="y", **weights):
    ports = ", ".join(f"float[?,?,?,?] {name}" for name in outputs.split())
    return lower(build(f"net (float[{','.join(map(str, shape))}] x) => ({ports}) {{ {body} }}", **weights))[0]


def slices_of(source, corners=("00", "10", "01", "11")):
    """Focus as YOLOX spells it, into "blocks"."""
    body = " ".join(f"s{at} = Slice({source}, at{corner}, far, hw, two)" for at, corner in enumerate(corners))
    constants = {f"at{corner}": ints(*map(int, corner)) for corner in corners}
    constants |= {"far": ints(9999, 9999), "hw": ints(2, 3), "two": ints(2, 2)}
    return f"{body} blocks = Concat<axis=1>(s0, s1, s2, s3)", constants


def shuffle_unit(number, source, activation, channels=32, side=32):
    """One unit of ShuffleNet v2, into "u<number>"."""
    n, half = number, channels // 2
    body = f"""
        p{n}, q{n} = Split<axis=1>({source})
        a{n} = Conv(q{n}, first{n}, bias{n})  b{n} = {activation}(a{n})
        c{n} = Conv<group={half}, pads=[1,1,1,1]>(b{n}, depth{n})
        d{n} = Conv(c{n}, last{n})  e{n} = {activation}(d{n})
        j{n} = Concat<axis=1>(p{n}, e{n})
        r{n} = Reshape(j{n}, five{n})  t{n} = Transpose<perm=[0,2,1,3,4]>(r{n})  u{n} = Reshape(t{n}, four{n})"""
    return body, {
        f"first{n}": filters(half, half, 1, 1, seed=n),
        f"bias{n}": random(half) / 10,
        f"depth{n}": filters(half, 1, 3, 3, seed=n),
        f"last{n}": filters(half, half, 1, 1, seed=n + 9),
        f"five{n}": ints(1, 2, half, side, side),
        f"four{n}": ints(1, channels, side, side),
    }


def shufflenet(activation):
    (one, first), (two, second) = shuffle_unit(1, "u0", activation), shuffle_unit(2, "u1", activation)
    return lowered(
        f"s = Conv(x, stem) u0 = {activation}(s) {one} {two} y = Conv(u2, head)",
        (1, 3, 32, 32),
        stem=filters(32, 3, 1, 1),
        head=filters(4, 32, 1, 1),
        **first,
        **second,
    )


def every_form():
    """Behind a letterbox and a change of channel order, every rule has work in it."""
    focus, constants = slices_of("x")
    unit, weights = shuffle_unit(1, "u0", "LeakyRelu")
    return lowered(
        f"""{focus}
        s = Conv<pads=[1,1,1,1]>(blocks, stem)  u0 = PRelu(s, slopes)
        {unit}
        wide = Conv(u1, widen)  w = Relu(wide)
        far_ = Conv<group=96, dilations=[4,4], pads=[4,4,4,4]>(w, depth)  f = Relu(far_)
        mean = ReduceMean<axes=[2,3]>(f)  excited = Conv(mean, excite)  shares = Sigmoid(excited)
        gated = Mul(f, shares)  narrow = Conv(gated, shrink)  scaled = Mul(narrow, gains)
        gate = HardSigmoid<alpha=0.16666667, beta=0.5>(scaled)  h = Mul(scaled, gate)
        five = MaxPool<kernel_shape=[5,5], pads=[2,2,2,2]>(h)
        nine = MaxPool<kernel_shape=[9,9], pads=[4,4,4,4]>(h)
        side = Conv(h, beside)  skip = Relu(side)
        pooled = Concat<axis=1>(h, five, nine, skip)
        m = Conv(pooled, merge)
        own = Conv<group=16, pads=[1,1,1,1]>(m, each)  leaked = LeakyRelu<alpha=0.1>(own)
        y = Conv(leaked, head)""",
        (1, 3, 64, 64),
        stem=filters(32, 12, 3, 3) / 128,
        slopes=random(32, 1, 1) / 4,
        widen=filters(96, 32, 1, 1),
        depth=filters(96, 1, 3, 3),
        excite=filters(96, 96, 1, 1),
        shrink=filters(16, 96, 1, 1),
        gains=2 + random(16, 1, 1) / 4,
        beside=filters(16, 16, 1, 1),
        merge=filters(16, 64, 1, 1),
        each=filters(16, 1, 3, 3),
        head=filters(4, 16, 1, 1),
        **constants,
        **weights,
    )


# At the network's own size, Focus takes too little time to gain from its rule.
LETTERBOX = """[input]
height = 128
width = 128
[camera]
height = 80
width = 128
[preprocess]
color = "bgr"
fit = "letterbox"
"""
