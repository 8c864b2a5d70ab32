import pytest
from onnx import helper

from pipeline.board.names import attached_output, layer_names, layer_output

LONG = "/model/" + "very_long_name/" * 9 + "Tanh"
NODES = [
    ("Split", "/head/Split", ["s0", "s1"]),
    ("Relu", "a:b,c/d.e f@g", ["t:0"]),
    ("Sigmoid", "", ["unnamed/out"]),
    ("Tanh", LONG, ["long"]),
    ("Split", "", ["u0", "u1"]),
]
OUTPUTS = ["s1", "s0", "t:0", "unnamed/out", "long", "u0", "u1"]
# What each version of acuitylite called the output layers of such a model.
IMPORTED = {
    "6.6.0": [
        "attach_Split_/head/Split/out1_0",
        "attach_Split_/head/Split/out0_1",
        "attach_Relu_a/b,c/d.e fg/out0_2",
        "attach_Sigmoid_unnamed/out/out0_3",
        f"attach_Tanh_{LONG}/out0_4",
        "attach_Split_u0/out0_6",
        "attach_Split_u0/out1_7",
    ],
    "6.57.1": [
        "attach_s0/out1_0",
        "attach_s0/out0_1",
        "attach_t_0/out0_2",
        "attach_unnamed/out/out0_3",
        "attach_long/out0_4",
        "attach_u0/out0_6",
        "attach_u0/out1_7",
    ],
}


def names_of(nodes, outputs):
    made = [helper.make_node(op, ["x"], written, name) for op, name, written in nodes]
    ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return layer_names(helper.make_model(helper.make_graph(made, "net", [], ports)))


def test_an_output_is_spelled_by_its_node_and_by_its_tensor():
    assert names_of([("Concat", "Concat_155", ["loc"])], ["loc"]) == [
        ("attach_Concat_Concat_155_out0", "attach_loc_out0")
    ]


@pytest.mark.parametrize("version", IMPORTED)
def test_the_importers_names_lead_to_their_outputs(version):
    spellings = names_of(NODES, OUTPUTS)
    assert [layer_output(layer, spellings) for layer in IMPORTED[version]] == list(range(len(OUTPUTS)))


@pytest.mark.parametrize("version", IMPORTED)
def test_a_name_cut_short_never_leads_to_another_output(version):
    spellings = names_of(NODES, OUTPUTS)
    for place, layer in enumerate(IMPORTED[version]):
        assert {layer_output(layer[:end], spellings) for end in range(len(layer))} <= {None, place}


def test_a_shared_spelling_is_left_out():
    nodes = [("Relu", "a/b", ["y"]), ("Relu", "a:b", ["z"]), ("Tanh", "t", ["Relu_c"]), ("Relu", "c", ["w"])]
    assert names_of(nodes, ["y", "z", "Relu_c", "w", "x"]) == [
        ("attach_y_out0",),
        ("attach_z_out0",),
        ("attach_Tanh_t_out0",),
        ("attach_w_out0",),
        (),
    ]


def test_a_splits_second_output_is_not_taken_for_its_first():
    assert attached_output("iter_0_attach_s0_out0_0_out0_1_2_8_8", ["s0", "s1"]) == 0
    assert attached_output("iter_0_attach_s0_out1_1_out0_1_2_8_8", ["s0", "s1"]) is None
