"""Picture files in and out. In memory a picture is uint8, height x width x channels, in RGB order."""

import io
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from pipeline import limits
from pipeline.errors import Refused, and_more, quoted
from pipeline.portable import pictures
from pipeline.portable.pictures import FILLER, JPEG_END
from pipeline.portable.saving import MARK

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"}
)

# OpenCV 4.11 and 4.12 have this function at the top level.
getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # silent
Image.MAX_IMAGE_PIXELS = None  # the limit is ours to word


def is_drawing(path: Path) -> bool:
    """Returns whether `prep try` or a host program drew this file. Drawings are never collected as data."""
    return path.stem.endswith(MARK)


def read_picture(path: Path) -> np.ndarray:
    """Returns three 8-bit channels, turned upright by the file's EXIF orientation."""
    picture = None
    with (
        path.open("rb") as file,
        warnings.catch_warnings(action="ignore"),
        suppress(OSError, ValueError, SyntaxError),
    ):
        image = Image.open(file)
        pixels = image.width * image.height
        limits.require_within(quoted(path), pixels, limits.PICTURE_PIXELS, "pixels", "scale it down")
        data = path.read_bytes()
        picture = None if image.format in ("JPEG", "MPO") and _ends_early(data) else pictures.decode(data)
    if picture is None:
        raise Refused(f"{quoted(path)} is cut off, damaged or not a picture; replace or remove it")
    return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)


def orientation(path: Path) -> int:
    """Returns the file's EXIF orientation, from 1 (stored upright) to 8."""
    with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
        return image.getexif().get(ExifTags.Base.Orientation, 1)


def has_unknown_depth(path: Path, picture: np.ndarray) -> bool:
    """Says whether `picture` may be dark only because its file holds a sensor's 10 to 14 bits in 16."""
    return pictures.has_unknown_depth(path.read_bytes, picture)


def depth_doubts(key: str, files: Sequence[Path]) -> tuple[str, ...]:
    """Words the doubt about the files for which `has_unknown_depth` holds, if there are any."""
    if not files:
        return ()
    return (
        f"{key}: {and_more(list(map(quoted, files)))} has 16 bits but stays below a quarter of their "
        "range, so it was read as a dark picture. If its true depth is 10, 12 or 14 bits, scale it to the "
        "full range or save it with 8 bits",
    )


def _ends_early(jpeg: bytes) -> bool:
    """Says whether more data at its end would change the picture. Decoders make up what is missing in silence.

    The board's reader asks OpenCV the same. It must close standard error for that, which prep's threads cannot.
    """
    try:
        as_it_is = _sketch(jpeg + JPEG_END)
    except OSError:
        return False  # OpenCV may know this kind, and refuses it otherwise
    return as_it_is != _sketch(jpeg.rstrip(b"\0").removesuffix(JPEG_END) + FILLER + JPEG_END)


def _sketch(jpeg: bytes) -> bytes:
    """Decodes at an eighth of the size, which is quick. A progressive file ends in detail, and needs all."""
    image = Image.open(io.BytesIO(jpeg))
    if not image.info.get("progressive"):
        image.draft(None, (1, 1))
    return image.tobytes()


def encode(picture: np.ndarray, suffix: str = ".png") -> bytes:
    """Returns the bytes of a file holding an RGB or one-channel picture."""
    is_encoded, data = cv2.imencode(suffix, np.ascontiguousarray(picture[..., ::-1]))
    if not is_encoded:
        raise Refused(
            f"OpenCV cannot write a {suffix} file {picture.shape[1]} wide and {picture.shape[0]} high; "
            "scale the picture down"
        )
    return data.tobytes()
