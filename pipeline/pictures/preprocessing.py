"""The one description of preprocessing, which drives the graph, the calibration data, the flags and host code.

    picture --to_frame--> frame --to_input--> the prepared model's input

A *picture* is RGB uint8 of any size. A *frame* is what the camera delivers: uint8, height x width x channels,
at the prepared model's input size, and here always in RGB order (or one grey channel), as a PNG holds it.
"""

from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from pipeline.pictures.fit import Fit, PixelMap, Size

Color = Literal["rgb", "bgr", "gray"]
Layout = Literal["nchw", "nhwc"]
Apply = Literal["graph", "toolkit", "host"]

LUMA = (0.299, 0.587, 0.114)  # of red, green and blue, as OpenCV weighs them


@dataclass(frozen=True)
class Preprocessing:
    # What the network was trained on: x = (pixel / divide_by - mean) / std, one value a channel in `color`.
    network: Size
    color: Color
    divide_by: float
    mean: tuple[float, ...]
    std: tuple[float, ...]
    fit: Fit
    apply: Apply
    # What the prepared model is given.
    frame: Size
    camera_color: Color
    layout: Layout
    batch: int = 1

    @property
    def input_color(self) -> Color:
        """The channel order of the prepared model's input."""
        return self.camera_color if self.apply == "graph" else self.color

    @property
    def input_channels(self) -> int:
        return 1 if self.input_color == "gray" else 3

    @property
    def resizes(self) -> bool:
        """Whether the graph fits the frame to the network."""
        return self.frame != self.network

    @property
    def frame_fit(self) -> Fit:
        """How a picture becomes a frame. Where the graph crops the frame, it alone takes the fraction."""
        return replace(self.fit, crop_fraction=1) if self.resizes else self.fit

    def to_frame(self, picture: np.ndarray) -> np.ndarray:
        if self.input_color == "gray":
            picture = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None]
        return self.frame_fit.apply(picture, self.frame)

    def to_input(self, frame: np.ndarray) -> np.ndarray:
        """The float32 tensor that the prepared model takes for a frame, repeated over the batch."""
        pixels = frame[..., ::-1] if self.input_color == "bgr" else frame
        values = pixels if self.apply == "graph" else self.normalise(pixels)
        return from_images(np.stack([values] * self.batch), self.layout)

    def normalise(self, pixels: np.ndarray) -> np.ndarray:
        """The training arithmetic, on pixels whose last axis holds the channels in `color` order."""
        return ((pixels.astype(np.float64) / self.divide_by - self.mean) / self.std).astype(np.float32)

    def seen(self, frame: np.ndarray) -> np.ndarray:
        """The frame as the network sees it: float32 pixels at the network's size, in RGB order or grey."""
        pixels: np.ndarray = frame.astype(np.float32)
        if self.resizes:
            pixels = self.fit.apply(pixels, self.network)
        if self.color == "gray" and pixels.shape[2] == 3:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None]
        return pixels

    def as_trained(self, frame: np.ndarray, layout: Layout) -> np.ndarray:
        """The tensor that the bare network takes for a frame, by OpenCV and NumPy alone."""
        pixels = self.seen(frame)
        values = self.normalise(pixels[..., ::-1] if self.color == "bgr" else pixels)
        return from_images(np.stack([values] * self.batch), layout)

    def way_back(self, picture: Size) -> PixelMap:
        """From the network's pixels to those of the picture that was fitted."""
        from_frame = self.frame_fit.way_back(picture, self.frame)
        return self.fit.way_back(self.frame, self.network).then(from_frame) if self.resizes else from_frame

    def boxes_back(self, boxes: np.ndarray, picture: Size) -> np.ndarray:
        """Rows of x1, y1, x2, y2, not clipped."""
        return self.way_back(picture).points(boxes)


def to_images(tensor: np.ndarray, layout: Layout) -> np.ndarray:
    """A 4-D tensor as batch x height x width x channels."""
    return tensor.transpose(0, 2, 3, 1) if layout == "nchw" else tensor


def from_images(images: np.ndarray, layout: Layout) -> np.ndarray:
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2) if layout == "nchw" else images, np.float32)
