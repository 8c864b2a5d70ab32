"""The tensor tables of a compiled network (`.nb`). The format is not documented; this is from real files.

Everything is little-endian. Both layouts start with the magic, the format version and the chip id.
"""

import math
import struct
import zlib
from collections.abc import Iterator

from pipeline.board.readers.listing import (
    TYPE_CODES,
    Direction,
    Listing,
    Tensor,
    Unreadable,
    counts_of,
    fixed_point_scale,
)

MAGIC = b"VPMN"
KHADAS_VERSIONS = (0x1000B, 0x1000C, 0x1000E, 0x1000F, 0x10020)  # the last is acuitylite 6.33's
SECTIONED_VERSION = 0x20005  # acuitylite 6.57

_FIXED_POINT, _AFFINE = 1, 2
_NAME_BYTES = 64
_DAMAGED = "is cut off or damaged; copy or compile it again"


def parse(data: bytes) -> Listing:
    if not data.startswith(MAGIC):
        raise Unreadable('it does not start with "VPMN", so it is no compiled network; copy it again')
    version, chip = _words(data, 4, 2)
    if version in KHADAS_VERSIONS:
        tensors = tuple(_khadas(data))
    elif version == SECTIONED_VERSION:
        tensors = tuple(_sectioned(data))
    else:
        known = ", ".join(f"0x{known:08X}" for known in (*KHADAS_VERSIONS, SECTIONED_VERSION))
        raise Unreadable(
            f"its format version 0x{version:08X} is unknown (prep reads {known}); "
            "use the nbg_meta.json that was written beside it"
        )
    return Listing("nb", tensors, chip, f"0x{version:08X}", counts_of(tensors))


def _khadas(data: bytes) -> Iterator[Tensor]:
    """Counts at 84. From 376 up to the first table, each section's offset and size: inputs, outputs, ..."""
    start, record = 376, 116
    (first,) = _words(data, start, 1)
    if not start + 16 <= first <= 1024:
        raise Unreadable(f"its header {_DAMAGED}")
    table = _words(data, start, (first - start) // 8 * 2)
    sections = list(zip(table[::2], table[1::2], strict=True))
    _require_length(data, max(offset + size for offset, size in sections))
    sides: tuple[Direction, ...] = ("input", "output")
    for side, count, (offset, size) in zip(sides, _words(data, 84, 2), sections, strict=False):
        if size != count * record:
            raise Unreadable(f"its {side} table {_DAMAGED}")
        yield from _tensors(side, data[offset : offset + size], record, scale_at=44)


def _sectioned(data: bytes) -> Iterator[Tensor]:
    """A CRC-32 at 12, the length at 16, and at 24 the way to the sections. Kind 1 is inputs, 2 outputs."""
    record = 112
    checksum, length, _, directory = _words(data, 12, 4)
    _require_length(data, length)
    if zlib.crc32(data[16:length], zlib.crc32(data[:12] + bytes(4))) != checksum:
        raise Unreadable(f"its checksum is wrong, so it {_DAMAGED}")
    start, step, count = _words(data, directory, 3)
    if step != 44:
        raise Unreadable(f"its header {_DAMAGED}")
    entries = [_words(data, start + step * index, 4) for index in range(count)]
    sides: dict[int, Direction] = {1: "input", 2: "output"}
    for wanted, side in sides.items():
        found = [(offset, size) for kind, offset, _, size in entries if kind == wanted]
        if len(found) != 1:
            raise Unreadable(f"its {side} table {_DAMAGED}")
        offset, size = found[0]
        _require_length(data, offset + size)
        yield from _tensors(side, data[offset : offset + size], record, scale_at=40)


def _tensors(side: Direction, table: bytes, record: int, scale_at: int) -> Iterator[Tensor]:
    """A record: rank, six sizes, type, a spare word, quantizer, its numbers from 40 on, and a name."""
    damaged = Unreadable(f"its {side} table {_DAMAGED}")
    if not table or len(table) % record:
        raise damaged
    for index, start in enumerate(range(0, len(table), record)):
        rank, *sizes, type_code, _, quantizer = _words(table, start, 10)
        if not 1 <= rank <= len(sizes) or 0 in sizes[:rank] or max(sizes[rank:], default=1) > 1:
            raise damaged
        scale = zero_point = None
        if quantizer == _FIXED_POINT:
            scale, zero_point = fixed_point_scale(*struct.unpack_from("<i", table, start + 40)), 0
        elif quantizer == _AFFINE:
            scale, zero_point = struct.unpack_from("<fi", table, start + scale_at)
            if not 0 < scale < math.inf:
                raise damaged
        name = table[start + record - _NAME_BYTES : start + record].partition(b"\0")[0]
        shape = tuple(reversed(sizes[:rank]))
        dtype = TYPE_CODES.get(type_code, f"type {type_code}")
        yield Tensor(side, index, name.decode(errors="replace"), shape, dtype, scale, zero_point)


def _words(data: bytes, offset: int, count: int) -> tuple[int, ...]:
    _require_length(data, offset + 4 * count)
    return struct.unpack_from(f"<{count}I", data, offset)


def _require_length(data: bytes, needed: int) -> None:
    if len(data) < needed:
        raise Unreadable(f"it has {len(data)} bytes and needs at least {needed}, so it {_DAMAGED}")
