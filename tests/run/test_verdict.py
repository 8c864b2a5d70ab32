"""The verdict, on models that 8 bits ruin in ways that one figure for the whole would hide."""

import json
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

from pipeline.output.folder import hashes
from pipeline.output.manifest import read_manifest
from pipeline.pictures.video import writing
from pipeline.portable.fit import Size
from pipeline.verify.samples import noise_picture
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


SEGMENT = '[outputs]\ntask = "segment"\n'


def segmenter():
    """It finds the strongest colour at each place."""
    weights = 20 * np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1)
    return build("net (float[1,3,16,24] x) => (float[1,3,16,24] y) { y = Conv(x, w) }", w=weights)


def test_a_healthy_run_is_ok(run_config, tmp_path):
    write_pictures(tmp_path / "pictures", 52)
    manifest = json.loads(run_config(segmenter(), PLAIN + SEGMENT + FLOOR, "--json").out)
    assert (manifest["verdict"], manifest["doubts"], manifest["failure"]) == ("ok", [], None)


@pytest.mark.parametrize(
    ("sections", "keys"),
    [
        (PLAIN + TARGET, ["outputs.task"]),
        (PLAIN + SEGMENT, ["target"]),
        ('[preprocess]\ncolor = "rgb"\n' + SEGMENT + TARGET, ["calibration.images"]),
        ("", []),
    ],
)
def test_no_task_or_nothing_for_the_board_is_a_doubt(run_config, sections, keys):
    manifest = json.loads(run_config(segmenter(), sections, "--json").out)
    assert [doubt.partition(":")[0] for doubt in manifest["doubts"]] == keys
    assert manifest["verdict"] == ("doubts" if keys else "ok")


def test_a_lost_channel_is_named_with_a_way_out(run_config, tmp_path):
    result = run_config(conv([600, 600, 0.3, 600]), PLAIN + TARGET)
    manifest = read_manifest(tmp_path / "out")
    assert manifest.accuracy.plain.errors["y"] < 0.02
    assert result.status == 0 and manifest.verdict == "accuracy-lost"
    assert "channel 2 " in manifest.lost_accuracy and "int16" in manifest.accuracy.advice[0]
    assert "All checks hold" not in result.out + (tmp_path / "out/report.html").read_text()


def film(path, frames):
    """A fixed camera watches a square that moves."""
    with writing(path, 25) as add:
        for number in range(frames):
            frame = noise_picture(Size(64, 96), 0)
            top, left = 8 * (number // 16 % 7), 5 * (number % 16)
            frame[top : top + 10, left : left + 10] = (255, 0, 0)
            add(frame)
    return path


def test_two_frames_of_the_calibrations_own_scene_fail_the_floor(run_config, tmp_path):
    result = run_config(segmenter(), PLAIN + SEGMENT + FLOOR, "--images", film(tmp_path / "clip.mp4", 8))
    assert result.status == 1 and "only 2 frames of the calibration's own scene" in result.err
    manifest = read_manifest(tmp_path / "out.failed")
    assert manifest.verdict == "doubts" and manifest.accuracy.delivered.agreement > 0.9
    assert manifest.calibration.unseen == ("clip-frame-000006.jpg", "clip-frame-000007.jpg")


def test_a_fixed_camera_with_many_frames_passes_with_advice(run_config, tmp_path):
    clip = film(tmp_path / "clip.mp4", 112)
    manifest = json.loads(run_config(segmenter(), PLAIN + SEGMENT + FLOOR, "--images", clip, "--json").out)
    assert manifest["verdict"] == "ok" and "holds for that scene" in manifest["warnings"][-1]


def test_a_failed_gate_leaves_a_whole_folder_that_no_command_takes_for_a_good_one(run_config, prep, tmp_path):
    result = run_config(segmenter(), PLAIN + SEGMENT + TARGET + "min_agreement = 1\n")
    manifest = read_manifest(failed := tmp_path / "out.failed")
    assert result.status == 1 and manifest.failure in result.err and not (tmp_path / "out").exists()
    assert manifest.files.items() < hashes(failed).items() and "report.html" in manifest.files
    for command in ("try", "eval"):
        opened = prep(command, failed, tmp_path / "pictures", "--json")
        assert opened.status == 0 and manifest.failure in json.loads(opened.out)["warnings"][0]
    refused = prep("convert", failed)
    assert refused.status == 2 and "failed target.min_agreement" in refused.err
    (tmp_path / "board.log").write_text("the input[0] sizes_of_dim:24,16,3,1")
    for arguments in (("dims", tmp_path / "board.log"), ("compare", failed / "board/expected0.npy")):
        assert manifest.failure in prep("board", arguments[0], failed, arguments[1]).out
    assert run_config(segmenter(), PLAIN + SEGMENT + TARGET).status == 0 and not failed.exists()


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
    for number in range(20):
        picture = np.full((96, 96, 3), 5 * number, np.uint8)
        top, left = 8 + 20 * (number // 4), 8 + 20 * (number % 4)  # so that each picture is another scene
        picture[top : top + 5, left : left + 5] = 255 if spots else 5 * number
        cv2.imwrite(str(tmp_path / f"pictures/{number:03}.png"), picture)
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
    manifest = read_manifest(tmp_path / ("out.failed" if status else "out"))
    assert manifest.verdict == "doubts" and any("agreement says little" in doubt for doubt in manifest.doubts)
    assert ("nothing was measured" in result.err) == bool(status)


def test_a_few_pictures_that_all_agree_give_a_wide_interval(run_config):
    model = conv([1, 3, 9], "p = GlobalAveragePool(c)  y = Identity(p)")
    result = json.loads(run_config(model, PLAIN + '[outputs]\ntask = "classify"\n' + TARGET, "--json").out)
    score = result["accuracy"]["plain"]
    assert (result["accuracy"]["pictures"], score["agreement"]) == (4, 1)
    assert score["interval"] == pytest.approx([0.398, 1], abs=1e-3)  # Clopper and Pearson's, for 4 of 4
    assert result["accuracy"]["steadier_metric"] == "probability overlap" and 0.95 < score["steadier"] < 1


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
