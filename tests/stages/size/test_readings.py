"""An export with two readings gives its twin, or a doubt whose key gives the twin."""

import re

import numpy as np
import pytest

from tests.stages.size import networks
from tests.stages.size.nets import assert_becomes, assert_same, cells, export, resized


def features(net, stride=4):
    y = net("Relu", net.conv("x", 4, 3, stride))
    return y, *net.shape(y)[2:]


def keypoints_as_shares(net):
    y, h, w = features(net)
    best = net("ArgMax", net("Reshape", y, [1, 4, -1]), axis=2)
    row = net("Div", best, w)
    column = net("Sub", best, net("Mul", row, w))
    return [net("Div", net("Cast", column, to=1), w - 1.0), net("Mul", net("Cast", row, to=1), 1 / h)]


def keypoints_times_a_stride_that_equals_the_width(net):
    y, _, w = features(net, 8)
    best = net("ArgMax", net("Reshape", y, [1, 4, -1]), axis=2)
    return [net("Mul", net("Cast", net(op, best, w), to=1), 8.0) for op in ("Div", "Mod")]


def gram_matrix(net):
    y, h, w = features(net)
    y = net("Reshape", y, [1, 4, h * w])
    return net("Div", net("MatMul", y, net("Transpose", y, perm=[0, 2, 1])), 4.0 * h * w)


def variance(net):
    y, h, w = features(net)
    return net("Div", net("ReduceSum", net("Mul", y, y), axes=[2, 3]), h * w - 1.0)


def uniform_weights(net):
    y, h, w = features(net)
    return net("ReduceSum", net("Mul", y, np.full((1, 1, h, w), 1 / (h * w))), axes=[2, 3])


def divided_before_the_sum(net):
    y, h, w = features(net)
    return net("ReduceSum", net("Div", y, float(h * w)), axes=[2, 3])


def softmax_times_the_cells(net):
    y, h, w = features(net)
    return net("Mul", net("Softmax", net("Reshape", y, [1, 4, -1]), axis=2), float(h * w))


def root_of_the_cells(net):
    y, h, w = features(net)
    return net("Div", net("ReduceSum", y, axes=[2, 3]), (h * w) ** 0.5)


def unbiased(net):
    y, h, w = features(net)
    return net("Mul", net("ReduceMean", y, axes=[2, 3]), h * w / (h * w - 1))


def head(net, in_shares, anchor):
    y, h, w = features(net, 8)
    y = net("Reshape", net("Transpose", y, perm=[0, 2, 3, 1]), [1, h * w, 4])
    scale = 1 / np.array([w, h]) if in_shares else np.ones(2)
    offsets = net("Mul", net("Sigmoid", net("Slice", y, [0], [2], [2])), scale)
    sizes = net("Mul", net("Exp", net("Slice", y, [2], [4], [2])), anchor)
    return [net("Add", offsets, cells(h, w).reshape(1, -1, 2) * scale), sizes]


def anchors_in_shares(net):
    return head(net, True, np.array([23, 27]) / net.shape("x")[:1:-1])


def anchor_that_equals_the_input(net):
    return head(net, False, [64.0, 64.0])


def crop_at_an_offset(net):
    h, w = net.shape("x")[2:]
    y = net("ConvTranspose", features(net)[0], net.learned(4, 2, 8, 8), strides=[4, 4])
    return net("Slice", y, [2, 2], [h + 2, w + 2], [2, 3])


def crop_from_the_end(net):
    h, w = net.shape("x")[2:]
    return net("Slice", net.conv("x", 2, pads=[2] * 4), [-h, -w], [9999, 9999], [2, 3])


def pools(net, op, windows):
    y, h, w = features(net, 2)
    return [net("Flatten", net(op, y, kernel_shape=k, strides=k)) for k in [[h, w], *windows(h, w)]]


def adaptive_max_pools(net):
    return pools(net, "MaxPool", lambda h, w: [[h // 2, w // 2], [h // 4, w // 4]])


def one_adaptive_average(net):
    return pools(net, "AveragePool", lambda h, w: [[h // 4, w // 4]])


def fixed_pools(net):
    return pools(net, "AveragePool", lambda h, w: [[4, 4], [8, 8]])


def attention_areas(net):
    y, h, w = features(net)
    y = net("Transpose", net("Reshape", y, [1, 4, -1]), perm=[0, 2, 1])
    return net("Reshape", net("Softmax", net("Reshape", y, [4, h * w // 4, 4]), axis=1), [1, h, w, 4])


def first_rows(net):
    return net("Slice", "x", [0], [32], [2])


def resized_to_a_fixed_size(net):
    return net.conv(net.resize_to("x", [32, 32]), 2)


def each(*group):
    return pytest.mark.parametrize("network", group, ids=lambda network: network.__name__)


@each(
    keypoints_as_shares,
    keypoints_times_a_stride_that_equals_the_width,
    gram_matrix,
    variance,
    uniform_weights,
    divided_before_the_sum,
)
def test_the_graph_settles_it(network):
    assert assert_becomes(export(network, 64, 64), export(network, 96, 160)).doubts == ()


def readings(network, sides):
    """The outcome with no key, and with every key that its doubts name."""
    model = export(network, 64, 64)
    guessed = resized(model, *sides)
    keys = [
        re.fullmatch(r'.*: taken for .*; it may be .* add "(.*)" to input.(\w+)', doubt)
        for doubt in guessed.doubts
    ]
    assert keys
    told = resized(model, *sides, named={key[1]: key[2] == "rebuild" for key in keys})
    assert told.doubts == ()
    for outcome in (guessed, told):
        assert_same(outcome.claim.restore()[0], model)
    return guessed.model, told.model


@each(anchors_in_shares, crop_from_the_end, adaptive_max_pools, attention_areas)
def test_a_right_guess_is_still_a_doubt(network):
    guessed, told = readings(network, (96, 160))
    assert_same(guessed, twin := export(network, 96, 160))
    with pytest.raises(AssertionError):
        assert_same(told, twin)


def test_an_anchor_that_equals_the_input_stays():
    assert_same(
        readings(anchor_that_equals_the_input, (96, 160))[0], export(anchor_that_equals_the_input, 96, 160)
    )


@each(
    softmax_times_the_cells,
    root_of_the_cells,
    unbiased,
    crop_at_an_offset,
    one_adaptive_average,
    fixed_pools,
    first_rows,
    resized_to_a_fixed_size,
)
def test_the_key_of_a_wrong_guess_gives_the_twin(network):
    sides = (90, 150) if network is crop_at_an_offset else (96, 160)
    assert_same(readings(network, sides)[1], export(network, *sides))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('keep = ["reshap1"]', 'input.keep: no node "reshap1"; the nearest is "reshape1"'),
        ('keep = ["add2"]\nrebuild = ["add2"]', '"add2" is in input.rebuild too'),
        ('keep = ["add2"]', 'input.keep: Add "add2" has no second reading'),
    ],
)
def test_keys_that_cannot_be_met(run_config, keys, message):
    finished = run_config(export(networks.flat_grid, 16, 16), f"[input]\nheight = 32\n{keys}")
    assert finished.status == 2
    assert message in " ".join(finished.err.split())
