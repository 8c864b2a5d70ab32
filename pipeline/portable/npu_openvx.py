"""The back end for plain OpenVX: c/npu_openvx.c, through the library that `make -C c NPU=openvx` builds."""

import ctypes
import os
from types import ModuleType

import numpy as np

from . import tensors

LIBRARY = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "c", "libnpu_openvx.so")
TYPES = ("uint8", "int8", "int16", "float16", "float32")  # `value_type` of c/model.h


class _Encoding(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("scale", ctypes.c_float), ("zero_point", ctypes.c_int))


class Npu:
    """A loaded .nb whose sizes_of_dim are those of the prepared model. Raises `ValueError` otherwise.

    The library says on standard error what is wrong.
    """

    def __init__(self, model: ModuleType, nb: str, library: str = LIBRARY) -> None:
        self._model = model
        self._device = ctypes.c_void_p()
        self._library = ctypes.CDLL(library)
        self._library.npu_open.restype = ctypes.c_void_p
        self._library.npu_input.restype = _Encoding
        self._library.npu_close.restype = None
        self._device = ctypes.c_void_p(self._library.npu_open(os.fsencode(nb)))
        if not self._device:
            raise ValueError(f"OpenVX did not load {nb}")
        stored = self._library.npu_input(self._device)
        self._input = TYPES[stored.type], stored.scale, stored.zero_point

    def run(self, tensor: np.ndarray) -> list:
        """From the float32 input to the dequantized outputs, in the model's order."""
        stored = tensors.quantize(self._model, tensor, *self._input)
        outputs = [np.empty(shape, np.float32) for _, shape in self._model.OUTPUTS]
        pointers = (ctypes.c_void_p * len(outputs))(*(output.ctypes.data for output in outputs))
        if self._library.npu_run(self._device, stored.ctypes, pointers):
            raise ValueError("OpenVX failed to run the network")
        return outputs

    def __del__(self) -> None:
        if self._device:
            self._library.npu_close(self._device)
