"""write_ranges.py, on files that real Acuity versions wrote."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import yaml

from pipeline.routes.acuity.nodes import node_list
from pipeline.routes.acuity.standalone import write_ranges
from pipeline.routes.acuity.standalone.write_ranges import Entries, Match, Mismatch, with_ranges
from pipeline.targets.encoding import Encoding
from tests.acuity.folders import run_script, write_folder
from tests.acuity.zoo import NAMES, RECORDED, SWISH, zoo

VERSIONS = ("6.57.1", "6.6.0")
NODES = node_list(zoo())
# Where each of the zoo's stored tensors lies, as a pattern that fits both versions' ids.
PORTS = {
    **{name: rf"@(\w+_)?{name}_\d+:out0" for name in "c1 left relu c4 joined big pair flat dense".split()},
    **{name: rf"@(\w+_)?{name}_\d+:out0" for name in ("biased", "leaky", "123", "a_b")},
    "a.b": r"@(Conv_)?a\.b_\d+:out0",
    "input.1": r"@input\.1_\d+:out0",
    SWISH: r"@.*Mul_output_0_\d+:out0",
    "right": r"@\w*left_\d+:out1",
    "norm": r"@\w*c2_\d+:out0",
    "onnx::Add_7": r"@.*Add_7_\d+:out0",
    "relu6": r"@.*_relun_\d+:out0",
    "甲": r"@(GlobalAveragePool_甲_)?\d+:out0",
    **dict.fromkeys(("back", "last"), r"@(last|Transpose_back)_\d+:out0"),
}


def entries(text):
    return yaml.load(text, yaml.CSafeLoader)["quantize_parameters"]


def recorded(version, kind="uint8-bright"):
    return (RECORDED / f"{version}-{kind}.quantize").read_text()


def layers(version):
    return json.loads((RECORDED / f"{version}.json").read_text())["Layers"]


def find(found, pattern):
    (entry,) = [entry for key, entry in found.items() if re.fullmatch(pattern, key)]
    return entry


def ranges(tensors=(), weights=()):
    return {"format": 1, "quantization": "uint8", "tensors": dict(tensors), "weights": dict(weights)}


def ranges_in(text):
    listed = entries(text)
    found = {name: find(listed, pattern) for name, pattern in PORTS.items()}
    tensors = {name: [entry["min_value"], entry["max_value"]] for name, entry in found.items()}
    fused = dict.fromkeys(("c2", "c6", "padded", "turned", NAMES["gate"]), (-1000, 1000))
    return ranges(tensors | fused)


@pytest.mark.parametrize(("version", "kind"), [("6.57.1", "uint8"), ("6.57.1", "int16"), ("6.6.0", "uint8")])
def test_ranges_from_other_pictures_give_the_file_that_acuity_writes_for_those(version, kind):
    """Every entry counts: biases, outputs and the layers that the importer made up."""
    bright, dim = recorded(version, f"{kind}-bright"), recorded(version, f"{kind}-dim")
    got = entries(with_ranges(bright, ranges_in(dim), Match(NODES, layers(version))))
    assert got.keys() == entries(dim).keys()
    assert sum(entry != got[key] for key, entry in entries(bright).items()) > len(got) / 2
    for key, entry in entries(dim).items():
        close = {name: pytest.approx(at, rel=1e-6) for name, at in entry.items() if isinstance(at, float)}
        assert got[key] == entry | close, key


@pytest.mark.parametrize("version", VERSIONS)
def test_a_weight_range_sets_the_bias_scale_too(version):
    wanted = ranges({"right": [-1, 3]}, {"c6": [-1e-5, 2e-5], "c2": [-9, 9]})
    got = entries(with_ranges(recorded(version), wanted, Match(NODES, layers(version))))
    weight, source = Encoding.for_range(-1e-5, 2e-5, "uint8"), Encoding.for_range(-1, 3, "uint8")
    entry = find(got, r"@\w*biased_\d+:weight")
    assert (entry["scale"], entry["zero_point"]) == (weight.scale, weight.zero_point)
    assert find(got, r"@\w*biased_\d+:bias")["scale"] == np.float32(weight.scale * source.scale)
    # The BatchNorm rescaled these weights, so a range for the old ones is not theirs.
    assert find(got, r"@\w*c2_\d+:weight") == find(entries(recorded(version)), r"@\w*c2_\d+:weight")


def test_a_converter_takes_the_range_of_the_concat_that_it_feeds():
    network, text = layers("6.57.1"), recorded("6.57.1")
    converter = "relu_10_dtype_convert_pair_5_40"
    network[converter] = {"name": converter[:-3], "op": "dtype_converter", "inputs": ["@relu_10:out0"]}
    network["pair_5"]["inputs"][1] = f"@{converter}:out0"
    document = yaml.safe_load(text)
    document["quantize_parameters"][f"@{converter}:out0"] = dict(entries(text)["@pair_5:out0"])
    wanted = ranges({"relu": [0, 2], "pair": [-5, 5]})
    got = entries(with_ranges(yaml.safe_dump(document), wanted, Match(NODES, network)))
    assert got[f"@{converter}:out0"] == got["@pair_5:out0"] != got["@relu_10:out0"]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("wanted", "name"),
    [(ranges({"nowhere": [0, 1]}), "nowhere"), (ranges(weights={"relu": [0, 1]}), "relu")],
)
def test_a_range_for_no_tensor_of_the_model_fails(version, wanted, name):
    with pytest.raises(Mismatch, match=f'found no layer: "{name}"'):
        with_ranges(recorded(version), wanted, Match(NODES, layers(version)))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", ["relu", "leaky", "big"])
def test_a_layer_under_an_unknown_name_is_not_taken_for_a_fusion(version, name):
    network = json.loads(re.sub(rf"{name}(?=_\d)", "other", json.dumps(layers(version))))
    with pytest.raises(Mismatch, match=f'found no layer: "{name}"'):
        with_ranges(recorded(version), ranges({name: [0, 1]}), Match(NODES, network))


def test_an_input_that_the_toolkit_left_in_float_fails():
    text = recorded("6.57.1").replace("@input.1_", "@gone_")
    with pytest.raises(Mismatch, match="did not quantize it"):
        with_ranges(text, ranges({"input.1": [0, 255]}), Match(NODES, layers("6.57.1")))


def test_a_constant_that_a_concat_joins_follows_it(shared):
    samples = shared / "vendor/samples/acuitylite-6.6"
    ops = [("Input", [], "x"), ("Concat", ["x"], "q"), ("Conv", ["q"], "t"), ("Conv", ["t"], "y")]
    nodes = [{"op": op, "name": "", "inputs": inputs, "outputs": [name]} for op, inputs, name in ops]
    match = Match(nodes, json.loads((samples / "m.json").read_text())["Layers"])
    got = entries(with_ranges((samples / "m.quantize").read_text(), ranges({"q": [0, 510]}), match))
    assert [got[f"@Initializer_c_4:{port}"]["scale"] for port in ("out0", "data")] == [2, 2]
    assert got["@Conv_t_2:bias"]["scale"] == 2 * got["@Conv_t_2:weight"]["scale"]


def test_khadas_s_lists_stay_lists_and_nothing_else_changes(shared):
    text = (shared / "vendor/samples/khadas/mobilenet_tf.quantize").read_text()
    edited, before = Entries(text), entries(text)
    affine, fixed = "@attach_input/out0_1:out0", "@MobilenetV1/Logits/AvgPool_1a/AvgPool_7:out0"
    layer = "@MobilenetV1/Logits/Conv2d_1c_1x1/BiasAdd_6"
    edited.set_range(affine, (-127.5, 0))
    edited.set_range(fixed, (0, 100_000))
    edited.set_bias(f"{layer}:bias", fixed, f"{layer}:weight")
    after = entries("".join(edited.parts))
    assert edited.place.keys() == before.keys()
    assert (after[affine]["scale"], after[affine]["zero_point"], after[fixed]["fl"]) == ([0.5], [255], [-2])
    assert after[f"{layer}:bias"]["fl"] == [before[f"{layer}:weight"]["fl"][0] - 2]
    assert {key for key in after if after[key] != before[key]} == {affine, fixed, f"{layer}:bias"}


def test_keys_that_yaml_folds_over_lines_are_read():
    keys = ["@" + "it's long " * 20 + ":out0", "@" + "中 \\ " * 60 + ":out0"]
    text = yaml.safe_dump({"quantize_parameters": {key: {"qtype": "i8", "fl": 1} for key in keys}})
    edited = Entries(text)
    for key in keys:
        edited.set_range(key, (0, 1))
    assert entries("".join(edited.parts)) == {key: {"qtype": "i8", "fl": 7} for key in keys}


@pytest.fixture
def tuned(out, tmp_path, request):
    """A tuned folder, and the stand-ins' setting that makes them write 6.6.0's real files."""
    write_folder(
        out, tuned=zoo(), int16=("relu", "padded", SWISH), is_hybrid=getattr(request, "param", False)
    )
    (out / "ranges.json").write_text(json.dumps(ranges({"relu": [0, 510]})))
    (tmp_path / "real.json").write_bytes((RECORDED / "6.6.0.json").read_bytes())
    (tmp_path / "real.quantize").write_text(recorded("6.6.0"))
    return {"SAMPLES": str(tmp_path / "real"), "PYTHON": sys.executable}


@pytest.mark.parametrize("dialect", ["legacy", "pegasus"])
def test_the_scripts_compile_the_tuned_model_with_its_ranges_or_not_at_all(out, toolkit, tuned, dialect):
    ran = run_script(out, dialect, toolkit, **tuned)
    assert "../model.tuned.onnx" in next(iter(ran.calls.values())).arguments
    compiled = entries((out / dialect / "nbg_unify/as_compiled.quantize").read_text())
    assert compiled["@Relu_relu_10:out0"]["scale"] == 2

    (out / "ranges.json").write_text(json.dumps(ranges({"nowhere": [0, 1]})))
    ran = run_script(out, dialect, toolkit, **tuned)
    assert (ran.status, (out / dialect / "model.nb").exists()) == (1, False)
    assert 'found no layer: "nowhere"' in ran.err


@pytest.mark.parametrize(("tuned", "variable"), [(False, "1"), (True, "")], indirect=["tuned"])
def test_hybrid_lists_the_int16_layers_by_their_ids(out, toolkit, tuned, variable):
    """Layers that the run only advised need the variable, and those of `target.int16_layers` do not."""
    ran = run_script(out, "pegasus", toolkit, **tuned, HYBRID=variable)
    assert "--hybrid" in ran.calls["quantize"].arguments
    assert ran.calls["export"]["--model"] == "model.quantize.json"
    compiled = yaml.safe_load((out / "pegasus/nbg_unify/as_compiled.quantize").read_text())
    lids = [lid for lid, layer in layers("6.6.0").items() if layer["op"] in ("relu", "swish")]
    assert compiled["customized_quantize_layers"] == dict.fromkeys(lids, "dynamic_fixed_point-i16")
    assert compiled["quantize_parameters"]["@Relu_relu_10:out0"]["scale"] == 2


def test_ksnn_gets_the_plain_model_unless_it_has_one_of_its_own(out, toolkit, tuned):
    assert run_script(out, "ksnn", toolkit).calls["convert"].path("--model") == out / "model.onnx"


def test_damaged_files_give_a_message_and_change_nothing(out, tuned, tmp_path):
    files = [out / "ranges.json", out / "nodes.json", tmp_path / "real.json", tmp_path / "real.quantize"]
    for file in files[:3]:
        whole = file.read_bytes()
        for damaged in (whole[: len(whole) // 2], b"{}", b"[1]"):
            file.write_bytes(damaged)
            with pytest.raises(SystemExit, match=r"write_ranges\.py: "):
                write_ranges.main(*map(str, files))
        file.write_bytes(whole)
    assert files[3].read_text() == recorded("6.6.0")


@pytest.mark.acuity
@pytest.mark.parametrize("version", VERSIONS)
def test_it_runs_on_python_3_6_with_the_standard_library_alone(out, tuned, version):
    if not (python := os.environ.get("PREP_ONNX16_PYTHON")):
        pytest.skip("needs Python 3.6: scripts/make_acuity_env.sh DIR onnx16, and PREP_ONNX16_PYTHON")
    wanted = ranges_in(recorded(version, "uint8-dim"))
    (out / "ranges.json").write_text(json.dumps(wanted, ensure_ascii=False), encoding="utf-8")
    (out / "m.quantize").write_text(recorded(version))
    arguments = ["write_ranges.py", "ranges.json", "nodes.json", RECORDED / f"{version}.json", "m.quantize"]
    subprocess.run([python, "-I", "-S", *arguments], cwd=out, env={"LC_ALL": "C"}, check=True)
    assert (out / "m.quantize").read_text() == with_ranges(
        recorded(version), wanted, Match(NODES, layers(version))
    )
