"""Small networks with layer norms, whose residual streams have a channel that is far louder than the rest."""

import numpy as np

from pipeline.graph.shapes import with_shapes
from pipeline.stages.lower.stage import lower
from tests.quantize.nets import integers, kernel
from tests.support import build, random

WIDTH = 32
LOUD = np.where(np.arange(WIDTH) == 5, 30, 1).astype(np.float32)


def _lowered(text, **weights):
    weights |= {"gain": 6 / LOUD * (1 + random(WIDTH) / 8), "offset": random(WIDTH, seed=1) / 4}
    return with_shapes(lower(build(text, 20, **weights))[0])


def _dense(inputs, outputs, seed):
    return kernel(outputs, inputs, seed=seed).T.copy()


def transformer(more="", outputs=""):
    """A class token, positions, attention and an MLP, with a norm in front of each."""
    return _lowered(
        f"""g (float[1,3,16,24] x) => (float[1,24,{WIDTH}] y {outputs}) {{
            patches = Conv<strides=[4,4]>(x, embed)  flat = Reshape(patches, cells)
            tokens = Transpose<perm=[0,2,1]>(flat)  joined = Concat<axis=1>(first, tokens)  s0 = Add(joined, places)
            n0 = LayerNormalization(s0, gain, offset)
            qm = MatMul(n0, wq)  q = Add(qm, bias)  vm = MatMul(n0, wv)  v = Add(bias, vm)
            k = Transpose<perm=[0,2,1]>(q)  scores = MatMul(v, k)  scaled = Mul(scores, scale)
            shares = Softmax<axis=2>(scaled)  mixed = MatMul(shares, v)  out = MatMul(mixed, wo)  s1 = Add(s0, out)
            n1 = LayerNormalization(s1, gain, offset)
            hm = MatMul(n1, up)  h = Add(hm, bias)  a = Gelu(h)  dm = MatMul(a, down)  d = Add(dm, bias)
            s2 = Add(s1, d)
            n2 = LayerNormalization(s2, gain, offset)  kept = Gather<axis=1>(n2, last)
            ym = MatMul(kept, head)  y = Add(ym, bias)
            {more}
        }}""",
        embed=kernel(WIDTH, 3, 4, 4),
        cells=integers(1, WIDTH, 24),
        first=random(1, 1, WIDTH),
        places=(random(1, 25, WIDTH, seed=2) / 4 + (LOUD - 1)).astype(np.float32),
        bias=random(WIDTH, seed=3) / 4,
        scale=np.float32(0.05),
        last=np.arange(1, 25),
        head=_dense(WIDTH, WIDTH, 9),
        **{name: _dense(WIDTH, WIDTH, seed) for seed, name in enumerate(("wq", "wv", "wo", "up", "down"))},
    )


def convnext():
    """Depthwise Convs read the stream and write a norm's input, so no rotation passes them."""

    def norm(x, y):
        return (
            f"{y}_last = Transpose<perm=[0,2,3,1]>({x})  {y}_norm = LayerNormalization({y}_last, gain, offset)"
            f"  {y} = Transpose<perm=[0,3,1,2]>({y}_norm)"
        )

    blocks = (
        f"""d{at} = Conv<group={WIDTH}, pads=[1,1,1,1]>(s{at}, each)  h{at} = Conv(d{at}, up)  a{at} = Gelu(h{at})
        o{at} = Conv(a{at}, down)  s{at + 1} = Add(s{at}, o{at})"""
        for at in range(3)
    )
    return _lowered(
        f"""g (float[1,3,16,24] x) => (float[1,10,4,6] y) {{
            s0 = Conv<strides=[4,4]>(x, embed, shift)  {" ".join(blocks)}  {norm("s3", "n")}  y = Conv(n, head)
        }}""",
        embed=kernel(WIDTH, 3, 4, 4),
        shift=2 * (LOUD - 1),
        each=kernel(WIDTH, 1, 3, 3) / LOUD[:, None, None, None] ** 2,
        up=kernel(WIDTH, WIDTH, 1, 1, seed=1),
        down=kernel(WIDTH, WIDTH, 1, 1, seed=2),
        head=kernel(10, WIDTH, 1, 1, seed=3),
    )
