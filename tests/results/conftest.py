import json
import shutil

import numpy as np
import pytest

from pipeline.pictures.files import encode
from scripts.sample.drawing import CLASSES, draw_scene
from tests.acuity.runs import PICTURES, prepare
from tests.support import ROOT

SECTIONS = f"""
[camera]
height = 240
width = 320
color = "bgr"
[preprocess]
color = "bgr"
fit = "letterbox"
pad = 114
[outputs]
task = "yolox"
cut = "auto"
names = {list(CLASSES)}
"""


@pytest.fixture(scope="session")
def out(tmp_path_factory):
    """The sample detector behind a camera, in int16 to need no tuning. It was moved, and its sources are gone."""
    place = tmp_path_factory.mktemp("source")
    shutil.copy(ROOT / "configs/sample/yolox_shapes.onnx", place / "net.onnx")
    (place / "list.txt").write_text("\n".join(map(str, sorted(PICTURES.iterdir())[:16])))
    built = prepare(place, "net.onnx", SECTIONS, "list.txt", target='quantization = "int16"\ntune = false')
    moved = built.rename(tmp_path_factory.mktemp("moved") / "out")
    shutil.rmtree(place)
    return moved


@pytest.fixture
def json_of(prep):
    def run(*arguments):
        result = prep(*arguments, "--json")
        assert result.status == 0, result.err
        return json.loads(result.out)

    return run


@pytest.fixture
def scenes(tmp_path):
    """By file in tmp_path/images: pictures of other shapes than the camera's, with the boxes that were drawn."""
    (tmp_path / "images").mkdir()
    rng, drawn = np.random.default_rng(5), {}
    for name, sides in {"a.png": (300, 500), "b.png": (400, 360), "c.png": (200, 280)}.items():
        drawn[tmp_path / "images" / name] = scene = draw_scene(rng, *sides, (60, 110), tries=6)
        (tmp_path / "images" / name).write_bytes(encode(scene.picture))
    return drawn
