"""Keypoints, masks, rotated boxes, text and the rest: both programs print what prep finds in the same outputs."""

from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest

from pipeline.graph.runtime import Session
from pipeline.output.manifest import read_manifest
from pipeline.pictures.files import read_picture
from pipeline.portable import rotated
from pipeline.portable.fit import Size
from pipeline.tasks.decoder import open_decoder
from tests.host.bench import Bench, noise, prepare, preprocessing, write_picture
from tests.host.kinds import KINDS, NAMES
from tests.host.printed import assert_same, by_prep, records
from tests.host.test_decode import FITS, NETWORK, PICTURE, as_corners, giving, rows
from tests.support import build, random


def set_up(folder, kind, fit):
    """Gives a picture's file."""
    task, outputs, names = KINDS[kind]
    given = preprocessing(NETWORK.height, NETWORK.width, **fit)
    model = giving(outputs, given)
    onnx.helper.set_model_props(model, {"end2end": str("without NMS" in kind)})
    assert prepare(folder, model, given, task, names=names) == []
    return write_picture(folder / "picture.ppm", noise(PICTURE.height, PICTURE.width))


def compare(board, file, outputs=None, score=None, iou=None):
    """Runs the program with these as the NPU's outputs, or else the model's own. Gives what prep finds."""
    manifest = read_manifest(board.folder)
    given, picture, decoder = manifest.preprocessing, read_picture(file), open_decoder(board.folder, manifest)
    outputs = outputs or Session(board.model)(
        {manifest.inputs[0].name: given.to_input(given.to_frame(picture))}
    )
    # KSNN returns only eight outputs in float32.
    board.stored_outputs = ["float32" if len(outputs) <= 8 else "float16"] * len(outputs)
    board.compile()
    outputs = {name: x.astype(board.stored_outputs[0]).astype(np.float32) for name, x in outputs.items()}
    decoder = replace(decoder, least_score=decoder.task.least_shown if score is None else score, iou=iou)
    wanted = by_prep(decoder, outputs, given.way_back(Size(*picture.shape[:2])))
    board.answer(outputs.values())
    options = [word for pair in (("--score", score), ("--iou", iou)) if pair[1] is not None for word in pair]
    assert_same(records(board.start(file, *options)), wanted)
    return wanted


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_result(kind, bench, tmp_path):
    file = set_up(tmp_path, kind, FITS[list(KINDS).index(kind) % len(FITS)])
    board = bench()
    found = compare(board, file)
    if "box" not in found[0]:
        return
    assert len(found) > 3
    assert 0 < len(compare(board, file, score=np.mean([one["score"] for one in found]))) < len(found)
    has_nms = open_decoder(tmp_path, read_manifest(tmp_path)).nms_iou is not None
    assert has_nms == (kind not in ("regions", "rotated boxes without NMS"))
    assert (len(compare(board, file, iou=0.1)) < len(found)) == has_nms
    assert compare(board, file, score=1) == []


@pytest.mark.slow
@pytest.mark.parametrize("fit", FITS, ids=range(len(FITS)))
@pytest.mark.parametrize("kind", ["masks", "regions", "values"])
def test_maps_go_back_through_every_fit(kind, fit, bench, tmp_path):
    file = set_up(tmp_path, kind, fit)
    assert compare(bench(), file)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["keypoints", "rotated boxes"])
def test_values_that_are_no_numbers_are_treated_as_prep_treats_them(kind, bench, tmp_path):
    file = set_up(tmp_path, kind, FITS[0])
    table = KINDS[kind][1][0].astype(np.float32)
    table[0, 0, ::7], table[0, 2, 1::7], table[0, -1, 2::3] = np.nan, np.inf, np.nan
    assert compare(bench(), file, {"y0": table})


def test_blots_of_any_shape_give_the_same_regions(bench, tmp_path):
    """Small ones often have two least rectangles, or one at exactly 45 degrees."""
    file, board = set_up(tmp_path, "regions", FITS[0]), bench()
    for seed in range(12):
        blots = cv2.GaussianBlur(random(64, 96, seed=seed), (0, 0), 1 + seed / 8)
        assert compare(board, file, {"y0": (blots / blots.std() - 0.6).clip(0, 1)[None, None]}, score=0.2)


def test_the_least_rectangle_is_as_small_as_opencvs():
    for seed in range(50):
        cells = np.rint(random(1 + seed, 2, seed=seed) @ random(2, 2, seed=seed) * 9).astype(np.int32)
        centre, sides, angle = rotated.least_rectangle(cells)
        assert sides.prod() == pytest.approx(np.prod(cv2.minAreaRect(cells)[1]), 1e-4, 1e-3)
        turned = (cells - centre) @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        assert (np.abs(turned) <= sides / 2 + 1e-9).all() and abs(angle) <= np.pi / 4


def test_a_line_is_read_without_repeats_blanks_and_outer_spaces(bench, tmp_path):
    file = set_up(tmp_path, "text", FITS[0])
    board = bench()
    assert compare(board, file)[0]["text"] == f"aa b{''.join(NAMES)}"
    board.answer([np.zeros_like(KINDS["text"][1][0])])
    assert board.start(file).out == 'text "" score 0.0000\n'


@pytest.mark.parametrize(
    ("task", "outputs", "names"),
    [
        ("text", [KINDS["text"][1][0][0].T], KINDS["text"][2]),
        ("values", [random(1, 1), random(1, 3, 16, 24), random(1, 5, 2) * 100], []),
    ],
    ids=["characters before steps", "numbers from several outputs"],
)
def test_other_layouts_of_text_and_numbers(task, outputs, names, bench, tmp_path):
    given = preprocessing(NETWORK.height, NETWORK.width)
    assert prepare(tmp_path, giving(outputs, given), given, task, names=names) == []
    (found,) = compare(bench(), write_picture(tmp_path / "picture.ppm", noise(PICTURE.height, PICTURE.width)))
    assert found["text"].startswith("aa b") if task == "text" else len(found["vector"]) == 11


def test_an_export_that_holds_nms_is_decoded_from_its_candidates(run_config, stand_ins, tmp_path):
    model = build(
        """g (float[1,3,64,96] x) => (float kept, int64 chosen) {
            cells = AveragePool<kernel_shape=[8,8], strides=[8,8]>(x)
            box = Conv(cells, w4)  flat = Reshape(box, by_four)  moves = Transpose<perm=[0,2,1]>(flat)
            boxes = Add(moves, anchors)
            cls = Conv(cells, w2)  p = Sigmoid(cls)  scores = Reshape(p, by_two)
            chosen = NonMaxSuppression(boxes, scores, most, overlap)
            index = Gather<axis=1>(chosen, two)  kept = Gather<axis=1>(boxes, index)
        }""",
        w4=random(4, 3, 1, 1),
        w2=random(2, 3, 1, 1) / 3,
        by_four=np.array([1, 4, -1]),
        by_two=np.array([1, 2, -1]),
        anchors=as_corners(rows(0))[:, :96].astype(np.float32),
        most=np.array([50]),
        overlap=np.array([0.4], np.float32),
        two=np.int64(2),
    )
    keys = '[preprocess]\ncolor = "rgb"\ndivide_by = 255\n[outputs]\ntask = "detect"\ncut = "auto"\n'
    ran = run_config(model, keys + '[target]\nboard = "vim3"')
    assert ran.status == 0 and read_manifest(tmp_path / "out").before_nms, ran.err
    file = write_picture(tmp_path / "picture.ppm", noise(PICTURE.height, PICTURE.width))
    for stack in ("c-nnsdk", "python-ksnn"):
        board = Bench(tmp_path / "out", stand_ins.stack(stack))
        by_default, as_stated, looser = (len(compare(board, file, iou=iou)) for iou in (None, 0.4, 0.6))
        assert 3 < by_default == as_stated < looser


ULTRALYTICS = 'color = "rgb"\ndivide_by = 255\nfit = "letterbox-center"\npad = 114'
PPOCR = 'color = "bgr"\nmean = 127.5\nstd = 127.5\nfit = "letterbox"\npad = 128'
SHAPES, PEOPLE = "shapes/images/val/*", "coco/val/images/0000000008[78]*"
REAL = {  # the task, the size to run at, the preprocessing and the pictures
    "shapes_seg": ("yolo-seg", (96, 160), ULTRALYTICS, SHAPES),
    "shapes_obb": ("yolo-obb", (160, 96), ULTRALYTICS, SHAPES),
    "shapes_e2e": ("yolov8", None, ULTRALYTICS, SHAPES),
    "shapes_nms": ("yolov8", None, ULTRALYTICS, SHAPES),
    "shapes_seg_nms": ("yolo-seg", None, ULTRALYTICS, SHAPES),
    "yolo11n_pose": ("yolo-pose", None, ULTRALYTICS, PEOPLE),
    "centerface": ("centernet", (448, 800), 'color = "rgb"\nfit = "letterbox"\npad = 114', PEOPLE),
    "yunet_n_dynamic": ("yunet", (256, 384), 'color = "bgr"\nfit = "letterbox"', PEOPLE),
    "ultraface_rfb_320": ("detect", None, 'color = "rgb"\nmean = 127\nstd = 128\nfit = "stretch"', PEOPLE),
    "ppocr_det": ("text-regions", (320, 448), PPOCR, "text/pages/*"),
    "ppocr_rec": ("text", (48, 320), PPOCR, "text/lines/*"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_a_real_model(name, shared, prep, stand_ins, tmp_path):
    task, size, keys, pictures = REAL[name]
    sides = "height = {}\nwidth = {}\nbatch = 1".format(*size) if size else ""
    (tmp_path / "job.toml").write_text(
        f'[model]\npath = "{shared}/models/{name}.onnx"\n[input]\n{sides}\n[preprocess]\n{keys}\n'
        f'[outputs]\ntask = "{task}"\ncut = "auto"\n[target]\nboard = "vim3"\n'
    )
    ran = prep("run", tmp_path / "job.toml", "--out", tmp_path / "out")
    assert ran.status == 0, ran.err
    boards = [Bench(tmp_path / "out", stand_ins.stack(stack)) for stack in ("c-nnsdk", "python-ksnn")]
    given, session = read_manifest(tmp_path / "out").preprocessing, Session(boards[0].model)
    found = []
    for picture in map(read_picture, sorted(shared.glob(pictures))[:3]):
        outputs = session({session.inputs[0]: given.to_input(given.to_frame(picture))})
        for board in boards:
            found += compare(board, write_picture(tmp_path / "picture.ppm", picture), outputs)
    assert len(found) >= 4 and min(one["score"] for one in found) > 0
