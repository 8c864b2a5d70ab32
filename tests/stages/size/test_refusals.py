"""What no rule explains is refused by name, and a doubtful reading is a warning."""

from unittest.mock import Mock

import numpy as np
import pytest

from pipeline.errors import Refused
from pipeline.stages.size.rules import RULES
from tests.stages.size import networks
from tests.stages.size.nets import assert_becomes, cells, declared_free, export, resized
from tests.support import build, outputs_of, random


def dense(net):
    y = net("Flatten", net.conv("x", 2, stride=8))
    return net("Gemm", y, net.learned(net.shape(y)[1], 4))


def position_embedding(net):
    y = net.conv("x", 2, stride=8)
    return net("Add", y, net.learned(*net.shape(y)))


def conv_over_the_whole_map(net):
    return net.conv(net.conv("x", 2, stride=8), 2, 8, pads=[0] * 4)


def crop_of_a_third(net):
    return net("Slice", "x", [0], [24], [2])


def across_rows(net):
    return net("Reshape", "x", [1, 3, 512, 8])


def two_halves_or_blocks(net):
    return net("Reshape", "x", [1, 3, 2, 32, 64])


def clipped_to_a_square(net):
    return net("Clip", networks.yolov8(net), 0.0, 63.0)


def boxes_in_shares_of_the_map(net):
    y = net("Transpose", net.conv("x", 2, stride=8), perm=[0, 2, 3, 1])
    return net("Div", net("Add", y, cells(8, 8)), 8.0)


def shifted_by_a_row(net):
    return net("Slice", net("Reshape", "x", [1, 3, -1]), [64], [4096], [2])


@networks.at_opset(16)
def warped(net):
    flow = net("Transpose", net.conv("x", 2), perm=[0, 2, 3, 1])
    return net.conv(
        net("GridSample", "x", net("Sub", net("Div", net("Add", flow, cells(64, 64)), 31.5), 1.0)), 2
    )


def unknown_operator(net):
    return net("Det", "x")


@pytest.mark.parametrize(
    ("network", "finding"),
    [
        (dense, r'Gemm "gemm2" has learned weights for each of the 128 values'),
        (position_embedding, r'Add "add1" .* learned position embedding'),
        (conv_over_the_whole_map, r'Conv "conv1" has learned weights'),
        (crop_of_a_third, r'Slice "slice0" cuts an axis of 64 at 24'),
        (across_rows, r'Reshape "reshape0" cuts across the rows'),
        (two_halves_or_blocks, r"nothing shows which of the two grows"),
        (clipped_to_a_square, r"Clip .* the height or the width"),
        (boxes_in_shares_of_the_map, r"Div .* by the length of their map"),
        (shifted_by_a_row, r"Slice .* between its rows"),
        (warped, r"GridSample .* for the old size"),
        (unknown_operator, r'Det "det0" has no rule'),
    ],
)
def test_refused_by_name(network, finding):
    with pytest.raises(
        Refused, match=rf"^input.height and input.width: .*{finding}.*; export the model again"
    ):
        resized(export(network, 64, 64), 32, 128)


def skip_connection(net):
    y = net("Resize", net.conv("x", 2, stride=2), np.zeros(0), [1.0, 1, 2, 2])
    return net("Concat", "x", y, axis=1)


@pytest.mark.parametrize("free", [(), (2, 3)])
def test_a_size_that_the_strides_cannot_take(free):
    with pytest.raises(Refused, match=r"^input.height: .*Concat.* the nearest that work: height 32 or 34$"):
        resized(declared_free(export(skip_connection, 16, 16), *free), 33, 48)


def test_priors_whose_two_readings_part_at_the_new_size():
    with pytest.raises(Refused, match=r"shares of the map or of the input.* height 64 or 96$"):
        resized(export(networks.ssd, 64, 64), 72, 64)


def test_a_grid_on_a_map_of_one_cell():
    with pytest.raises(Refused, match="map of one cell"):
        resized(export(networks.yolov5, 32, 32), 64, 64)


def test_a_baked_offset_for_each_picture_is_caught_by_running():
    def network(net):
        flat = net("Reshape", net.conv("x", 1), [-1])
        return net("Gather", flat, net("Add", net("ArgMax", net("Flatten", net.conv("x", 1)), axis=1), [[0]]))

    with pytest.raises(Refused, match=r"input.batch: .* not that of each picture alone"):
        resized(export(network, 8, 8), batch=2)


@pytest.mark.parametrize("known", [True, False])
def test_a_branch_is_followed_where_its_condition_is_known(known):
    condition = (
        "c = Constant<value = bool {1}>()" if known else "m = ReduceMax<keepdims = 0>(x) c = Cast<to = 9>(m)"
    )
    text = f"""g (float[1,3,8,8] x) => (float[1,192] y) {{ {condition}
        y = If(c) <then_branch = a () => (float[1,192] p) {{ [flat] p = Reshape(x, to) }},
                   else_branch = b () => (float[1,192] q) {{ q = Flatten(x) }}> }}"""
    model = build(text, to=[1, 192])
    if known:
        assert outputs_of(resized(model, 4, 6).model, {"x": random(1, 3, 4, 6)})[0].shape == (1, 72)
    else:
        with pytest.raises(Refused, match='If "y" has no rule'):
            resized(model, 4, 6)


def test_a_number_that_equals_a_length_stays_where_nothing_shows_its_meaning():
    def network(net):
        return net("Mul", net("GlobalAveragePool", net.conv("x", 2)), 64.0)

    outcome = assert_becomes(export(network, 64, 64), export(network, 96, 96))
    assert "may stand for the old length 64" in outcome.doubts[0]


def test_a_size_over_the_limit_is_refused_before_any_grid_is_built():
    with pytest.raises(Refused, match=r"input.height: 320000 pixels is over the limit"):
        resized(export(networks.yolov5, 64, 64), 320000, 64)


def test_a_doubtful_reading_is_a_warning():
    outcome = resized(export(lambda net: net("Slice", "x", [0], [32], [2]), 64, 64), 96, 64)
    assert outcome.doubts == (
        'Slice "slice0": taken for a cut at the middle of 64 cells; it may be a cut at 32. '
        'For that, add "slice0" to input.keep',
    )


def test_even_padding_stays_without_a_sign_of_tensorflow():
    outcome = resized(export(lambda net: net.conv("x", 2, stride=2), 33, 33), 32, 32)
    assert [(change.rule, change.after) for change in outcome.claim.changes] == [
        ("a fixed padding", "[1, 1, 1, 1]")
    ]


def test_even_padding_from_tensorflow_is_taken_for_same():
    model = export(networks.same_in_conv, 33, 33)
    model.producer_name = "tf2onnx"
    assert "comes from TensorFlow" in assert_becomes(model, export(networks.same_in_conv, 32, 48)).doubts[0]


@pytest.mark.parametrize("fault", [AttributeError, TypeError, IndexError, KeyError])
def test_a_fault_in_a_rule_is_not_blamed_on_the_model(monkeypatch, fault):
    monkeypatch.setitem(RULES, "Conv", Mock(side_effect=fault))
    with pytest.raises(fault):
        resized(export(lambda net: net.conv("x", 2), 64, 64), 32, 32)
