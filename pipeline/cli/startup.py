"""Shortens the start of a command, since imports are most of a short run."""

import atexit
import gc
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

# onnx_ir needs the first two only for arithmetic on dynamic axes, and SymPy takes a quarter of a short run to load.
_SELDOM_USED = ("sympy", "onnx_ir._symbolic_shapes", "yaml")


class _Deferred(ModuleType):
    """Stands in for a module until one of its names is read. importlib's LazyLoader would load at `import` already."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def start_quickly() -> None:
    # The libraries make a million lasting objects. Searching them for garbage, as they load and again at
    # exit, would take a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # pydantic would search every installed package for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    for name in _SELDOM_USED:
        deferred = _Deferred(name)
        deferred.__spec__ = PathFinder.find_spec(name)  # for a user's scorer whose libraries ask find_spec
        sys.modules.setdefault(name, deferred)


@contextmanager
def lasting_objects() -> Iterator[None]:
    """The collector neither runs in this block nor ever searches what it made. Only the first such block counts."""
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            gc.freeze()
        gc.enable()
