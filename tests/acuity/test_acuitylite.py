"""`prep convert` in the real acuitylite. Starting it takes ten seconds, so each test asks much of one run."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import yaml

from pipeline.acuitylite.inference import quantized_network
from pipeline.acuitylite.prepared import read_prepared
from pipeline.acuitylite.simulator import NO_OPENVX, OTHER_NB
from pipeline.acuitylite.worker import OLD
from pipeline.cli.commands import probe, run
from pipeline.graph.runtime import Session
from pipeline.output.manifest import read_manifest
from pipeline.pictures.files import read_picture
from pipeline.portable.boxes import overlaps
from pipeline.portable.fit import Size
from pipeline.targets.encoding import Encoding
from pipeline.tasks.decoder import open_decoder
from tests.acuity.runs import (
    PICTURES,
    SIMULATOR_ONLY,
    needs,
    prepare,
    prepare_small,
    run_sample,
    unpack_simulator,
)
from tests.host.cameras import ffmpeg
from tests.host.stacks import Ran, execute, make
from tests.quantize.nets import kernel, net
from tests.support import ROOT, build, random

pytestmark = [pytest.mark.acuity, pytest.mark.usefixtures("acuity")]


def converted(prep, folder, *flags):
    done = prep("convert", folder, "--json", *flags)
    assert done.status == 0, done.err
    return json.loads(done.out)


def runs_on_the_simulator(prep, folder):
    result = converted(prep, folder, "--simulate")
    assert (folder / "acuitylite/model.nb").read_bytes()[8:12] == b"\x88\0\0\0"
    assert (result["inputs"][0]["scale"], result["inputs"][0]["zero_point"]) == (1, 0)
    assert result["warnings"] == ([] if result["simulator"]["ran_nb"] else [OTHER_NB])
    assert "newer format" in result["note"]
    assert result["simulator"]["host_code"]["check_passed"]
    assert json.loads(prep("board", "compare", folder, result["dumps"], "--json").out)["cause"] == "match"
    return result


@pytest.mark.acuity_in_ci
def test_the_probe_compiles_and_runs_on_the_simulator(prep, tmp_path, out):
    probe(tmp_path / "probe.onnx", 48, 80)
    prepare(tmp_path, tmp_path / "probe.onnx", '[preprocess]\ncolor = "rgb"\ndivide_by = 255').rename(out)
    (out / "acuitylite").mkdir()
    (out / "acuitylite/notes.txt").write_text("mine")
    result = runs_on_the_simulator(prep, out)
    assert result["simulator"]["levels"] <= 2
    assert result["simulator"]["ran_nb"]
    assert result["inputs"][0]["sizes_of_dim"] == [80, 48, 3, 1]
    written = {path.name for path in (out / "acuitylite").iterdir()}
    assert written >= {"model.json", "model.data", "model_inputmeta.yml", "model.quantize", "convert.log"}
    assert (out / "acuitylite.1/notes.txt").read_text() == "mine"


@pytest.mark.acuity_in_ci
def test_the_sample_compiles_and_runs_on_the_simulator(prep, out, acuity, monkeypatch):
    run_sample(out)
    result = runs_on_the_simulator(prep, out)
    assert result["accuracy"]["acuitylite"]["agreement"] > 0.9
    printed = Ran(0, "\n".join(result["simulator"]["host_code"]["printed"]), "").numbers()
    assert_finds_the_float_models_boxes(printed, out, out / "board/input0.png")

    build_for_simulator(out, acuity, monkeypatch)
    photo = PICTURES / "shapes_40.png"
    height, width, _ = read_picture(photo).shape
    with subprocess.Popen(ffmpeg(photo, "nv12", frames=1), stdout=subprocess.PIPE) as frames:
        program = [out / "board/c/run_model", out / SIMULATOR_ONLY]
        ran = execute(program, ["-", "--frames", f"nv12:{width}x{height}", "--json"], frames.stdout)
    found = json.loads(ran.out)["results"]
    assert_finds_the_float_models_boxes(
        np.array([[x["class"], x["score"], *x["box"]] for x in found]), out, photo
    )


def assert_finds_the_float_models_boxes(printed, out, photo):
    """Each box that either side scores over 0.5 is on the other side too."""
    given, picture = read_manifest(out).preprocessing, read_picture(photo)
    session = Session(onnx.load(out / "model.onnx"))
    decoder = open_decoder(out, read_manifest(out))
    wanted = decoder(session({session.inputs[0]: given.to_input(given.to_frame(picture))})).above(0.3)
    same = overlaps(given.way_back(Size(*picture.shape[:2])).clipped(wanted.boxes), printed[:, 2:]) > 0.75
    same &= wanted.classes[:, None] == printed[:, 0]
    assert (wanted.scores > 0.5).any()
    assert same.any(1)[wanted.scores > 0.5].all() and same.any(0)[printed[:, 1] > 0.5].all()


@pytest.mark.acuity_in_ci
def test_a_fault_in_the_host_code_is_caught_on_the_simulator(prep, folder):
    source = folder / "board/c/library/npu_openvx.c"
    source.write_text(source.read_text().replace("input, VX_WRITE_ONLY", "input, VX_READ_ONLY"))
    done = prep("convert", folder, "--simulate")
    assert done.status == 1 and "than the vendor's program" in done.err


def test_a_folder_without_the_openvx_back_end_still_simulates(prep, folder):
    (folder / "board/c/library/npu_openvx.c").unlink()
    result = converted(prep, folder, "--simulate")
    assert result["simulator"]["host_code"] is None and NO_OPENVX in result["warnings"]


@pytest.mark.parametrize("quantization", [pytest.param("int8", marks=pytest.mark.acuity_in_ci), "int16"])
def test_both_host_programs_run_fixed_point_on_the_simulator(
    quantization, prep, acuity, tmp_path, monkeypatch
):
    sections = '[preprocess]\ncolor = "rgb"\nmean = 120\nstd = 60\napply = "host"'
    folder = prepare_small(tmp_path, sections, target=f'quantization = "{quantization}"\ntune = false')
    runs_in_c = converted(prep, folder, "--simulate")["simulator"]["host_code"]
    assert runs_in_c["check_passed"]
    build_for_simulator(folder, acuity, monkeypatch)
    ran = execute(
        [sys.executable, folder / "board/python/run_model.py"], [folder / SIMULATOR_ONLY, "--check"]
    )
    assert (ran.status, ran.out.splitlines()) == (0, runs_in_c["printed"])


def build_for_simulator(folder, acuity, monkeypatch):
    make(folder, "NPU=openvx", f"OPENVX={unpack_simulator(acuity, folder.parent, monkeypatch)}")


@pytest.mark.parametrize("kernel", [1, 5])
def test_weights_that_the_simulator_misreads_are_compiled_again_for_it(prep, tmp_path, kernel):
    model = build(
        """wide (float[1,3,16,24] x) => (float[1,24,H,W] y) {
            inner = Conv<pads=[1,1,1,1]>(x, w1)
            y = Conv(inner, w2)
        }""",
        w1=random(24, 3, 3, 3, seed=1),
        w2=random(24, 24, kernel, kernel),
    )
    onnx.save(model, tmp_path / "wide.onnx")
    folder = prepare(tmp_path, tmp_path / "wide.onnx", '[preprocess]\ncolor = "rgb"')
    simulator = runs_on_the_simulator(prep, folder)["simulator"]
    assert simulator["levels"] <= 2
    assert not simulator["ran_nb"]


def test_yolox_nano_compiles_with_its_tuned_ranges(prep, shared, out):
    pictures = out.with_name("pictures")
    pictures.mkdir()
    for picture in sorted((shared / "coco/train/images").iterdir())[:12]:
        shutil.copy(picture, pictures)
    run(ROOT / "configs/yolox_vim3.toml", shared / "models/yolox_nano.onnx", pictures, out)
    result = converted(prep, out)
    assert (result["model"], result["chip"], result["warnings"]) == ("model.tuned.onnx", 0x88, [])
    assert result["accuracy"]["acuitylite"]["agreement"] > 0.6  # untuned, it finds next to nothing


def test_int16_with_flags_and_a_list_saved_on_windows(prep, tmp_path):
    sections = '[preprocess]\ncolor = "bgr"\nmean = [10, 50, 90]\nstd = 40\napply = "toolkit"'
    folder = prepare_small(tmp_path, sections, count=3, target='quantization = "int16"\ntune = false')
    listing = folder / "calibration/dataset.txt"
    listing.write_text(listing.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    done = prep("convert", folder)
    assert done.status == 0, done.err
    assert "24,16,3,1" in done.out
    assert "int16" in done.out
    assert "newer format than a stock VIM3 driver" in done.out


def as_if_tuned(folder, tensors, int16=()):
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["accuracy"] |= {"tuned": manifest["accuracy"]["plain"], "int16_layers": int16}
    for route in ("pegasus", "legacy"):
        manifest["routes"][route] |= {"model": "model.tuned.onnx", "ranges": "ranges.json"}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    shutil.copyfile(folder / "model.onnx", folder / "model.tuned.onnx")
    (folder / "ranges.json").write_text(json.dumps({"format": 1, "tensors": tensors, "weights": {}}))


def test_hybrid_mode_keeps_the_ranges_and_the_ports(prep, folder):
    as_if_tuned(folder, {"x": [0, 255], "first": [0, 20], "inner": [0, 20]}, ["y"])
    result = converted(prep, folder, "--hybrid", "--simulate")
    assert {tensor["dtype"] for tensor in result["inputs"] + result["outputs"]} == {"uint8"}
    entries = yaml.safe_load((folder / "acuitylite/model.quantize").read_text())["quantize_parameters"]
    (converter,) = [entry for key, entry in entries.items() if "_pre_" in key]
    assert (converter["qtype"], converter["max_value"], converter["fl"]) == ("i16", 20, 10)
    wide = {key.rpartition(":")[2]: entry["fl"] for key, entry in entries.items() if "fl" in entry}
    assert wide["bias"] == 10 + wide["weight"]


@pytest.mark.acuity_in_ci
def test_layers_in_int16_and_sums_of_relus_give_what_the_simulation_does(prep, tmp_path):
    model = net(
        """g (float[1,3,32,48] x) => (float[1,4,32,48] y) {
            a = Conv(x, wa) a_gate = Sigmoid(a) b = Mul(a, a_gate)
            c = Conv<group=16, pads=[1,1,1,1]>(b, wc) c_gate = Sigmoid(c) d = Mul(c, c_gate)
            e = Conv(d, we) high = Add(e, grid) low = Add(high, back) y = Conv(low, wy)
        }""",
        wa=kernel(16, 3, 1, 1),
        wc=kernel(16, 1, 3, 3, seed=1),
        we=kernel(4, 16, 1, 1, seed=2),
        grid=np.linspace(0, 400, 48, dtype=np.float32),
        back=-np.linspace(0, 400, 48, dtype=np.float32),
        wy=kernel(4, 4, 1, 1, seed=3),
    )
    onnx.save(model, tmp_path / "net.onnx")
    target = 'silu_to_relu = 0.3\nint16_layers = ["high", "low", "y"]'
    folder = prepare(
        tmp_path, tmp_path / "net.onnx", '[preprocess]\ncolor = "rgb"\ndivide_by = 64', target=target
    )
    assert "Sigmoid" not in {node.op_type for node in onnx.load(folder / "model.tuned.onnx").graph.node}
    result = runs_on_the_simulator(prep, folder)
    theirs, ours = (result["accuracy"][by]["errors"]["y"] for by in ("acuitylite", "simulation"))
    assert theirs == pytest.approx(ours, rel=0.1) and ours < 0.1
    assert {tensor["dtype"] for tensor in result["inputs"] + result["outputs"]} == {"uint8"}


def test_acuity_computes_with_the_ranges_that_it_is_given(folder):
    as_if_tuned(folder, {"y": [-1, 2]})
    prepared = read_prepared(folder)
    values = prepared.input(0)
    with quantized_network(prepared) as run:
        got = run(values)
    encoding = Encoding.for_range(-1, 2, "uint8")
    np.testing.assert_allclose(got["y"], encoding.dequantize(encoding.quantize(got["y"])), atol=1e-6)
    assert np.abs(Session(onnx.load(folder / "model.onnx"))({"x": values})["y"]).max() > 3


def test_a_form_that_the_importer_gets_wrong_is_caught_and_its_layer_named(prep, folder):
    model = onnx.load(folder / "model.onnx")
    (conv,) = [node for node in model.graph.node if node.output == ["first"]]
    weight = next(item for item in model.graph.initializer if item.name == conv.input[1])
    weight.CopyFrom(
        onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight)[..., :2, :2], weight.name)
    )
    del conv.attribute[:]
    conv.attribute.append(onnx.helper.make_attribute("auto_pad", "SAME_LOWER"))
    onnx.save(model, folder / "model.onnx")
    done = prep("convert", folder)
    assert done.status == 1
    assert 'from Conv "first"' in done.err
    assert not (folder / "acuitylite").exists()


def test_every_check_but_compiling_runs_in_both_versions(prep, tmp_path):
    needs(OLD)
    folder = prepare_small(tmp_path, '[camera]\ncolor = "gray"\n[preprocess]\ncolor = "gray"', channels=1)
    result = converted(prep, folder, "--no-compile", "--also-old")
    assert [(step["name"], step["acuitylite"]) for step in result["steps"]] == [
        ("import", "6.57.1"),
        ("quantize", "6.57.1"),
        ("import", "6.6.0"),
    ]
    assert result["nb"] is None
    assert yaml.safe_load((folder / "acuitylite/model.quantize").read_text())["quantize_parameters"]
