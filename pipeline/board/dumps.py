"""The files in which a board wrote its outputs: their values, and which output each says it is."""

import io
import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline import limits
from pipeline.board.names import attached_output, plain
from pipeline.errors import Refused, quoted

_TEXT = (".txt", ".tensor", ".qtensor", ".csv")
_RAW = (".dat", ".bin", ".raw")
SUFFIXES = (*_TEXT, *_RAW, ".npy")

_RAW_TYPES = ("uint8", "int8", "int16", "float16", "float32")
_SEPARATORS = str.maketrans(",;[]", "    ")
_VENDOR = re.compile(r"output(\d{1,4})(?:_\d+)+$", re.IGNORECASE)
_NUMBERED = re.compile(r"(?<![a-z])out(?:put)?_?(\d{1,4})(?![\dx])", re.IGNORECASE)
_NOT_OUTPUTS = re.compile(r"input_?\d*$|expected\d+$", re.IGNORECASE)


@dataclass(frozen=True)
class Dump:
    path: Path
    # The values, flat. Integers are levels that the file keeps quantized by its nature.
    # Raw bytes do not say their type, so they have one reading for each.
    readings: tuple[np.ndarray, ...]
    is_raw: bool = False

    @property
    def may_hold_levels(self) -> bool:
        return self.is_raw or bool((self.readings[0] == np.rint(self.readings[0])).all())

    @property
    def length(self) -> int:
        """In bytes if it is raw, and else in values."""
        return self.readings[0].nbytes if self.is_raw else self.readings[0].size


def dump_files(paths: Sequence[Path], outputs: Sequence[str], input_name: str) -> list[Path]:
    """Folders give the dumps in them. The vendor's programs dump the input too, and that is left out."""

    def is_output(file: Path) -> bool:
        acuitys_input = re.match(rf"iter_\d+_{re.escape(plain(input_name))}_\d+_out0_", plain(file.stem))
        return not (acuitys_input or _NOT_OUTPUTS.match(file.stem)) or _named(file, outputs) is not None

    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            inside = [file for file in sorted(path.iterdir()) if file.suffix.lower() in SUFFIXES]
            inside = [file for file in inside if is_output(file) and not file.name.startswith(".")]
            files += [file for file in inside if re.search(r"out", file.stem, re.IGNORECASE)] or inside
        else:
            files.append(path)
    if not files:
        raise Refused(f"{quoted(paths[0])} holds no dump; give files that end in {', '.join(SUFFIXES)}")
    return list(dict.fromkeys([file for file in files if is_output(file)] or files))


def read_dump(path: Path) -> Dump:
    limits.require_within(
        quoted(path), path.stat().st_size, limits.TEXT_BYTES, "bytes", "dump one run's output"
    )
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise Refused(
            f"{quoted(path)}: a dump's name says its form, and ends in one of {', '.join(SUFFIXES)}"
        )
    data = path.read_bytes()
    if suffix in _RAW:
        types = [np.dtype(name) for name in _RAW_TYPES]
        readings = tuple(np.frombuffer(data, kind, len(data) // kind.itemsize) for kind in types)
        return Dump(path, readings, is_raw=True)
    values = _array(path, data) if suffix == ".npy" else _numbers(path, data)
    if suffix == ".qtensor":
        values = np.nan_to_num(values).clip(-(2**15), 2**15).astype(np.int32)
    return Dump(path, (values,))


def labels(paths: Sequence[Path], outputs: Sequence[str]) -> list[int | None]:
    """The output that each file's name claims, by the output's name or its number; None for no claim."""
    named = [_named(path, outputs) for path in paths]
    if None not in named:
        return named
    stems = [plain(path.stem) for path in paths]
    vendor = [_VENDOR.search(stem) for stem in stems]
    numbers = [int(found[1]) if (found := _NUMBERED.search(stem)) else None for stem in stems]
    if None in numbers:
        numbers = _counted(stems, len(outputs)) or numbers
    if not any(vendor) and set(numbers) == set(range(1, len(outputs) + 1)):
        numbers = [number and number - 1 for number in numbers]  # the user counts from 1
    claims = [number if name is None else name for name, number in zip(named, numbers, strict=True)]
    return [claim if claim in range(len(outputs)) and claims.count(claim) == 1 else None for claim in claims]


def _named(path: Path, outputs: Sequence[str]) -> int | None:
    places = [place for place, name in enumerate(outputs) if plain(name) == plain(path.stem)]
    return places[0] if len(places) == 1 else attached_output(path.stem, outputs)


def _counted(stems: Sequence[str], count: int) -> list[int | None]:
    """Names that differ only in a number, where the numbers count all the outputs."""
    parts = [re.fullmatch(r"(.*?)(\d{1,4})(\D*)", stem) for stem in stems]
    if len({part and (part[1], part[3]) for part in parts}) > 1:
        return []
    numbers: list[int | None] = [int(part[2]) for part in parts if part]
    return numbers if set(numbers) in (set(range(count)), set(range(1, count + 1))) else []


def _numbers(path: Path, data: bytes) -> np.ndarray:
    text = data.decode("utf-8-sig", errors="replace")
    if _has_decimal_commas(text):
        raise Refused(
            f"{quoted(path)} seems to have decimal commas, as in 0,25, which cannot be told from commas "
            "between values; write it with decimal points (run the program with LC_ALL=C), one value a line"
        )
    text = text.translate(_SEPARATORS)
    whole = text.rstrip("+-.eE")  # the file may stop inside its last number
    try:
        with warnings.catch_warnings(action="error"):  # NumPy before 2.3 only warns, and stops there
            return np.fromstring(whole, np.float64, sep=" ") if whole.strip() else np.empty(0)
    except (ValueError, DeprecationWarning):
        raise Refused(
            f"{quoted(path)} holds something other than numbers; write one value a line, as UTF-8 text, "
            "or name a raw dump .bin"
        ) from None


def _has_decimal_commas(text: str) -> bool:
    """Whether it has no decimal point, and commas between digits but never two inside one word."""
    if "." in text or not re.search(r"\d,\d", text):
        return False
    return not re.search(r",[^\s;,]*,\S|,[-+]", text)


def _array(path: Path, data: bytes) -> np.ndarray:
    """Reads the header alone by NumPy, so that a cut-off file gives the values that it has."""
    file = io.BytesIO(data)
    try:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, fortran, dtype = np.lib.format.read_array_header_2_0(file)
    except Exception:  # the header is Python text, and its parser's errors share no narrower base
        raise Refused(f"{quoted(path)} is damaged or not a .npy file; save it again with np.save") from None
    if dtype.kind not in "fiu" or min(shape, default=0) < 0:
        raise Refused(
            f"{quoted(path)} holds no plain array of numbers; save each output to a file of its own"
        )
    count = min(math.prod(shape), (len(data) - file.tell()) // dtype.itemsize)
    values = np.frombuffer(data, dtype, count, file.tell())
    return values.reshape(shape, order="F").ravel() if fortran and count == math.prod(shape) else values
