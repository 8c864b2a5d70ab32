"""From pixels that are made up to frames and inputs, and from an input's gradient back."""

from collections.abc import Sequence

import numpy as np

from pipeline.calibration.write import with_white_patch
from pipeline.portable.preprocessing import Preprocessing, to_images


class Canvas:
    """*Pixels* are floats from 0 to 255, in the shape of a frame. `range` holds every value of any input."""

    def __init__(self, preprocessing: Preprocessing) -> None:
        self._preprocessing, channels = preprocessing, preprocessing.input_channels
        black, white = (
            self._as_frame(preprocessing.to_input(np.full((1, 1, channels), v, np.uint8))) for v in (0, 255)
        )
        self._black, self._step = black, (white - black) / 255
        self.range = float(min(black.min(), white.min(), 0)), float(max(black.max(), white.max(), 0))

    def _as_frame(self, tensor: np.ndarray) -> np.ndarray:
        image = to_images(tensor, self._preprocessing.layout)[0]
        return image[..., ::-1] if self._preprocessing.input_color == "bgr" else image

    def frames(self, pixels: np.ndarray) -> list[np.ndarray]:
        """The picture, and a copy with red and blue swapped. Both reach the ends of `range`."""
        frame = with_white_patch(np.rint(pixels).astype(np.uint8), self._preprocessing)
        if self._preprocessing.apply != "graph":
            frame[0, 0] = 0
        return [frame, np.ascontiguousarray(frame[..., ::-1])] if frame.shape[2] > 1 else [frame]

    def inputs(self, pixels: np.ndarray) -> list[np.ndarray]:
        return [self._preprocessing.to_input(frame) for frame in self.frames(pixels)]

    def gradient(self, of_inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Of the pixels, from those of their `inputs`."""
        first, *swapped = (self._as_frame(gradient) * self._step for gradient in of_inputs)
        return first + sum(gradient[..., ::-1] for gradient in swapped)

    def pixels(self, picture: np.ndarray) -> np.ndarray:
        """Of an input."""
        return ((self._as_frame(picture) - self._black) / self._step).clip(0, 255)

    def frame_of(self, picture: np.ndarray) -> np.ndarray:
        return np.rint(self.pixels(picture)).astype(np.uint8)
