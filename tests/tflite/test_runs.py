"""model.tflite in whole runs: its check, the host program, `prep eval` and pegasus/convert.sh."""

import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest

from pipeline.output.manifest import MesaShare, read_manifest
from pipeline.routes.tflite import deliver, elementwise, kernels, litert, mesa, ports, rules, windows
from pipeline.targets.encoding import Encoding
from tests.acuity.folders import install_stand_ins, run_script
from tests.acuity.runs import prepare
from tests.quantize.nets import kernel, net
from tests.stages.lower.cases import case
from tests.support import random
from tests.tflite.files import file_of, host

SECTIONS = '[preprocess]\ncolor = "rgb"\ndivide_by = 255'


def run(place, last="Sigmoid", target="tune = false", sections=SECTIONS):
    model = net(
        f"""g (float[1,3,16,16] x) => (float[1,4,8,8] y, float[1,4] z) {{
            a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, wa, ba)
            gate = Sigmoid(a)
            b = Mul(a, gate)
            c = Conv(b, wc, bc)
            y = {last}(c)
            mean = GlobalAveragePool(c)
            z = Flatten(mean)
        }}""",
        wa=4 * kernel(8, 3, 3, 3),
        ba=random(8),
        wc=kernel(4, 8, 1, 1, seed=1),
        bc=random(4) - 2,
    )
    onnx.save(model, place / "net.onnx")
    return prepare(place, place / "net.onnx", sections, target=target)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return run(tmp_path_factory.mktemp("tflite"))


def without_file(out):
    """The warning of a run that ended well and delivered no file."""
    manifest = read_manifest(out)
    assert (manifest.tflite, manifest.accuracy.tflite, list(out.rglob("*.tflite"))) == (None, None, [])
    (warning,) = (one for one in manifest.warnings if one.startswith("no model.tflite was written"))
    return warning


def test_the_file_is_uint8_and_nhwc_with_the_simulations_encodings(out):
    manifest, interpreter = read_manifest(out), litert.Interpreter(str(out / "model.tflite"))
    details = [*interpreter.get_input_details(), *interpreter.get_output_details()]
    assert [(one["name"], one["shape"].tolist(), one["dtype"]) for one in details] == [
        ("x", [1, 16, 16, 3], np.uint8),
        ("y", [1, 8, 8, 4], np.uint8),
        ("z", [1, 4], np.uint8),
    ]
    mean = manifest.outputs[1].encoding
    assert [one["quantization"] for one in details] == [(1, 0), (1 / 256, 0), (mean.scale, mean.zero_point)]
    assert "TRANSPOSE" not in {operator["op_name"] for operator in interpreter._get_ops_details()}
    assert 0 < manifest.accuracy.tflite.errors["y"] < 0.05
    assert "model.tflite" in manifest.files
    assert "Mesa&#39;s open driver" in (out / "report.html").read_text()


def no_bias(graph, bias, *rest, real=kernels.bias_for):
    return real(graph, None, *rest)


def bias_at_another_scale(*arguments, real=kernels.bias_for):
    tensor = real(*arguments)
    tensor.encoding = replace(tensor.encoding, scale=1.0)
    return tensor


def height_for_width(site, real=windows._kernel):
    return real(site).swapaxes(2, 3)


def outputs_untransposed(graph, orders, real=ports.with_onnx_ports):
    result = real(graph, orders)
    result.operators[-1].inputs[1].data[2:] = 2, 1
    return result


@pytest.mark.parametrize(
    ("module", "name", "fault", "finding"),
    [
        (kernels, "bias_for", no_bias, 'Conv "a" is'),
        (windows, "_kernel", height_for_width, 'Conv "a" is'),
        (windows, "_is_same", lambda axes: True, 'Conv "a" is'),
        (rules, "RULES", rules.RULES | {"Sigmoid": elementwise.tanh}, 'Sigmoid "gate" is'),
        (kernels, "bias_for", bias_at_another_scale, "LiteRT refused it"),
        (elementwise, "PROBABILITIES", Encoding("uint8", 1 / 200, 0), "LiteRT refused it"),
        (
            deliver,
            "with_onnx_ports",
            outputs_untransposed,
            "its twin in the order of the ONNX model gives other outputs",
        ),
        (deliver, "find_spec", lambda name: None, "ai-edge-litert is not installed"),
    ],
)
def test_a_planted_fault_keeps_the_file_back(tmp_path, monkeypatch, module, name, fault, finding):
    monkeypatch.setattr(module, name, fault)
    assert finding in without_file(run(tmp_path))


def test_an_operator_with_no_form_is_named_and_pegasus_refuses_the_route(tmp_path):
    out = run(tmp_path, "Floor")
    assert 'Floor "y"' in without_file(out)
    ran = run_script(out, "pegasus", install_stand_ins(tmp_path / "sdk"), TFLITE="1")
    assert (ran.status, ran.calls) == (2, {})
    assert "wrote no model.tflite" in ran.err


def test_another_number_format_gets_no_file_and_no_warning(prep, tmp_path):
    out = run(tmp_path, target='tune = false\nquantization = "int16"')
    assert not list(out.rglob("*.tflite"))
    assert "tflite" not in " ".join(read_manifest(out).warnings)


def test_a_fixed_encoding_that_is_too_coarse_gives_a_warning(tmp_path):
    model = net(
        "g (float[1,3,16,16] x) => (float[1,2,16,16] y) { c = Conv(x, w, b) y = Sigmoid(c) }",
        w=kernel(2, 3, 1, 1),
        b=np.float32([-7, -7]),
    )
    onnx.save(model, tmp_path / "net.onnx")
    manifest = read_manifest(prepare(tmp_path, tmp_path / "net.onnx", SECTIONS))
    assert any("model.tflite loses more than the simulation" in one for one in manifest.warnings)


def test_pegasus_imports_the_file_and_does_not_quantize(out, tmp_path):
    out, toolkit = shutil.copytree(out, tmp_path / "out"), install_stand_ins(tmp_path / "sdk")
    ran = run_script(out, "pegasus", toolkit, TFLITE="1")
    assert (ran.status, list(ran.calls)) == (0, ["import", "generate", "export"])
    assert ran.calls["import"].arguments[1] == "tflite"
    assert ran.calls["import"].path("--model") == out / "pegasus/model.tflite"
    assert (out / "pegasus/model.nb").is_file()
    assert run_script(out, "pegasus", toolkit, TFLITE="1", HYBRID="1").status == 2


@pytest.mark.parametrize("camera", ["", '\n[camera]\nlayout = "nhwc"'])
def test_the_host_program_passes_its_check(tmp_path, camera):
    ran = host(run(tmp_path, sections=SECTIONS + camera), "model.tflite", "--check")
    assert ran.returncode == 0, ran.stderr
    assert "check passed" in ran.stdout
    assert "runs on the CPU" in ran.stderr


def test_the_check_fails_for_the_file_of_another_run(out, tmp_path):
    other = run(tmp_path, "Tanh") / "model.tflite"
    ran = host(out, other, "--check", "--dump", tmp_path / "dumps")
    assert (ran.returncode, "check FAILED: 1 of 2" in ran.stdout) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model.tflite", "--delegate", "libabsent.so"], "or run on the CPU with --delegate none"),
        (["model.tflite", "--delegate", "libm.so.6"], "another kind of library"),
        (["pegasus/model.tflite"], "should have [(1, 16, 16, 3), (1, 8, 8, 4), (1, 4)]"),
        (["absent.tflite"], "absent.tflite"),
        (["model.nb", "--delegate", "none"], "--delegate is for a .tflite"),
    ],
)
def test_the_host_program_says_what_is_wrong(out, arguments, message):
    ran = host(out, *arguments, "--check")
    assert ran.returncode != 0
    assert message in ran.stderr
    assert "Traceback" not in ran.stderr


@pytest.mark.parametrize(
    ("body", "share"),
    [
        ("a = Conv(x, w); y = Conv(a, w)", MesaShare(2, 1, 1, {}, 0)),
        ("a = Conv(x, w); b = LeakyRelu(a); y = Conv(b, w)", MesaShare(2, 1, 2, {"LEAKY_RELU": 1}, 0)),
        ("a = Conv(x, w); y = Conv<dilations=[2,2]>(a, w)", MesaShare(1, 0.5, 1, {"CONV_2D": 1}, 0)),
        ("y = Conv<strides=[3,3]>(x, w)", MesaShare(1, 1, 1, {}, 1)),
        ("a = Conv(x, w); y = Sub(a, x)", MesaShare(2, 1, 1, {}, 1)),
        ("a = Conv(x, w); m = GlobalAveragePool(x); y = Add(a, m)", MesaShare(2, 1, 2, {"MEAN": 1}, 1)),
        ("y = Conv<group=4>(x, twice)", MesaShare(1, 1, 1, {}, 1)),
        ("t = Transpose<perm=[0,2,3,1]>(x); y = MatMul(t, rows)", MesaShare(4, 1, 1, {}, 1)),
    ],
)
def test_mesas_share(body, share):
    weights = {"w": (4, 4, 1, 1), "twice": (8, 1, 1, 1), "rows": (4, 5)}
    assert mesa.share(file_of(case("", "", body, **weights).model()).graph) == share


def test_the_json_holds_the_record(out):
    record = json.loads((out / "manifest.json").read_text())["tflite"]
    assert record["operators"] == record["mesa"]["operators"] + sum(record["mesa"]["left"].values())
