"""The changes of a frame by which prep tests and compares what a model's outputs mean."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from pipeline.portable.fit import PixelMap, Size

MoveName = Literal["shifted", "nudged", "mirrored", "shrunk", "narrowed"]

_SHRUNK = 0.75
_COARSEST_STRIDE = 32  # A convolutional network follows a shift by a multiple of its strides exactly.
_NUDGE = 8  # pixels, which keep a line of text or a centred object in view


@dataclass(frozen=True)
class Move:
    name: MoveName
    map: PixelMap  # from the frame's pixels to the changed frame's

    def apply(self, frame: np.ndarray) -> np.ndarray:
        """Returns the changed frame. What comes into view has the median colour of the frame's border."""
        (x, y), (left, top) = self.map.scale, self.map.offset
        # OpenCV counts from the centre of the first pixel, and a PixelMap from its corner.
        matrix = np.array([[x, 0, left + (x - 1) / 2], [0, y, top + (y - 1) / 2]])
        fill = np.median(np.concatenate([frame[0], frame[-1], frame[:, 0], frame[:, -1]]), axis=0)
        moved = cv2.warpAffine(frame, matrix, frame.shape[1::-1], borderValue=fill.tolist())
        return moved.reshape(frame.shape)


def move_of(name: MoveName, size: Size, turn: int) -> Move:
    """Returns the move for a frame of this size. Shifts go right, down, left and up in turn."""
    sides = np.array([size.width, size.height])
    scale, offset = np.ones(2), np.zeros(2)
    if name == "shifted":
        eighth = sides[turn % 2] // 8
        step = min(_COARSEST_STRIDE, 1 << max(int(eighth).bit_length() - 1, 0))
        offset[turn % 2] = max(eighth // step, 1) * step * (1 if turn % 4 < 2 else -1)
    elif name == "nudged":
        offset[0] = min(_NUDGE, max(size.width // 16, 1))
    else:
        scale = np.array({"mirrored": (-1, 1), "shrunk": (_SHRUNK, _SHRUNK), "narrowed": (_SHRUNK, 1)}[name])
        offset = sides * (1 - scale) / 2
    return Move(
        name, PixelMap(size, size, (float(scale[0]), float(scale[1])), (float(offset[0]), float(offset[1])))
    )


def to_thumbnail(back: PixelMap, longest: int) -> PixelMap:
    """Leads on from the picture to a copy with this longer side, so that maps are quick to compare."""
    small = Size(*(max(1, round(side * longest / max(back.target))) for side in back.target))
    return back.then(PixelMap.resize(back.target, small))
