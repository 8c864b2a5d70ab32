"""Convs, pools, Pad and Resize: forms that an importer gets wrong, and neighbours that both get right."""

import itertools

import numpy as np

from tests.stages.lower.cases import AROUND, CONV, DECONV, EMPTY, NORM, TOKENS, case

NORMED = "n = BatchNormalization(x, s, b, m, v);"


def resize(name, fires, attributes, shape=(1, 4, 7, 10), scales=EMPTY, sizes=None):
    weights = {"r": EMPTY, "s": np.array(scales, np.float32)} | ({"z": sizes} if sizes else {})
    spelled = attributes.replace("at=", "coordinate_transformation_mode=")
    return case(f"resize-{name}", fires, f"y = Resize<{spelled}>(x, {', '.join(weights)})", shape, **weights)


WINDOWS = [
    case("conv", "", "y = Conv<pads=[0,1,2,1], strides=[2,1]>(x, w, b)", **CONV),
    case("conv-same-lower", "auto-pad", 'y = Conv<auto_pad="SAME_LOWER", strides=[2,2]>(x, w, b)', **CONV),
    case("conv-same-upper", "auto-pad", 'y = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, w, b)', **CONV),
    case("conv-valid", "auto-pad", 'y = Conv<auto_pad="VALID">(x, w)', w=(6, 4, 3, 3)),
    case("conv-dilated", "", "y = Conv<dilations=[2,2], pads=[2,2,2,2]>(x, w, b)", **CONV),
    case("conv-dilated-unequally", "spread-kernel", "y = Conv<dilations=[1,2]>(x, w, b)", **CONV),
    case("conv-dilated-strided", "", "y = Conv<dilations=[2,2], strides=[2,2]>(x, w, b)", **CONV),
    case("conv-groups", "", "y = Conv<group=2>(x, w)", w=(6, 2, 3, 3)),
    case("conv-1d", "planar", "y = Conv<pads=[1,2]>(x, w, b)", TOKENS, w=(3, 6, 3), b=(3,)),
    case(
        "conv-1d-groups",
        "planar spread-kernel",
        "y = Conv<group=2, dilations=[2]>(x, w)",
        TOKENS,
        w=(4, 3, 3),
    ),
    case("conv-add-channels", "", "c = Conv(x, w); y = Add(c, k)", w=(6, 4, 3, 3), k=(1, 6, 1, 1)),
    case("conv-add-map", "add-as-sub", "c = Conv(x, w); y = Add(c, k)", w=(6, 4, 3, 3), k=(1, 6, 5, 8)),
    case("conv-add-row", "add-as-sub", "c = Conv(x, w); y = Add(c, k)", w=(8, 4, 3, 3), k=(8,)),
    case("conv-add-scalar", "", "c = Conv(x, w); y = Add(c, k)", w=(6, 4, 3, 3), k=3.0),
    case(
        "conv-add-unequal",
        "spread-kernel",
        "c = Conv<dilations=[1,2]>(x, w); y = Add(c, k)",
        w=(6, 4, 3, 3),
        k=(1, 6, 1, 1),
    ),
    case("conv-bias-add-row", "", "c = Conv(x, w, b); y = Add(c, k)", w=(8, 4, 3, 3), b=(8,), k=(8,)),
    case("conv-mul-row", "", "c = Conv(x, w, b); y = Mul(c, k)", w=(8, 4, 3, 3), b=(8,), k=(8,)),
    case("conv-mul-map", "", "c = Conv(x, w, b); y = Mul(c, k)", **CONV, k=(1, 1, 5, 8)),
    case(
        "conv-mul-add-map",
        "",
        "c = Conv(x, w); d = Mul(c, k); y = Add(d, l)",
        w=(6, 4, 3, 3),
        k=(1, 1, 5, 8),
        l=(1, 1, 5, 8),
    ),
    case(
        "conv-shared-weights", "", "c = Conv(x, w, b); r = Relu(x); d = Conv(r, w, b); y = Add(c, d)", **CONV
    ),
    case("batch-norm-1x1", "after-batch-norm", f"{NORMED} y = Conv(n, w)", **NORM, w=(6, 4, 1, 1)),
    case(
        "batch-norm-1x1-padded",
        "after-batch-norm",
        f"{NORMED} y = Conv<pads=[1,0,1,2]>(n, w, k)",
        **NORM,
        w=(6, 4, 1, 1),
        k=(6,),
    ),
    case("batch-norm-1x1-groups", "", f"{NORMED} y = Conv<group=2>(n, w, k)", **NORM, w=(6, 2, 1, 1), k=(6,)),
    case(
        "batch-norm-1x1-zero-bias",
        "after-batch-norm",
        f"{NORMED} y = Conv<group=2>(n, w, k)",
        **NORM,
        w=(6, 2, 1, 1),
        k=np.zeros(6),
    ),
    case("batch-norm-1x1-and-more", "", f"{NORMED} c = Conv(n, w); y = Add(c, n)", **NORM, w=(4, 4, 1, 1)),
    case(
        "conv-batch-norm-1x1",
        "into-conv-before",
        "c = Conv(x, u); n = BatchNormalization(c, s, b, m, v); y = Conv(n, w)",
        **NORM,
        u=(4, 4, 3, 3),
        w=(6, 4, 1, 1),
    ),
    case("add-1x1", "", "r = Relu(x); a = Add(r, l); y = Conv(a, w)", w=(6, 4, 1, 1), l=(1, 4, 1, 1)),
    case(
        "sub-div-1x1",
        "",
        "r = Relu(x); a = Sub(r, l); d = Div(a, k); y = Conv(d, w)",
        w=(6, 4, 1, 1),
        l=(1, 4, 1, 1),
        k=(1, 4, 1, 1),
    ),
    case(
        "batch-norm-pad-1x1",
        "pad-by-blocks",
        f"{NORMED} q = Pad(n, p); y = Conv(q, w, k)",
        **NORM,
        p=AROUND,
        w=(6, 4, 1, 1),
        k=(6,),
    ),
    case("batch-norm-3x3", "", f"{NORMED} y = Conv<pads=[1,1,1,1]>(n, w)", **NORM, w=(6, 4, 3, 3)),
    case(
        "mul-add-1x1",
        "add-as-sub",
        "m = Mul(x, k); a = Add(m, l); y = Conv(a, w)",
        w=(6, 4, 1, 1),
        k=(1, 4, 1, 1),
        l=(1, 4, 1, 1),
    ),
    case(
        "deconv",
        "kernel-shape",
        "y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, w, b)",
        **DECONV,
    ),
    case("deconv-groups", "kernel-shape", "y = ConvTranspose<strides=[2,2], group=2>(x, w)", w=(4, 3, 2, 2)),
    case(
        "deconv-depthwise",
        "kernel-shape",
        "y = ConvTranspose<strides=[2,2], group=4, pads=[1,1,1,1]>(x, w)",
        w=(4, 1, 4, 4),
    ),
    case("deconv-dilated", "spread-kernel", "y = ConvTranspose<dilations=[2,2]>(x, w, b)", **DECONV),
    case(
        "deconv-same-upper",
        "kernel-shape transposed-pads",
        'y = ConvTranspose<strides=[2,2], auto_pad="SAME_UPPER">(x, w, b)',
        **DECONV,
    ),
    case(
        "deconv-same-lower",
        "kernel-shape transposed-pads",
        'y = ConvTranspose<strides=[2,2], auto_pad="SAME_LOWER">(x, w, b)',
        **DECONV,
    ),
    case(
        "deconv-shape",
        "kernel-shape transposed-pads",
        "y = ConvTranspose<strides=[2,2], output_shape=[14,20]>(x, w, b)",
        **DECONV,
    ),
    case(
        "deconv-larger-shape",
        "kernel-shape transposed-pads",
        "y = ConvTranspose<strides=[2,2], output_shape=[16,22]>(x, w, b)",
        **DECONV,
    ),
    case("max-pool", "", "y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,0,1,2]>(x)"),
    case("max-pool-same-lower", "auto-pad", 'y = MaxPool<kernel_shape=[2,2], auto_pad="SAME_LOWER">(x)'),
    case("max-pool-ceil", "ceil-mode", "y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)"),
    case(
        "max-pool-ceil-padded",
        "ceil-mode softmax-flattened",
        "p = MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x); y = Softmax<axis=2>(p)",
    ),
    case(
        "max-pool-dilated",
        "dilated-max",
        "y = MaxPool<kernel_shape=[2,3], dilations=[2,2], pads=[1,1,0,1]>(x)",
    ),
    case("max-pool-1d", "planar", "y = MaxPool<kernel_shape=[3], strides=[2], pads=[1,1]>(x)", TOKENS),
    case("average", "", "y = AveragePool<kernel_shape=[2,3], strides=[2,2]>(x)"),
    case("average-padded", "padded-average", "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)"),
    case(
        "average-counts-padding",
        "padded-average",
        "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)",
    ),
    case(
        "average-ceil", "padded-average", "y = AveragePool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)"
    ),
    case(
        "average-ceil-counts",
        "padded-average",
        "y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1, count_include_pad=1>(x)",
    ),
    case("global-pools", "", "a = GlobalAveragePool(x); b = GlobalMaxPool(x); y = Add(a, b)"),
    case("pad-conv", "", "q = Pad(x, p); y = Conv(q, w, b)", p=AROUND, **CONV),
    case("pad-padded-conv", "", "q = Pad(x, p); y = Conv<pads=[1,1,1,1]>(q, w, b)", p=AROUND, **CONV),
    case(
        "pad-channels-conv",
        "pad-by-blocks",
        "q = Pad(x, p); y = Conv(q, w)",
        p=[0, 1, 0, 0, 0, 0, 1, 0],
        w=(6, 5, 3, 3),
    ),
    case(
        "pad-deconv",
        "kernel-shape pad-by-blocks",
        "q = Pad(x, p); y = ConvTranspose(q, w, b)",
        p=AROUND,
        **DECONV,
    ),
    case("pad-114-conv", "pad-by-blocks", "q = Pad(x, p, v); y = Conv(q, w, b)", p=AROUND, v=114.0, **CONV),
    case("pad-fraction", "pad-by-blocks", "y = Pad(x, p, v)", p=AROUND, v=0.5),
    case("pad-max-pool", "pad-by-blocks", "q = Pad(x, p); y = MaxPool<kernel_shape=[3,3]>(q)", p=AROUND),
    case("pad-average", "pad-by-blocks", "q = Pad(x, p); y = AveragePool<kernel_shape=[3,3]>(q)", p=AROUND),
    case(
        "pad-identity-pool",
        "pad-by-blocks",
        "q = Pad(x, p); i = Identity(q); y = MaxPool<kernel_shape=[3,3]>(i)",
        p=AROUND,
    ),
    case("pad-global-pool", "pad-by-blocks", "q = Pad(x, p); y = GlobalAveragePool(q)", p=AROUND),
    case("pad-negative", "negative-pad pad-by-blocks", "y = Pad(x, p)", p=[0, 0, -1, 2, 0, 0, 1, -3]),
    case("pad-reflect-conv", "", 'q = Pad<mode="reflect">(x, p); y = Conv(q, w, b)', p=AROUND, **CONV),
    case("pad-edge", "pad-by-gather", 'y = Pad<mode="edge">(x, p)', p=AROUND),
    case("pad-edge-conv", "pad-by-gather", 'q = Pad<mode="edge">(x, p); y = Conv(q, w, b)', p=AROUND, **CONV),
    case("conv-mul-row-no-bias", "", "c = Conv(x, w); y = Mul(c, k)", w=(8, 4, 3, 3), k=(8,)),
    case(
        "conv-mul-add-row",
        "exact-affine",
        "c = Conv(x, w, b); d = Mul(c, k); y = Add(d, l)",
        w=(8, 4, 3, 3),
        b=(8,),
        k=(8,),
        l=(8,),
    ),
    case(
        "conv-mul-add-channels",
        "exact-affine",
        "c = Conv(x, w, b); d = Mul(c, k); y = Add(d, l)",
        **CONV,
        k=(6, 1, 1),
        l=(6, 1, 1),
    ),
    case("conv-mul-scalar", "", "c = Conv(x, w, b); y = Mul(c, k)", **CONV, k=2.0),
    case(
        "conv-mul-unequal",
        "",
        "c = Conv<dilations=[2,2],group=2,pads=[1,0,0,2]>(x, w, b); y = Mul(c, k)",
        w=(6, 2, 3, 3),
        b=(6,),
        k=(1, 6, 1, 1),
    ),
    case("conv-bias-add-channels", "", "c = Conv(x, w, b); y = Add(c, k)", **CONV, k=(6, 1, 1)),
    case("conv-add-3d-constant", "", "c = Conv(x, w); y = Add(c, k)", w=(6, 4, 3, 3), k=(6, 1, 1)),
    case("conv-1d-add", "planar", "c = Conv(x, w); y = Add(c, k)", TOKENS, w=(3, 6, 3), k=(1, 3, 1)),
    case(
        "deconv-add", "kernel-shape", "c = ConvTranspose(x, w); y = Add(c, k)", w=(4, 6, 3, 3), k=(1, 6, 1, 1)
    ),
    case(
        "deconv-add-3d-constant",
        "kernel-shape",
        "c = ConvTranspose(x, w); y = Add(c, k)",
        w=(4, 6, 3, 3),
        k=(6, 1, 1),
    ),
    case(
        "deconv-lopsided",
        "kernel-shape",
        "y = ConvTranspose<strides=[2,3], pads=[0,2,1,0], output_padding=[1,2]>(x, w, b)",
        **DECONV,
    ),
    case("deconv-1d", "kernel-shape planar", "y = ConvTranspose<strides=[2]>(x, w)", TOKENS, w=(6, 3, 2)),
    case(
        "mul-add-conv",
        "exact-affine",
        "m = Mul(x, k); a = Add(m, l); y = Conv<pads=[1,1,1,1]>(a, w, b)",
        **CONV,
        k=(1, 4, 1, 1),
        l=(1, 4, 1, 1),
    ),
    case(
        "pad-two-convs",
        "",
        "q = Pad(x, p); c = Conv(q, w, b); d = Conv(q, v); y = Add(c, d)",
        p=AROUND,
        **CONV,
        v=(6, 4, 3, 3),
    ),
    case(
        "pad-strided-depthwise",
        "",
        "q = Pad(x, p); y = Conv<group=4,strides=[2,2]>(q, w)",
        p=[0, 0, 0, 0, 0, 0, 1, 1],
        w=(4, 1, 3, 3),
    ),
    case(
        "pad-conv-1d",
        "pad-by-blocks planar",
        "q = Pad(x, p); y = Conv(q, w)",
        TOKENS,
        p=[0, 0, 1, 0, 0, 2],
        w=(4, 6, 3),
    ),
    case(
        "pad-reflect-pool",
        "pad-by-gather",
        'q = Pad<mode="reflect">(x, p); y = MaxPool<kernel_shape=[3,3]>(q)',
        p=AROUND,
    ),
    case(
        "average-counts-lopsided",
        "padded-average",
        "y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[0,0,1,1], count_include_pad=1>(x)",
    ),
    case(
        "average-same",
        "auto-pad padded-average",
        'y = AveragePool<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER">(x)',
    ),
    case("average-1d", "padded-average planar", "y = AveragePool<kernel_shape=[3], pads=[1,1]>(x)", TOKENS),
    case(
        "conv-nhwc-layer-norm",
        "layer-norm",
        "c = Conv(x, w, k); t = Transpose<perm=[0,2,3,1]>(c); n = LayerNormalization(t, s, b);"
        "m = MatMul(n, v); y = Transpose<perm=[0,3,1,2]>(m)",
        opset=17,
        w=(6, 4, 3, 3),
        k=(6,),
        s=(6,),
        b=(6,),
        v=(6, 5),
    ),
    case("conv-softmax", "softmax-one-axis", "c = Conv(x, w, b); y = Softmax<axis=1>(c)", opset=13, **CONV),
    case("conv-softmax-last", "", "c = Conv(x, w, b); y = Softmax<axis=-1>(c)", **CONV),
    case(
        "conv-flatten-gemm",
        "",
        "c = Conv(x, w, b); f = Flatten(c); y = Gemm<transB=1>(f, v, k)",
        **CONV,
        v=(3, 240),
        k=(3,),
    ),
    case(
        "conv-gather",
        "",
        "c = Conv(x, w, b); g = Gather<axis=2>(c, i); y = Conv(g, v)",
        **CONV,
        i=[0, 0, 1, 3],
        v=(2, 6, 1, 1),
    ),
    case(
        "conv-group-norm",
        "group-norm",
        "c = Conv(x, w, k); y = GroupNormalization<num_groups=2>(c, s, b)",
        opset=21,
        w=(6, 4, 3, 3),
        k=(6,),
        s=(6,),
        b=(6,),
    ),
]

RESIZES = [
    *(
        resize(f"linear-{mode}", "", f'mode="linear", at="{mode}"', sizes=[1, 4, 12, 7])
        for mode in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    ),
    resize("linear-scales", "", 'mode="linear"', scales=[1, 1, 2, 0.5]),
    resize("linear-fractional", "resize-form", 'mode="linear"', scales=[1, 1, 1.5, 1.25]),
    resize("linear-to-one", "resize-form", 'mode="linear", at="pytorch_half_pixel"', sizes=[1, 4, 1, 5]),
    resize("linear-from-one", "", 'mode="linear", at="align_corners"', (1, 4, 1, 1), sizes=[1, 4, 3, 5]),
    resize("linear-nhwc", "resize-form", 'mode="linear"', (1, 7, 10, 3), sizes=[1, 9, 15, 3]),
    resize("linear-3d", "resize-form", 'mode="linear"', TOKENS, sizes=[1, 6, 13]),
    resize("linear-5d", "resize-form", 'mode="linear"', (1, 2, 3, 4, 5), scales=[1, 1, 2, 2, 2]),
    resize("cubic", "resize-form", 'mode="cubic"', sizes=[1, 4, 12, 7]),
    resize(
        "cubic-nhwc",
        "resize-form",
        'mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1',
        (1, 7, 10, 3),
        scales=[1, 2, 2, 1],
    ),
    resize("floor", "", 'at="asymmetric", nearest_mode="floor"', scales=[1, 1, 2, 2]),
    resize("floor-odd", "", 'at="asymmetric", nearest_mode="floor"', sizes=[1, 4, 13, 7]),
    resize(
        "nearest-nhwc",
        "resize-form",
        'at="asymmetric", nearest_mode="floor"',
        (1, 7, 10, 3),
        scales=[1, 2, 2, 1],
    ),
    resize("nearest-twice", "resize-form", 'mode="nearest"', scales=[1, 1, 2, 2]),
    case(
        "resize-nothing",
        "resize-form",
        'a = Abs(x); y = Resize<mode="cubic">(a, r, s)',
        r=EMPTY,
        s=np.ones(4),
    ),
    *(
        resize(
            f"{mode}-{rounding}",
            "resize-form",
            f'at="{mode}", nearest_mode="{rounding}"',
            sizes=[1, 4, 14, 4],
        )
        for mode, rounding in zip(
            ("half_pixel", "asymmetric", "align_corners", "tf_half_pixel_for_nn", "pytorch_half_pixel"),
            itertools.cycle(("round_prefer_floor", "ceil", "round_prefer_ceil", "floor")),
        )
    ),
]

CASES = [*WINDOWS, *RESIZES]
