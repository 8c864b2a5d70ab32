"""From a picture of any size to the NPU's input, and from the network's pixels back."""

from collections import namedtuple

import cv2
import model
import numpy as np

Window = namedtuple("Window", "top left height width")

INTERPOLATIONS = {
    "linear": cv2.INTER_LINEAR,
    "nearest": cv2.INTER_NEAREST,
    "cubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
}


def to_frame(picture: np.ndarray, color: str = "bgr") -> np.ndarray:
    """Fits a uint8 picture whose channels are "bgr", as OpenCV gives them, "rgb" or "gray".

    The frame is height x width x channels, at the NPU's input size and in its channel order.
    """
    if color != model.COLOR:
        picture = cv2.cvtColor(picture, getattr(cv2, f"COLOR_{color}2{model.COLOR}".upper()))
    taken, placed = _place(picture.shape[:2], model.FRAME, model.FRAME_CROP)
    content = np.ascontiguousarray(picture[_slices(taken)])
    if taken[2:] != placed[2:]:
        interpolation = INTERPOLATIONS[model.INTERPOLATION]
        content = cv2.resize(content, (placed.width, placed.height), interpolation=interpolation)
    frame = np.full((*model.FRAME, len(model.MEAN)), model.PAD, np.uint8)
    frame[_slices(placed)] = content.reshape(placed.height, placed.width, -1)
    return frame


def to_input(frame: np.ndarray) -> np.ndarray:
    """The float32 input tensor for a frame, repeated over the batch."""
    tensor = np.empty(model.INPUT[1], np.float32)
    planes = tensor if model.LAYOUT == "nchw" else tensor.transpose(0, 3, 1, 2)
    for channel, (pixels, mean, std) in enumerate(zip(cv2.split(frame), model.MEAN, model.STD)):
        if (model.DIVIDE_BY, mean, std) != (1, 0, 1):  # a pixel has 256 values, so the arithmetic is a table
            pixels = cv2.LUT(pixels, ((np.arange(256.0) / model.DIVIDE_BY - mean) / std).astype(np.float32))
        planes[:, channel] = pixels
    return tensor


def mapping_back(picture_size: tuple) -> tuple:
    """(scale, offset), each along x and y, such that picture = network * scale + offset."""
    scale, offset = np.ones(2), np.zeros(2)
    for taken, placed in (
        _place(model.FRAME, model.NETWORK, model.NETWORK_CROP),
        _place(picture_size, model.FRAME, model.FRAME_CROP),
    ):
        step = np.array([taken.width / placed.width, taken.height / placed.height])
        scale, offset = scale * step, (offset - [placed.left, placed.top]) * step + [taken.left, taken.top]
    return scale, offset


def in_cells(picture_size: tuple, cells: tuple) -> list:
    """Where the centres of the picture's rows, and of its columns, lie on a map that spans the network's input."""
    scale, offset = mapping_back(picture_size)
    return [
        (np.arange(pixels) + 0.5 - offset[1 - axis]) / scale[1 - axis] * cells[axis] / model.NETWORK[axis]
        for axis, pixels in enumerate(picture_size)
    ]


def _place(source: tuple, target: tuple, crop: float) -> tuple:
    """The window that is taken from the source, and the one in the target that it is resized to."""
    whole, full = Window(0, 0, *source), Window(0, 0, *target)
    ratios = full.height / whole.height, full.width / whole.width
    if model.FIT == "stretch":
        return whole, full
    if model.FIT == "crop":
        kept = crop / max(ratios)
        return _centred(full.height * kept, full.width * kept, whole), full
    height, width = whole.height * min(ratios), whole.width * min(ratios)
    if model.FIT == "letterbox-center":
        return whole, _centred(height, width, full)
    # The small term keeps 383.99999 from losing a row.
    return whole, Window(0, 0, max(1, int(height + 1e-6)), max(1, int(width + 1e-6)))


def _centred(height: float, width: float, within: Window) -> Window:
    rows, columns = max(1, round(height)), max(1, round(width))
    return Window((within.height - rows) // 2, (within.width - columns) // 2, rows, columns)


def _slices(window: Window) -> tuple:
    return slice(window.top, window.top + window.height), slice(window.left, window.left + window.width)
