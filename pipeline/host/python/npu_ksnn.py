"""The only file that calls KSNN. It follows the vendor's documents and has not run on a board."""

import os
import re

import model
import numpy as np
from ksnn.api import KSNN
from ksnn.types import output_format

import tensors


class Npu:
    """A loaded .nb whose sizes_of_dim are those of the prepared model. Raises `ValueError` otherwise."""

    def __init__(self, nb: str, library: str) -> None:
        self._ksnn = KSNN(model.BOARD)
        version = str(self._ksnn.get_nn_version())
        if [int(number) for number in re.findall(r"\d+", version)] < [1, 4]:
            raise ValueError(f"KSNN {version} stretches and normalises pictures itself; install 1.4 or later")
        tensors.check_header(nb)
        # Given a bare name, the loader would look for the library on its search path alone.
        self._ksnn.nn_init(library=os.path.abspath(library), model=nb, level=0)
        for index, output in enumerate(model.OUTPUTS):
            listed = self._ksnn.nn_get_output_tensor_info(index)
            tensors.check_sizes(output, list(listed.size)[: listed.dim_num])

    def run(self, tensor: np.ndarray) -> list:
        """From the float32 input to the dequantized outputs. KSNN converts both with the .nb's own scales."""
        given = np.ascontiguousarray(tensor, np.float32)  # KSNN would misread any other type in silence
        flat = self._ksnn.nn_inference(
            [given.reshape(-1, *given.shape[2:])],
            platform="ONNX",
            reorder="2 1 0",  # as in all of the vendor's ONNX examples
            output_tensor=len(model.OUTPUTS),
            output_format=output_format.OUT_FORMAT_FLOAT32,
        )
        return [
            np.array(flat[index], np.float32).reshape(shape) for index, (_, shape) in enumerate(model.OUTPUTS)
        ]
