"""A task's claim is tested by moving the pictures, and faults planted in the decoders trip that test."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import onnx
import pytest

from pipeline.codegen.values import constant, take, transpose
from pipeline.config.schema import Config
from pipeline.pictures.moves import move_of
from pipeline.portable.fit import Size
from pipeline.stages.bench import bench_for
from pipeline.stages.meaning.evidence import gather
from pipeline.stages.order import STAGES
from pipeline.stages.sampling import Sampling
from pipeline.stages.state import State
from pipeline.tasks import TASKS, rows, yolo
from tests.support import ROOT, build, random

SAMPLE, PICTURES = ROOT / "configs/sample/yolox_shapes.onnx", ROOT / "calibration/images"
YOLOX, ULTRALYTICS = (
    'color = "bgr"\nfit = "letterbox"',
    'color = "rgb"\ndivide_by = 255\nfit = "letterbox-center"',
)


def run(prep, tmp_path, model, task, preprocess, pictures=PICTURES, more=""):
    """Returns the check of the meaning, and the doubts about the task."""
    (tmp_path / "net.toml").write_text(
        f'[model]\npath = "{model}"\n[preprocess]\n{preprocess}\n[calibration]\nimages = "{pictures}"\ncount = 48\n'
        f'[outputs]\ntask = "{task}"\n{more}'
    )
    result = prep("run", tmp_path / "net.toml", "--out", tmp_path / "out", "--json")
    assert result.status == 0, result.err
    manifest = json.loads(result.out)
    checks = [stage["checks"][0]["passed"] for stage in manifest["stages"] if stage["name"] == "meaning"]
    return checks, " ".join(doubt for doubt in manifest["doubts"] if doubt.startswith("outputs.task"))


@pytest.fixture(autouse=True)
def no_search(monkeypatch):
    monkeypatch.setattr("pipeline.stages.recipe.stage.search_in", lambda *_: None)


def plant(monkeypatch, task, part, fault):
    real = TASKS[task].to_parts

    def to_parts(*arguments):
        parts = real(*arguments)
        return parts | {part: fault(parts[part])}

    monkeypatch.setitem(TASKS, task, replace(TASKS[task], to_parts=to_parts))


def sides_swapped(corners):
    low, high = rows.columns(corners, 0, 2), rows.columns(corners, 2, 4)
    return rows.around((low + high) * 0.5, rows.swapped(high - low))


BOX_FAULTS = {
    "swapped axes": rows.swapped,
    "half the stride": lambda x: x * 0.5,
    "twice the stride": lambda x: x * 2,
    "fractions": lambda x: x * (1 / 256),
}


@pytest.mark.parametrize("name", ["shifted", "nudged", "mirrored", "shrunk", "narrowed"])
def test_a_move_takes_a_pixel_where_its_map_says(name):
    frame, move = np.zeros((96, 160, 3), np.uint8), move_of(name, Size(96, 160), turn=0)
    frame[40:48, 56:64] = 255
    moved = move.apply(frame)[..., 0].astype(float)
    centre = [(moved * places).sum() / moved.sum() + 0.5 for places in np.indices(moved.shape)[::-1]]
    np.testing.assert_allclose(centre, move.map.points(np.array([60, 44])), atol=0.2)


def test_the_sample_means_what_its_task_says(prep, tmp_path):
    assert run(prep, tmp_path, SAMPLE, "yolox", YOLOX) == ([True], "")


@pytest.mark.parametrize("fault", BOX_FAULTS)
def test_a_fault_in_the_boxes_is_a_doubt_that_says_what_was_seen(prep, tmp_path, monkeypatch, fault):
    plant(monkeypatch, "yolox", "corners", BOX_FAULTS[fault])
    checks, doubt = run(prep, tmp_path, SAMPLE, "yolox", YOLOX)
    assert checks == [False] and "boxes moved with a shifted picture" in doubt


@pytest.mark.parametrize(
    ("module", "name", "fault", "seen"),
    [
        (rows, "exponential", lambda sizes: sizes * 0 + 4, "shrank with the picture"),
        (rows, "around", lambda at, sides, real=rows.around: real(at + sides * 0.5, sides), "were mirrored"),
        (yolo, "raw_corners", lambda *given: sides_swapped(rows.raw_corners(*given)), "grew narrower"),
    ],
    ids=["sizes that ignore the picture", "centres read as corners", "width and height swapped"],
)
def test_the_other_moves_show_what_a_shift_cannot(prep, tmp_path, monkeypatch, module, name, fault, seen):
    monkeypatch.setattr(module, name, fault)
    plant(
        monkeypatch, "yolox", "corners", lambda x: x
    )  # A new function is compiled anew, and so with the fault.
    assert seen in run(prep, tmp_path, SAMPLE, "yolox", YOLOX)[1]


def every_second_cell(values):
    """Reads a map as if its stride were twice what it is."""
    for axis in (values.rank - 2, values.rank - 1):
        values = take(values, constant(np.arange(values.shape[axis]) // 2), axis)
    return values


def transposed(values):
    return transpose(values, (*range(values.rank - 2), values.rank - 1, values.rank - 2))


@pytest.mark.parametrize(("task", "part"), [("segment", "labels"), ("image", "values")])
@pytest.mark.parametrize("fault", [None, transposed, every_second_cell])
def test_a_map_must_move_with_the_picture(prep, tmp_path, monkeypatch, task, part, fault):
    weights = np.eye(3, dtype=np.float32)[..., None, None]
    onnx.save(
        build("net (float[1,3,96,96] x) => (float[1,3,96,96] y) { y = Conv(x, w) }", w=weights),
        tmp_path / "m.onnx",
    )
    if fault:
        plant(monkeypatch, task, part, fault)
    assert run(prep, tmp_path, tmp_path / "m.onnx", task, 'color = "rgb"')[0] == [fault is None]


@pytest.mark.parametrize("task", ["classify", "embedding"])
@pytest.mark.parametrize("is_steady", [True, False])
def test_a_class_or_a_vector_must_stay(prep, tmp_path, task, is_steady):
    """The unsteady network hashes the picture."""
    body = (
        "p = GlobalAveragePool(x) c = Conv(p, w) y = Flatten(c)"
        if is_steady
        else "c = Conv(x, w) s = Sin(c) y = Flatten(s)"
    )
    weights = random(16, 3, 1, 1) if is_steady else random(16, 3, 64, 64)
    onnx.save(
        build(f"net (float[1,3,64,64] x) => (float[1,16] y) {{ {body} }}", w=weights), tmp_path / "m.onnx"
    )
    assert run(prep, tmp_path, tmp_path / "m.onnx", task, 'color = "rgb"')[0] == [is_steady]


PHOTOS, SHAPES = "coco/train/images", "shapes/images/train"
REAL = {
    "yolov5n": ("yolov5", ULTRALYTICS, PHOTOS, "[input]\nheight = 256\nwidth = 256"),
    "yolo11n_pose": ("yolo-pose", ULTRALYTICS, PHOTOS, ""),
    "shapes_e2e": ("yolov8", ULTRALYTICS, SHAPES, ""),
    "shapes_seg": ("yolo-seg", ULTRALYTICS, SHAPES, ""),
    "shapes_obb": ("yolo-obb", ULTRALYTICS, SHAPES, ""),
    "yunet_n_320_320": ("yunet", YOLOX, PHOTOS, ""),
    "ultraface_rfb_320": ("detect", 'color = "rgb"\nmean = 127\nstd = 128', PHOTOS, ""),
    "centerface": ("centernet", 'color = "rgb"', PHOTOS, "[input]\nbatch = 1\nheight = 320\nwidth = 320"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_every_detectors_decoder_passes_and_fails_with_a_fault(shared, monkeypatch, name):
    task, preprocess, pictures, more = REAL[name]
    bench = bench_for(
        state_at_the_task(shared / f"models/{name}.onnx", task, preprocess, shared / pictures, more)
    )
    assert gather(bench, bench.decoder).outcome == "holds"
    faults = [("corners", BOX_FAULTS[fault]) for fault in ("swapped axes", "half the stride", "fractions")]
    if name in ("yolo11n_pose", "yunet_n_320_320", "centerface"):
        faults.append(("keypoints", lambda points: points * constant([0.5, 0.5, 1])))
    if name == "shapes_seg":
        faults.append(("prototypes", transposed))
    for part, fault in faults:
        with monkeypatch.context() as patch:
            plant(patch, task, part, fault)
            assert gather(bench, replace(bench.decoder, task=TASKS[task])).outcome == "fails", part


def state_at_the_task(model, task, preprocess, pictures, more):
    config = Config.model_validate(
        tomllib.loads(
            f'[model]\npath = "{model}"\n[preprocess]\n{preprocess}\n[calibration]\nimages = "{pictures}"\n'
            f'[outputs]\ntask = "{task}"\n{more}'
        )
    )
    state = State(config, Sampling(config, sorted(pictures.iterdir())), onnx.load(model))
    for name in ("load", "layout", "size", "fold", "task"):
        state = state.after(STAGES[name](state))
    return state
