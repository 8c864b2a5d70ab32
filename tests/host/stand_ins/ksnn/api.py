import ctypes
import os
from types import SimpleNamespace

from ksnn.types import ksnn_stat

OPENVX_TYPES = (10, 15, 3, 2, 5, 4)


class Record(ctypes.Structure):
    _fields_ = (
        ("rank", ctypes.c_uint),
        ("sizes", ctypes.c_uint * 6),
        *((name, ctypes.c_int) for name in ("type", "spare", "quantizer", "fl")),
        ("scale", ctypes.c_float),
        ("zero_point", ctypes.c_int),
        ("name", ctypes.c_char * 64),
    )


class Calls:
    def __init__(self, library):
        self.detect_so = ctypes.CDLL(library)

    def call(self, name, *arguments, gives=ctypes.c_int):
        function = getattr(self.detect_so, name)
        function.restype = gives
        result = function(*arguments)
        assert not ctypes.c_int.in_dll(self.detect_so, "crashed").value, f"{name} crashes the real library"
        return result

    def neural_network_get_input_tensor_num(self):
        return 1

    def neural_network_get_output_tensor_num(self):
        return self.call("NPU_GetOutputTensorNum")

    def neural_network_get_input_tensor(self, i):
        return _tensor(self.call("NPU_GetInputTensor", i, gives=Record))

    def neural_network_get_output_tensor(self, i):
        return _tensor(self.call("NPU_GetOutputTensor", i, gives=Record))


def _tensor(record):
    numbers = SimpleNamespace(dynamic_fixed_point=record, affine_asymmetric=record)
    qdata = SimpleNamespace(qnt_type=bytes([record.quantizer]), meanful=numbers)
    dtype = SimpleNamespace(nn_type=OPENVX_TYPES[record.type], qdata=qdata)
    return SimpleNamespace(size=[*record.sizes, 0, 0], dim_num=record.rank, dtype=dtype)


class KSNN:
    def __init__(self, board):
        assert board in ("VIM3", "VIM3L")

    def get_nn_version(self):
        return os.environ.get("STAND_IN_KSNN_VERSION", "v1.4")

    def nn_init(self, library, model, level):
        """$STAND_IN_LIBRARY_NB names the .nb that the library was written for, if that is another."""
        self.ksnn_api = Calls(library)
        files = map(os.fsencode, (model, os.environ.get("STAND_IN_LIBRARY_NB", model)))
        return ksnn_stat(self.ksnn_api.call("NPU_CreateNeuralNetwork", *files) != 0)

    def nn_run(self):
        return ksnn_stat(self.ksnn_api.call("NPU_ProcessGraph") != 0)

    def nn_set_inputs(self, *arguments, **options):
        raise AssertionError("the real one crashes on a wide input, and scrambles a tall or NHWC one")

    nn_inference = nn_set_inputs
