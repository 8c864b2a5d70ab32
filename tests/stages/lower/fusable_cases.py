"""Spellings of the layers that the importers fuse. After lowering, both make the same layers of each."""

import math

from tests.stages.lower.cases import TOKENS, case


def norm(axes, square="Pow(c, two)", ending="y = Div(c, r)"):
    return (
        f"t = Relu(x); m = ReduceMean<axes={axes}>(t); c = Sub(t, m); q = {square}; v = ReduceMean<axes={axes}>(q);"
        f"e = Add(v, epsilon); r = Sqrt(e); {ending}"
    )


NUMBERS = {"two": 2.0, "epsilon": 1e-5}
AFFINE = "d = Div(c, r); s = Mul(d, g); y = Add(s, b)"
ERF = "t = Relu(x); a = Div(t, root); e = Erf(a); p = Add(e, one);"
GELU = {"root": math.sqrt(2), "one": 1.0, "half": 0.5}

CASES = [
    case("whole-norm", "", norm([2], ending=AFFINE), TOKENS, g=(8,), b=(8,), **NUMBERS),
    case("whole-norm-bare", "whole-layer-norm", norm([-1]), TOKENS, **NUMBERS),
    case(
        "whole-norm-gain",
        "whole-layer-norm",
        norm([2], ending="d = Div(c, r); y = Mul(g, d)"),
        TOKENS,
        g=(8,),
        **NUMBERS,
    ),
    case(
        "whole-norm-product", "square", norm([2], "Mul(c, c)", AFFINE), TOKENS, g=(8,), b=(8,), epsilon=1e-5
    ),
    case(
        "whole-norm-wide-gain",
        "whole-layer-norm",
        norm([2], ending=AFFINE),
        TOKENS,
        g=(1, 1, 8),
        b=(1, 1, 8),
        **NUMBERS,
    ),
    case(
        "whole-norm-channels",
        "whole-layer-norm",
        norm([1], ending=AFFINE),
        g=(4, 1, 1),
        b=(4, 1, 1),
        **NUMBERS,
    ),
    case("whole-gelu", "", f"{ERF} m = Mul(t, p); y = Mul(m, half)", **GELU),
    case("whole-gelu-half-first", "whole-gelu", f"{ERF} m = Mul(t, half); y = Mul(m, p)", **GELU),
    case("whole-gelu-half-inside", "whole-gelu", f"{ERF} m = Mul(half, p); y = Mul(t, m)", **GELU),
    case(
        "whole-gelu-factor",
        "whole-gelu",
        f"{ERF.replace('Div', 'Mul')} m = Mul(t, p); y = Mul(m, half)",
        **GELU | {"root": math.sqrt(0.5)},
    ),
    case("whole-swish", "whole-swish", "t = Relu(x); m = Mul(t, k); s = Sigmoid(m); y = Mul(t, s)", k=1.702),
    case(
        "whole-swish-of-one",
        "whole-swish",
        "t = Relu(x); m = Mul(t, k); s = Sigmoid(m); y = Mul(s, t)",
        k=1.0,
    ),
    case(
        "whole-hard-swish",
        "whole-hard-swish",
        "t = Relu(x); a = Add(t, three); c = Clip(a, zero, six); m = Mul(t, c); y = Div(m, six)",
        three=3.0,
        zero=0.0,
        six=6.0,
    ),
    case("whole-dense", "", "t = Relu(x); m = MatMul(t, w); y = Add(b, m)", TOKENS, w=(8, 5), b=(5,)),
    case("whole-instance-norm", "", "t = Relu(x); y = InstanceNormalization(t, s, b)", s=(4,), b=(4,)),
    case("mish-written-out", "mish-apart", "t = Relu(x); s = Softplus(t); h = Tanh(s); y = Mul(t, h)"),
    case(
        "l2-norm-expanded",
        "l2-apart",
        "t = Relu(x); n = ReduceL2<axes=[1]>(t); c = Clip(n, least); e = Expand(c, lengths); y = Div(t, e)",
        least=1e-12,
        lengths=[1, 4, 7, 10],
    ),
    *(
        case(
            f"rms-{name}",
            "rms-apart" + " whole-inverse-root" * (name != "divided"),
            "t = Relu(x); q = Pow(t, two); v = ReduceMean<axes=[-1]>(q); e = Add(v, epsilon); r = Sqrt(e);"
            f"{ending}; y = Mul(n, g)",
            TOKENS,
            g=(8,),
            **NUMBERS | more,
        )
        for name, ending, more in (
            ("divided", "n = Div(t, r)", {}),
            ("multiplied", "i = Div(one, r); n = Mul(t, i)", {"one": 1.0}),
            ("reciprocal", "i = Reciprocal(r); n = Mul(t, i)", {}),
        )
    ),
    case(
        "inverse-sigmoid",
        "logit-apart",
        "s = Sigmoid(x); c = Clip(s, zero, one); a = Clip(c, least); d = Sub(one, c); b = Clip(d, least);"
        "q = Div(a, b); y = Log(q)",
        zero=0.0,
        one=1.0,
        least=1e-5,
    ),
    case("sum-of-squares", "l2-apart", "t = Relu(x); y = ReduceSumSquare<axes=[1]>(t)"),
    case(
        "tanh-gelu-half-inside",
        "add-as-sub",
        "t = Relu(x); p = Pow(t, three); m = Mul(k, p); a = Add(t, m); n = Mul(r, a); e = Tanh(n); b = Add(one, e);"
        "c = Mul(half, b); y = Mul(t, c)",
        three=3.0,
        k=0.044715,
        r=math.sqrt(2 / math.pi),
        one=1.0,
        half=0.5,
    ),
]
