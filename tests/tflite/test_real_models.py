"""Real networks each get a file, which the host program runs."""

import pytest

from pipeline.output.manifest import read_manifest
from tests.acuity.runs import prepare
from tests.acuity.test_real_models import MODELS
from tests.tflite.files import host

SECTIONS = {
    **{name: MODELS[name] for name in ("yolox_nano", "yolov5n", "deeplabv3", "resnet18")},
    "nanodet_320": MODELS["nanodet_320 graph"],
    "centerface": (
        '[input]\nbatch = 1\nheight = 448\nwidth = 800\n[preprocess]\ncolor = "rgb"\nfit = "letterbox"\n'
        '[outputs]\ntask = "centernet"'
    ),
    "yolo11n_pose": (
        '[preprocess]\ncolor = "rgb"\ndivide_by = 255\nfit = "letterbox"\npad = 114\n'
        '[outputs]\ntask = "yolo-pose"\ncut = "auto"'
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SECTIONS)
def test_it_gets_a_file_that_passes(shared, tmp_path, name):
    photos = sorted((shared / "coco/train/images").iterdir())[:6]
    (tmp_path / "photos.txt").write_text("\n".join(map(str, photos)))
    out = prepare(tmp_path, shared / f"models/{name}.onnx", SECTIONS[name], tmp_path / "photos.txt")
    manifest = read_manifest(out)
    assert manifest.tflite, manifest.warnings
    assert not any("needs a shader" in note for note in manifest.tflite.notes)
    ran = host(out, "model.tflite", "--check")
    assert ran.stdout.count('" matches: ') == len(manifest.outputs), ran.stdout + ran.stderr
