"""No file of the user's is replaced, a failed write is an error that loses nothing, and a stopped video plays."""

import os
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest

from tests.host.bench import Bench, noise, prepare, preprocessing, write_picture
from tests.host.stacks import STAND_INS
from tests.host.test_decode import giving, shares
from tests.host.test_media import frames_of, write_video
from tests.support import files_limited_to

SCORES = shares(1, 3, 32, 48)
DUMP = "output0_48_32_3_1.txt"
ROOM = 80_000  # bytes for a file on the full disk; the stand-in's record of the input just fits


@pytest.fixture
def board_for(stand_ins, tmp_path):
    def board_for(stack):
        given = preprocessing(64, 96)
        prepare(tmp_path, giving([SCORES], given), given, "segment")
        board = Bench(tmp_path, stand_ins.stack(stack))
        board.answer([SCORES])
        return board

    return board_for


@pytest.fixture(params=["c-nnsdk", "python-ksnn"])
def board(request, board_for):
    return board_for(request.param)


@pytest.fixture
def python(board_for):
    return board_for("python-ksnn")


@pytest.fixture
def own(tmp_path):
    """A folder of the user's pictures and videos."""
    (own := tmp_path / "own").mkdir()
    for name in ("a.jpg", "a.png", "a.ppm"):
        cv2.imwrite(str(own / name), noise(120, 160))
    cv2.imwrite(str(own / "a.pgm"), noise(120, 160)[..., 0])
    for name in ("clip.avi", "clip.mp4"):
        write_video(own / name, [noise(120, 160, seed) for seed in range(12)])
    return own


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def test_labels_and_dumps_replace_no_file_of_the_users(board, own):
    np.savetxt(own / DUMP, SCORES.ravel(), "%f")  # as the vendor's programs write it
    (own / "link.pgm").symlink_to("absent.pgm")
    before = contents(own)
    for source, *option in [
        ("a.pgm", "--labels", own / "a.pgm"),
        ("a.ppm", "--labels", own / "a.pgm"),
        ("a.ppm", "--labels", own / "link.pgm"),
        ("a.ppm", "--dump", own),
    ]:
        ran = board.start(own / source, *option)
        assert ran.status == 1 and "would replace" in ran.err
    assert contents(own) == before


def test_each_program_replaces_the_labels_and_dumps_of_both(board_for, own, tmp_path):
    boards, labels = [board_for("c-nnsdk"), board_for("python-ksnn")], own / "labels.pgm"
    for turn, board in enumerate([*boards, *boards[::-1], boards[0]]):
        scores = np.roll(SCORES, turn, 1)
        board.answer([scores])
        assert board.start(own / "a.ppm", "--labels", labels, "--dump", own).status == 0
        np.testing.assert_array_equal(np.loadtxt(own / DUMP, np.float32), scores.ravel())
        assert cv2.imread(str(labels), cv2.IMREAD_UNCHANGED)[0, 0] == scores[0, :, 0, 0].argmax()
        assert labels.stat().st_mode == (own / "a.ppm").stat().st_mode
        assert "which is the input" in board.start(labels, "--labels", labels).err


def test_a_failed_write_of_labels_keeps_the_earlier_ones(board, own):
    arguments = write_picture(own / "large.ppm", noise(400, 400)), "--labels", own / "labels.pgm"
    assert board.start(*arguments).status == 0
    before = contents(own)
    with files_limited_to(ROOM):
        ran = board.start(*arguments)
    assert ran.status == 1 and "labels.pgm cannot be written" in ran.err
    assert contents(own) == before


def test_drawings_in_a_folder_are_marked_and_take_no_name_away(python, own):
    (own / "a.try.png").write_bytes(b"the user's")
    before = contents(own)
    for name in 2 * ["a.jpg", "a.png", "clip.avi"]:
        assert python.start(own / name, "--save", own).status == 0
    after = contents(own)
    assert set(after) - set(before) == {"a.try.jpg", "a-2.try.png", "clip.try.mp4"}
    assert before.items() <= after.items()


@pytest.mark.parametrize("suffix", ".png .jpg .bmp .ppm .tif .webp .mp4 .mov .mkv .avi".split())
def test_a_named_file_is_replaced_only_if_the_program_drew_it(suffix, python, own):
    is_video, drawn = suffix in (".mp4", ".mov", ".mkv", ".avi"), own / f"drawn{suffix}"
    arguments = own / ("clip.avi" if is_video else "a.ppm"), "--save", drawn
    assert [python.start(*arguments).status for _ in range(2)] == [0, 0]
    if is_video:
        assert len(frames_of(drawn)) == 12
        write_video(drawn, frames_of(drawn))
    else:
        assert cv2.imwrite(str(drawn), cv2.imread(str(drawn)))  # the user edits it
    before, ran = contents(own), python.start(*arguments)
    assert ran.status == 2 and "did not write" in ran.err and contents(own) == before


@pytest.mark.parametrize("name", ["drawn.bmp", "drawn.mp4", "drawn.avi", "drawn.mkv"])
def test_a_failed_write_keeps_the_earlier_drawing(name, python, own):
    write_picture(own / "large.ppm", noise(400, 400))
    arguments = own / ("large.ppm" if name == "drawn.bmp" else "clip.avi"), "--save", own / name
    assert python.start(*arguments).status == 0
    before = contents(own)
    for room in (ROOM, len(before[name]) - 40):
        assert ROOM <= room < len(before[name])
        with files_limited_to(room):
            ran = python.start(*arguments)
        assert ran.status == 1 and f"{name} cannot be written" in ran.err
        assert contents(own) == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_an_interrupted_video_plays(stop, python, own, tmp_path):
    write_video(own / "long.avi", [noise(32, 32)] * 3000)  # its lines do not fit in the pipe
    program = [sys.executable, "-B", tmp_path / "board/python/run_model.py", python.nb]
    with subprocess.Popen(
        [*program, own / "long.avi", "--save", own],
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(STAND_INS)},
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),  # a background job inherits an ignored SIGINT
    ) as process:
        assert b"frame 5\n" in process.stdout
        process.send_signal(stop)
        process.communicate()
    assert process.returncode == 0 and 5 < len(frames_of(own / "long.try.mp4")) < 3000
    assert not list(own.glob(".*"))


@pytest.mark.parametrize("name", ["clip.avi", "clip.mkv"])
def test_a_cut_off_video_is_reported(name, python, own):
    write_video(video := own / name, [noise(120, 160, seed) for seed in range(30)])
    assert python.start(video).err == ""
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert "of its 30 frames" in python.start(video).err
