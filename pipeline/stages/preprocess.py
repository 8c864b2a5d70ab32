"""Moves channel order, mean and std into the graph, so that the model takes the camera's pixels.

All of it is one 1x1 Conv: the NPU runs that on its convolution cores, and rounds to 8 bits once, where
Gather, Sub and Mul would round twice. The speed stage merges it into the network's first Conv where that is
exact at the border.
"""

import cv2
import numpy as np
import onnx

from pipeline.errors import Refused
from pipeline.graph.front import Front
from pipeline.graph.ports import ImageInput, axes_of
from pipeline.graph.runtime import Tensors
from pipeline.portable.preprocessing import LUMA, Preprocessing, from_images, to_images
from pipeline.stages.state import State, Step
from pipeline.verify.claims import Outcome, Same


def run(state: State) -> Step:
    config, model, image = state.config, state.model, state.image
    if not (image and config.preprocess):
        return Step()
    batch = state.sampling.lengths(model)[image.name][0]
    network = state.sampling.size(model, image)
    preprocessing = config.preprocess.for_network(
        network, image.layout, batch, config.camera.color if config.camera else None
    )
    if config.target:
        require_expressible(preprocessing)
    return Step(apply(model, image, preprocessing), {"preprocessing": preprocessing})


def require_expressible(preprocessing: Preprocessing) -> None:
    """Refuses what no toolkit's flags can say."""
    if preprocessing.apply == "toolkit" and len(set(preprocessing.std)) > 1:
        raise Refused(
            f"preprocess.std: {', '.join(f'{std:.10g}' for std in preprocessing.std)} differ, and the toolkits have "
            'one scale for all channels; set preprocess.apply = "graph", which is exact, or "host"'
        )


def apply(model: onnx.ModelProto, image: ImageInput, preprocessing: Preprocessing) -> Outcome:
    if preprocessing.apply != "graph":
        return Outcome(model, notes=(f"left to the {preprocessing.apply}",))
    std = np.array(preprocessing.std)
    weights = _mixing(preprocessing) / (preprocessing.divide_by * std[:, None])
    bias = -np.array(preprocessing.mean) / std
    if np.array_equal(weights, np.eye(len(std))) and not bias.any():
        return Outcome(model, notes=("the network takes the camera's pixels as they are",))

    front = Front(model, image, image.layout, axes_of(model, image) | {"c": weights.shape[1]})
    inputs = [
        front.start,
        front.draft.constant("prep_colour_weights", weights[..., None, None], np.float32),
        front.draft.constant("prep_colour_bias", bias, np.float32),
    ]
    result = front.draft.op(
        "Conv",
        inputs,
        "prep_colour",
        kernel_shape=[1, 1],
        strides=[1, 1],
        pads=[0] * 4,
        dilations=[1, 1],
        group=1,
    )

    def feed(inputs: Tensors) -> Tensors:
        frames = [_recoloured(frame, preprocessing) for frame in to_images(inputs[image.name], image.layout)]
        return inputs | {image.name: from_images(preprocessing.normalise(np.stack(frames)), image.layout)}

    claim = Same(feed, says="same as preprocessing in NumPy")
    return Outcome(front.finish(result), claim, (_summary(preprocessing),))


def _mixing(preprocessing: Preprocessing) -> np.ndarray:
    """The network's channels (rows) from the camera's (columns)."""
    if preprocessing.camera_color == preprocessing.color:
        return np.eye(len(preprocessing.mean))
    if preprocessing.camera_color == "gray":
        return np.ones((3, 1))
    if preprocessing.color == "gray":
        return np.array([LUMA if preprocessing.camera_color == "rgb" else LUMA[::-1]])
    return np.eye(3)[::-1]


def _recoloured(frame: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    if preprocessing.camera_color == preprocessing.color:
        return frame
    conversion = getattr(cv2, f"COLOR_{preprocessing.camera_color}2{preprocessing.color}".upper())
    return cv2.cvtColor(np.ascontiguousarray(frame), conversion).reshape(*frame.shape[:2], -1)


def _summary(preprocessing: Preprocessing) -> str:
    steps = []
    if preprocessing.camera_color != preprocessing.color:
        steps.append(f"{preprocessing.camera_color.upper()} to {preprocessing.color.upper()}")
    if preprocessing.divide_by != 1:
        steps.append(f"divide by {preprocessing.divide_by:g}")
    if any(preprocessing.mean):
        steps.append("mean")
    if set(preprocessing.std) != {1}:
        steps.append("std")
    return f"{', '.join(steps)} in the graph"
