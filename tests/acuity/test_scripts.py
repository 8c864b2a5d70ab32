"""The toolkit scripts, run against stand-ins that record their arguments."""

import numpy as np
import pytest
import yaml

from pipeline.errors import Refused
from pipeline.stages.preprocess import require_expressible
from pipeline.targets.boards import Target
from tests.acuity.folders import DIALECTS, PLAIN, frames_for, run_script, toolkit_inputs, write_folder

TRAINED = {"color": "bgr", "mean": (103.53, 116.28, 123.675), "std": (57.375,) * 3}
GREY = {"color": "gray", "camera_color": "gray", "divide_by": 255, "mean": (0.13,), "std": (0.31,)}
CASES = {
    "graph": TRAINED,
    "graph, BGR camera": TRAINED | {"camera_color": "bgr"},
    "graph, grey": GREY,
    "toolkit, BGR": TRAINED | {"apply": "toolkit"},
    "toolkit, 0 to 1": {
        "apply": "toolkit",
        "divide_by": 255,
        "mean": (0.485, 0.456, 0.406),
        "std": (0.2,) * 3,
    },
    "toolkit, tiny scale": {"apply": "toolkit", "divide_by": 100_000},
    "toolkit, grey": GREY | {"apply": "toolkit"},
    "host": TRAINED | {"apply": "host", "std": (57.375, 57.12, 58.395)},
    "host, grey": GREY | {"apply": "host"},
    "host, NHWC": TRAINED | {"apply": "host", "layout": "nhwc"},
}


@pytest.mark.parametrize("case", CASES)
def test_each_toolkit_computes_the_models_input_from_our_list_and_flags(out, toolkit, case):
    preprocessing, _ = write_folder(out, **CASES[case])
    wanted = [preprocessing.to_input(frame) for frame in frames_for(preprocessing, 3)]
    for dialect in DIALECTS:
        ran = run_script(out, dialect, toolkit)
        assert ran.status == 0, ran.err
        got = list(toolkit_inputs(dialect, ran, preprocessing.layout))
        np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(("case", "channels"), [("host", 3), ("host, NHWC", 3), ("host, grey", 1)])
def test_only_legacy_gets_arrays_of_height_width_and_channels(out, toolkit, case, channels):
    preprocessing, _ = write_folder(out, **CASES[case])
    listing = run_script(out, "legacy", toolkit).calls["tensorzonex"].path("--source-file")
    assert listing.resolve() == (out / "legacy/calibration/dataset.txt").resolve()
    for name, frame in zip(listing.read_text().split(), frames_for(preprocessing, 3), strict=True):
        copy = np.load(listing.parent / name)
        assert (copy.shape, copy.dtype, copy.flags.c_contiguous) == ((6, 10, channels), np.float32, True)
        np.testing.assert_array_equal(np.load(out / "calibration" / name), preprocessing.to_input(frame))
    assert not (out / "ksnn/calibration").exists()


def test_legacy_gets_no_copies_of_pictures(out):
    write_folder(out, **TRAINED)
    assert "--source-file\n../calibration/dataset.txt\n" in (out / "legacy/tensorzone.args").read_text()
    assert not (out / "legacy/calibration").exists()


def test_legacy_steps_agree_and_the_debugging_files_stay(out, toolkit):
    write_folder(out, **TRAINED, apply="toolkit")
    calls = run_script(out, "legacy", toolkit).calls
    for step in ("tensorzonex", "ovxgenerator"):
        assert calls[step]["--channel-mean-value"] == "103.53 116.28 123.675 57.375"
        assert calls[step]["--reorder-channel"] == "2 1 0"
    assert calls["tensorzonex"].arguments == (out / "legacy/tensorzone.args").read_text().splitlines()
    assert "--quantized-rebuild" in calls["tensorzonex"].arguments
    kept = {path.name for path in (out / "legacy").iterdir()}
    assert kept >= {"model.json", "model.data", "model.quantize", "model.nb", "nbg_unify"}
    assert not list(out.glob("*_nbg_unify"))


def test_graph_mode_gives_the_neutral_flags_and_no_warning(out):
    assert not write_folder(out, **TRAINED)[1].warnings
    flags = "--channel-mean-value\n0 0 0 1\n--reorder-channel\n0 1 2\n"
    assert flags in (out / "legacy/export_ovxlib.args").read_text()


@pytest.mark.parametrize(
    ("target", "pid", "legacy", "quantizer"),
    [
        (Target("vim3"), "88", "asymmetric_affine-u8", "asymmetric_affine"),
        (Target("vim3", "int16"), "88", "dynamic_fixed_point-i16", "dynamic_fixed_point"),
        (Target("vim3l", "int8"), "99", "dynamic_fixed_point-i8", "dynamic_fixed_point"),
    ],
)
def test_chip_and_number_format(out, toolkit, target, pid, legacy, quantizer):
    write_folder(out, target)
    calls = {}
    for dialect in DIALECTS:
        calls |= run_script(out, dialect, toolkit).calls
        assert (out / dialect / "model.nb").read_bytes()[8] == int(pid, 16)
    assert calls["ovxgenerator"]["--optimize"] == calls["export"]["--optimize"] == f"VIPNANOQI_PID0X{pid}"
    assert calls["tensorzonex"]["--quantized-dtype"] == legacy
    assert calls["quantize"]["--quantizer"] == calls["convert"]["--quantized-dtype"] == quantizer
    assert calls["quantize"]["--qtype"] == target.quantization
    assert target.quantization == "uint8" or calls["convert"]["--qtype"] == target.quantization
    assert (out / "ksnn/libnn_model.so").is_file()


def test_nhwc_pictures_are_stated_to_pegasus_and_the_others_get_no_script(out, toolkit):
    preprocessing, manifest = write_folder(out, layout="nhwc", camera_color="bgr")
    wanted = [preprocessing.to_input(frame) for frame in frames_for(preprocessing, 3)]
    np.testing.assert_array_equal(
        list(toolkit_inputs("pegasus", run_script(out, "pegasus", toolkit))), wanted
    )
    (database,) = yaml.safe_load((out / "pegasus/model_inputmeta.yml").read_text())["input_meta"]["databases"]
    assert (database["ports"][0]["lid"], database["ports"][0]["shape"]) == ("a&b $(c): 1_7", [1, 6, 10, 3])
    assert (
        list(manifest.routes) == ["pegasus"] and not (out / "legacy").exists() and not (out / "ksnn").exists()
    )


@pytest.mark.parametrize(
    ("dialect", "step"),
    [("legacy", step) for step in ("convertonnx", "tensorzonex", "ovxgenerator")]
    + [("pegasus", step) for step in ("import", "generate", "quantize", "export")]
    + [("ksnn", "convert")],
)
def test_a_step_that_writes_nothing_fails_although_old_files_are_there(out, toolkit, dialect, step):
    write_folder(out)
    assert run_script(out, dialect, toolkit).status == 0
    ran = run_script(out, dialect, toolkit, SILENT=step)
    assert ran.status == 1
    assert "reported success but did not write" in ran.err
    assert list(ran.calls)[-1] == step
    assert not (out / dialect / "model.nb").exists()
    assert (out / dialect / "model.nb.old").exists()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_network_for_another_chip_is_not_handed_over(out, toolkit, dialect):
    write_folder(out)
    ran = run_script(out, dialect, toolkit, CHIP="10000020")
    assert ran.status == 1
    assert "chip 0x10000020, not 0x88" in ran.err
    assert not (out / dialect / "model.nb").exists()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_toolkit_is_found_through_one_variable_and_the_folder_can_move(out, toolkit, dialect):
    write_folder(out)
    moved = out.rename(out.with_name("moved"))
    for missing in ("", moved):
        ran = run_script(moved, dialect, missing)
        assert ran.status == 2
        assert "ACUITY_PATH" in ran.err
    assert run_script(moved, dialect, toolkit.parent.name, cwd=toolkit.parent.parent).status == 0


def test_argument_files_saved_on_windows_give_the_same_call(out, toolkit):
    write_folder(out)
    file = out / "legacy/tensorzone.args"
    lines = file.read_text().splitlines()
    file.write_text("\n".join([*lines, "", ""]), encoding="utf-8-sig", newline="\r\n")
    assert run_script(out, "legacy", toolkit).calls["tensorzonex"].arguments == lines


def test_what_no_dialect_can_say_is_refused():
    with pytest.raises(Refused, match=r"^preprocess\.std: "):
        require_expressible(PLAIN._replace(apply="toolkit", std=(57.375, 57.12, 58.395)))
