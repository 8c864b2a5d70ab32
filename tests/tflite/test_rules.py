"""Each rule writes the operators that it should, and LiteRT then computes what the ONNX model does."""

import numpy as np
import pytest

from pipeline.graph.shapes import with_shapes
from pipeline.routes.tflite import tables
from pipeline.routes.tflite.graph import NoForm
from pipeline.routes.tflite.rules import RULES
from pipeline.stages.lower.stage import lower
from tests.quantize import nets, norms
from tests.speed.networks import every_form
from tests.stages.lower import window_cases
from tests.stages.lower.cases import AROUND, CONV, DECONV, EMPTY, NORM, case
from tests.support import ROOT, noise_for, outputs_of
from tests.tflite.files import file_of

EVEN = (1, 4, 8, 12)
LINEAR, BY_AXIS = 'y = Resize<mode="linear">(x, e, e, s)', "TRANSPOSE CONV_2D TRANSPOSE CONV_2D TRANSPOSE"
SHUFFLE = "a = Reshape(x, s); t = Transpose<perm=[0,2,1,3,4]>(a); y = Reshape(t, e)"


def writes(operators, body, *arguments, **weights):
    return pytest.param(case("", "", body, *arguments, **weights), operators, id=f"{operators}: {body[:50]}")


CASES = [
    writes("CONV_2D", "c = Conv<pads=[1,1,1,1]>(x, w, b); y = Relu(c)", **CONV),
    writes("PAD CONV_2D", "y = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w)", EVEN, w=CONV["w"]),
    writes("DEPTHWISE_CONV_2D", "y = Conv<group=4, dilations=[2,2]>(x, w)", w=(8, 1, 3, 3)),
    writes("CONV_2D", "y = Conv<group=2>(x, w)", w=(6, 2, 3, 3)),
    writes("TRANSPOSE_CONV", "y = ConvTranspose<strides=[2,2]>(x, w, b)", **DECONV),
    writes("MAX_POOL_2D", "y = MaxPool<kernel_shape=[5,5], pads=[2,2,2,2]>(x)"),
    writes(
        "CONCATENATION LEAKY_RELU CONCATENATION MAX_POOL_2D",
        "y = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]>(x)",
        EVEN,
    ),
    writes("DEPTHWISE_CONV_2D", "y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(x)"),
    writes("AVERAGE_POOL_2D", "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)"),
    writes(BY_AXIS, LINEAR, e=EMPTY, s=[1, 4, 14, 20]),
    writes(BY_AXIS, LINEAR, (1, 2, 140, 150), e=EMPTY, s=[1, 2, 131, 61]),
    writes(
        BY_AXIS,
        LINEAR.replace(">", ', coordinate_transformation_mode="align_corners">'),
        e=EMPTY,
        s=[1, 4, 4, 23],
    ),
    writes(
        BY_AXIS,
        LINEAR.replace(">", ', coordinate_transformation_mode="asymmetric">'),
        e=EMPTY,
        s=[1, 4, 9, 5],
    ),
    writes("CONV_2D DEPTH_TO_SPACE", LINEAR, (1, 3, 9, 12), e=EMPTY, s=[1, 3, 6, 8]),
    writes("DEPTHWISE_CONV_2D", LINEAR, EVEN, e=EMPTY, s=[1, 4, 4, 4]),
    writes("RESIZE_BILINEAR", LINEAR, (1, 1, 2, 2048), e=EMPTY, s=[1, 1, 2, 4096]),
    writes("RESIZE_NEAREST_NEIGHBOR", "y = Resize(x, e, s)", e=EMPTY, s=[1.0, 1, 2, 2]),
    writes(
        "MEAN RESHAPE FULLY_CONNECTED SOFTMAX",
        "p = GlobalAveragePool(x); f = Flatten(p); g = Gemm<transB=1>(f, w, b); y = Softmax(g)",
        w=(5, 4),
        b=(5,),
    ),
    writes("QUANTIZE QUANTIZE BATCH_MATMUL QUANTIZE", "y = MatMul(x, x)", (2, 6, 6)),
    writes("PAD PAD QUANTIZE QUANTIZE BATCH_MATMUL QUANTIZE", "y = MatMul(x, x)", (2, 12, 12)),
    writes("MAX_POOL_2D MAX_POOL_2D", "y = GlobalMaxPool(x)"),
    writes("TRANSPOSE MAX_POOL_2D RESHAPE", "y = ReduceMax<axes=[1]>(x)"),
    writes("MUL TRANSPOSE MAX_POOL_2D MUL RESHAPE", "y = ReduceMin<axes=[1]>(x)"),
    writes("MEAN", "y = ReduceMean<axes=[1]>(x)"),
    writes("SUM", "y = ReduceSum<axes=[1]>(x)"),
    writes("LOGISTIC MUL", "s = Sigmoid(x); y = Mul(x, s)"),
    writes(
        "HARD_SWISH", "a = Add(x, t); c = Clip(a, z, s); m = Mul(x, c); y = Div(m, s)", t=3.0, z=0.0, s=6.0
    ),
    writes("DEPTHWISE_CONV_2D", "y = HardSigmoid(x)"),
    writes("TANH", "y = Tanh(x)"),
    writes("LEAKY_RELU", "y = LeakyRelu<alpha=0.1>(x)"),
    writes("PRELU", "y = PRelu(x, s)", s=(4, 1, 1)),
    writes("RELU ADD", "r = Relu(x); y = Add(r, x)"),
    writes("QUANTIZE SUB", "c = Clip(x, l, h); y = Sub(c, x)", l=-1.0, h=0.5),
    writes("DEPTHWISE_CONV_2D", "y = BatchNormalization(x, s, b, m, v)", **NORM),
    writes("MUL", "y = Div(x, d)", d=3.0),
    writes("MUL", "y = Neg(x)"),
    writes("MUL", "y = Pow(x, p)", p=2.0),
    writes("QUANTIZE SUB ADD", "y = Max(x, c)", c=(4, 1, 1)),
    writes("QUANTIZE SUB SUB", "y = Min(x, c)", c=(4, 1, 1)),
    writes(
        "SPLIT_V LEAKY_RELU LEAKY_RELU CONCATENATION",
        "a, b = Split<axis=1, split=[1,3]>(x); y = Concat<axis=1>(b, a)",
    ),
    writes("SLICE", "y = Slice(x, s, e, a)", s=[1], e=[3], a=[1]),
    writes("CONV_2D", "y = Slice(x, s, e, a, t)", EVEN, s=[1], e=[99], a=[2], t=[2]),
    writes("SLICE SLICE LEAKY_RELU LEAKY_RELU CONCATENATION", "y = Gather<axis=3>(x, i)", i=[4, 0, 1]),
    writes("TRANSPOSE CONV_2D TRANSPOSE", "y = Gather<axis=3>(x, i)", i=[9, 0] * 10),
    writes("GATHER", "y = Gather<axis=1>(x, i)", (1, 3000), i=np.arange(3000)[::-1]),
    writes("SUB ADD SUB SUB CONCATENATION", "c = Clip(x, l, h); y = Concat<axis=1>(c, x)", l=-0.5, h=0.5),
    writes("LEAKY_RELU CONCATENATION", "y = Tile(x, r)", r=[1, 1, 2, 1]),
    writes("PAD", "y = Pad(x, p)", p=AROUND),
    writes("DEPTH_TO_SPACE", "y = DepthToSpace<blocksize=2>(x)"),
    writes("SPACE_TO_DEPTH", "y = SpaceToDepth<blocksize=2>(x)", EVEN),
    # Channels that are last already need no Transpose.
    writes("RESHAPE", "t = Transpose<perm=[0,2,3,1]>(x); y = Reshape(t, s)", s=[1, 70, 4]),
    writes("RESHAPE TRANSPOSE RESHAPE", SHUFFLE, s=[1, 2, 2, 7, 10], e=[1, 4, 7, 10]),
]


def assert_computes(model, file, more=()):
    """To a tenth of each output's largest value, which no wrong order of axes or values would meet."""
    assert file.faults == []
    for got, wanted in zip(file.outputs, outputs_of(model, noise_for(model)), strict=True):
        np.testing.assert_allclose(got, wanted, atol=0.1 * np.abs(wanted).max(), strict=True)
    assert {tensor.dtype for tensor in file.graph.places()} <= {"uint8", "int8", "int32", "int64", *more}


def lowered(example):
    return with_shapes(lower(example.model())[0])


@pytest.mark.parametrize(("example", "operators"), CASES)
def test_rule(example, operators):
    model = example.model()
    file = file_of(model)
    assert file.operators == operators
    assert_computes(model, file)


POSITIVE = "s = Sigmoid(x); p = Add(s, half);"


@pytest.mark.parametrize(
    "body",
    [
        *(f"y = {op}(x)" for op in ("Abs", "Elu", "Erf", "Exp", "Mish", "Sin", "Softplus", "Softsign")),
        *(
            f"{POSITIVE} y = {op}"
            for op in ("Log(p)", "Reciprocal(p)", "Sqrt(p)", "Pow(p, half)", "Div(half, p)")
        ),
    ],
)
def test_a_function_of_one_value_is_two_convs(body):
    model = lowered(case("", "", body, opset=18, half=0.5))
    assert_computes(model, file := file_of(model))
    assert "CONV_2D CONV_2D" in file.operators


def test_a_wrong_line_fails_the_check(monkeypatch):
    line = tables.broken_line
    monkeypatch.setattr(tables, "broken_line", lambda levels, tolerance: line(levels, 8 * tolerance))
    assert 'Erf "y"' in file_of(case("", "", "y = Erf(x)").model()).faults[0]


@pytest.mark.parametrize(
    ("body", "has_float"),
    [
        ("y = Gelu(x)", False),
        ("y = LayerNormalization(x, w, w)", True),
        ("y = InstanceNormalization(x, c, d)", True),
        (f"{POSITIVE} y = Div(x, p)", True),
        ("y = LpNormalization<axis=3>(x)", True),
    ],
)
def test_norms_and_quotients_are_computed_in_float(body, has_float):
    model = lowered(case("", "", body, opset=20, half=0.5, w=(10,), c=(4,), d=(4,)))
    assert_computes(model, file := file_of(model), more={"float32"})
    assert ("DEQUANTIZE" in file.operators) == has_float and "RSQRT" not in file.operators


def test_a_divisor_that_rounds_to_zero_saturates_the_quotient():
    body = "a = Mul(x, x); p = Add(a, least); s = Sigmoid(x); y = Div(s, p)"
    assert file_of(case("", "", body, least=1e-3).model()).faults == []


def test_a_batch_norm_with_unlike_gains_gets_finer_weights():
    gains = np.geomspace(1, 100, 4)
    weights = {"k": (1 / gains).reshape(4, 1, 1), "s": gains, "b": (4,), "m": np.zeros(4), "v": np.ones(4)}
    file = file_of(case("", "", "a = Mul(x, k); y = BatchNormalization(a, s, b, m, v)", **weights).model())
    assert (file.operators, file.faults) == ("MUL DEPTHWISE_CONV_2D CONV_2D", [])


@pytest.mark.parametrize(
    ("kind", "body"),
    [("int32", "a = Mul(x, six) y = Cast<to=6>(a)"), ("float", "i = ArgMax<axis=1>(x) y = Cast<to=1>(i)")],
)
def test_a_last_cast(kind, body):
    model = nets.net(f"g (float[1,4,7,10] x) => ({kind}[?,?,?,?] y) {{ {body} }}")
    file = file_of(model)
    assert (file.faults, file.graph.outputs[0].dtype) == ([], "int32")
    assert np.mean(file.outputs[0] == outputs_of(model, noise_for(model))[0]) > 0.9


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_an_index_is_int32_in_the_file(op):
    model = nets.net(f"g (float[1,4,7,10] x) => (int64[1,7,10] y) {{ y = {op}<axis=1, keepdims=0>(x) }}")
    file = file_of(model)
    assert (file.faults, file.graph.outputs[0].dtype) == ([], "int32")
    assert np.mean(file.outputs[0] == outputs_of(model, noise_for(model))[0]) > 0.9


def test_every_window_that_the_lower_stage_leaves_has_a_right_form_or_none():
    written = 0
    for example in window_cases.CASES:
        try:
            file = file_of(model := lowered(example))
        except NoForm:
            continue
        assert_computes(model, file, more={"float32"} if "norm" in example.name else ())
        written += 1
    assert written > 0.85 * len(window_cases.CASES)


@pytest.mark.parametrize(
    "network", [nets.everything, nets.attention, every_form, norms.transformer, norms.convnext]
)
def test_each_operator_of_a_whole_network_passes(network):
    file = file_of(network())
    assert file.faults == []
    assert "STRIDED_SLICE" not in file.operators


@pytest.mark.parametrize(
    ("example", "reason"),
    [
        (case("", "", "e = Floor(x); y = LogSoftmax<axis=3>(e)"), 'for Floor "e" and LogSoftmax "y"'),
        (case("", "", "a = Abs(x); y = Pow(a, p)", p=np.full((4, 1, 1), 3.0)), 'Pow "y" has a second input'),
        (case("", "", "a = Mul(x, k); y = Sin(a)", k=20.0), 'Sin "y" bends too often'),
        (case("", "", "i = Cast<to=6>(x); y = Cast<to=1>(i)"), 'Cast "i" turns floats into integers'),
        (case("", "", 'y = Resize<mode="cubic">(x, e, s)', e=EMPTY, s=[1.0, 1, 2, 2]), 'Resize "y" is cubic'),
        (case("", "", "y = Sigmoid(x)", (1, 70000)), "more than the delegate takes"),
    ],
)
def test_what_has_no_form_is_named(example, reason):
    with pytest.raises(NoForm, match=reason):
        file_of(example.model())


def test_every_rule_is_documented():
    page = (ROOT / "docs/tflite.md").read_text().replace(",", " ").split()
    assert [op for op in RULES if op not in page] == []
