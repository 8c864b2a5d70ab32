import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from pipeline.errors import Refused
from pipeline.pictures.video import open_video, writing

COLOURS = [(250, 0, 0), (0, 250, 0), (0, 0, 250)]


def test_frames_come_back_in_order_and_in_rgb(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with writing(path := Path("12:30 é.mp4"), 12.5) as add:
        for colour in COLOURS:
            add(np.full((33, 47, 3), colour, np.uint8))
    video = open_video(path)
    frames = list(video.frames())
    assert (video.rate, video.stated_frames, frames[0].shape) == (12.5, 3, (34, 48, 3))
    assert np.mean(frames, axis=(1, 2)) == pytest.approx(np.array(COLOURS), abs=8)


@pytest.mark.parametrize(("name", "finding"), [(b"a.mp4", "not a video"), (b"\xff.mp4", "rename it")])
def test_what_cannot_be_read_is_refused_without_ffmpegs_own_words(tmp_path, capfd, name, finding):
    (path := tmp_path / os.fsdecode(name)).write_bytes(b"\0\0\0\x18ftypmp42")
    with pytest.raises(Refused, match=finding):
        open_video(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("name", "share"), [("a.avi", 0.93), ("a.avi", 0.5), ("a.mkv", 0.7)])
def test_a_video_that_is_cut_off_ends_early(tmp_path, name, share):
    writer = cv2.VideoWriter(str(path := tmp_path / name), cv2.VideoWriter.fourcc(*"MJPG"), 25, (96, 64))
    for frame in np.random.default_rng(0).integers(0, 255, (40, 64, 96, 3), np.uint8):
        writer.write(frame)
    writer.release()
    assert not open_video(path).ends_early(40)
    os.truncate(path, int(path.stat().st_size * share))
    video = open_video(path)
    assert video.ends_early(len(list(video.frames())))
