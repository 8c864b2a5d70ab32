"""The verdict, on models that 8 bits ruin in ways that one figure for the whole would hide."""

import json
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

from tests.support import ROOT, build, random, small_net, write_pictures

PLAIN = '[preprocess]\ncolor = "rgb"\ndivide_by = 255\n[calibration]\nimages = "pictures"\n'
TARGET = '[target]\nboard = "vim3"\ntune = false\n'
FLOOR = TARGET + "min_agreement = 0.5\n"


@pytest.fixture(autouse=True)
def pictures(tmp_path):
    write_pictures(tmp_path / "pictures", 16)


def conv(scales, after="y = Identity(c)"):
    weights = np.abs(random(len(scales), 3, 1, 1)) * np.float32(scales)[:, None, None, None]
    text = f"net (float[1,3,16,24] x) => (float[?,?,?,?] y) {{ c = Conv(x, w)  {after} }}"
    return build(text, w=weights)


def last_line(result):
    return result.out.strip().splitlines()[-1]


def test_a_healthy_run_is_ok_and_says_that_an_error_is_not_accuracy(run_config, tmp_path):
    result = run_config(conv([1, 1, 1]), PLAIN + TARGET)
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert (manifest["verdict"], manifest["doubts"]) == ("ok", [])
    assert last_line(result).startswith("All checks hold") and "An error is not accuracy" in result.out


def test_a_lost_channel_is_named(run_config, tmp_path):
    result = run_config(conv([600, 600, 0.3, 600]), PLAIN + TARGET)
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert manifest["accuracy"]["plain"]["errors"]["y"] < 0.02
    assert result.status == 0 and manifest["verdict"] == "accuracy-lost" and "channel 2 " in result.out
    assert "accuracy is lost" in last_line(result)
    assert "All checks hold" not in result.out + (tmp_path / "out/report.html").read_text()


def test_without_a_task_what_comes_out_of_the_tail_is_judged(run_config):
    """An Exp turns a small error of large values into a large share."""
    result = run_config(
        conv([1, 1, -400], "y = Exp(c)"), PLAIN + '[outputs]\ncut = ["c"]\n' + TARGET, "--json"
    )
    manifest = json.loads(result.out)
    score = manifest["accuracy"]["plain"]
    assert score["errors"]["c"] < 0.02 < 0.15 < score["result_errors"]["y"]
    assert manifest["verdict"] == "accuracy-lost"


def test_an_output_that_the_task_does_not_read_fails_the_floor(run_config):
    model = build(
        """net (float[1,3,16,24] x) => (float[1,3] classes, float[1,3,16,24] mask) {
            c = Conv(x, w)  p = GlobalAveragePool(x)  classes = Flatten(p)
            high = Add(c, far)  mask = Sub(high, far)
        }""",
        w=random(3, 3, 1, 1),
        far=np.full((1, 3, 16, 24), 2000, np.float32),
    )
    result = run_config(model, PLAIN + '[outputs]\ntask = "classify"\n' + FLOOR)
    assert result.status == 1 and 'output "mask" is off by' in result.err


def spot_finder(tmp_path, margin, spots):
    """Class 1 wins by `margin` on a small white spot, and loses by far on the dark ground."""
    for number, path in enumerate(sorted((tmp_path / "pictures").iterdir())):
        picture = np.full((96, 96, 3), 5 * number, np.uint8)
        picture[8:13, 8:13] = 255 if spots else 5 * number
        cv2.imwrite(str(path), picture)
    weights, bias = np.zeros((2, 3, 1, 1), np.float32), np.float32([0, margin - 300])
    weights[1] = 100
    return build("net (float[1,3,96,96] x) => (float[1,2,96,96] y) { y = Conv(x, w, b) }", w=weights, b=bias)


@pytest.mark.parametrize(("margin", "status"), [(0.1, 1), (20, 0)])
def test_a_lost_rare_class_fails_the_floor(run_config, tmp_path, margin, status):
    result = run_config(spot_finder(tmp_path, margin, True), PLAIN + '[outputs]\ntask = "segment"\n' + FLOOR)
    assert result.status == status and ("finds class 1" in result.err) == bool(status)


@pytest.mark.parametrize(("target", "status"), [(TARGET, 0), (FLOOR, 1)])
def test_nothing_measured_is_a_doubt_and_fails_the_floor(run_config, tmp_path, target, status):
    result = run_config(spot_finder(tmp_path, 20, False), PLAIN + '[outputs]\ntask = "segment"\n' + target)
    assert result.status == status
    assert "nothing was measured" in result.err if status else "one doubt remains" in last_line(result)


def test_a_few_pictures_that_all_agree_give_a_wide_interval(run_config):
    model = conv([1, 3, 9], "p = GlobalAveragePool(c)  y = Identity(p)")
    result = json.loads(run_config(model, PLAIN + '[outputs]\ntask = "classify"\n' + TARGET, "--json").out)
    score = result["accuracy"]["plain"]
    assert (result["accuracy"]["pictures"], score["agreement"]) == (4, 1)
    assert score["interval"] == pytest.approx([0.398, 1], abs=1e-3)  # Clopper and Pearson's, for 4 of 4


@pytest.mark.parametrize(("line", "verdict"), [("mean = 0.5", "doubts"), ("pad = 3", "ok")])
def test_a_guess_is_a_doubt_and_advice_is_none(run_config, line, verdict):
    result = json.loads(run_config(small_net(), f'[preprocess]\ncolor = "rgb"\n{line}', "--json").out)
    assert result["verdict"] == verdict and len(result["warnings"]) == 1
    assert result["doubts"] == (result["warnings"] if verdict == "doubts" else [])


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_changes_neither_the_work_nor_the_status(run_config, tmp_path, flags):
    run_config(small_net())
    reader, writer = os.pipe()
    os.close(reader)
    command = [
        sys.executable,
        "-m",
        "pipeline",
        "run",
        tmp_path / "net.toml",
        "--out",
        tmp_path / "piped",
        *flags,
    ]
    assert subprocess.run(command, cwd=ROOT, stdout=writer, stderr=writer, check=False).returncode == 0
    os.close(writer)
    assert (tmp_path / "piped/model.onnx").is_file()
