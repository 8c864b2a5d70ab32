"""A resized network equals the same network exported at that size."""

import numpy as np
import pytest

from pipeline.errors import Refused
from pipeline.graph.ports import ImageInput
from tests.stages.size import networks
from tests.stages.size.nets import Net, assert_becomes, assert_same, cells, declared_free, export, resized
from tests.stages.size.networks import BOUND, FREEABLE


def each(group):
    return pytest.mark.parametrize("network", group, ids=lambda network: network.__name__)


@each(FREEABLE + BOUND)
def test_square_to_oblong_with_another_batch(network):
    assert_becomes(export(network, 64, 64), export(network, 96, 160, batch=2))


@each(FREEABLE + BOUND)
def test_same_area_in_another_shape(network):
    assert_becomes(export(network, 64, 256, constants_as_nodes=True), export(network, 128, 128))


@each([networks.yolov5, networks.yolov8, networks.ssd, networks.feature_pyramid, networks.attention])
def test_down_to_a_map_of_one_cell(network):
    assert_becomes(export(network, 64, 96, batch=2), export(network, 32, 32))


@each([networks.yolov8, networks.ssd])
def test_a_level_of_one_cell_takes_the_step_of_the_others(network):
    assert_becomes(export(network, 32, 32), export(network, 64, 96))


@each(
    [
        networks.same_in_conv,
        networks.same_in_pad,
        networks.feature_pyramid,
        networks.transposed_and_cropped,
        networks.stated_output_shape,
        networks.yolov8,
    ]
)
def test_odd_sizes(network):
    assert_becomes(export(network, 64, 65), export(network, 75, 102))


@each([networks.yolov5, networks.ssd, networks.channel_shuffle])
def test_one_side_alone(network):
    assert_becomes(export(network, 64, 64), export(network, 64, 96))


@each(FREEABLE)
def test_freed_axes_take_any_length(network):
    model = resized(export(network, 64, 64), "height", "width", "batch").model
    assert_same(model, export(network, 96, 160, batch=3))
    assert_same(model, export(network, 64, 32))


@each(BOUND)
def test_sides_with_a_baked_grid_or_count_are_not_freed(network):
    with pytest.raises(Refused, match=r"input.height and input.width: \w+ \".*made for one.*give a number"):
        resized(export(network, 64, 64), "height", "width")


@each([networks.yolov5, networks.yolov8, networks.coordinate_channels, networks.old_upsample])
def test_a_free_batch_with_a_new_size(network):
    model = export(network, 64, 64)
    outcome = resized(model, 96, 64, "batch")
    assert_same(outcome.model, export(network, 96, 64, batch=3))
    assert_same(outcome.claim.restore()[0], model)


@each([networks.channel_shuffle, networks.flat_grid, networks.yolov8, networks.feature_pyramid])
@pytest.mark.parametrize("sides", [(64, 96), (96, 64), (128, 160)])
def test_a_model_that_only_claims_to_be_free(network, sides):
    model = declared_free(export(network, 64, 96), 0, 2, 3)
    assert_same(resized(model, *sides, 1).model, export(network, *sides))


def test_a_grid_that_the_graph_computes_is_left_to_it():
    def network(net):
        y = net.conv("x", 2, stride=2)
        width = net("Cast", net("Gather", net("Shape", y), 3), to=1)
        return net("Add", y, net("Range", 0.0, width, 1.0))

    outcome = assert_becomes(export(network, 16, 16), export(network, 8, 32))
    assert all(change.before == change.after for change in outcome.claim.changes)


def test_a_grid_rounded_to_float16():
    def network(net):
        h, w = net.shape(y := net.conv("x", 2, stride=2))[2:]
        shares = (cells(h, w) + 0.5) / [w, h]
        return net("Add", net("Transpose", y, perm=[0, 2, 3, 1]), shares.astype(np.float16))

    assert_becomes(export(network, 60, 44), export(network, 36, 100), tolerance=3e-4)


def test_channels_last():
    def model(height, width):
        net = Net([1, height, width, 3])
        y = net("Pad", "x", [0, height % 2, width % 2, 0, 0, 1, 1, 0])
        y = net(
            "Transpose", net.conv(net("Transpose", y, perm=[0, 3, 1, 2]), 2, 3, 2, [0] * 4), perm=[0, 2, 3, 1]
        )
        h, w = net.shape(y)[1:3]
        return net.model(net("Add", net("Reshape", y, [1, h * w, 2]), cells(h, w).reshape(-1, 2)))

    assert_becomes(model(6, 6), model(9, 12), image=ImageInput("x", "nhwc"))


def test_one_constant_that_two_axes_share():
    def model(height, width):
        net = Net([1, 3, height, width])
        rows, channels = net.constant([height]), net.constant([8])
        y = net("Slice", net.conv("x", 12), [0], rows if height == 8 else channels, [1])
        return net.model(net("Slice", y, [1], rows, [2]))

    assert_becomes(model(8, 8), model(20, 8))


def test_changes_are_reported_and_names_kept():
    model = export(networks.yolov5, 64, 64)
    outcome = resized(model, 96, 128)
    reported = {(change.what, change.rule, change.before, change.after) for change in outcome.claim.changes}
    assert ("target", "follows its axes", "[1, 3, 6, 8, 8]", "[1, 3, 6, 12, 16]") in reported
    assert ("constant", "a grid in cells", "shape 1x3x8x8x2", "shape 1x3x12x16x2") in reported
    assert outcome.notes == ("1x3x64x64 to 1x3x96x128, 12 rebuilt",)
    assert [(n.input, n.output) for n in outcome.model.graph.node] == [
        (n.input, n.output) for n in model.graph.node
    ]


def test_the_same_size_hands_back_the_given_model():
    model = export(networks.yolov5, 64, 64)
    assert resized(model, 64, None, 1).model is model


def test_decoding_in_place_over_joined_levels():
    def in_place(net):
        maps = [net.conv(level, 4, 1) for level, _ in net.levels()]
        batch = net.shape("x")[0]
        rows = net(
            "Transpose",
            net("Concat", *(net("Reshape", m, [batch, 4, -1]) for m in maps), axis=2),
            perm=[0, 2, 1],
        )
        grid = np.concatenate([cells(*net.shape(m)[2:]).reshape(-1, 2) for m in maps])
        moved = net("Add", net("Slice", rows, [2], [4], [2]), grid[None])
        places = np.moveaxis(np.indices(net.shape(moved)), 0, -1) + np.array([0, 0, 2])
        return net("ScatterND", rows, places, moved)

    assert_becomes(export(in_place, 64, 64), export(in_place, 96, 160, batch=2))
