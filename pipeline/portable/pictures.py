"""Reads picture files with OpenCV alone, and mends what it reads wrongly."""

import contextlib
import os
import re
import sys
from typing import Callable, Iterator, Optional

import cv2
import numpy as np

from . import exif
from .libraries import MOST_PIXELS

JPEG_END = b"\xff\xd9"
_JPEG_PROGRESSIVE = b"\xff\xc2"
FILLER = bytes(range(0, 255, 5)) * 8  # arbitrary coded data, with no marker in it
_DIM = 64  # of 255: below it, the top two of 16 bits are unused
_PNM_HEADER = re.compile(rb"P([2356])(?:(?:\s|#[^\r\n]*[\r\n])+(\d{1,20})(?!\d)){3}")
# PAM, PFM, Radiance and OpenEXR. OpenCV reads them with a white that is not the file's, and prep refuses them.
_UNSCALED_FORMATS = (b"P7", b"PF", b"Pf", b"#?", b"v/1\x01")
_AS_STORED = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION


def read_picture(path: str) -> np.ndarray:
    """Returns the picture upright, in BGR with 8 bits. Raises `ValueError` for a file that is not a whole picture."""
    with open(path, "rb") as file:
        data = file.read()
    too_large = f"{path} is over the limit of {MOST_PIXELS} pixels, or too long on a side; scale it down"
    try:
        picture = None if data.startswith(b"\xff\xd8") and _ends_early(data) else decode(data)
    except cv2.error as error:
        if "CV_IO_MAX_IMAGE" in str(error) or error.code == cv2.Error.StsNoMem:
            raise ValueError(too_large) from None
        picture = None
    if picture is None:
        raise ValueError(f"{path} is cut off, damaged or not a picture")
    if picture.shape[0] * picture.shape[1] > MOST_PIXELS:
        raise ValueError(too_large)
    if has_unknown_depth(lambda: data, picture):
        print(
            f"warning: {path} has 16 bits but stays below a quarter of their range, so it was read as a dark "
            "picture. If its true depth is 10, 12 or 14 bits, scale it to the full range or save it with 8 bits",
            file=sys.stderr,
        )
    return picture


def _opencv(data: bytes, flags: int) -> Optional[np.ndarray]:
    return cv2.imdecode(np.frombuffer(data, np.uint8), flags)


def decode(data: bytes) -> Optional[np.ndarray]:
    """Returns the picture upright, in BGR with 8 bits, or None. It does not notice that a JPEG is cut off."""
    if not data or data.startswith(_UNSCALED_FORMATS):
        return None
    if data.startswith(exif.TIFF_STARTS):
        return _decode_tiff(data)
    white = _odd_maxval(data)
    if white:
        stored = _opencv(data, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        return None if stored is None else cv2.convertScaleAbs(stored, alpha=255 / white)
    # Which formats OpenCV turns upright depends on its version, so those that can have EXIF are turned here.
    block = exif.block_of(data)
    stored = _opencv(data, cv2.IMREAD_COLOR if block is None else _AS_STORED)
    return (
        stored if stored is None or block is None else exif.upright(stored, exif.tag(block, exif.ORIENTATION))
    )


def _decode_tiff(data: bytes) -> Optional[np.ndarray]:
    """OpenCV multiplies the colours by a straight alpha, so the file is made to say that this has been done.

    It is made to say that it is upright too, since the versions of OpenCV turn a TIFF in different ways.
    """
    alpha_kind = exif.tag(data, exif.EXTRA_SAMPLES)
    plain = exif.with_tag(data, exif.ORIENTATION, 1)
    if alpha_kind == exif.STRAIGHT_ALPHA:
        plain = exif.with_tag(plain, exif.EXTRA_SAMPLES, exif.PREMULTIPLIED_ALPHA)
    stored = _opencv(plain, _AS_STORED)
    if stored is None:
        return None
    whole = _opencv(plain, cv2.IMREAD_UNCHANGED) if alpha_kind == exif.PREMULTIPLIED_ALPHA else None
    if whole is not None and whole.shape[2:] == (4,):
        alpha = whole[..., 3:] >> 8 * (whole.itemsize - 1)
        stored = np.minimum(stored.astype(np.uint16) * 255 // np.maximum(alpha, 1), 255).astype(np.uint8)
    return exif.upright(stored, exif.tag(data, exif.ORIENTATION))


def _odd_maxval(data: bytes) -> Optional[int]:
    """Returns the value of white in a PGM or PPM, where OpenCV takes no notice of it."""
    header = _PNM_HEADER.match(data)
    if not header:
        return None
    is_text, maxval = header.group(1) in b"23", int(header.group(2))
    return None if maxval in (255, 65535) or (is_text and maxval < 255) else maxval


def has_unknown_depth(read_file: Callable[[], bytes], picture: np.ndarray) -> bool:
    """Tells whether the picture may be dark only because its file holds a sensor's 10 to 14 bits in 16."""
    data = read_file() if picture.max() < _DIM else None
    stored = _opencv(data, cv2.IMREAD_UNCHANGED) if data and not _odd_maxval(data) else None
    return stored is not None and stored.dtype == np.uint16 and bool(stored.any())


def _ends_early(jpeg: bytes) -> bool:
    """Decoders make up what a JPEG lacks. So it is cut off if more data at its end would change the picture."""
    body = jpeg.rstrip(b"\0")
    body = body[:-2] if body.endswith(JPEG_END) else body
    # An eighth of the size is quick. A progressive file ends in detail, and needs all of it.
    flags = cv2.IMREAD_COLOR if _JPEG_PROGRESSIVE in jpeg else cv2.IMREAD_REDUCED_COLOR_8
    with _without_standard_error():  # libjpeg would complain of the filler behind every whole picture
        as_it_is, longer = (_opencv(data + JPEG_END, flags) for data in (jpeg, body + FILLER))
    return as_it_is is None or longer is None or not np.array_equal(as_it_is, longer)


@contextlib.contextmanager
def _without_standard_error() -> Iterator[None]:
    kept = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
