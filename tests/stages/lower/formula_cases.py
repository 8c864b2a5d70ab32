"""Operators and forms that the toolkit lacks, and that are written out in others."""

from tests.stages.lower.cases import CONV, POSITIVE, TOKENS, case

AFFINE = "r = Relu(x); m = Mul(k, r); y = Add(m, l)"
BY_CHANNEL = (1, 4, 1, 1)
VOLUME = (1, 2, 5, 6, 7)
HEADS = (1, 2, 3, 8)
STATISTICS = "r = Relu(x); k = GlobalAveragePool(r); m = Reshape(k, flat);"

CASES = [
    case("affine-scalar", "exact-affine", AFFINE, k=[1.07], l=[0.19]),
    case("affine-tokens", "exact-affine", AFFINE, TOKENS, k=(8,), l=(8,)),
    case("affine-row", "exact-affine", AFFINE, k=(10,), l=(10,)),
    case("affine-input", "exact-affine", "m = Mul(x, k); y = Add(m, l)", k=1.07, l=0.19),
    case("affine-spreads", "exact-affine", AFFINE, (1, 1, 7, 10), k=BY_CHANNEL, l=0.5),
    case(
        "affine-after-conv",
        "exact-affine",
        "c = Conv(x, w, b); m = Mul(c, k); y = Add(m, l)",
        **CONV,
        k=1.07,
        l=0.19,
    ),
    case(
        "affine-before-conv",
        "exact-affine",
        "r = Relu(x); m = Mul(r, k); a = Add(m, l); y = Conv<pads=[1,1,1,1]>(a, w, b)",
        **CONV,
        k=BY_CHANNEL,
        l=BY_CHANNEL,
    ),
    case("affine-map", "", AFFINE, k=(7, 10), l=(7, 10)),
    case(
        "sequence-even",
        "sequence-at",
        "s = SplitToSequence<axis=1>(x, n); a = SequenceAt(s, i); b = SequenceAt(s, j); y = Mul(a, b)",
        opset=18,
        n=2,
        i=0,
        j=1,
    ),
    case(
        "sequence-short-end",
        "sequence-at",
        "s = SplitToSequence<axis=-1>(x, n); y = SequenceAt(s, i)",
        n=4,
        i=-1,
    ),
    case(
        "sequence-lengths",
        "sequence-at",
        "s = SplitToSequence<axis=2>(x, n); y = SequenceAt(s, i)",
        n=[1, 4, 2],
        i=1,
    ),
    case(
        "sequence-unbind",
        "sequence-at",
        "s = SplitToSequence<axis=1, keepdims=0>(x); y = SequenceAt(s, i)",
        i=2,
    ),
    case(
        "sequence-listed",
        "sequence-at",
        "r = Relu(x); s = SequenceConstruct(x, r); y = SequenceAt(s, i)",
        i=1,
    ),
    case("volume-flat", "volume-pool", "y = MaxPool<kernel_shape=[1,3,3], strides=[2,1,2]>(x)", VOLUME),
    case(
        "volume-max",
        "volume-pool ceil-mode",
        "y = MaxPool<kernel_shape=[2,3,2], strides=[2,2,2], pads=[0,1,0,0,1,0], ceil_mode=1>(x)",
        VOLUME,
    ),
    case(
        "volume-average",
        "volume-pool padded-average",
        "y = AveragePool<kernel_shape=[3,3,2], pads=[1,1,0,1,0,1]>(x)",
        VOLUME,
    ),
    case(
        "statistics-mean",
        "computed-statistics exact-affine",
        f"{STATISTICS} y = BatchNormalization(r, s, b, m, v)",
        flat=[4],
        s=(4,),
        b=(4,),
        v=POSITIVE,
    ),
    case(
        "statistics-variance",
        "computed-statistics exact-affine",
        f"{STATISTICS} y = BatchNormalization<epsilon=0.1>(r, s, b, c, m)",
        flat=[4],
        s=(4,),
        b=(4,),
        c=(4,),
    ),
    case("formula-threshold", "thresholded-relu", "y = ThresholdedRelu<alpha=0.3>(x)"),
    case("formula-shrink-hard", "shrink", "y = Shrink(x)"),
    case("formula-shrink-soft", "shrink", "r = Tanh(x); y = Shrink<bias=0.2, lambd=0.4>(r)"),
    case("formula-hardmax-ties", "hardmax", "r = Sign(x); y = Hardmax<axis=2>(r)"),
    case("formula-hardmax-13", "hardmax softmax-one-axis", "y = Hardmax<axis=1>(x)", opset=13),
    case("formula-l2-pool", "lp-pool", "y = LpPool<kernel_shape=[2,3], strides=[2,1], pads=[1,0,0,1]>(x)"),
    case("formula-l3-pool", "lp-pool", "y = LpPool<kernel_shape=[2,2], p=3, dilations=[2,2]>(x)", opset=18),
    case("formula-l1-global", "lp-pool", "y = GlobalLpPool<p=1>(x)"),
    case("formula-mod", "float-mod", "r = Tanh(x); y = Mod(r, d)", opset=28, d=-0.3),
    case(
        "rotary-halves",
        "rotary-embedding",
        "y = RotaryEmbedding(x, c, s, p)",
        HEADS,
        23,
        c=(9, 4),
        s=(9, 4),
        p=[[4, 0, 7]],
    ),
    case(
        "rotary-interleaved-part",
        "rotary-embedding",
        "y = RotaryEmbedding<interleaved=1, rotary_embedding_dim=4, num_heads=2>(x, c, s)",
        (1, 3, 16),
        23,
        c=(1, 3, 2),
        s=(1, 3, 2),
    ),
]
