"""What no rule explains is refused by name, and a doubtful reading is a warning."""

import numpy as np
import onnx
import pytest

from pipeline.errors import Refused
from tests.resize import networks
from tests.resize.nets import cells, declared_free, export, resized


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


def test_a_branch_that_reads_a_map():
    model = export(lambda net: net.conv("x", 2), 8, 8)
    branch = onnx.parser.parse_graph("branch () => (float[1, 2, 8, 8] inner) { inner = Relu(conv0) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(True), "yes"))
    model.graph.node.append(
        onnx.helper.make_node("If", ["yes"], ["y"], "if", then_branch=branch, else_branch=branch)
    )
    model.graph.output[0].name = "y"
    with pytest.raises(Refused, match='If "if" has no rule'):
        resized(model, 16, 16)


def test_a_size_over_the_limit_is_refused_before_any_grid_is_built():
    with pytest.raises(Refused, match=r"input.height: 320000 pixels is over the limit"):
        resized(export(networks.yolov5, 64, 64), 320000, 64)


def test_a_doubtful_reading_is_a_warning():
    outcome = resized(export(lambda net: net("Slice", "x", [0], [32], [2]), 64, 64), 96, 64)
    assert outcome.warnings == ('Slice "slice0": position 32 of 64 is taken for the middle',)


def test_even_padding_stays_without_a_sign_of_tensorflow():
    outcome = resized(export(lambda net: net.conv("x", 2, stride=2), 33, 33), 32, 32)
    assert [(change.rule, change.after) for change in outcome.claim.changes] == [
        ("a fixed padding", "[1, 1, 1, 1]")
    ]
