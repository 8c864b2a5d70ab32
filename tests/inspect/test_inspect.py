import json

import numpy as np
import onnx
import pytest

from tests.stages.size import networks
from tests.stages.size.nets import Net, declared_free, export
from tests.support import build


@pytest.fixture
def facts(prep, tmp_path):
    """What `prep inspect --json` says of a model, once the plain form has been seen to work."""

    def of(model):
        onnx.save(model, path := tmp_path / "model.onnx")
        assert prep("inspect", path).status == 0
        return json.loads(prep("inspect", path, "--json").out)

    return of


def risks(found, kind):
    return [(risk["level"], risk["says"]) for risk in found["risks"] if risk["kind"] == kind]


def test_shapes_layout_and_cost(facts):
    net = Net([1, 6, 10, 3])
    y = net.conv(net("Transpose", "x", perm=[0, 3, 1, 2]), 4, stride=2)
    y = net("ConvTranspose", y, net.learned(4, 2, 2, 2), strides=[2, 2])
    found = facts(net.model(net("Gemm", net("Flatten", y), net.learned(120, 7))))
    assert (found["inputs"][0]["layout"], found["inputs"][0]["sizes_of_dim"]) == ("nhwc", [3, 10, 6, 1])
    assert "through Transpose" in found["layout_evidence"]["x"]
    assert (found["opset"], found["operators"]["Conv"]) == (11, 1)
    assert found["multiply_adds"] == 3 * 5 * 4 * 27 + 3 * 5 * 4 * 8 + 120 * 7
    assert found["weights"] == 4 * 27 + 32 + 840
    ((_, says),) = risks(found, "baked-size")
    assert "cannot be changed: Gemm" in says


def test_joined_ranges_and_baked_grids(facts):
    found = facts(export(networks.yolov8, 128, 128))
    assert "joins unlike ranges" in risks(found, "range")[0][1]
    assert any("Sub constant (a grid in cells)" in says for _, says in risks(found, "baked-size"))


def test_free_axes(facts):
    found = facts(declared_free(export(lambda net: net.conv("x", 2), 8, 8), 0, 2))
    assert [level for level, _ in risks(found, "free-axis")] == ["config", "mended"]
    assert (found["multiply_adds"], found["inputs"][0]["sizes_of_dim"]) == (None, None)


def test_operators_that_are_rewritten_or_in_the_way(facts):
    found = facts(build("g (float[1,3,4,4] x) => (float[1,3] y) { a = HardSwish(x) y = Det(a) }", opset=18))
    assert [(level, says.split()[0]) for level, says in risks(found, "operator")] == [
        ("blocks", "Det"),
        ("mended", "HardSwish"),
    ]
    assert "set input.layout" in risks(found, "input")[0][1]


def test_a_model_that_does_not_run_or_is_quantized_is_still_shown(facts):
    broken = build("g (float[1,3,4,4] x) => (float[5] y) { y = Reshape(x, to) }", to=[5])
    assert "does not run" in risks(facts(broken), "model")[0][1]
    text = "g (float[1,3,4,4] x) => (uint8[1,3,4,4] y) { y = QuantizeLinear(x, scale) }"
    assert "already quantized" in risks(facts(build(text, scale=np.float32(1))), "model")[0][1]


def test_what_is_no_model_is_refused(prep, tmp_path):
    (tmp_path / "weights.pt").write_bytes(b"PK\x03\x04")
    for name, finding in (("weights.pt", "PyTorch"), ("absent.onnx", "no such file"), (".", "is a folder")):
        finished = prep("inspect", tmp_path / name)
        assert (finished.status, finding in finished.err) == (2, True)


def test_every_vendor_file_shows_its_tensors(prep, shared):
    files = sorted(path for path in (shared / "vendor/samples").glob("*/*") if path.name != "simulator.log")
    for path in files:
        assert prep("inspect", path).status == 0, path
        assert json.loads(prep("inspect", path, "--json").out)["tensors"], path
    assert "0x99 (VIM3L's S905D3)" in prep("inspect", shared / "vendor/samples/khadas/emotion_99.nb").out


def test_a_dynamic_export_is_asked_for_a_size_and_not_for_a_cut(facts):
    def network(net):
        return net("Resize", net.conv("x", 2), np.zeros(0), [1.0, 1, 2, 2])

    found = facts(declared_free(export(network, 8, 8), 2, 3))
    assert [risk["kind"] for risk in found["risks"] if risk["level"] != "mended"] == ["free-axis"]


def test_a_size_can_change_though_it_cannot_double(facts):
    """The coarsest map has one cell, and may not grow."""
    found = facts(export(networks.yolov5, 32, 32))
    assert {level for level, _ in risks(found, "baked-size")} == {"mended"}


def test_it_says_which_routes_a_model_will_get(facts, prep, tmp_path):
    def model(layout, op):
        net = Net([1, 6, 10, 3] if layout == "nhwc" else [1, 3, 6, 10])
        x = net("Transpose", "x", perm=[0, 3, 1, 2]) if layout == "nhwc" else "x"
        return net.model(net.conv(net(op, net.conv(x, 4)), 4))

    assert facts(model("nchw", "Abs"))["routes"] == dict.fromkeys(("pegasus", "legacy", "tflite", "ksnn"))
    routes = facts(model("nhwc", "Floor"))["routes"]
    assert routes["pegasus"] is None and "NHWC" in routes["ksnn"] and "for Floor" in routes["tflite"]
    assert "Routes: pegasus; not legacy or ksnn" in prep("inspect", tmp_path / "model.onnx").out
