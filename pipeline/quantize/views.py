"""More inputs from the same pictures: mirrored, enlarged and shrunk."""

from collections.abc import Sequence

import cv2
import numpy as np

ZOOMS = (0.7, 1.6)  # a shrunk picture is tiled


class Views(Sequence[np.ndarray]):
    """`count` inputs: the pictures, then their mirror images, then other views. Any first few are spread over all."""

    def __init__(self, pictures: Sequence[np.ndarray], count: int) -> None:
        self._pictures, self._count = pictures, count
        self._order = np.random.default_rng(0).permutation(len(pictures))

    def first(self, count: int) -> "Views":
        return Views(self._pictures, min(count, self._count))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> np.ndarray:  # type: ignore[override]
        if index >= self._count:
            raise IndexError(index)
        number, at = divmod(index, len(self._pictures))
        picture = self._pictures[int(self._order[at])]
        return _view(picture, number, np.random.default_rng(index)) if number else picture


def _view(picture: np.ndarray, number: int, rng: np.random.Generator) -> np.ndarray:
    channel_axis = 1 if picture.shape[1] <= picture.shape[3] else 3
    batch = np.moveaxis(picture, channel_axis, 1)
    planes = batch.reshape(-1, *batch.shape[2:])[..., :: -1 if number % 2 else 1]
    if number > 1:
        zoom, size = np.exp(rng.uniform(*np.log(ZOOMS))), planes.shape[:0:-1]
        matrix = np.column_stack([zoom * np.eye(2), (1 - zoom) * rng.random(2) * size])
        warped = np.array([cv2.warpAffine(one, matrix, size, borderMode=cv2.BORDER_WRAP) for one in planes])
        planes = np.rint(warped) if np.array_equal(planes, np.rint(planes)) else warped  # bytes stay bytes
    return np.ascontiguousarray(np.moveaxis(planes.reshape(batch.shape), 1, channel_axis))
