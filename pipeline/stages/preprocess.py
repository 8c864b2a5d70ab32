"""Moves channel order, mean and std into the graph, so that the model takes the camera's pixels.

All of it is one 1x1 Conv: the NPU runs that on its convolution cores, and rounds to 8 bits once, where
Gather, Sub and Mul would round twice. It is never folded into the network's first Conv, whose zero padding
would then stand for another pixel value at the border.
"""

import cv2
import numpy as np
import onnx

from pipeline.graph.front import Front, axes_of
from pipeline.graph.ports import ImageInput
from pipeline.preprocessing import LUMA, Preprocessing, from_images, to_images
from pipeline.runtime import Tensors
from pipeline.verify.claims import Outcome, Same


def apply(model: onnx.ModelProto, image: ImageInput, statement: Preprocessing) -> Outcome:
    if statement.apply != "graph":
        return Outcome(model, notes=(f"left to the {statement.apply}",))
    std = np.array(statement.std)
    weights = _mixing(statement) / (statement.divide_by * std[:, None])
    bias = -np.array(statement.mean) / std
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
        frames = [_recoloured(frame, statement) for frame in to_images(inputs[image.name], image.layout)]
        return inputs | {image.name: from_images(statement.normalise(np.stack(frames)), image.layout)}

    claim = Same(feed, says="same as preprocessing in NumPy")
    return Outcome(front.finish(result), claim, (_summary(statement),))


def _mixing(statement: Preprocessing) -> np.ndarray:
    """The network's channels (rows) from the camera's (columns)."""
    if statement.camera_color == statement.color:
        return np.eye(len(statement.mean))
    if statement.camera_color == "gray":
        return np.ones((3, 1))
    if statement.color == "gray":
        return np.array([LUMA if statement.camera_color == "rgb" else LUMA[::-1]])
    return np.eye(3)[::-1]


def _recoloured(frame: np.ndarray, statement: Preprocessing) -> np.ndarray:
    if statement.camera_color == statement.color:
        return frame
    conversion = getattr(cv2, f"COLOR_{statement.camera_color}2{statement.color}".upper())
    return cv2.cvtColor(np.ascontiguousarray(frame), conversion).reshape(*frame.shape[:2], -1)


def _summary(statement: Preprocessing) -> str:
    done = {
        f"{statement.camera_color} to {statement.color}".upper().replace(" TO ", " to "): (
            statement.camera_color != statement.color
        ),
        f"divide by {statement.divide_by:g}": statement.divide_by != 1,
        "mean": any(statement.mean),
        "std": set(statement.std) != {1},
    }
    return ", ".join(step for step, happens in done.items() if happens) + " in the graph"
