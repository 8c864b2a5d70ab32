"""Gives back the memory of models and tensors that are no longer used."""

import ctypes
import gc
import math
import sys

import onnx

MANY_WEIGHTS = 16_000_000  # below this, a stale copy costs less than looking for it


def is_heavy(model: onnx.ModelProto) -> bool:
    return sum(math.prod(weight.dims) for weight in model.graph.initializer) >= MANY_WEIGHTS


def release_copies(model: onnx.ModelProto) -> None:
    """To call before a model is copied again. It does nothing for a small one.

    onnx_ir's graphs are cycles, so their weights outlive them until the collector runs, which it does by the
    count of objects and not by their size. glibc then keeps the freed pages unless it is asked for them.
    """
    if not is_heavy(model):
        return
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
