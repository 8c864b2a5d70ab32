"""The ways in which a dump may hold an output: as it should, or after one of the usual mistakes."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pipeline.board.dumps import Dump
from pipeline.board.expectation import Expected
from pipeline.board.shapes import long_axes
from pipeline.graph.ports import shape_text
from pipeline.targets.encoding import Encoding

OutputCause = Literal["truncated", "not-dequantized", "output-transposed"]

_HUGE = 1e12  # stands in for NaN and infinity: far from any output, and its square is still finite
_MOST_AXES = 4  # that are tried in every order
_WRITE_ALL = (
    "Copy and write every value: their number is the product of all sizes_of_dim, and a float32 takes "
    "4 bytes. Close the file before copying it."
)


@dataclass(frozen=True)
class DumpView:
    values: np.ndarray  # real numbers in the model's order; fewer than the output has if it is truncated
    cause: OutputCause | None = None
    finding: str = ""
    fix: str = ""
    quantized: bool = False  # the dump held levels, and the values rest on a scale and zero point
    refitted: bool = False  # those were estimated from the values

    def error(self, expected: np.ndarray) -> np.ndarray:
        return self.values - expected[: self.values.size]


def views(dump: Dump, output: Expected, *, may_be_short: bool) -> Iterator[DumpView]:
    """Those that hold no mistake come first."""
    whole = [reading for reading in dump.readings if reading.size == output.size]
    plain = [view for reading in whole for view in _as_written(reading, output, dump.is_raw)]
    yield from plain
    for reading in whole:
        yield from _still_quantized(reading, output)
    for view in plain:
        yield from _transposed(view, output)
        yield from _filled_in_part(view, output)
    if may_be_short:
        for reading in dump.readings:
            if reading.size < output.size:
                finding = f"it holds {reading.size} of {output.size} values"
                for view in _as_written(reading[:-1], output, dump.is_raw):  # the last may be half a number
                    yield replace(view, cause="truncated", finding=finding, fix=_WRITE_ALL)


def _finite(reading: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):  # raw bytes make any float
        return np.nan_to_num(reading.astype(np.float32), nan=_HUGE).clip(-_HUGE, _HUGE)


def _as_written(reading: np.ndarray, output: Expected, is_raw: bool) -> Iterator[DumpView]:
    if reading.dtype.kind == "f" or not (output.encodings or is_raw):
        yield DumpView(_finite(reading))
        return
    for encoding in output.encodings:
        if not is_raw or reading.dtype == encoding.dtype:
            yield DumpView(encoding.dequantize(reading), quantized=True)


def _still_quantized(reading: np.ndarray, output: Expected) -> Iterator[DumpView]:
    if reading.dtype.kind != "f":
        return
    values = _finite(reading)
    for encoding in output.encodings:
        fix = _dequantize(encoding)
        scale, zero_point = np.float32(encoding.scale), encoding.zero_point
        candidates = {"it holds the stored levels": values}
        if zero_point:
            candidates["it was scaled, but its zero point was not taken off"] = values / scale
            candidates["its zero point was taken off, but it was not scaled"] = values + zero_point
        if encoding.dtype != "int16":
            candidates["it holds the stored levels, read with the wrong sign"] = _other_sign(values, encoding)
            candidates["its bytes were read with the wrong sign"] = _other_sign(
                np.rint(values / scale) + zero_point, encoding
            )
        bounds = np.iinfo(encoding.dtype)
        for finding, levels in candidates.items():
            in_range = bounds.min - 0.5 < levels.min() and levels.max() < bounds.max + 0.5
            if in_range and np.abs(levels - np.rint(levels)).max() < 0.1:
                yield DumpView(encoding.dequantize(levels), "not-dequantized", finding, fix, quantized=True)


def _other_sign(levels: np.ndarray, encoding: Encoding) -> np.ndarray:
    if encoding.dtype == "uint8":
        return np.where(levels < 0, levels + 256, levels)
    return np.where(levels > 127, levels - 256, levels)


def _dequantize(encoding: Encoding) -> str:
    return (
        f"Read each value as {encoding.dtype} and compute (value - zero point) * scale, with the numbers "
        "that the runtime reports for that output; or ask it for float32 (AML_OUTDATA_FLOAT32, "
        "OUT_FORMAT_FLOAT32)."
    )


def _transposed(view: DumpView, output: Expected) -> Iterator[DumpView]:
    shape = long_axes(output.shape)
    axes = tuple(range(len(shape)))
    orders = itertools.permutations(axes) if len(axes) <= _MOST_AXES else [axes[::-1], (*axes[1:], 0)]
    fix = (
        "Take the values in the order in which they come, and reshape them to the ONNX shape. "
        "sizes_of_dim lists the axes in reverse, but the bytes keep the model's order."
    )
    for order in orders:
        if order == axes:
            continue
        moved = tuple(shape[axis] for axis in order)
        ours, theirs = shape_text(shape), shape_text(moved)
        values = view.values.reshape(moved).transpose(np.argsort(order)).ravel()
        yield DumpView(values, "output-transposed", f"it was transposed from {ours} to {theirs}", fix)
        values = view.values.reshape(shape).transpose(order).ravel()
        yield DumpView(values, "output-transposed", f"it was read as {theirs} and transposed to {ours}", fix)


def _filled_in_part(view: DumpView, output: Expected) -> Iterator[DumpView]:
    """A buffer of the right length whose end was never written."""
    changes = np.flatnonzero(view.values != view.values[-1])
    if changes.size and output.size // 16 <= (count := int(changes[-1]) + 1) <= output.size - 16:
        finding = f"only the first {count} of its {output.size} values were filled in"
        yield DumpView(view.values[:count], "truncated", finding, _WRITE_ALL)
