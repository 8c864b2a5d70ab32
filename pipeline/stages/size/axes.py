"""What an axis is made of, at the old size and the new.

An axis is a product of parts, outermost first. A flattened map is (height, width); the rows of three heads
with three anchors each are one part that joins three levels of (3, height, width).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from math import prod

import onnx_ir as ir

SIDES = {"n": "batch", "h": "height", "w": "width"}


@dataclass(frozen=True)
class Source:
    """Where a running model can read a length: that of a tensor's axis, times `ratio`."""

    tensor: ir.Value
    axis: int
    ratio: Fraction = Fraction(1)


@dataclass(frozen=True)
class Part:
    old: int
    new: int
    role: str = ""  # "n", "h" or "w"; "" for channels and the like; "?" for a mixture
    follows: frozenset[str] = frozenset()  # which of the input's changing axes its length depends on
    stride: Fraction = Fraction(1)  # input pixels a step
    levels: tuple["Axis", ...] = ()  # what a Concat joined into it
    source: Source | None = field(default=None, compare=False)

    @property
    def spatial(self) -> bool:
        return self.role in ("h", "w")

    @property
    def plain(self) -> bool:
        return not self.role and not self.levels


Axis = tuple[Part, ...]
FollowedShape = tuple[Axis, ...]


def fixed(length: int) -> Axis:
    return (Part(length, length),)


def old(axis: Axis) -> int:
    return axis[0].old if len(axis) == 1 else prod(part.old for part in axis)


def new(axis: Axis) -> int:
    return axis[0].new if len(axis) == 1 else prod(part.new for part in axis)


def follows(*axes: Axis) -> frozenset[str]:
    return frozenset().union(*(part.follows for axis in axes for part in axis))


def moves(axis: Axis) -> bool:
    return any(part.follows for part in axis)


def plain(axis: Axis) -> bool:
    return all(part.plain for part in axis)


def leaves(axis: Axis) -> Iterator[Part]:
    for part in axis:
        if part.levels:
            for level in part.levels:
                yield from leaves(level)
        else:
            yield part


def joined(pieces: Sequence[Axis]) -> Axis:
    """The axis that a Concat makes."""
    pieces = [piece for piece in pieces if old(piece) or new(piece)]
    if all(map(plain, pieces)):
        return fixed(sum(map(old, pieces)))
    if all(piece == pieces[0] for piece in pieces):
        return pieces[0] if len(pieces) == 1 else (*fixed(len(pieces)), *pieces[0])
    levels = tuple(level for piece in pieces for level in levels_of(piece))
    return (Part(sum(map(old, levels)), sum(map(new, levels)), follows=follows(*levels), levels=levels),)


def levels_of(axis: Axis) -> tuple[Axis, ...]:
    return axis[0].levels if len(axis) == 1 and axis[0].levels else (axis,)


def merged(axis: Axis) -> Part:
    """The axis as one run of cells, which is how a window or a resampling sees it."""
    if len(axis) == 1 and not axis[0].levels:
        return axis[0]
    bearers = [part for part in leaves(axis) if part.role]
    roles = {part.role for part in bearers}
    if len(roles) != 1:
        return Part(old(axis), new(axis), "?" if roles else "", follows(axis))
    factor = prod(part.old for part in axis if part.plain)
    whole = scaled(bearers[0], Fraction(factor))
    if (whole.old, whole.new) == (old(axis), new(axis)):
        return whole
    return replace(whole, old=old(axis), new=new(axis), source=None)


def scaled(part: Part, ratio: Fraction) -> Part:
    """The part with `ratio` times as many cells, rounded down."""
    source = part.source and replace(part.source, ratio=part.source.ratio * ratio)
    lengths = int(part.old * ratio), int(part.new * ratio)
    return Part(*lengths, part.role, part.follows, part.stride / ratio, source=source)


def lengthened(part: Part, before: int, after: int, step: Fraction | int = 1) -> Axis:
    """What a window, a crop or padding makes of a part, with `step` of its cells between two new ones."""
    if not part.role:
        return fixed(before)
    return (Part(before, after, part.role, part.follows, part.stride * step),)
