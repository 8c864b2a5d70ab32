"""Tests a new batch against the old one."""

import numpy as np
import onnx

from pipeline.errors import Refused, quoted
from pipeline.graph.ports import ImageInput
from pipeline.graph.runtime import DoesNotRun, Session
from pipeline.verify.claims import FLOAT32
from pipeline.verify.samples import lengths_for, noise

_WAY_OUT = "keep the batch, or export the model again with the new one"


def require_same_pictures(old: onnx.ModelProto, new: onnx.ModelProto, image: ImageInput) -> None:
    """Compares two models that differ in their batch alone, picture by picture.

    A batch of 1 leaves no trace in the constants that count pictures, so no rule can find them all. But a new
    batch, unlike a new size, is the same function.
    """
    others = noise(old, lengths_for(old), 0)
    count = len(others[image.name])
    lengths = lengths_for(new, batches=(count + 1,))
    pictures = noise(new, lengths, 0)[image.name]
    repeated = {name: np.resize(value, lengths[name]) for name, value in others.items()}
    pictures[2:] = pictures[-1]  # two unlike pictures show as much as many
    try:
        got, session = Session(new)(repeated | {image.name: pictures}), Session(old)
        singles = [
            session(others | {image.name: np.stack([picture] * count)})
            for picture in pictures[[0, 1 % len(pictures), -1]]
        ]
    except DoesNotRun as reason:
        raise Refused(
            f"input.batch: the model does not run with another batch ({reason}); {_WAY_OUT}"
        ) from None
    each = [singles[min(index, 2)] for index in range(len(pictures))]
    for name, value in got.items():
        first = singles[0][name]
        if not isinstance(value, np.ndarray) or value.size * count != first.size * len(pictures):
            continue  # it does not hold one result a picture
        if len({single[name].shape for single in singles}) > 1:
            continue  # its length depends on the pictures' content
        # Sorted, since the batch may lie along any axis, or inside one.
        wanted = np.sort(np.concatenate([single[name].ravel() for single in each]).astype(np.float32))
        tolerance = FLOAT32 * np.abs(wanted[::count]).max(initial=0)
        if not np.allclose(np.sort(value.ravel()), wanted[::count], 0, tolerance, equal_nan=True):
            raise Refused(
                f"input.batch: with another batch, the output {quoted(name)} is not that of each picture "
                f"alone, so the graph counts on a batch of {count}; {_WAY_OUT}"
            )
