import cv2
import numpy as np
import onnx
import pytest

from pipeline.graph.ports import ImageInput, opset_of, shape_of
from pipeline.graph.runtime import Session
from pipeline.pictures.files import read_picture
from pipeline.portable.boxes import overlaps
from pipeline.portable.fit import Fit, Size
from pipeline.portable.preprocessing import Preprocessing
from pipeline.stages import load
from pipeline.stages.size import stage as size
from pipeline.tasks.recognise import recognise
from pipeline.tasks.stated import stated_in
from scripts.sample.drawing import METADATA, calibration_scenes, draw_scene
from tests.support import ROOT
from tests.tasks.decoding import decoded

MODEL = ROOT / "configs/sample/yolox_shapes.onnx"
PICTURES = sorted((ROOT / "calibration/images").iterdir())


def test_it_has_the_form_of_a_real_export():
    model = onnx.load(MODEL)
    onnx.checker.check_model(model, full_check=True)
    ports = [(port.name, shape_of(port)) for port in (*model.graph.input, *model.graph.output)]
    assert ports == [("images", (1, 3, 256, 256)), ("output", (1, 1344, 8))]
    assert opset_of(model) == 11
    assert recognise(model, Size(256, 256), dict(ports)) == "yolox"
    assert {entry.key: entry.value for entry in model.metadata_props} == METADATA
    assert stated_in(model).names == ("circle", "rectangle", "triangle")
    assert MODEL.stat().st_size < 500_000
    assert b".py" not in MODEL.read_bytes()


@pytest.mark.parametrize(
    ("network", "frame"), [(Size(256, 256), Size(256, 256)), (Size(384, 640), Size(540, 960))]
)
def test_it_finds_shapes_in_frames_that_it_never_saw(network, frame):
    model, image = load.apply(onnx.load(MODEL)).model, ImageInput("images", "nchw")
    run = Session(size.apply(model, image, height=network.height, width=network.width, batch=None).model)
    steps = Preprocessing(
        network, "bgr", 1, (0,) * 3, (1,) * 3, Fit("letterbox", 114), "graph", frame, "rgb", "nchw"
    )
    rng = np.random.default_rng(99)
    drawn = claimed = right = 0
    for _ in range(32):
        scene = draw_scene(
            rng, frame.height, frame.width, (0.1 * frame.height, 0.38 * frame.height), tries=10
        )
        found = decoded(
            "yolox", [run({"images": steps.as_trained(scene.picture, "nchw")})["output"]], network
        ).above(0.3)
        hits = overlaps(scene.boxes, steps.way_back(frame).points(found.boxes)) > 0.7
        right += (hits & (scene.classes[:, None] == found.classes)).any(axis=1).sum()
        drawn += len(scene.boxes)
        claimed += len(found.boxes)
    print(f"at {network}: {right} of {drawn} shapes found, and {claimed - right} other boxes")
    assert right >= 0.97 * drawn
    assert right >= 0.95 * claimed


def test_the_pictures_are_the_scripts_and_span_all_pixel_values():
    pictures = [read_picture(path) for path in PICTURES]
    for picture, scene in zip(pictures, calibration_scenes(seed=0, count=48), strict=True):
        assert cv2.absdiff(picture, scene.picture).mean() < 0.1  # OpenCV's versions smooth edges differently
    values = np.concatenate([picture.reshape(-1, 3) for picture in pictures])
    assert values.min(axis=0).tolist() == [0] * 3
    assert values.max(axis=0).tolist() == [255] * 3
