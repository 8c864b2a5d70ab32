"""A cap that leaves something out is reported, and --max-results lifts it."""

import numpy as np
import onnx
import pytest

from pipeline.portable.boxes import MOST_CANDIDATES, MOST_DETECTIONS
from tests.host.bench import noise, prepare, preprocessing, write_picture
from tests.host.test_decode import giving
from tests.host.test_tasks import compare

SIDE = 512
CELLS = sum((SIDE // stride) ** 2 for stride in (8, 16, 32))


def crowd(count, copies=1, angles=False):
    """Makes a table in which `count` small boxes pass. Each has `copies` rows, of which NMS keeps one."""
    places = np.arange(CELLS) // copies
    centres = np.column_stack([places % 50, places // 50 % 50]) * 10.0 + 5
    scores = np.where(places < count, np.linspace(0.95, 0.5, CELLS), 0.01)[:, None]
    columns = [centres, np.full_like(centres, 6), scores, scores / 9, scores / 9]
    return np.hstack(columns + [scores / 2] * angles).T[None]


def chosen_rows(count, rows):
    """Makes the rows of an export that needs no NMS. Those past `count` have a low score."""
    x, y, _, _, scores = crowd(count)[0, :5, :rows]
    return np.column_stack([x - 3, y - 3, x + 3, y + 3, scores, np.arange(rows) % 3])[None]


def lines_of_text(count):
    page = np.zeros((SIDE, SIDE), np.float32)
    for place in range(count):
        page[place // 25 * 10 :, place % 25 * 10 :][:5, :5] = 0.99 - place / 2000
    return page[None, None]


CROWDS = {
    "boxes": ("yolov8", crowd),
    "rotated boxes": ("yolo-obb", lambda count: crowd(count, angles=True)),
    "boxes without NMS": ("yolov8", lambda count: chosen_rows(count, 500)),
    "regions": ("text-regions", lines_of_text),
}


@pytest.fixture
def board_for(bench, tmp_path):
    def board_for(task, output, has_nms=True):
        given = preprocessing(SIDE, SIDE)
        model = giving([output], given)
        onnx.helper.set_model_props(model, {"end2end": str(not has_nms)})
        prepare(tmp_path, model, given, task)
        board = bench()
        board.answer([output])
        return board

    return board_for


@pytest.fixture
def picture(tmp_path):
    return write_picture(tmp_path / "picture.ppm", noise(SIDE, SIDE))


@pytest.mark.parametrize("kind", CROWDS)
def test_the_cap_on_results(kind, board_for, picture):
    task, make = CROWDS[kind]
    board = board_for(task, make(400), "without NMS" not in kind)
    assert len(compare(board, picture)) == MOST_DETECTIONS
    capped = board.start(picture, "--repeat", 2)
    assert capped.err.count(f"the cap of {MOST_DETECTIONS} results") == 1 and "--max-results" in capped.err
    assert "the cap of 399 results" in board.start(picture, "--max-results", 399).err
    for most in (400, 10**12):
        lifted = board.start(picture, "--max-results", most)
        assert (len(lifted.numbers()), lifted.err) == (400, "")
        np.testing.assert_array_equal(lifted.numbers()[:MOST_DETECTIONS], capped.numbers())
    assert [board.start(picture, "--max-results", most).status for most in (0, "all")] == [2, 2]


def test_the_cap_on_candidates(board_for, picture):
    board = board_for("yolov8", crowd(53, copies=100))
    assert len(compare(board, picture)) == MOST_CANDIDATES // 100
    capped = board.start(picture)
    assert f"the cap of {MOST_CANDIDATES} candidates" in capped.err and "--max-results" in capped.err
    lifted = board.start(picture, "--max-results", 360)
    assert (len(lifted.numbers()), lifted.err) == (53, "")


def test_an_export_whose_own_rows_are_all_taken(board_for, picture):
    board = board_for("yolov8", chosen_rows(100, 100), has_nms=False)
    assert "all 100 rows" in board.start(picture).err
    board.answer([chosen_rows(99, 100)])
    assert board.start(picture).err == board.start(picture, "--score", 0).err == ""
