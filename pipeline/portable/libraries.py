"""Imports the compiled libraries, and says what to do about one that is missing or was built for another NumPy."""

import contextlib
import importlib
import io
import os
import sys
from typing import Any, Iterator

MOST_PIXELS = 150_000_000  # A larger picture is refused.
LITERT_MODULES = (
    "ai_edge_litert.interpreter",
    "tflite_runtime.interpreter",
    "tensorflow.lite.python.interpreter",
)
_VENV = "python3 -m venv --system-site-packages ~/npu"


def require_opencv() -> None:
    """Imports NumPy and OpenCV, or raises `ValueError`."""
    # OpenCV reads these as it loads. It then refuses a huge picture from its header, before it takes the memory.
    os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MOST_PIXELS))
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # silent
    for module, title in (("numpy", "NumPy"), ("cv2", "OpenCV")):
        if _imported(module, title) is None:
            raise ValueError(
                f"{title} is not installed for {sys.executable}; run `sudo apt install python3-opencv`, "
                f"and make any virtual environment with `{_VENV}`"
            )


def litert() -> Any:
    """Returns the interpreter's module from the first package of LiteRT that is installed, or raises `ValueError`."""
    for name in LITERT_MODULES:
        module = _imported(name, name.partition(".")[0])
        if module is not None:
            return module
    package = "ai-edge-litert" if sys.version_info[:2] > (3, 8) else "tflite-runtime"
    raise ValueError(
        f"a .tflite needs LiteRT, which is not installed for {sys.executable}; run `{_VENV}` and "
        f'`~/npu/bin/pip install {package} "numpy<2"`, and start this program with ~/npu/bin/python'
    )


@contextlib.contextmanager
def loading(title: str) -> Iterator[None]:
    """Turns the failure of a library that does not fit this NumPy into a `ValueError` that gives the way out."""
    printed = io.StringIO()  # NumPy prints a traceback of its own about such a library
    try:
        with contextlib.redirect_stderr(printed):
            yield
    except (ImportError, SystemError, AttributeError) as error:
        numpy = sys.modules.get("numpy")
        if numpy is None or "numpy" not in f"{printed.getvalue()} {error}".lower():
            raise ValueError(f"{title} does not load ({error}); install it again") from None
        built_for = "a newer one" if numpy.__version__.startswith("1.") else "NumPy 1"
        raise ValueError(
            f"{title} does not load with NumPy {numpy.__version__} ({error}). It was probably built for "
            f'{built_for}; run `{sys.executable} -m pip install --upgrade "numpy<2"`'
        ) from None
    sys.stderr.write(printed.getvalue())


def _imported(name: str, title: str) -> Any:
    """Returns the module, or None where its package is not installed."""
    with loading(title):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if error.name != name.partition(".")[0]:
                raise
    return None
