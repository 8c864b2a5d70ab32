"""A .nb in Khadas's format that is all header and trailer."""

import struct

_TYPES = {"float32": 0, "float16": 1, "uint8": 2, "int8": 3, "int16": 5}
_SECTIONS = 17
_JUNK = 77  # in the fields of the quantizer that is not in use


def nb_bytes(inputs, outputs, layers=None, chip=0x88):
    """A tensor is a shape and an `Encoding`, "float16" or "float32". `layers` names the outputs in a trailer."""
    first, second = (b"".join(_record(*tensor) for tensor in side) for side in (inputs, outputs))
    start = 376 + 8 * _SECTIONS
    sections = [start, len(first), start + len(first), len(second)]
    sections += [start + len(first) + len(second), 0] * (_SECTIONS - 2)
    data = struct.pack("<4s2I72x2I284x", b"VPMN", 0x1000F, chip, len(inputs), len(outputs))
    data += struct.pack(f"<{len(sections)}I", *sections) + first + second
    if layers is None:
        return data
    count = len(layers)
    names = "".join(f"{name},{at}:" for at, name in enumerate([*layers, "x_9"]))
    wires = "".join(f"output,{at},{(at + 1) % count}:" for at in range(count))  # permuted, as in real files
    return data + f"tensorname:{names}customer:input,0,{count}:{wires}".encode()


def _record(shape, stored):
    if isinstance(stored, str):
        numbers = _TYPES[stored], 0, 0, _JUNK, _JUNK, _JUNK
    elif stored.dtype == "uint8":
        numbers = 2, 0, 2, _JUNK, stored.scale, stored.zero_point
    else:
        numbers = _TYPES[stored.dtype], 0, 1, stored.fl, _JUNK, _JUNK
    return struct.pack("<10Iifi64s", len(shape), *(*shape[::-1], *[1] * 6)[:6], *numbers, b"uid_5_out_0")
