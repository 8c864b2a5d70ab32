"""The order of outputs, from a .nb's trailer and from ovxlib's tensor ids."""

import io
import json
import random
from dataclasses import replace

import onnx
import pytest

from pipeline.board.compare import compare_dumps
from pipeline.board.dims import check_dims
from pipeline.board.readers import read, read_stream
from pipeline.output.manifest import RouteRecord, read_manifest
from tests.board.folders import compiled_in_order, dump, khadas_nb, make_folder


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    """Its first two outputs have one shape."""
    return make_folder(tmp_path_factory.mktemp("heads"), 24, 40)


def parse(data):
    return read_stream(io.BytesIO(data), "file")


def with_layers(folder, layers):
    return parse(khadas_nb(folder.manifest.inputs, folder.manifest.outputs, layers))


def order_is_open(result):
    return any("cannot show their order" in note for note in result.notes)


def test_a_real_trailer_names_the_tensors_in_the_tables_order(shared):
    listing = read(shared / "vendor/samples/khadas/retinaface_88.nb")
    assert [(tensor.layer, tensor.shape[-1]) for tensor in listing.tensors] == [
        ("images_129", 640),
        ("attach_Concat_Concat_155/out0_0", 4),
        ("attach_Softmax_Softmax_206/out0_1", 2),
        ("attach_Concat_Concat_205/out0_2", 10),
    ]


def test_names_may_hold_the_trailers_own_punctuation(heads):
    layers = ["attach_Conv_a,0:b/out0_0", "attach_Conv_customer:output,0,1:/out0_1", "attach_Relu_cut_sho"]
    assert [tensor.layer for tensor in with_layers(heads, layers).outputs] == layers


def test_inspect_shows_the_names(prep, heads, tmp_path):
    (tmp_path / "m.nb").write_bytes(compiled_in_order(heads, [0, 1, 2]))
    assert "attach_Conv_scores/out0_1" in prep("inspect", tmp_path / "m.nb").out
    output = json.loads(prep("inspect", tmp_path / "m.nb", "--json").out)["outputs"][1]
    assert (output["name"], output["layer"]) == ("uid_5_out_0", "attach_Conv_scores/out0_1")


@pytest.mark.parametrize("spelling", ["attach_{op}_{name}/out0_{at}", "attach_{name}/out0_{at}"])
def test_names_settle_the_order_of_outputs_of_one_shape(heads, spelling):
    result = check_dims(heads.path, parse(compiled_in_order(heads, [0, 1, 2], spelling)))
    assert (result.cause, order_is_open(result)) == ("match", False)
    result = check_dims(heads.path, parse(compiled_in_order(heads, [1, 0, 2], spelling)))
    assert (result.cause, [row.verdict for row in result.outputs]) == (
        "count",
        ["reordered", "reordered", "match"],
    )
    assert result.outputs[0].explanation == "it is output 1 there and 0 in the model"
    assert "prep's own host programs handle this" in result.fix


@pytest.mark.parametrize(
    "layers",
    [
        None,
        ["attach_Conv_a/out0_0", "attach_Conv_b/out0_1", "attach_Relu_c/out0_2"],
        ["attach_Conv_scores/out0_0", "attach_Conv_other/out0_1", "attach_Relu_coarse/out0_2"],
        ["attach_Conv_scores/out0_0", "attach_Conv_scores/out0_1", "attach_Relu_coarse/out0_2"],
        ["attach_Conv_scor", "attach_Conv_boxe", "attach_Relu_coar"],
        ["attach_Conv_scores/out0_0", "attach_Conv_boxes/out0_1"],
    ],
    ids=["no trailer", "other names", "one unknown", "one twice", "cut short", "too few"],
)
def test_names_that_settle_nothing_leave_the_order_open(heads, layers):
    result = check_dims(heads.path, with_layers(heads, layers))
    assert (result.cause, order_is_open(result)) == ("match", True)


def test_host_programs_are_not_promised_to_mend_an_order_without_names(heads):
    result = check_dims(heads.path, parse(compiled_in_order(heads, [2, 0, 1], "other_{at}")))
    assert (result.cause, "host programs" in result.fix) == ("count", False)


def test_a_damaged_trailer_never_gives_a_name_to_another_output(heads):
    data, generator = compiled_in_order(heads, [0, 1, 2]), random.Random(0)
    layers = [tensor.layer for tensor in parse(data).tensors]
    for at in range(data.index(b"tensorname"), len(data)):
        assert not any(tensor.layer for tensor in parse(data[:at]).tensors)
        for byte in (generator.randrange(256), *b"0123,:"):
            listing = parse(data[:at] + bytes([byte]) + data[at + 1 :])
            for own, tensor in zip(layers, listing.tensors, strict=True):
                assert tensor.layer == own or tensor.layer not in layers


def test_compare_says_that_the_nb_has_another_order(heads, tmp_path):
    files, compiled = dump(tmp_path, heads.run()), tmp_path / "m.nb"
    compiled.write_bytes(compiled_in_order(heads, [0, 1, 2]))
    assert compare_dumps(heads.path, files, compiled).notes == ()
    compiled.write_bytes(compiled_in_order(heads, [1, 0, 2]))
    assert '"scores" is output 0, "boxes" is output 1' in compare_dumps(heads.path, files, compiled).notes[-1]


def ovxlib_log(*outputs, before=""):
    """Each output is its tensor's id and its sizes, in the packed node's order."""
    line = "D [print_tensor:146]{}: id[{:4}] vtl[0] const[0] shape[ {} ] fmt[u8 ] qnt[NONE]\n"
    lines = [line.format(f"out({at})", *output) for at, output in enumerate(outputs)]
    start = "D [setup_node:466]Setup node id[0] uid[0] op[NBG]\n" + line.format("in(0) ", 0, "40, 24, 3, 1")
    return parse((before + start + "".join(lines)).encode())


@pytest.mark.parametrize(
    ("outputs", "cause", "verdicts"),
    [
        ([(3, "10,6,6,1"), (1, "20,12,4,1"), (2, "20,12,4,1")], "match", "match match match"),
        ([(2, "20,12,4,1"), (3, "20,12,4,1"), (1, "10,6,6,1")], "count", "reordered match reordered"),
        ([(3, "9,5,6,1"), (1, "20,12,4,1"), (2, "20,12,4,1")], "size", "match match size"),
        ([(3, "10,6,6,1"), (1, "4,20,12,1"), (2, "20,12,4,1")], "layout", "layout match match"),
        ([(3, "10,6,6,1"), (1, "20,12,4,1")], "count", "match missing match"),
    ],
    ids=["permuted node", "reordered graph", "size", "layout", "missing"],
)
def test_an_ovxlib_log_is_judged_in_the_order_of_its_ids(heads, outputs, cause, verdicts):
    result = check_dims(heads.path, ovxlib_log(*outputs))
    assert (result.cause, [row.verdict for row in result.outputs]) == (cause, verdicts.split())


def test_ids_give_no_order_when_some_are_not_in_the_log(heads):
    listing = ovxlib_log((3, "10,6,6,1"), (1, "20,12,4,1"), before="the output tensor number is 3\n")
    assert check_dims(heads.path, listing).cause == "match"


def test_the_real_librarys_log_of_a_permuted_node(shared):
    listing = read(shared / "cases/board/ovxlib_permuted.log")
    assert [(tensor.index, tensor.shape[1]) for tensor in listing.outputs] == list(enumerate([4, 1, 3] * 3))


def test_compare_takes_each_outputs_scale_by_its_name(heads, tmp_path):
    compiled = tmp_path / "m.nb"
    compiled.write_bytes(compiled_in_order(heads, [1, 0, 2]))
    files = dump(tmp_path, heads.stored(heads.run()), ".dat")
    assert compare_dumps(heads.path, files, compiled).cause == "match"


def test_the_layer_names_are_those_of_the_tuned_model_too(tmp_path):
    folder = make_folder(tmp_path, 24, 40)
    tuned = onnx.load(tmp_path / "model.onnx")
    for node in tuned.graph.node:
        node.name = f"{node.name}_merged"
    onnx.save(tuned, tmp_path / "model.tuned.onnx")
    manifest = read_manifest(tmp_path)
    routes = {"pegasus": RouteRecord("model.tuned.onnx", "ranges.json", manifest.score)}
    (tmp_path / "manifest.json").write_text(replace(manifest, routes=routes).to_json())
    compiled = tmp_path / "m.nb"
    compiled.write_bytes(compiled_in_order(folder, [1, 0, 2], "attach_{op}_{name}_merged/out0_{at}"))

    assert [row.verdict for row in check_dims(tmp_path, read(compiled)).outputs][:2] == ["reordered"] * 2
    comparison = compare_dumps(tmp_path, dump(tmp_path, folder.stored(folder.run()), ".dat"), compiled)
    assert comparison.cause == "match"
    assert '"scores" is output 0, "boxes" is output 1' in comparison.notes[-1]
