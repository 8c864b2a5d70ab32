"""Trained networks against their authors' exports at another size, or against what the size must give."""

import numpy as np
import pytest

from pipeline.graph.model_file import read_model
from pipeline.graph.ports import ImageInput
from pipeline.graph.runtime import Session
from pipeline.stages import load
from tests.stages.size.nets import assert_becomes, assert_same, resized
from tests.support import outputs_of, random

TWINS = [
    ("nanodet_320", "reference/nanodet_416"),
    ("ultraface_rfb_320", "reference/ultraface_rfb_640"),
    ("tbefn_180x320", "reference/tbefn_360x640"),
    ("yunet_n_320_320", "reference/yunet_n_640_640"),
    ("yunet_n_dynamic", "reference/yunet_n_640_640"),
]


@pytest.fixture
def real(shared):
    def read(name):
        model = load.apply(read_model(shared / "models" / f"{name}.onnx")).model
        return model, ImageInput(model.graph.input[0].name, "nhwc" if name == "deeplabv3" else "nchw")

    return read


@pytest.mark.parametrize(
    ("name", "twin"),
    [*TWINS, *(pytest.param(twin, name, marks=pytest.mark.slow) for name, twin in TWINS[:4])],
)
def test_against_the_authors_export(real, name, twin):
    model, image = real(name)
    assert_becomes(model, real(twin)[0], image=image)


def test_yolov5_decodes_its_heads_on_the_new_grid(real):
    model, image = real("yolov5n")
    model = resized(model, 384, 640, image=image).model
    heads = [node.output[0] for node in model.graph.node if node.op_type == "Transpose"]
    rows, *logits = Session(model, heads)({image.name: random(1, 3, 384, 640)}).values()
    anchors = [[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]
    boxes = []
    for head, stride, sides in zip(logits, (8, 16, 32), anchors, strict=True):
        doubled = 2 / (1 + np.exp(-head[0, ..., :4]))
        grid = np.stack(np.meshgrid(np.arange(640 // stride), np.arange(384 // stride)), -1)
        pair = (
            (doubled[..., :2] - 0.5 + grid) * stride,
            doubled[..., 2:] ** 2 * np.reshape(sides, (3, 1, 1, 2)),
        )
        boxes.append(np.concatenate(pair, -1).reshape(-1, 4))
    np.testing.assert_allclose(rows[0, :, :4], np.concatenate(boxes), atol=1e-2)


def test_yolox_gives_a_row_for_each_new_cell(real):
    model, image = real("yolox_nano")
    (rows,) = outputs_of(resized(model, 384, 640, image=image).model, {image.name: random(1, 3, 384, 640)})
    assert rows.shape == (1, 48 * 80 + 24 * 40 + 12 * 20, 85)


def test_deeplab_still_pools_the_whole_map(real):
    model, image = real("deeplabv3")
    model, free = resized(model, 513, 513, image=image).model, resized(model, "h", "w", image=image).model
    pool = next(node for node in model.graph.node if node.op_type == "AveragePool")
    scores, wide, pooled = Session(model, [*pool.input, *pool.output])(
        {image.name: random(1, 513, 513, 3)}
    ).values()
    assert scores.shape == (1, 513, 513, 21)
    np.testing.assert_allclose(pooled, wide.mean((2, 3), keepdims=True), atol=1e-3)
    assert_same(free, model, 1e-4)


@pytest.mark.parametrize(
    "name",
    [
        "yolox_nano",
        "yolov5n",
        "yolo11n_pose",
        "shapes_e2e",
        "shapes_seg_nms",
        "nanodet_320",
        "yunet_n_320_320",
    ],
)
def test_common_detectors_raise_no_doubt(real, name):
    model, image = real(name)
    assert resized(model, 192, 256, image=image).doubts == ()
