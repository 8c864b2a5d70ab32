"""Real models whose boxes are right in 8 bits, and whose masks, keypoints or angles are not."""

import json

import numpy as np
import onnx
import pytest

from pipeline.graph.nodes import output_names
from pipeline.graph.view import View

pytestmark = pytest.mark.slow

SHAPES, PHOTOS = "shapes/images/train", "coco/train/images"


def with_a_detour(model, channels):
    """Adds 5,000 to each head of this many channels, and takes it off again: 8 bits keep nothing of it."""
    view, spoiled = View(model), 0
    for node in view.nodes:
        name = output_names(node)[0]
        is_head = node.op_type == "Conv" and [reader.op_type for reader in view.consumers(name)] == [
            "Reshape"
        ]
        if is_head and len(node.inputs) == 3 and view.constant(node.inputs[2].name).size == channels:
            at = list(model.graph.node).index(view.nodes[node])
            model.graph.node[at].output[0] = f"{name}0"
            steps = [
                onnx.helper.make_node("Sub", [f"{name}0", "far"], [f"{name}1"]),
                onnx.helper.make_node("Abs", [f"{name}1"], [f"{name}2"]),
                onnx.helper.make_node("Conv", [f"{name}2", "back", "shift"], [name]),
            ]
            for step in reversed(steps):
                model.graph.node.insert(at + 1, step)
            spoiled += 1
    assert spoiled == 3
    constants = {
        "far": np.float32(5000),
        "back": -np.eye(channels, dtype=np.float32)[..., None, None],
        "shift": np.full(channels, 5000, np.float32),
    }
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in constants.items())
    return model


@pytest.mark.parametrize(
    ("name", "task", "channels", "images"),
    [
        ("shapes_seg", "yolo-seg", 32, SHAPES),
        ("shapes_obb", "yolo-obb", 1, SHAPES),
        ("yolo11n_pose", "yolo-pose", 51, PHOTOS),
    ],
)
def test_destroying_them_alone_loses_accuracy(run_config, shared, name, task, channels, images):
    result = run_config(
        with_a_detour(onnx.load(shared / f"models/{name}.onnx"), channels),
        f"""[preprocess]
        color = "rgb"
        divide_by = 255
        fit = "letterbox-center"
        pad = 114
        [outputs]
        task = "{task}"
        cut = "auto"
        [calibration]
        images = '{shared / images}'
        count = 8
        [target]
        board = "vim3l"
        tune = false""",
        "--json",
    )
    manifest = json.loads(result.out)
    assert manifest["verdict"] == "accuracy-lost" and manifest["accuracy"]["plain"]["agreement"] < 0.75
