"""Picture files in and out. In memory a picture is uint8, height x width x channels, in RGB order."""

import io
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile

from pipeline import limits
from pipeline.errors import Refused, and_more, quoted

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"}
)

MARK = ".try"  # stands before the suffix in the name of every picture or video that prep draws

_JPEG_END = b"\xff\xd9"
_FILLER = bytes(range(0, 255, 5)) * 8  # arbitrary coded data, with no marker in it
_DIM = 64  # of 255: below it, the top two of 16 bits are unused

# OpenCV 4.11 and 4.12 have this function at the top level.
getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # silent
Image.MAX_IMAGE_PIXELS = None  # the limit is ours to word


def is_drawing(path: Path) -> bool:
    """Returns whether `prep try` or a host program drew this file. Drawings are never collected as data."""
    return path.stem.endswith(MARK)


def read_picture(path: Path) -> np.ndarray:
    """Three 8-bit channels, turned upright by the file's EXIF orientation."""
    picture = None
    with (
        path.open("rb") as file,
        warnings.catch_warnings(action="ignore"),
        suppress(OSError, ValueError, SyntaxError),
    ):
        image = Image.open(file)
        pixels = image.width * image.height
        limits.require_within(quoted(path), pixels, limits.PICTURE_PIXELS, "pixels", "scale it down")
        picture = _decode(image, path.read_bytes())
    if picture is None:
        raise Refused(f"{quoted(path)} is cut off, damaged or not a picture; replace or remove it")
    return picture


def orientation(path: Path) -> int:
    """The file's EXIF orientation, from 1 (stored upright) to 8."""
    with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
        return image.getexif().get(ExifTags.Base.Orientation, 1)


def has_unknown_depth(path: Path, picture: np.ndarray) -> bool:
    """Whether `picture` may be dark only because its file holds a sensor's 10 to 14 bits in 16."""
    if picture.max() >= _DIM:
        return False
    with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
        if image.format not in ("PNG", "PPM", "TIFF") or _odd_maxval(image):
            return False
    stored = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    return stored is not None and stored.dtype == np.uint16 and bool(stored.any())


def depth_doubts(key: str, files: Sequence[Path]) -> tuple[str, ...]:
    """Words the doubt about the files for which `has_unknown_depth` holds, if there are any."""
    if not files:
        return ()
    return (
        f"{key}: {and_more(list(map(quoted, files)))} has 16 bits but stays below a quarter of their "
        "range, so it was read as a dark picture. If its true depth is 10, 12 or 14 bits, scale it to the "
        "full range or save it with 8 bits",
    )


def _decode(image: ImageFile.ImageFile, data: bytes) -> np.ndarray | None:
    """OpenCV's reading, but for the files that it reads wrongly. `image` is Pillow's of the same bytes."""
    if image.format in ("JPEG", "MPO") and _ends_early(data):
        return None
    if image.format == "TIFF" and image.mode in ("RGBA", "LA"):
        with suppress(OSError):  # a compression that only OpenCV has
            if np.asarray(image.getchannel("A")).min() < 255:  # OpenCV would multiply the colours by it
                return np.array(image.convert("RGB"))
    buffer = np.frombuffer(data, np.uint8)
    if maxval := _odd_maxval(image):
        stored = cv2.imdecode(buffer, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        return None if stored is None else cv2.convertScaleAbs(stored[..., ::-1], alpha=255 / maxval)
    return cv2.imdecode(buffer, cv2.IMREAD_COLOR_RGB)


def _odd_maxval(image: ImageFile.ImageFile) -> int | None:
    """The value of white in a PGM or PPM, where OpenCV takes no notice of it."""
    if image.format != "PPM":
        return None
    codec, _, _, settings = image.tile[0]
    if codec not in ("ppm", "ppm_plain") or not isinstance(settings, tuple):
        return None
    maxval = settings[-1]
    if not isinstance(maxval, int) or maxval == 65535 or (codec == "ppm_plain" and maxval <= 255):
        return None
    return maxval


def _ends_early(jpeg: bytes) -> bool:
    """Whether more data at its end would change the picture. Decoders make up what is missing in silence."""
    try:
        as_it_is = _sketch(jpeg + _JPEG_END)
    except OSError:
        return False  # OpenCV may know this kind, and refuses it otherwise
    return as_it_is != _sketch(jpeg.rstrip(b"\0").removesuffix(_JPEG_END) + _FILLER + _JPEG_END)


def _sketch(jpeg: bytes) -> bytes:
    """The pixels at an eighth of the size, which is quick. A progressive file ends in detail, and needs all."""
    image = Image.open(io.BytesIO(jpeg))
    if not image.info.get("progressive"):
        image.draft(None, (1, 1))
    return image.tobytes()


def encode(picture: np.ndarray, suffix: str = ".png") -> bytes:
    """The bytes of a file holding an RGB or one-channel picture."""
    is_encoded, data = cv2.imencode(suffix, np.ascontiguousarray(picture[..., ::-1]))
    if not is_encoded:
        raise Refused(
            f"OpenCV cannot write a {suffix} file {picture.shape[1]} wide and {picture.shape[0]} high; "
            "scale the picture down"
        )
    return data.tobytes()
