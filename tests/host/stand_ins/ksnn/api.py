"""Lists the outputs in a .nb's header, writes its input to "<.nb>.input", answers with "<.nb>.float<i>"."""

import os
import struct
from types import SimpleNamespace

import numpy as np

from ksnn import types


class KSNN:
    def __init__(self, board):
        assert board in ("VIM3", "VIM3L")

    def get_nn_version(self):
        return os.environ.get("STAND_IN_KSNN_VERSION", "v1.4")

    def nn_init(self, library, model, level):
        assert os.path.isfile(library) and level == 0
        self.nb = model

    def nn_get_output_tensor_info(self, num):
        with open(self.nb, "rb") as file:
            contents = file.read()
        rank, *sizes = struct.unpack_from(
            "<7I", contents, struct.unpack_from("<I", contents, 384)[0] + 116 * num
        )
        return SimpleNamespace(dim_num=rank, size=[*sizes, 0, 0])

    def nn_inference(self, cv_img, platform, reorder, output_tensor, output_format):
        assert (platform, reorder, output_format) == ("ONNX", "2 1 0", types.output_format.OUT_FORMAT_FLOAT32)
        (given,) = cv_img
        assert isinstance(cv_img, list) and given.dtype == np.float32 and given.ndim == 3
        given.tofile(self.nb + ".input")
        return [np.fromfile(f"{self.nb}.float{index}", np.float32) for index in range(output_tensor)]
