"""KSNN's route: a model and pictures of its own, since its converter takes no ranges."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from pipeline.board.reference import FlatSession
from pipeline.graph.model_file import read_model
from pipeline.output.manifest import read_manifest
from pipeline.quantize import tuner
from pipeline.quantize.canvas import Canvas
from pipeline.quantize.ksnn import steps as ksnn
from pipeline.quantize.network import Network
from pipeline.quantize.observe import Ranges, observe, toolkit_ranges
from pipeline.quantize.simulate import simulation
from tests.acuity.folders import PLAIN, install_stand_ins, run_script, toolkit_inputs
from tests.acuity.runs import prepare
from tests.host.bench import Bench
from tests.quantize.nets import uneven, worst
from tests.support import random

PREPROCESS = '[preprocess]\ncolor = "bgr"\nmean = [110, 120, 130]\nstd = [60, 60, 60]\n'


def tuned(place, apply="graph", target=""):
    onnx.save(uneven("silu"), place / "net.onnx")
    sections = f'{PREPROCESS}apply = "{apply}"'
    return prepare(place, place / "net.onnx", sections, count=8, target=f"tune = true\n{target}")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tuned(tmp_path_factory.mktemp("ksnn"))


@pytest.mark.parametrize(
    ("apply", "quantization"),
    [("graph", "uint8"), ("toolkit", "uint8"), ("host", "uint8"), ("graph", "int8")],
)
def test_the_reported_model_is_what_the_script_passes(tmp_path, apply, quantization):
    out = tuned(tmp_path, apply, f'quantization = "{quantization}"')
    ran = run_script(out, "ksnn", install_stand_ins(tmp_path / "sdk"))
    model = ran.calls["convert"].path("--model")
    assert model == out / "ksnn/model.onnx"
    network, inputs = Network(read_model(model)), [np.float32(x) for x in toolkit_inputs("ksnn", ran)]
    ranges = toolkit_ranges(network, observe(network, inputs, pixel_input=False), quantization)

    manifest = read_manifest(out)
    for name, encoding in ranges.of_ports(network).items():
        assert encoding.scale == pytest.approx(manifest.ksnn.encodings[name].scale, rel=1e-5)
    assert ranges.encoding("x").scale == pytest.approx(manifest.inputs[0].encoding.scale)
    sims = simulation(network, ranges), read_model(out / "ksnn/model.sim.onnx")
    found, stored = (FlatSession(sim)(inputs[0])[0] for sim in sims)
    assert np.abs(found - stored).mean() < 0.1 * ranges.encoding("y").scale
    assert worst(manifest.accuracy.tuned_without_ranges) < worst(manifest.accuracy.plain) / 3


def test_the_made_up_picture_gives_better_ranges_than_its_start(tmp_path, monkeypatch):
    right, found = ksnn.made_up, []

    def watched(network, costs, canvas, pixels, strides):
        results = [right(network, costs, canvas, pixels, taken) for taken in (strides[:0], strides)]
        found.append([costs(ends) for _, ends in results])
        return results[1]

    monkeypatch.setattr(ksnn, "made_up", watched)
    tuned(tmp_path)
    assert found[0][1] < found[0][0] / 2


def test_a_route_that_does_worse_than_the_plain_model_is_dropped(tmp_path, monkeypatch):
    def spoiled(*given):
        good = ksnn.variant_for(*given)
        return replace(good, ranges=Ranges("uint8", dict.fromkeys(good.ranges.tensors, (-0.01, 0.01))))

    monkeypatch.setattr(tuner, "variant_for", spoiled)
    manifest = read_manifest(out := tuned(tmp_path))
    assert manifest.ksnn is None and not (out / "ksnn/model.onnx").exists()
    assert manifest.accuracy.tuned_without_ranges == manifest.accuracy.plain
    assert "KSNN gets the untuned model" in manifest.accuracy.notes[-1]


@pytest.mark.parametrize("route", [".", "ksnn"])
def test_check_and_compare_accept_either_route_and_no_fault(
    out, route, stand_ins, prep, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    manifest = read_manifest(out)
    encoding = manifest.ksnn.encodings["y"] if route == "ksnn" else manifest.outputs[0].encoding
    board = Bench(out, stand_ins.stack("python-ksnn"), manifest.inputs[0].encoding, [encoding])
    stored = np.fromfile(out / "board/input0.bin", np.uint8).reshape(1, 3, 16, 24).astype(np.float32)
    for given, status in ((stored, 0), (stored[..., ::-1], 1)):
        (values,) = FlatSession(read_model(out / route / "model.sim.onnx"))(given)
        board.answer([values.reshape(manifest.outputs[0].shape)])
        assert board.start("--check").status == status
        np.savetxt(tmp_path / "output0.txt", values)
        assert prep("board", "compare", out, tmp_path / "output0.txt").status == status


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_the_pixels_gradient_is_that_of_both_frames(layout):
    canvas = Canvas(PLAIN._replace(color="bgr", apply="toolkit", std=(2, 3, 4), layout=layout))
    pixels, moved = np.full((2, 6, 10, 3), 100.0)
    moved[0, 9, 0] += 1
    weights = [random(*one.shape, seed=at) for at, one in enumerate(canvas.inputs(pixels))]
    change = np.vdot(weights, np.subtract(canvas.inputs(moved), canvas.inputs(pixels)))
    assert canvas.gradient(weights)[0, 9, 0] == pytest.approx(change, rel=1e-3)
