"""One label file of Ultralytics or Darknet: a line an object, with coordinates as fractions of the picture."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import Refused, quoted
from pipeline.labels.dataset import Label
from pipeline.text.files import read_text

_OVERHANG = (
    0.5  # of the picture's side: a label may pass the edge, but one that is further out is no fraction
)
_FORMS = "a line is `class cx cy w h`, with any keypoints after it, or `class x y x y x y ...` for a polygon"


@dataclass(frozen=True)
class KeypointShape:
    count: int
    numbers: tuple[int, ...]  # that each keypoint may have: x and y, or a visibility too
    origin: str  # what says so, for messages
    is_required: bool  # otherwise a line of another length may be a polygon


def read_lines(path: Path, shape: KeypointShape | None) -> Iterator[Label]:
    for number, line in enumerate(read_text(path, "label file").splitlines(), 1):
        if words := line.partition("#")[0].split():
            where = f"{quoted(path)}, line {number}"
            yield _label(where, [_number(where, word) for word in words], shape)


def _number(where: str, word: str) -> float:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise Refused(
            f"{where}: {quoted(word[:40])} is not a number; {_FORMS}, with decimal points and spaces between"
        )
    return value


def _label(where: str, numbers: list[float], shape: KeypointShape | None) -> Label:
    category, *values = numbers
    if category < 0 or category != int(category):
        raise Refused(f"{where}: {category:g} is not a class number; {_FORMS}")
    keypoints = _keypoints(where, values, shape)
    if keypoints is not None:
        visible = [
            value for at, value in enumerate(keypoints) if at % 3 < 2 and keypoints[at - at % 3 + 2] > 0
        ]
        _require_fractions(where, [*values[:4], *visible])
        x, y, width, height = values[:4]
        return Label(
            where, int(category), (x - width / 2, y - height / 2, width, height), keypoints=keypoints
        )
    if len(values) < 6 or len(values) % 2:
        raise Refused(f"{where} has {len(numbers)} numbers; {_FORMS}")
    _require_fractions(where, values)
    xs, ys = values[::2], values[1::2]
    return Label(where, int(category), (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)), [values])


def _keypoints(where: str, values: list[float], shape: KeypointShape | None) -> list[float] | None:
    """Those behind a box, with three numbers each. None where the line is not a box."""
    if len(values) <= 4:
        return [] if len(values) == 4 else None
    rest = values[4:]
    each = next((each for each in shape.numbers if len(rest) == shape.count * each), None) if shape else None
    if each == 2:  # one that is not labelled is written as negative, or as 0 0
        pairs = zip(rest[::2], rest[1::2], strict=True)
        return [value for x, y in pairs for value in (x, y, 2 * (min(x, y) >= 0 and max(x, y) > 0))]
    if each == 3:
        return rest
    if shape and shape.is_required:
        lengths = " or ".join(str(5 + shape.count * each) for each in shape.numbers)
        raise Refused(
            f"{where} has {len(values) + 1} numbers, and a box with the {shape.count} keypoints of "
            f"{shape.origin} has {lengths}; give labels with those keypoints"
        )
    # A polygon can look like this only if it lies along the picture's edge, and it never holds a 2.
    flags = set(rest[2::3])
    return rest if len(rest) % 3 == 0 and flags <= {0, 1, 2} and (len(rest) % 2 or 2 in flags) else None


def _require_fractions(where: str, values: Sequence[float]) -> None:
    for value in values:
        if not -_OVERHANG <= value <= 1 + _OVERHANG:
            raise Refused(
                f"{where}: {value:g} is not a fraction from 0 to 1; if the labels are in pixels, divide them "
                "by the picture's width and height"
            )
