"""The file avoids each form that the vx-delegate was seen to get wrong. The delegate itself does not run here."""

import numpy as np
import pytest

from pipeline.routes.tflite import delegate
from tests.quantize import nets
from tests.speed.networks import every_form
from tests.stages.lower.cases import EMPTY, case
from tests.tflite.files import file_of

NEED_A_SHADER = {"RESIZE_BILINEAR", "GATHER", "REDUCE_MAX", "REDUCE_MIN", "MAXIMUM", "MINIMUM"}
SETTINGS = {"w": (4, 4, 1, 1), "zero": [0], "one": [1], "three": [3], "rows": [1, -1, 4]}
TWO_CONVS = "a = Conv(x, w); b = Conv(a, w); "


def graph_of(body, shape=(1, 4, 7, 10), **weights):
    return file_of(case("", "", body, shape, **weights).model()).graph


@pytest.mark.parametrize(
    ("body", "copied_for"),
    [
        ("y = Concat<axis=1>(a, b)", []),
        ("c = Concat<axis=1>(a, b); y = Concat<axis=1>(c, x)", ["CONCATENATION"]),
        ("y = Concat<axis=1>(b, a, b)", ["CONCATENATION"]),
        ("c = Concat<axis=1>(a, b); y = Slice(c, zero, three, one)", ["SLICE"]),
        ("c = Slice(b, zero, three, one); y = Concat<axis=1>(c, a)", ["CONCATENATION"]),
        ("c = Slice(b, zero, three, one); y = Concat<axis=1>(c, b)", ["CONCATENATION"] * 2),
        ("t = Transpose<perm=[0,2,3,1]>(b); r = Reshape(t, rows); y = Slice(r, zero, three, one)", ["SLICE"]),
        ("c = Slice(b, zero, three, one); y = MaxPool<kernel_shape=[2,2]>(c)", ["MAX_POOL_2D"]),
        ("y = Add(b, b)", ["ADD"]),
        ("y = Add(a, b)", []),
    ],
)
def test_a_tensor_is_copied_where_the_driver_would_make_two_views_of_it(body, copied_for):
    file = file_of(case("", "", TWO_CONVS + body, **SETTINGS).model())
    copies = [one for one in file.graph.operators if one.op == "LEAKY_RELU"]
    assert [
        one.op for copy in copies for one in file.graph.operators if copy.outputs[0] in one.inputs
    ] == copied_for
    assert all(copy.inputs[0].encoding == copy.outputs[0].encoding for copy in copies)
    assert file.faults == []


@pytest.mark.parametrize("network", [nets.everything, nets.attention, every_form])
def test_the_copies_change_no_value_and_no_operator_needs_a_shader(network, monkeypatch):
    file = file_of(network())
    assert not NEED_A_SHADER.intersection(file.operators.split())
    monkeypatch.setattr("pipeline.routes.tflite.rules.with_copies", lambda graph: graph)
    for got, wanted in zip(file.outputs, file_of(network()).outputs, strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(("inner", "padded"), [(4, 8), (20, 24), (100, 104), (7, 7), (16, 16)])
def test_no_product_has_an_inner_length_of_4_more_than_a_multiple_of_8(inner, padded):
    graph = graph_of("t = Transpose<perm=[0,2,1]>(x); y = MatMul(x, t)", (2, 3, inner))
    (product,) = (one for one in graph.operators if one.op == "BATCH_MATMUL")
    assert [factor.shape for factor in product.inputs] == [(2, 3, padded), (2, padded, 3)]


def test_an_argmax_is_left_to_the_cpu_and_the_notes_say_so():
    graph = file_of(nets.net("g (float[1,4,7,10] x) => (int64[1,1,7,10] y) { y = ArgMax<axis=1>(x) }")).graph
    assert [(one.op, one.outputs[0].dtype) for one in graph.operators[:2]] == [
        ("ARG_MAX", "int64"),
        ("CAST", "int32"),
    ]
    assert "leaves ARG_MAX and CAST to the CPU" in delegate.notes(graph)[0]


def test_the_notes_name_a_resize_that_still_needs_a_shader():
    body = 'y = Resize<mode="linear">(x, e, e, s)'
    assert delegate.notes(graph_of(body, e=EMPTY, s=[1, 4, 9, 9])) == ()
    assert "needs a shader" in delegate.notes(graph_of(body, (1, 1, 2, 2048), e=EMPTY, s=[1, 1, 2, 4096]))[0]


def test_a_dilated_conv_has_the_version_from_which_teflon_reads_the_dilation():
    graph = graph_of("a = Conv<dilations=[2,2]>(x, w); y = Conv(a, w)", w=(4, 4, 2, 2))
    assert [one.version for one in graph.operators] == [3, 1]


def test_a_slice_is_copied_before_it_is_reshaped():
    graph = graph_of("t = Gather<axis=1>(x, first); y = MatMul(t, w)", (1, 5, 8), first=2, w=(8, 3))
    assert [one.op for one in graph.operators] == ["SLICE", "LEAKY_RELU", "RESHAPE", "FULLY_CONNECTED"]
