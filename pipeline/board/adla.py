"""What `prep board` does differently for Amlogic's ADLA, the VIM4's NPU.

Its network has the axes of model.tflite, with the channels last, and its runtime lists their sizes in that order.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.board.dumps import Dump
from pipeline.board.readers import ListedTensor
from pipeline.board.reference import lengths
from pipeline.output import paths
from pipeline.output.manifest import Port
from pipeline.routes.tflite.graph import order_of

ALL_IS_WELL = (
    f"The sizes are those of {paths.TFLITE}, which has the channels last. The bytes come in that order."
)
OTHER_SIZES = (
    f"The sizes are not those of {paths.TFLITE}, which has the channels last.",
    f"Convert this folder's {paths.TFLITE} with adla/convert.sh, and copy the new model.adla to the board.",
)
_USE_THE_LIBRARY = (
    f"The .adla takes and gives its tensors as {paths.TFLITE} does, with the channels last. Let the host library fit "
    f"{paths.TEST_PICTURE} into the runtime's input, and write each output whole, as it comes."
)
# These take the place of the advice for VeriSilicon's runtimes.
FIXES = dict.fromkeys(
    ("interleaved-input", "output-transposed", "truncated"), _USE_THE_LIBRARY
) | dict.fromkeys(
    ("unknown", "constant-output"),
    f"{_USE_THE_LIBRARY} If they still differ, and {paths.TFLITE} passes --check in LiteRT, the converter is at fault.",
)


def as_converted(ports: Sequence[Port]) -> tuple[Port, ...]:
    """Returns the ports with the shapes that the board has."""
    return tuple(
        replace(port, shape=port.sizes_of_dim or (), layout="nhwc" if len(port.shape) == 4 else port.layout)
        for port in ports
    )


def in_natural_order(tensors: Sequence[ListedTensor]) -> list[ListedTensor]:
    """The reader of logs takes sizes to be reversed, and this undoes that."""
    return [replace(tensor, shape=tensor.sizes_of_dim, either_order=False) for tensor in tensors]


def with_channels_moved_back(dump: Dump, claim: int | None, outputs: Sequence[Port]) -> Dump:
    """Returns a dump of the runtime in the ONNX model's order, as that of the output which it claims or fits."""

    def moved(reading: np.ndarray) -> np.ndarray:
        for port in (*([] if claim is None else [outputs[claim]]), *outputs):
            if reading.size == math.prod(lengths(port)):
                return reading.reshape(port.sizes_of_dim or ()).transpose(np.argsort(order_of(port))).ravel()
        return reading

    return replace(dump, readings=tuple(map(moved, dump.readings)))
