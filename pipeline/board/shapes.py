"""How one listed shape relates to a model's, in plain words. Shapes here are in the model's order."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal

from pipeline.board.readers.listing import FixedShape, ListedTensor
from pipeline.portable.preprocessing import Layout

Relation = Literal["match", "layout", "exchanged", "size"]

_WORDS = {"n": "batch", "c": "channels", "h": "height", "w": "width"}
_LOG_AXES = 4  # nnsdk's sizes_of_dim holds no more


def judge(
    shape: FixedShape, layout: Layout | None, said: ListedTensor, *, nhwc_inside: bool = False
) -> tuple[Relation, str]:
    """`nhwc_inside` is for Acuity's JSON, which may show any 4-D tensor with its channels last."""
    listed = tuple(length for length in said.shape or () if length)
    doubt = _doubt(shape, layout)
    if _unpadded(listed) == _unpadded(shape):
        return "match", "as expected" + doubt
    if long_axes(listed) == long_axes(shape):
        return "match", "the same values in the same order: only axes of length 1 differ" + doubt
    if said.either_order and _unpadded(listed[::-1]) == _unpadded(shape):
        return "match", "as expected, but printed in the model's order" + doubt
    if len(listed) == _LOG_AXES < len(shape) and listed == shape[-_LOG_AXES:]:
        return "match", f"as expected, as far as {_LOG_AXES} sizes can show"
    if nhwc_inside and len(shape) == 4:
        channels_last = (shape[0], shape[2], shape[3], shape[1])
        if listed == channels_last:
            return "match", "as expected: the JSON is NHWC inside, which changes nothing on the board" + doubt
        if len(listed) == 4 and _unlike(listed, channels_last) < _unlike(listed, shape):
            return judge(channels_last, "nhwc", said)
    if said.either_order and listed[-1:] == (1,) and listed[:1] != (1,):
        listed = listed[::-1]  # it was printed batch first
    if sorted(long_axes(listed)) == sorted(long_axes(shape)):
        return _reordered(shape, layout, listed)
    if math.prod(listed) == math.prod(shape) and len(long_axes(listed)) != len(long_axes(shape)):
        return "layout", "as many values, but axes were merged or split"
    return "size", _resized(shape, layout, listed)


def unlikeness(shape: FixedShape, said: ListedTensor) -> float:
    """0 for the same lengths in any order; it grows with the ratios between them."""
    ours, theirs = (sorted(long_axes(lengths), reverse=True) for lengths in (shape, said.shape or shape))
    return sum(abs(math.log(a / b)) for a, b in itertools.zip_longest(ours, theirs, fillvalue=1))


def long_axes(shape: Sequence[int]) -> FixedShape:
    return tuple(length for length in shape if length > 1)


def _unpadded(shape: FixedShape) -> FixedShape:
    return tuple(itertools.dropwhile(lambda length: length == 1, shape))


def _unlike(one: FixedShape, other: FixedShape) -> float:
    return sum(abs(math.log(a / b)) for a, b in zip(one[::-1], other[::-1], strict=False) if b)


def _doubt(shape: FixedShape, layout: Layout | None) -> str:
    if len(shape) != 4:
        return ""
    by_letter = dict(zip(layout or "nchw", shape, strict=True))
    if by_letter["h"] != by_letter["w"] or by_letter["h"] == 1:
        return ""
    if by_letter["c"] == by_letter["h"]:
        return "; but its axes are all as long, so sizes cannot show their order"
    return "; but it is square, so sizes cannot show height and width exchanged"


def _reordered(shape: FixedShape, layout: Layout | None, listed: FixedShape) -> tuple[Relation, str]:
    if _unpadded(listed[::-1]) == _unpadded(shape) and listed[-1] == 1:
        return "layout", "every axis is turned round, unless the print line itself reverses the sizes"
    if len(shape) == 4:
        own = layout or "nchw"
        other = "nhwc" if own == "nchw" else "nchw"

        def is_in(order: str) -> bool:
            return long_axes(tuple(shape[own.index(letter)] for letter in order)) == long_axes(listed)

        exchange = str.maketrans("hw", "wh")
        moved = f"a real layout change: it is {other.upper()} there and {own.upper()} in the model"
        if is_in(other) and is_in(own.translate(exchange)):
            return (
                "layout",
                f"either {other.upper()} or height and width exchanged: two axes are equally long",
            )
        if is_in(other):
            return "layout", moved
        if is_in(own.translate(exchange)):
            return "exchanged", "height and width are exchanged"
        if is_in(other.translate(exchange)):
            return "layout", moved + ", with height and width exchanged"
    return "layout", "a real layout change: the same axes in another order"


def _resized(shape: FixedShape, layout: Layout | None, listed: FixedShape) -> str:
    listed = (1,) * (len(shape) - len(_unpadded(listed))) + _unpadded(listed)
    if len(listed) != len(shape):
        return f"a wrong size: {math.prod(listed)} values where the model has {math.prod(shape)}"
    names = [_WORDS[letter] for letter in layout] if layout else [f"axis {at}" for at in range(len(shape))]
    differences = [
        f"{name} {got} for {wanted}"
        for name, got, wanted in zip(names, listed, shape, strict=True)
        if got != wanted
    ]
    return "a wrong size: " + ", ".join(differences)
