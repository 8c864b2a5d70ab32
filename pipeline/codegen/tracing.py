"""Restates some of a value's elements so that they are computed from only the elements that they need.

The wanted elements are an array of positions in the flattened value, whose first axis is the rows. NumPy carries
the positions back through each step, until they reach a source: an input, a constant, or a value that has to be
computed whole. There the caller says how they are read.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pipeline.codegen.arithmetic import EXP, SIGMOID
from pipeline.codegen.values import (
    Reduction,
    Value,
    apply,
    broadcast,
    concat,
    constant,
    reduce,
    reshape,
    without_repeats,
)

_MOST_PIECES = 8  # each piece of a concat is written out on its own, so one with more is computed whole
_RISING = (SIGMOID, EXP)


class RowsDiffer(Exception):
    """The rows come from different parts of a concat, so each run of them has to be traced alone."""

    def __init__(self, edges: list[int]) -> None:
        self.edges = edges


def numbered(x: Value) -> np.ndarray:
    """Each element's position."""
    return np.arange(x.size, dtype=np.int32).reshape(x.shape)


@dataclass
class Tracer:
    rows: int  # the length of the first axis of what `read` gives
    read: Callable[[Value, np.ndarray], Value]  # a source at these positions
    whole: set[Value]  # the values that are computed whole; the tracer adds to them
    _done: dict[tuple[Value, tuple[int, ...], bytes], Value] = field(default_factory=dict)

    def at(self, x: Value, positions: np.ndarray) -> Value:
        """Of the positions' shape, but for the first axis: that has `rows`, or 1 where the positions have 1."""
        columns = positions.shape[1:]
        positions = positions.reshape(len(positions), *(length for length in columns if length > 1))
        key = (x, positions.shape, positions.tobytes())
        if key not in self._done:
            traced = None if x in self.whole else self._traced(x, positions)
            if traced is None:
                self.whole.add(x)
                traced = self.read(x, positions)
            self._done[key] = broadcast(traced, self._shape(positions))
        return reshape(self._done[key], (self._done[key].shape[0], *columns))

    def _shape(self, positions: np.ndarray) -> tuple[int, ...]:
        return (self.rows if len(positions) > 1 else 1, *positions.shape[1:])

    def _traced(self, x: Value, positions: np.ndarray) -> Value | None:
        """None where `x` is a source."""
        if x.kind == "constant" and len(positions) == 1:
            return constant(x.detail.ravel()[positions])
        if not x.arguments:
            return None
        first = x.arguments[0]
        match x.kind:
            case "reshape":
                return self.at(first, positions)
            case "transpose":
                return self.at(first, numbered(first).transpose(x.detail).take(positions))
            case "slice":
                return self.at(first, numbered(first)[x.detail].take(positions))
            case "take" if x.arguments[1].kind == "constant":
                indices = x.arguments[1].detail.astype(np.intp)
                return self.at(first, numbered(first).take(indices, x.detail, mode="wrap").take(positions))
            case "broadcast":
                return self._spread(first, x.shape, positions)
            case "apply":
                return apply(x.detail, *(self._spread(each, x.shape, positions) for each in x.arguments))
            case "concat":
                return self._concat(x, positions)
            case "reduce" if len(positions) > 1 and positions.size <= x.size:
                how, axis = x.detail
                along = np.moveaxis(numbered(first), axis, -1).reshape(x.size, -1)
                return _reduced(how, self.at(first, along[positions]))
            case "matmul" if len(positions) > 1:
                return self._matmul(x, positions)
        return None

    def _spread(self, x: Value, shape: tuple[int, ...], positions: np.ndarray) -> Value:
        if x.size == 1:
            return self.at(x, np.zeros((1,) * positions.ndim, np.int32))
        if x.shape != shape:
            positions = without_repeats(np.broadcast_to(numbered(x), shape).take(positions))
        return self.at(x, positions)

    def _concat(self, x: Value, positions: np.ndarray) -> Value | None:
        owners = [np.full(part.shape, index, np.int32) for index, part in enumerate(x.arguments)]
        owner = without_repeats(np.concatenate(owners, x.detail).take(positions))
        if owner.size == 1:
            within = np.concatenate([numbered(part) for part in x.arguments], x.detail)
            return self.at(x.arguments[owner.item()], within.take(positions))
        axis = next(axis for axis, length in enumerate(owner.shape) if length > 1)
        changes = np.diff(np.moveaxis(owner, axis, 0).reshape(owner.shape[axis], -1), axis=0).any(axis=1)
        edges = [0, *(np.flatnonzero(changes) + 1).tolist(), owner.shape[axis]]
        if len(edges) > _MOST_PIECES + 1:
            return None
        if axis == 0:
            raise RowsDiffer(edges)
        pieces = (positions.take(range(*edge), axis) for edge in itertools.pairwise(edges))
        return concat([self.at(x, piece) for piece in pieces], axis)

    def _matmul(self, x: Value, positions: np.ndarray) -> Value | None:
        """Only a product that uses each element of its larger factor once, as a weighted sum of bins does."""
        a, b = x.arguments
        depth = a.shape[-1]
        if positions.size * depth > max(a.size, b.size):
            return None
        place = np.unravel_index(positions, x.shape)
        lines = numbered(a)[..., None, :], numbered(b).swapaxes(-1, -2)[..., None, :, :]
        left, right = (
            self.at(factor, without_repeats(np.broadcast_to(line, (*x.shape, depth))[place]))
            for factor, line in zip((a, b), lines, strict=True)
        )
        return _reduced("sum", left * right)


def _reduced(how: Reduction, x: Value) -> Value:
    """Along the last axis, which goes. The largest sigmoid is that of the largest value, so only one is computed."""
    if how == "max" and x.kind == "apply" and x.detail in _RISING:
        return apply(x.detail, _reduced(how, x.arguments[0]))
    return reshape(reduce(how, x, [x.rank - 1]), x.shape[:-1])
