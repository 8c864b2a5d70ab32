"""C expressions over strided arrays, and the loops that evaluate them.

A reshape, transpose or slice only changes strides, and arithmetic only lengthens an expression, so a chain of
them is one pass over memory. NumPy works out the strides, on arrays of bytes whose contents are never used.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class ArrayPart:
    """Part of the C array `name`."""

    name: str
    whole: np.ndarray
    part: np.ndarray

    @classmethod
    def of(cls, name: str, shape: Sequence[int]) -> "ArrayPart":
        whole = np.empty(shape, np.uint8)
        return cls(name, whole, whole)

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "ArrayPart":
        return replace(self, part=move(self.part))

    @property
    def is_copy(self) -> bool:
        """After a reshape that no strides can express."""
        return not np.may_share_memory(self.whole, self.part)

    def element(self, counters: dict[int, str]) -> str:
        """The C element for these loop counters, which are by axis."""
        strides = {counter: self.part.strides[axis] for axis, counter in counters.items()}
        terms = [name if step == 1 else f"{name} * {step}" for name, step in strides.items() if step]
        offset = self.part.ctypes.data - self.whole.ctypes.data
        return f"{self.name}[{' + '.join([*terms, str(offset)] if offset or not terms else terms)}]"


@dataclass(frozen=True)
class Expression:
    """C text in which each `{}` is an element of the next view. The views all have one shape."""

    text: str
    views: tuple[ArrayPart, ...] = ()

    @classmethod
    def reading(cls, view: ArrayPart) -> "Expression":
        return cls("{}", (view,))

    @classmethod
    def joining(cls, text: str, parts: Sequence["Expression"]) -> "Expression":
        views = tuple(view for part in parts for view in part.views)
        return cls(text.format(*(part.text for part in parts)), views)

    @property
    def is_free(self) -> bool:
        """Whether evaluating it again costs no more than reading a stored result."""
        return self.text == "{}" or not self.views

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Expression":
        return Expression(self.text, tuple(view.moved(move) for view in self.views))

    def at(self, counters: dict[int, str]) -> str:
        return self.text.format(*(view.element(counters) for view in self.views))


_STARTS = {"sum": "0.0f", "prod": "1.0f", "max": "-INFINITY", "min": "INFINITY", "argmax": "-INFINITY"}
_UPDATES = {
    "sum": "result += x;",
    "prod": "result *= x;",
    "max": "result = x > result ? x : result;",
    "min": "result = x < result ? x : result;",
    "argmax": "if (x > result) { result = x; position = k; }",
}


def assignment(target: ArrayPart, source: Expression) -> list[str]:
    heads, counters = _loops(target.part.shape, [target, *source.views])
    return _nested(heads, [f"{target.element(counters)} = {source.at(counters)};"])


def reduction(target: ArrayPart, source: Expression, how: str, axis: int, length: int) -> list[str]:
    """`target` has length 1 where `source` has `length`."""
    heads, counters = _loops(target.part.shape, [target, *source.views])
    step = [f"const float x = {source.at(counters | {axis: 'k'})};", _UPDATES[how]]
    body = [
        f"{'double' if how == 'sum' and length > 1000 else 'float'} result = {_STARTS[how]};",
        *(["int position = 0;"] if how == "argmax" else []),
        *_nested([f"for (int k = 0; k < {length}; k++)"], step),
        f"{target.element(counters)} = (float){'position' if how == 'argmax' else 'result'};",
    ]
    return _nested(heads, body)


def _loops(shape: Sequence[int], views: Sequence[ArrayPart]) -> tuple[list[str], dict[int, str]]:
    """The loops over a shape, and their counters. Axes that follow on in every view share a loop."""
    lengths: dict[int, int] = {}
    for axis, length in enumerate(shape):
        if length == 1:
            continue
        outer = max(lengths, default=None)
        if outer is not None and all(v.part.strides[outer] == v.part.strides[axis] * length for v in views):
            length *= lengths.pop(outer)
        lengths[axis] = length
    counters = {axis: f"i{depth}" for depth, axis in enumerate(lengths)}
    return [f"for (int {i} = 0; {i} < {lengths[axis]}; {i}++)" for axis, i in counters.items()], counters


def _nested(heads: Sequence[str], body: list[str]) -> list[str]:
    if len(body) > 1 and not heads:
        return ["{", *(f"    {line}" for line in body), "}"]
    for depth, head in enumerate(reversed(heads)):
        inner = [f"    {line}" for line in body]
        body = [f"{head} {{", *inner, "}"] if depth == 0 and len(body) > 1 else [head, *inner]
    return body
