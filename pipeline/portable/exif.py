"""Reads the tags of a TIFF file, or of the EXIF block of another picture, which has the same form."""

import struct
from typing import Optional

import numpy as np

TIFF_STARTS = (b"II*\0", b"MM\0*")
ORIENTATION, EXTRA_SAMPLES = 0x0112, 0x0152
PREMULTIPLIED_ALPHA, STRAIGHT_ALPHA = 1, 2  # values of EXTRA_SAMPLES

_ENTRY_BYTES = 12


def block_of(data: bytes) -> Optional[bytes]:
    """Returns the EXIF block of a PNG or WebP file, if it has one. OpenCV reads that of a JPEG itself."""
    is_png = data.startswith(b"\x89PNG")
    if not is_png and data[8:12] != b"WEBP":
        return None
    at = 8 if is_png else 12
    while at + 8 <= len(data):
        if is_png:
            length, name = struct.unpack_from(">I4s", data, at)
        else:
            name, length = struct.unpack_from("<4sI", data, at)
        if name in (b"eXIf", b"EXIF"):
            return data[at + 8 : at + 8 + length]
        at += 8 + length + (4 if is_png else length % 2)  # a checksum, or padding
    return None


def tag(block: bytes, number: int) -> Optional[int]:
    """Returns the value of a tag that holds one short integer, or None where there is no such tag."""
    at = _place_of(block, number)
    return None if at is None else struct.unpack_from(_short(block), block, at)[0]


def with_tag(block: bytes, number: int, value: int) -> bytes:
    """Returns a copy in which that tag, if it is there, has another value."""
    at = _place_of(block, number)
    return block if at is None else block[:at] + struct.pack(_short(block), value) + block[at + 2 :]


def upright(stored: np.ndarray, orientation: Optional[int]) -> np.ndarray:
    """Turns and mirrors a picture as its orientation says."""
    rows = stored[::-1] if orientation in (3, 4, 6, 7) else stored
    columns = rows[:, ::-1] if orientation in (2, 3, 7, 8) else rows
    return np.ascontiguousarray(columns.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else columns)


def _short(block: bytes) -> str:
    return ">H" if block.startswith(b"M") else "<H"


def _place_of(block: bytes, number: int) -> Optional[int]:
    """Returns where the value of a tag of the first directory lies."""
    order = _short(block)[0]
    try:
        (directory,) = struct.unpack_from(order + "I", block, 4)
        for entry in range(struct.unpack_from(order + "H", block, directory)[0]):
            at = directory + 2 + entry * _ENTRY_BYTES
            found, _, count, _ = struct.unpack_from(order + "HHII", block, at)
            if found == number and count == 1:
                return at + 8
    except struct.error:
        pass  # the block is cut off
    return None
