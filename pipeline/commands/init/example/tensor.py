"""Reads the tensor of `prep init --example`."""

import math
from pathlib import Path
from tokenize import TokenError

import numpy as np

from pipeline import limits
from pipeline.errors import Refused, quoted
from pipeline.graph.ports import shape_text
from pipeline.portable.preprocessing import Layout

KEY = "--example"

_LEAST_SIDE = 12
_HOW = 'save the array that your code gives to the model with np.save("input.npy", x)'


def read_tensor(file: Path, layout: Layout, channels: int) -> np.ndarray:
    """Returns height x width x channels in float64. The model's `layout` decides where the shape allows both."""

    def refusal(finding: str) -> Refused:
        return Refused(f"{quoted(file)} {finding}", key=KEY)

    if channels not in (1, 3):
        raise Refused(
            f"the model takes {channels} channels, and pictures have one or three; leave it out", key=KEY
        )
    try:
        stored = np.lib.format.open_memmap(file, mode="r")  # which reads no pickle
    except (ValueError, EOFError, TokenError, OverflowError):
        raise refusal(f"is cut off, or is not a .npy file of plain numbers; {_HOW}") from None
    if stored.dtype.kind not in "fiu":
        raise refusal(f"holds {stored.dtype}, and not real numbers; {_HOW}")
    shape = shape_text(stored.shape) if stored.ndim else "a single number"
    if stored.ndim == 4 and len(stored) > 1:
        raise refusal(f"holds a batch, {shape}; save only the photo's own tensor, such as x[0]")
    limits.require_within(KEY, stored.size, limits.INPUT_VALUES, "values", "use a smaller size")

    readings = []
    if stored.ndim >= 2 and math.prod(stored.shape[:-3]) == 1:
        values = np.array(stored, np.float64).reshape((1, *stored.shape)[-3:])
        readings = [values.transpose(1, 2, 0), values][:: 1 if layout == "nchw" else -1]
    tensor = next((reading for reading in readings if reading.shape[2] == channels), None)
    if tensor is None:
        wanted = "one channel" if channels == 1 else "three channels"
        raise refusal(f"holds {shape}, and the model takes a picture with {wanted}; {_HOW}")
    if min(tensor.shape[:2]) < _LEAST_SIDE:
        raise refusal(
            f"holds {shape}, which is too small to compare with a photo; write [preprocess] yourself"
        )
    if not (np.abs(tensor) < 1e15).all():
        raise refusal(f"holds values that are NaN, infinite or absurdly large; {_HOW}")
    if not np.ptp(tensor, axis=(0, 1)).all():
        raise refusal(f"has a channel with the same value everywhere, which shows no photo; {_HOW}")
    return np.ascontiguousarray(tensor)
