import numpy as np
import pytest

from pipeline.errors import Refused
from pipeline.portable.fit import Fit, Size
from pipeline.portable.preprocessing import Preprocessing
from tests.support import build
from tests.tasks.decoding import decoded, decoder_for, named

WIDE = Size(32, 64)  # heads of 4x8, 2x4 and 1x2 cells
BOX = (32, 18, 48, 30)  # its centre lies in row 1, column 2 at stride 16


def raw_maps(network=WIDE, strides=(8, 16, 32), box=BOX, at=16):
    """YOLOX's heads for three classes, with one object of class 2."""
    maps = {s: np.zeros((1, 8, -(-network.height // s), -(-network.width // s)), np.float32) for s in strides}
    x, y = (box[0] + box[2]) / 2 / at, (box[1] + box[3]) / 2 / at
    sides = np.log([(box[2] - box[0]) / at, (box[3] - box[1]) / at])
    maps[at][0, :, int(y), int(x)] = [x % 1, y % 1, *sides, 0.9, 0.1, 0.2, 0.8]
    return maps


def rows_of(maps):
    return np.concatenate([level.reshape(1, 8, -1) for level in maps.values()], axis=2).transpose(0, 2, 1)


def decoded_rows():
    maps = raw_maps()
    for stride, level in maps.items():
        level[0, :2] = (level[0, :2] + np.indices(level.shape[2:])[::-1]) * stride
        level[0, 2:4] = np.exp(level[0, 2:4]) * stride
    return rows_of(maps)


def without_objectness(rows):
    return np.concatenate([rows[..., :4], rows[..., 4:5] * rows[..., 5:]], axis=2)


def as_corners(rows):
    centres, sides = rows[..., :2], rows[..., 2:4]
    return np.concatenate([centres - sides / 2, centres + sides / 2, rows[..., 4:]], axis=2)


def read(task, *outputs, network=WIDE, **options):
    return decoded(task, outputs, network, **options)


def assert_found(found, box=BOX):
    np.testing.assert_allclose(found.boxes, [box], atol=1e-3)
    np.testing.assert_allclose(found.scores, [0.72], atol=1e-6)
    assert found.classes.tolist() == [2]


V8 = without_objectness(decoded_rows())
FORMS = {
    "yolox raw": ("yolox", [rows_of(raw_maps())]),
    "yolox decoded": ("yolox", [decoded_rows()]),
    "yolox with an axis more": ("yolox", [rows_of(raw_maps())[:, None]]),
    "yolox batch": ("yolox", [np.concatenate([rows_of(raw_maps()), np.zeros((1, 42, 8))])]),
    "yolox maps, coarsest first": ("yolox", list(raw_maps().values())[::-1]),
    "yolox maps in NHWC": ("yolox", [level.transpose(0, 2, 3, 1) for level in raw_maps().values()]),
    "yolox with an output a stride": ("yolox", np.split(rows_of(raw_maps()), [32, 40], axis=1)),
    "yolov8 with an output a stride": ("yolov8", np.split(V8.transpose(0, 2, 1), [32, 40], axis=2)),
    "yolov5": ("yolov5", [decoded_rows().repeat(3, axis=1)]),
    "yolov5 beside raw heads": ("yolov5", [np.zeros((1, 3, 4, 8, 8)), decoded_rows().repeat(3, axis=1)]),
    "yolov5 padded with zeros": ("yolov5", [decoded_rows() * (decoded_rows()[..., 4:5] > 0)]),
    "yolov8": ("yolov8", [V8.transpose(0, 2, 1)]),
    "yolov8 in rows": ("yolov8", [V8]),
    "yolov8 with corners": ("yolov8", [as_corners(V8).transpose(0, 2, 1)]),
    "yolov8 in fractions": ("yolov8", [(V8 / [64, 32, 64, 32, 1, 1, 1]).transpose(0, 2, 1)]),
    "yolov8 with masks": (
        "yolov8",
        [np.concatenate([V8, np.full((1, 42, 5), -3)], axis=2).transpose(0, 2, 1), np.zeros((1, 5, 8, 16))],
    ),
    "after NMS": ("yolov8", [np.array([[[*BOX, 0.72, 2], [0] * 6]])]),
}


@pytest.mark.parametrize("form", FORMS)
def test_one_planted_object_is_found(form):
    task, outputs = FORMS[form]
    assert_found(read(task, *outputs))


@pytest.mark.parametrize(
    ("network", "strides"),
    [(Size(192, 64), (8, 16, 32, 64)), (Size(72, 100), (8, 16, 32)), (Size(64, 96), (4, 8, 16, 32))],
)
def test_strides_come_from_the_number_of_rows(network, strides):
    assert_found(read("yolox", rows_of(raw_maps(network, strides, at=strides[-1])), network=network))


def test_nms_is_by_class_and_the_threshold_is_the_callers():
    rows = np.array(
        [[[0, 0, 9, 9, 0.9, 0], [0, 0, 9, 10, 0.8, 0], [0, 0, 9, 9, 0.7, 1], [9, 9, 12, 12, 0.02, 0]]]
    )
    rows = np.pad(rows, [(0, 0), (0, 296), (0, 0)])  # as many as there are cells at stride 32
    assert read("yolov8", rows, network=Size(480, 640)).scores == pytest.approx([0.9, 0.7])
    assert read("yolov8", rows, network=Size(480, 640), least_score=0.01).scores == pytest.approx(
        [0.9, 0.7, 0.02]
    )
    assert read("yolov8", rows, network=Size(480, 640)).above(0.8).scores == pytest.approx([0.9])


@pytest.mark.parametrize("value", [0, np.nan])
@pytest.mark.parametrize("task", ["yolox", "yolov8"])
def test_a_collapsed_output_holds_nothing(task, value):
    assert not len(read(task, np.full((1, 42, 8), value, np.float32)).scores)


def test_the_tail_runs_first():
    tail = build("g (float[1,8,42] head) => (float y) { y = Transpose<perm=[0,2,1]>(head) }")
    rows = rows_of(raw_maps())
    assert_found(decoder_for("yolox", [rows], WIDE, tail=tail)({"head": rows.transpose(0, 2, 1).copy()}))


def test_the_form_holds_for_a_picture_that_looks_like_another():
    alone = decoded_rows() * (decoded_rows()[..., 4:5] > 0)  # by its median, such a table looks raw
    assert_found(decoder_for("yolox", [decoded_rows()], WIDE)(named([alone])))


def test_rows_after_nms_may_be_any_number():
    decoder = decoder_for("yolov8", [np.zeros((0, 6), np.float32)], WIDE)
    assert_found(decoder(named([np.array([[*BOX, 0.72, 2]])])))
    assert not len(decoder(named([np.zeros((0, 6))])).scores)


@pytest.mark.parametrize(
    ("task", "output", "message"),
    [
        ("yolox", np.zeros((1, 1000)), '"out0" 1x1000; set it to "classify"'),
        ("yolox", V8.transpose(0, 2, 1), 'set it to "yolov8"'),
        ("yolox", np.zeros((1, 45, 8)), "at 32x64 the model gives"),
        ("yolox", rows_of(raw_maps()) - 3, "scores from 0 to 1"),
        ("yolov5", rows_of(raw_maps()) - [1, 1, 1, 1, 0, 0, 0, 0], 'these are raw.*set it to "yolox"'),
        ("yolov5", np.zeros((1, 24, 4, 8)), "anchors"),
        ("yolov8", decoded_rows().repeat(3, axis=1), 'set it to "yolov5"'),
        ("classify", decoded_rows(), "takes 1 x classes"),
        ("segment", np.zeros((1, 1000)), "height x width"),
    ],
)
def test_outputs_that_do_not_fit_are_refused(task, output, message):
    with pytest.raises(Refused, match=f"^outputs.task: .*{message}"):
        read(task, output)


@pytest.mark.parametrize("counts", [(32, 8, 2), (42,)])
def test_a_part_among_other_outputs_is_not_taken_for_the_whole(counts):
    scores_and_distances = [np.zeros((1, cells, columns)) for columns in (7, 6) for cells in counts]
    with pytest.raises(Refused, match="choose another task"):
        read("yolox", *scores_and_distances)


@pytest.mark.parametrize("frame", [Size(96, 160), Size(120, 120)])
@pytest.mark.parametrize(
    "fit", [Fit("stretch"), Fit("crop", crop_fraction=0.875), Fit("letterbox"), Fit("letterbox-center")]
)
def test_a_bright_square_maps_back_to_where_it_was(fit, frame):
    picture, network = np.zeros((30, 50, 3), np.uint8), Size(96, 160)
    picture[10:18, 20:28] = 255
    steps = Preprocessing(network, "rgb", 1, (0,) * 3, (1,) * 3, fit, "graph", frame, "rgb", "nchw")
    rows, columns = np.nonzero(steps.seen(steps.to_frame(picture))[..., 0] > 127)
    seen = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    found = read("yolox", rows_of(raw_maps(network, box=seen)), network=network)
    np.testing.assert_allclose(steps.way_back(Size(30, 50)).points(found.boxes), [(20, 10, 28, 18)], atol=0.4)
