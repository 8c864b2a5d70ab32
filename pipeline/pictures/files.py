"""Picture files in and out. In memory a picture is uint8, height x width x channels, in RGB order."""

import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from pipeline import limits
from pipeline.errors import Refused, quoted

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"}
)

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
Image.MAX_IMAGE_PIXELS = None  # Pillow only reads headers here, and the limit is ours to word


def read_picture(path: Path) -> np.ndarray:
    """Three 8-bit channels, turned upright by the file's EXIF orientation."""
    unreadable = Refused(f"{quoted(path)} is cut off, damaged or not a picture; replace or remove it")
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            width, height = Image.open(file).size
        except (OSError, ValueError, SyntaxError):
            raise unreadable from None
    limits.require_within(quoted(path), width * height, limits.PICTURE_PIXELS, "pixels", "scale it down")
    picture = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB)
    if picture is None:
        raise unreadable
    return picture


def encode(picture: np.ndarray, suffix: str = ".png") -> bytes:
    """The bytes of a file holding an RGB or one-channel picture."""
    return cv2.imencode(suffix, np.ascontiguousarray(picture[..., ::-1]))[1].tobytes()
