import numpy as np
import pytest

from pipeline.graph.model_file import read_model
from pipeline.portable.fit import Size
from pipeline.stages import load
from pipeline.tasks import recognise as recognising
from pipeline.verify.samples import lengths_for
from tests.support import build, random


def recognise(model, size):
    return recognising.recognise(model, size, lengths_for(model, [size]))


@pytest.mark.parametrize(
    ("name", "height", "width", "task"),
    [
        ("yolox_nano", 416, 416, "yolox"),
        ("yolov5n", 640, 640, "yolov5"),
        ("resnet18", 224, 224, "classify"),
        ("deeplabv3", 257, 257, "segment"),
        ("nanodet_320", 320, 320, "dense"),
        ("ultraface_rfb_320", 240, 320, "detect"),
        ("yunet_n_dynamic", 96, 128, "yunet"),
        ("tbefn_180x320", 180, 320, "image"),
        ("blazeface", 128, 128, "dense"),
        ("yolo11n_pose", 320, 320, "yolo-pose"),
        ("shapes_seg", 128, 128, "yolo-seg"),
        ("shapes_seg_nms", 128, 128, "yolo-seg"),
        ("shapes_obb", 128, 128, "yolo-obb"),
        ("shapes_e2e", 128, 128, "yolov8"),
        ("shapes_nms", 128, 128, "yolov8"),
        ("centerface", 32, 32, "centernet"),
        ("ppocr_det", 160, 256, "text-regions"),
        ("ppocr_rec", 48, 320, "text"),
    ],
)
def test_real_models_without_their_metadata(shared, name, height, width, task):
    model = load.apply(read_model(shared / f"models/{name}.onnx")).model
    del model.metadata_props[:]
    assert recognise(model, Size(height, width)) == task


def giving(output):
    return build("g (float[n,3,h,w] x) => (float y) { y = Identity(out) }", out=output.astype(np.float32))


def test_yolov8_of_free_size():
    output = np.concatenate([np.full((1, 4, 42), 20), np.full((1, 3, 42), 0.5)], axis=1)
    assert recognise(giving(output), Size(32, 64)) == "yolov8"


def test_rows_of_the_right_count_that_hold_no_scores_are_not_yolox():
    assert recognise(giving(random(1, 42, 12)), Size(32, 64)) is None
