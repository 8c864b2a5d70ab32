"""The tensor tables of a compiled network (`.nb`). The format is not documented; this is from real files.

Everything is little-endian. Both layouts start with the magic, the format version and the chip id.
Khadas's toolkit adds a trailer of text, which names the tensors:

    tensorname:attach_Conv_a/out0_0,0:attach_Conv_b/out0_1,1:images_9,2:customer:input,0,2:output,0,1:output,1,0:

`tensorname` numbers them in the graph's order, which is that of the tables. `output,k,j` wires the packed
node's output k to tensor j; here it serves only to tell which tensors are outputs.
"""

import math
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace

from pipeline.board.readers.listing import (
    TYPE_CODES,
    Direction,
    ListedTensor,
    Listing,
    UnknownFormat,
    Unreadable,
    counts_of,
    fixed_point_scale,
)
from pipeline.targets.boards import chip_text

MAGIC = b"VPMN"
# These share one layout: Khadas's four, then ST's, and then acuitylite 6.33's.
TABLED_VERSIONS = (0x1000B, 0x1000C, 0x1000E, 0x1000F, 0x1001E, 0x10020)
SECTIONED_VERSION = 0x20005  # acuitylite 6.57

_FIXED_POINT, _AFFINE = 1, 2
_NAME_BYTES = 64
_TRAILER, _WIRING = b"tensorname:", "customer:"
_WIRE = re.compile(r"(input|output),\d{1,4},(\d{1,4}):")
_DAMAGED = "is cut off or damaged; copy or compile it again"


def parse(data: bytes) -> Listing:
    if not data.startswith(MAGIC):
        raise Unreadable('it does not start with "VPMN", so it is no compiled network; copy it again')
    version, chip = _words(data, 4, 2)
    if version in TABLED_VERSIONS:
        tensors = _with_layers(tuple(_tabled(data)), data)
    elif version == SECTIONED_VERSION:
        tensors = tuple(_sectioned(data))
    else:
        known = ", ".join(f"0x{known:08X}" for known in (*TABLED_VERSIONS, SECTIONED_VERSION))
        why = (
            f"it is for chip {chip_text(chip)}, but its format version 0x{version:08X} is unknown (prep reads "
            f"{known}); for its tensors, use the nbg_meta.json that was written beside it"
        )
        raise UnknownFormat(why, Listing("nb", (), chip, f"0x{version:08X}"))
    return Listing("nb", tensors, chip, f"0x{version:08X}", counts_of(tensors))


def _tabled(data: bytes) -> Iterator[ListedTensor]:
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


def _with_layers(tensors: tuple[ListedTensor, ...], data: bytes) -> tuple[ListedTensor, ...]:
    """The tensors, named by the trailer. One that is missing or does not fit the tables names none."""
    if (start := data.rfind(_TRAILER)) < 0:
        return tensors
    listed, _, wiring = data[start + len(_TRAILER) :].decode(errors="replace").rpartition(_WIRING)
    names = _layers(listed, len(tensors))
    wires = sorted((side, int(number)) for side, number in _WIRE.findall(wiring))  # as the tables are
    if [side for side, _ in wires] != [tensor.direction for tensor in tensors]:
        return tensors
    if sorted(number for _, number in wires) != list(range(len(names))):
        return tensors
    return tuple(replace(tensor, layer=names[at]) for tensor, (_, at) in zip(tensors, wires, strict=True))


def _layers(listed: str, count: int) -> list[str]:
    """From `<name>,0:<name>,1:`. A name may hold "," and ":", and ends in `_<uid>` unless it was cut short."""
    names = []
    for number in range(count):
        found = re.match(rf"(.+?_\d{{1,9}}),{number}:", listed) or re.match(rf"(.+?),{number}:", listed)
        if not found:
            return []
        names.append(found[1])
        listed = listed[found.end() :]
    return [] if listed else names


def _sectioned(data: bytes) -> Iterator[ListedTensor]:
    """A CRC-32 at 12, the length at 16, and at 24 the way to the sections. FileKind 1 is inputs, 2 outputs."""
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


def _tensors(side: Direction, table: bytes, record: int, scale_at: int) -> Iterator[ListedTensor]:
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
        yield ListedTensor(side, index, name.decode(errors="replace"), shape, dtype, scale, zero_point)


def _words(data: bytes, offset: int, count: int) -> tuple[int, ...]:
    _require_length(data, offset + 4 * count)
    return struct.unpack_from(f"<{count}I", data, offset)


def _require_length(data: bytes, needed: int) -> None:
    if len(data) < needed:
        raise Unreadable(f"it has {len(data)} bytes and needs at least {needed}, so it {_DAMAGED}")
