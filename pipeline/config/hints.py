"""What a model's graph suggests about the scaling of its input."""

import numpy as np
import onnx

from pipeline.config.presets import with_arithmetic
from pipeline.graph.layout import image_input
from pipeline.graph.nodes import constant_of, label, output_names
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.ports import ImageInput, dtype_of
from pipeline.graph.view import View
from pipeline.tasks.task import Preset

# Trained first filters measure 0.001 to 0.03 on pixels of 0 to 255, and 0.4 to 8 on scaled ones.
_RAW_PIXEL_NORM = 0.05
# What stands in front of a network to scale its input.
_IN_FRONT = ops_with(Trait.ARITHMETIC) | {"Cast", "Gather", "Identity", "Transpose"}


def with_own_scaling(preset: Preset, model: onnx.ModelProto, image: ImageInput) -> Preset | None:
    """Returns the preset without arithmetic if the graph shows that it takes pixels as they are."""
    if dtype_of(image_input(model, image.name)) == np.uint8:
        return with_arithmetic(preset, "a network that takes bytes", divide_by=1)
    if scaler := _own_scaling(View(model), image):
        return with_arithmetic(preset, f"a network that scales its own input ({scaler})", divide_by=1)
    return None


def with_hints(preset: Preset, model: onnx.ModelProto, image: ImageInput) -> Preset:
    """Returns the preset with the arithmetic that the first weights or the layout suggest."""
    if _has_small_first_weights(View(model)):
        return with_arithmetic(
            preset, "a network whose first weights are small enough for 0 to 255", divide_by=1
        )
    if image.layout == "nhwc":
        return with_arithmetic(preset, "many TensorFlow networks", mean=127.5, std=127.5)
    return preset


def _own_scaling(view: View, image: ImageInput) -> str | None:
    """The node, if any, with which the model brings pixels of 0 to 255 into a small range."""
    name = image.name
    while len(readers := view.consumers(name)) == 1 and readers[0].op_type in _IN_FRONT:
        node, name = readers[0], output_names(readers[0])[0]
        for constant in map(constant_of, node.inputs):
            if constant is not None and 0 < constant.size <= 3 and node.op_type != "Gather":
                largest = np.abs(constant).max()
                if largest < 0.05 if node.op_type == "Mul" else largest > 20:
                    return label(node)
    return None


def _has_small_first_weights(view: View) -> bool:
    """With its normalisation folded in, a first Conv gives values near 1, so its filters show the input's scale."""
    first = next((node for node in view.nodes if node.op_type == "Conv"), None)
    if first is None or (filters := constant_of(first.inputs[1])) is None:
        return False
    folded = all("Normalization" not in reader.op_type for reader in first.successors())
    return folded and bool(
        np.median(np.linalg.norm(filters.reshape(len(filters), -1), axis=1)) < _RAW_PIXEL_NORM
    )
