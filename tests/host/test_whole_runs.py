"""The host code of folders that `prep run` wrote."""

import json

import numpy as np
import onnx
import pytest

from pipeline.graph.runtime import Session
from pipeline.output.manifest import read_manifest
from pipeline.pictures.files import read_picture
from pipeline.portable.fit import Size
from pipeline.stages.cut import stage as cut
from tests.acuity.runs import few_pictures
from tests.host.bench import PIXELS, Bench, prepare, preprocessing, write_picture
from tests.host.test_tail import in_c, in_python
from tests.stages.cut import heads
from tests.support import ROOT, noise_for, outputs_of
from tests.tasks.decoding import decoded

DETECTORS = {
    "yolox": ("yolox_nano", 416, 'color = "bgr"\nfit = "letterbox"'),
    "yolov5": ("yolov5n", 640, 'color = "rgb"\ndivide_by = 255\nfit = "letterbox-center"'),
}


@pytest.mark.parametrize("task", ["yolox", pytest.param("yolov5", marks=pytest.mark.slow)])
def test_the_same_boxes_as_the_float_model_on_a_real_photo(task, shared, prep, stand_ins, tmp_path):
    name, side, keys = DETECTORS[task]
    source, out = shared / f"models/{name}.onnx", tmp_path / "out"
    (tmp_path / "job.toml").write_text(
        f'[model]\npath = "{source}"\n[preprocess]\n{keys}\npad = 114\n'
        f'[outputs]\ntask = "{task}"\ncut = "auto"\n[target]\nboard = "vim3"\n'
    )
    assert prep("run", tmp_path / "job.toml", "--out", out).status == 0
    given = read_manifest(out).preprocessing
    picture = read_picture(sorted((shared / "coco/val/images").iterdir())[0])

    original = Session(onnx.load(source))
    tensor = given.as_trained(given.to_frame(picture), "nchw")
    if onnx.load(source).graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16:
        tensor = tensor.astype(np.float16)
    wanted = decoded(task, list(original({original.inputs[0]: tensor}).values()), Size(side, side)).above(0.3)
    boxes = given.way_back(Size(*picture.shape[:2])).clipped(wanted.boxes)
    assert len(boxes) >= 3

    slack = 0.06 if task == "yolox" else 1  # the original YOLOv5n computes in float16
    for stack in ("c-nnsdk", "python-openvx"):
        printed = (
            Bench(out, stand_ins.stack(stack), PIXELS)
            .run(write_picture(tmp_path / "photo.ppm", picture))
            .numbers()
        )
        np.testing.assert_array_equal(printed[:, 0], wanted.classes)
        np.testing.assert_allclose(printed[:, 1], wanted.scores, atol=slack / 100)
        np.testing.assert_allclose(printed[:, 2:], boxes, atol=slack)


@pytest.mark.slow
@pytest.mark.parametrize("tune", ["false", "true"])
def test_the_samples_dumps_are_a_match_for_prep_board_compare(prep, stand_ins, tmp_path, tune):
    out, config = tmp_path / "out", tmp_path / "c.toml"
    config.write_text((ROOT / "configs/yolox_vim3.toml").read_text() + f"tune = {tune}\n")
    sample = ["--model", ROOT / "configs/sample/yolox_shapes.onnx", "--images", few_pictures(tmp_path)]
    assert prep("run", config, *sample, "--out", out).status == 0
    assert (out / "ranges.json").exists() == (tune == "true")
    manifest = read_manifest(out)
    stored = [port.encoding or "float16" for port in manifest.outputs]
    for stack in ("c-nnsdk", "python-ksnn"):
        board = Bench(out, stand_ins.stack(stack), manifest.inputs[0].encoding, stored)
        board.model = onnx.load(out / "model.sim.onnx")
        assert len(board.run(out / "board/input0.bin", "--check", "--dump", tmp_path / stack).numbers())
        assert board.fed.tobytes() == (out / "board/input0.bin").read_bytes()
        compared = prep("board", "compare", out, tmp_path / stack, "--json")
        assert json.loads(compared.out)["cause"] == "match"


@pytest.mark.slow
@pytest.mark.parametrize("run", [in_c, in_python])
@pytest.mark.parametrize(
    "model", [heads.decoded_yolox(in_place=True), heads.yolov8(), heads.yolov8("MatMul")], ids=range(3)
)
def test_what_the_cut_stage_takes_off_is_put_back(model, run, tmp_path):
    feeds = noise_for(model)
    outcome = cut.apply(model, "auto", [feeds])
    assert prepare(tmp_path, outcome.model, preprocessing(4, 6), tail=outcome.claim.tail) == []
    (got,) = run(tmp_path, outputs_of(outcome.model, feeds))
    np.testing.assert_allclose(got.ravel(), outputs_of(model, feeds)[0].ravel(), 1e-4, 1e-4)
