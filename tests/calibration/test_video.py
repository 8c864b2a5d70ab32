import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from pipeline.calibration import frames
from pipeline.calibration.find import pictures_in
from pipeline.errors import Refused
from pipeline.pictures.files import encode, read_picture
from pipeline.pictures.video import open_video, writing

COLOURS = [(250, 0, 0), (0, 250, 0), (0, 0, 250)]


def test_frames_come_back_in_order_and_in_rgb(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with writing(path := Path("12:30 é.mp4"), 12.5) as add:
        for colour in COLOURS:
            add(np.full((33, 47, 3), colour, np.uint8))
    video = open_video(path)
    read = list(video.frames())
    assert (video.rate, video.stated_frames, read[0].shape) == (12.5, 3, (34, 48, 3))
    assert np.mean(read, axis=(1, 2)) == pytest.approx(np.array(COLOURS), abs=8)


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


def counting(path, length):
    """Writes a video whose frames show their number in binary, as stripes."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 25, (192, 16))
    for number in range(length):
        stripes = np.repeat(255 * (number >> np.arange(12) & 1), 16).astype(np.uint8)
        writer.write(np.tile(stripes[:, None], (16, 1, 3)))
    writer.release()
    return path


def number_on(path):
    return int((read_picture(path)[8, 8::16, 0] > 127) @ (1 << np.arange(12)))


@pytest.mark.parametrize(
    ("name", "length", "wanted"),
    [
        ("a.mp4", 3, [0, 1, 2]),
        ("a.avi", 40, [5, 15, 25, 35]),
        *((name, 1600, [200, 600, 1000, 1400]) for name in ("a.mp4", "a.mkv", "a.ts")),
    ],
)
def test_a_video_gives_evenly_spread_frames_that_are_named_by_number(tmp_path, name, length, wanted):
    with pictures_in(counting(tmp_path / name, length), most_frames=4) as found:
        assert [path.name for path in found] == [f"a-frame-{number:06}.jpg" for number in wanted]
        assert list(map(number_on, found)) == wanted
    assert not found[0].parent.exists()


def test_a_folder_gives_its_videos_only_if_it_has_no_pictures(tmp_path):
    for day in ("monday", "tuesday"):
        (tmp_path / day).mkdir()
        counting(tmp_path / day / "clip.mp4", 8)
    with pictures_in(tmp_path, most_frames=4) as found:
        assert len(set(found)) == 4 and list(map(number_on, found)) == [2, 6, 2, 6]
    (tmp_path / "a.png").write_bytes(encode(np.zeros((4, 4, 3), np.uint8)))
    with pictures_in(tmp_path) as found:
        assert found == [tmp_path / "a.png"]


def test_large_frames_are_fewer(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "_MOST_PIXELS", 5 * 192 * 16)
    with pictures_in(counting(tmp_path / "a.mp4", 40)) as found:
        assert len(found) == 5
