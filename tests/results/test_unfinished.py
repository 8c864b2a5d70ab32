"""A failed write, an interruption, a limit and a doubtful picture are all reported."""

import json
import os
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest

from pipeline.inference.models import USUAL_MAX_RESULTS
from pipeline.output.folder import hashes
from pipeline.pictures.video import Video, open_video, writing
from tests.results.test_eval import write_labels
from tests.support import ROOT, files_limited_to


@pytest.fixture
def clip(scenes, tmp_path):
    picture = next(iter(scenes.values())).picture
    with writing(tmp_path / "clip.mp4", 10) as add:
        for shift in range(12):
            add(np.roll(picture, 9 * shift, axis=1))
    return tmp_path / "clip.mp4"


@pytest.mark.parametrize("name", ["clip.mp4", "images/a.png"])
def test_a_failed_write_is_an_error_and_the_earlier_drawing_stays(prep, out, clip, tmp_path, name):
    arguments = "try", out, tmp_path / name, "--save", tmp_path / "drawn"
    assert prep(*arguments).status == 0
    before, (drawing,) = hashes(tmp_path / "drawn"), (tmp_path / "drawn").iterdir()
    with files_limited_to(drawing.stat().st_size // 2):
        result = prep(*arguments)
    assert (result.status, result.out, hashes(tmp_path / "drawn")) == (2, "", before)
    assert f'{drawing.name}" could not be written' in result.err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_video_keeps_its_frames(prep, out, clip, tmp_path, monkeypatch, number):
    frames = Video.frames

    def interrupted(video):
        for at, frame in enumerate(frames(video)):
            if at == 5:
                signal.raise_signal(number)
            yield frame

    monkeypatch.setattr(Video, "frames", interrupted)
    result = prep("try", out, clip, tmp_path / "images", "--save", tmp_path / "drawn", "--json")
    found = json.loads(result.out)
    assert (result.status, [entry["frame"] for entry in found["pictures"]]) == (130, [0, 1, 2, 3, 4])
    (warning,) = found["warnings"]
    assert "interrupted after frame 4" in warning
    (drawing,) = (tmp_path / "drawn").iterdir()
    assert len(list(frames(open_video(drawing)))) == 5


@pytest.mark.parametrize("command", ["try", "eval"])
def test_a_limit_that_is_reached_is_reported_with_its_flag(json_of, prep, out, scenes, tmp_path, command):
    data = write_labels(tmp_path, scenes)
    usual, limited = json_of(command, out, data), json_of(command, out, data, "--max-results", 1)
    assert (usual["warnings"], usual["max_results"], limited["max_results"]) == ([], USUAL_MAX_RESULTS, 1)
    (warning,) = limited["warnings"]
    assert "a.png" in warning and "raise --max-results above 1" in warning
    assert f"{USUAL_MAX_RESULTS}]" in prep(command, "--help").out


def test_more_objects_than_the_board_keeps_are_shown_and_pointed_out(json_of, out, scenes):
    result = json_of("try", out, next(iter(scenes)), "--score", 0, "--iou", 1, "--max-results", 5000)
    assert len(result["pictures"][0]["float"]) > USUAL_MAX_RESULTS
    (warning,) = result["warnings"]
    assert "the board's programs keep 300" in warning


@pytest.mark.parametrize("command", ["try", "eval"])
def test_twelve_bits_in_sixteen_raise_the_doubt_of_a_run(json_of, out, scenes, tmp_path, command):
    file, scene = next(iter(scenes.items()))
    cv2.imwrite(str(file), scene.picture.astype(np.uint16) * 16)
    assert 'a.png" has 16 bits' in json_of(command, out, write_labels(tmp_path, scenes))["warnings"][0]


def test_a_name_that_the_terminal_cannot_show_is_escaped(out, scenes, tmp_path):
    file = next(iter(scenes)).rename(tmp_path / "café.png")
    command, settings = [sys.executable, "-m", "pipeline", "try", out, file], {"PYTHONIOENCODING": "ascii"}
    result = subprocess.run(command, cwd=ROOT, env=os.environ | settings, capture_output=True, check=True)
    assert rb"caf\xe9.png" in result.stdout
