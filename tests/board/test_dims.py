import io
import json
import sys

import onnx
import pytest

from pipeline.board.dims import check_dims
from pipeline.board.readers import read, read_stream
from pipeline.errors import Refused
from tests.board.folders import make_folder
from tests.support import build, random


def saved(folder, model):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def check(out, text):
    return check_dims(out, read_stream(io.BytesIO(text.encode()), "log"))


def log(input_sizes, *outputs):
    lines = [f"the output[{index}] sizes_of_dim:{sizes}\n" for index, sizes in enumerate(outputs)]
    return f"the input[0] sizes_of_dim:{input_sizes}\n" + "".join(lines)


@pytest.fixture(scope="module")
def centernet(tmp_path_factory):
    """The network of centernet_like.json, with the shapes of the forum's question."""
    model = build(
        """net (float[1,3,448,800] x) => (float[] y) {
            c = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w1)
            p = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(c)
            d = Conv<pads=[1,1,1,1], strides=[2,2]>(p, w2)
            y = ConvTranspose<pads=[1,1,1,1], strides=[2,2], output_padding=[1,1]>(d, w3)
        }""",
        w1=random(4, 3, 3, 3),
        w2=random(4, 4, 3, 3),
        w3=random(4, 10, 3, 3),
    )
    return saved(tmp_path_factory.mktemp("centernet"), model)


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    """Input 40,24,3,1; outputs 20,12,4,1 twice and 10,6,6,1."""
    return make_folder(tmp_path_factory.mktemp("heads"), 24, 40).path


def test_the_forums_log_is_a_match(prep, shared, centernet):
    done = prep("board", "dims", centernet, shared / "vendor/samples/khadas/forum_board.log")
    assert done.status == 0
    assert "1x10x112x200" in done.out
    assert "in reverse" in done.out
    assert "nothing needs transposing" in done.out


def test_the_lost_row_and_column_are_a_fault_and_the_node_is_named(prep, centernet, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(log("800,448,3,1", "199,111,10,1").encode()))
    )
    done = prep("board", "dims", centernet, "-", "--json")
    result = json.loads(done.out)
    (output,) = result["outputs"]
    assert (done.status, result["cause"]) == (1, "size")
    assert (output["sizes_of_dim"], output["said"]["sizes_of_dim"]) == ([200, 112, 10, 1], [199, 111, 10, 1])
    assert "height 111 for 112, width 199 for 200" in output["explanation"]
    assert [(s["node"], s["reproduces"]) for s in output["suspects"]] == [('ConvTranspose "y"', True)]


@pytest.mark.parametrize(
    ("sizes", "cause", "words"),
    [
        (("800,448,3,1", "200,112,10"), "match", "as expected"),
        (("800,448,3,1,0,0", "200,112,10,1,1,1"), "match", "as expected"),
        (("3,800,448,1", "200,112,10,1"), "layout", "it is NHWC there and NCHW in the model"),
        (("800,448,3,1", "10,200,112,1"), "layout", "NHWC"),
        (("448,800,3,1", "112,200,10,1"), "layout", "height and width are exchanged"),
        (("1,3,448,800", "1,10,112,200"), "layout", "unless the print line"),
        (("800,448,3,1", "22400,10,1,1"), "layout", "merged"),
        (("800,448,3,1", "10,199,111,1"), "size", "a wrong size"),
        (("799,447,3,1", "200,112,10,1"), "size", "height 447 for 448"),
        (("800,448,3,1", "200,112,10,1", "200,112,10,1"), "count", "no such output"),
    ],
)
def test_causes(centernet, sizes, cause, words):
    result = check(centernet, log(*sizes))
    assert result.cause == cause
    assert words in " ".join(row.explanation for row in result.inputs + result.outputs)


@pytest.mark.parametrize(
    ("text", "cause", "verdicts"),
    [
        (log("40,24,3,1", "20,12,4,1", "20,12,4,1", "10,6,6,1") * 2, "match", "match match match"),
        (log("40,24,3,1", "10,6,6,1", "20,12,4,1", "20,12,4,1"), "count", "reordered match reordered"),
        (log("40,24,3,1", "20,12,4,1", "10,6,6,1"), "count", "match missing match"),
        (log("40,24,3,1"), "match", "unlisted unlisted unlisted"),
        (
            "the output tensor number is 3\n" + log("40,24,3,1", "20,12,4,1"),
            "match",
            "match unlisted unlisted",
        ),
        (
            "the output tensor number is 4\n" + log("40,24,3,1", "20,12,4,1"),
            "count",
            "match unlisted unlisted extra",
        ),
        (
            "the output tensor number is 3\n" + log("40,24,3,1", "10,6,6,1"),
            "count",
            "unlisted unlisted reordered",
        ),
        (log("20,12,3,1", "10,6,4,1", "10,6,4,1", "5,3,6,1"), "size", "size size size"),
        (log("24,40,3,1", "12,20,4,1", "12,20,4,1", "6,10,6,1"), "layout", "exchanged exchanged layout"),
        (
            "".join(f"sizes_of_dim:{s},1\n" for s in ["40,24,3", "20,12,4", "20,12,4", "10,6,6"] * 2),
            "match",
            "match " * 3,
        ),
    ],
    ids=range(10),
)
def test_several_outputs(heads, text, cause, verdicts):
    result = check(heads, text)
    assert (result.cause, [row.verdict for row in result.outputs]) == (cause, verdicts.split())


def test_a_print_line_of_the_users_own_may_be_in_either_order(centernet):
    assert (
        check(centernet, "input[0], shape=[1,3,448,800]\noutput[0], shape=[200,112,10,1]\n").cause == "match"
    )
    assert check(centernet, "input[0], shape=[1,448,800,3]\n").cause == "layout"
    assert "height 111 for 112" in check(centernet, "output[0] dims: 1x10x111x199\n").outputs[0].explanation


def test_the_host_codes_complaint_counts_by_what_the_nb_has(centernet):
    line = '"y" should have sizes_of_dim:200,112,10,1 and the .nb has 199,111,10,1; run `prep board dims` on it\n'
    assert check(centernet, line).cause == "size"
    assert (
        check(centernet, "expected output[0] sizes_of_dim:200,112,10,1\n" + log("3,800,448,1")).cause
        == "layout"
    )


def test_a_log_cut_anywhere_never_gives_a_fault(centernet):
    text = log("800,448,3,1", "200,112,10,1")
    for end in range(20, len(text)):
        try:
            assert check(centernet, text[:end]).cause == "match"
        except Refused:
            assert end < len(text) - 1
    with pytest.raises(Refused, match="breaks off"):
        check(centernet, log("800,448,3,1", "200,11[   31.000412] wlan0: associated"))


@pytest.mark.parametrize(
    ("shape", "sizes", "words"),
    [
        ("1,3,8,8", "8,8,3,1", "cannot show height and width"),
        ("1,3,3,3", "3,3,3,1", "cannot show their order"),
    ],
)
def test_square_sizes_say_what_they_cannot_settle(tmp_path, shape, sizes, words):
    out = saved(
        tmp_path, build(f"net (float[{shape}] x) => (float[] y) {{ y = Conv(x, w) }}", w=random(2, 3, 1, 1))
    )
    result = check(out, log(sizes))
    assert result.cause == "match"
    assert words in result.inputs[0].explanation


def test_an_nhwc_model_with_a_free_batch_and_five_axes_out(tmp_path):
    text = """net (float[N,6,10,3] x) => (float[] y) {
        t = Transpose<perm=[0,3,1,2]>(x) c = Conv(t, w) y = Reshape(c, s) }"""
    shape = onnx.numpy_helper.to_array(onnx.helper.make_tensor("s", 7, [5], [-1, 2, 4, 6, 10]))
    out = saved(tmp_path, build(text, w=random(8, 3, 1, 1), s=shape))
    assert check(out, log("3,10,6,1", "10,6,4,2")).cause == "match"
    assert "NCHW there and NHWC in the model" in check(out, log("10,6,3,1")).inputs[0].explanation


def test_a_free_size_is_refused(tmp_path):
    out = saved(tmp_path, build("net (float[1,3,H,W] x) => (float[] y) { y = Relu(x) }"))
    with pytest.raises(Refused, match=r"input\.height"):
        check(out, log("7,5,3,1"))


def test_the_chip(shared, tmp_path, heads):
    samples = shared / "vendor/samples/khadas"
    text = """net (float[1,64,64,1] x) => (float[] y) {
        t = Transpose<perm=[0,3,1,2]>(x) c = Conv(t, w) y = Flatten(c) }"""
    out = saved(tmp_path, build(text, w=random(7, 1, 64, 64)))
    result = check_dims(out, read(samples / "emotion_99.nb"))
    assert (result.cause, "VIM3L" in result.notes[0]) == ("match", True)
    assert check_dims(heads, read(samples / "emotion_99.nb")).cause == "chip"
    assert check_dims(heads, read(samples / "emotion_88.nb")).cause == "size"
    assert check(heads, "Serial : 2b0a0100012345670123\n" + log("40,24,3,1")).cause == "chip"


def test_an_input_scale_unlike_the_simulations_is_noted(heads):
    line = "input[0] sizes_of_dim:40,24,3,1 data_format:2 zp=0 scale={}\n"
    assert "scale" not in check(heads, line.format("1.000000")).notes[-1]
    assert "scale 0.95" in check(heads, line.format("0.950000")).notes[-1]


@pytest.fixture
def imported(shared):
    return json.loads((shared / "vendor/samples/acuitylite/centernet_like.json").read_text())


def test_a_json_that_is_nhwc_inside_matches(centernet, imported):
    assert check(centernet, json.dumps(imported)).cause == "match"
    layers = imported["Layers"]
    layers["x_5"]["parameters"]["shape"] = [0, 448, 800, 3]
    layers["c_4"]["inputs"], layers["attach_y/out0_0"]["inputs"] = ["@x_5:out0"], ["@y_1:out0"]
    result = check(centernet, json.dumps(imported))
    assert result.cause == "match"
    assert "NHWC inside" in result.outputs[0].explanation
    layers["y_1"]["parameters"]["output_shape"] = [1, 111, 199, 10]
    result = check(centernet, json.dumps(imported))
    assert (result.cause, result.inputs[0].verdict, result.first_difference.layer) == ("size", "match", "y_1")
    assert "height 111 for 112" in result.outputs[0].explanation


def test_the_first_wrong_layer_is_found_even_if_the_output_is_right(prep, centernet, imported, tmp_path):
    imported["Layers"]["p_3"]["parameters"] |= {"round_type": "floor", "pad": [0, 0, 0, 0]}
    (tmp_path / "m.json").write_text(json.dumps(imported))
    done = prep("board", "dims", centernet, tmp_path / "m.json")
    assert done.status == 1
    assert 'first layer that differs is "p_3" (pooling): 1x111x199x4' in done.out


def test_a_json_that_cannot_be_followed_is_no_match(centernet, imported):
    imported["Layers"]["d_2"]["op"] = "lstm"
    with pytest.raises(Refused, match='"d_2"'):
        check(centernet, json.dumps(imported))


def test_names_show_reordered_outputs_of_one_shape(heads):
    def meta(*names):
        shapes = {"boxes": [1, 4, 12, 20], "scores": [1, 4, 12, 20], "coarse": [1, 6, 6, 10]}
        outputs = {name: {"name": f"attach_{name}/out0", "shape": shapes[name]} for name in names}
        return json.dumps({"Inputs": {"x_9": {"name": "x", "shape": [1, 3, 24, 40]}}, "Outputs": outputs})

    assert check(heads, meta("boxes", "scores", "coarse")).cause == "match"
    assert check(heads, meta("scores", "boxes", "coarse")).cause == "count"
    assert [row.verdict for row in check(heads, meta("scores", "coarse")).outputs] == [
        "missing",
        "match",
        "match",
    ]


def test_a_real_network_against_its_import(shared):
    listing = read(shared / "vendor/samples/khadas/ultraface.json")
    assert check_dims(shared / "models/ultraface_rfb_320.onnx", listing).cause == "match"
    assert check_dims(shared / "models/reference/ultraface_rfb_640.onnx", listing).cause == "size"


def test_a_quantize_file_has_no_shapes_to_check(prep, shared, centernet):
    done = prep("board", "dims", centernet, shared / "vendor/samples/acuitylite/nonsq.quantize")
    assert (done.status, "holds no shapes" in done.err) == (2, True)
