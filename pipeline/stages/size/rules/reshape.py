"""Reshape: deals the parts of the input's axes out to the target's, which gives each its new length."""

from dataclasses import replace
from fractions import Fraction
from itertools import accumulate
from math import prod
from operator import mul

import onnx_ir as ir

from pipeline.graph.nodes import attribute
from pipeline.stages.size.axes import (
    Axis,
    FollowedShape,
    Part,
    fixed,
    follows,
    joined,
    merged,
    new,
    old,
    scaled,
)
from pipeline.stages.size.walk import SizeDoesNotFit, SizeWalk, Stop, Unexplained

_LARGEST_BLOCK = 8  # of a side cut in two, an inner piece up to this long is taken for a block of fixed size


def reshape(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    shape = walk.shape(node)
    slot, written, rewritten = walk.argument(node, 1, "shape")
    copies = not attribute(node, "allowzero")
    lengths = _resolved(written, list(map(old, shape)), copies)
    if lengths is None:
        ratio = None if min(written) < 1 else Fraction(prod(written), prod(map(old, shape)))
        raise SizeDoesNotFit(node, f"cannot make {written} of {list(map(old, shape))}", ratio)
    as_written = _resolved(rewritten, list(map(new, shape)), copies)
    computed = [
        index for index, pair in enumerate(zip(written, rewritten, strict=True)) if len(set(pair)) > 1
    ]
    try:
        result = _Dealer(walk, node, lengths, computed, written).deal(shape)
    except Stop:
        if as_written is None or len(computed) < 2:
            raise
        # The graph works the target out itself, in a way that mixes the axes.
        pairs = zip(lengths, as_written, strict=True)
        result = tuple(fixed(a) if a == b else (Part(a, b, "?", follows(*shape)),) for a, b in pairs)
    if not follows(*shape):
        return result
    if as_written == list(map(new, result)):
        walk.keep(
            node, slot, "target", "computed from the shape" if computed else "fits as it is", rewritten, shape
        )
    else:
        target = [-1 if entry == -1 else new(axis) for entry, axis in zip(written, result, strict=True)]
        walk.note(node, slot, "target", "follows its axes", (written, target), shape, result)
    return result


def _resolved(target: list[int], lengths: list[int], copies: bool) -> list[int] | None:
    """The target without its zeros and its -1; None if it does not fit."""
    target = [lengths[index] if entry == 0 and copies else entry for index, entry in enumerate(target)]
    if -1 in target and (rest := -prod(target)) > 0:
        target[target.index(-1)] = prod(lengths) // rest
    return target if prod(target) == prod(lengths) else None


class _Dealer:
    def __init__(
        self, walk: SizeWalk, node: ir.Node, lengths: list[int], computed: list[int], written: list[int]
    ):
        self.walk, self.node, self.lengths = walk, node, lengths
        self.computed = computed
        self.open = [*computed, *(index for index, entry in enumerate(written) if entry == -1)]
        self.cut: list[Part] = []

    def deal(self, shape: FollowedShape) -> FollowedShape:
        if 0 in self.lengths:
            return tuple(map(fixed, self.lengths))
        parts = [part for axis in shape for part in axis]
        pending = _fused([part for part in parts if part.old > 1])
        groups = [self._take(pending, index, self.lengths[index]) for index in range(len(self.lengths))[::-1]]
        groups.reverse()
        for group in groups:
            if any(part is piece for part in group for piece in self.cut) and _sides(group) > 1:
                raise Unexplained(self.node, f"cuts across the rows of a map to make {self.lengths}")
        self._place_ones(parts, groups)
        return _pixel_shuffled(tuple(tuple(group) or fixed(1) for group in groups))

    def _take(self, pending: list[Part], index: int, length: int) -> list[Part]:
        """Takes parts that multiply to `length` off the end."""
        group: list[Part] = []
        while length > 1:
            part = pending.pop() if pending else None
            if part is None or (length % part.old and part.old % length):
                raise Unexplained(self.node, f"cuts across the rows of a map to make {self.lengths}")
            if length % part.old:
                outer, part = self._split(part, index, length, _sides(group) > 0)
                pending.extend(outer)
            group.insert(0, part)
            length //= part.old
        return group

    def _split(self, part: Part, index: int, inner: int, rows: bool) -> tuple[list[Part], Part]:
        """`rows`: the inner piece is joined with the map's other side, and so counts whole rows."""
        outer = part.old // inner
        if part.plain:
            return list(fixed(outer)), Part(inner, inner)
        if part.levels and merged((part,)).spatial:  # one side, rolled or padded
            part = merged((part,))
        if part.levels:
            levels = [
                [piece for piece in _fused(list(level)) if not (piece.plain and piece.old == 1)]
                for level in part.levels
            ]
            for level in levels:
                if not (level and level[-1].plain and level[-1].old % inner == 0):
                    raise Unexplained(self.node, f"cuts across joined maps to make {self.lengths}")
                level[-1:] = fixed(level[-1].old // inner)
            return list(joined([tuple(level) for level in levels])), Part(inner, inner)
        inner_grows = bool(part.follows) and self._inner_grows(part, index, inner, rows)
        block = outer if inner_grows else inner
        if part.new % block:
            raise SizeDoesNotFit(
                self.node, f"cannot cut {part.new} cells into {'' if inner_grows else 'blocks of '}{block}"
            )
        piece = scaled(part, Fraction(1, block))
        pieces = (
            [*fixed(outer), replace(piece, stride=part.stride)] if inner_grows else [piece, *fixed(inner)]
        )
        if part.follows and part.spatial:
            self.cut += pieces[:1] if rows else pieces
        return pieces[:1], pieces[1]

    def _inner_grows(self, part: Part, index: int, inner: int, rows: bool) -> bool:
        """Whether a side that is cut in two keeps its number of blocks, rather than their size."""
        if (told := self.walk.told(self.node)) is not None and part.spatial:
            return told
        for hints in (self.computed, self.open):
            if (index in hints) != (index - 1 in hints):
                return index in hints
        outer = part.old // inner
        if inner <= outer and (outer > _LARGEST_BLOCK or not part.spatial):
            return False
        # Blocks are square, so the piece that both sides have in common is the fixed one.
        pairs = list(zip(self.lengths, self.lengths[1:], strict=False))
        others = [
            pair for at, pair in enumerate(pairs) if abs(at - index + 1) == 2 and pair != (outer, inner)
        ]
        if not rows and any(pair[1] == inner for pair in others):
            return False
        if inner > _LARGEST_BLOCK and not rows:
            raise Unexplained(
                self.node,
                f"cuts a side of {part.old} into {outer} x {inner}, and nothing shows which of the two grows "
                f"(name it in input.rebuild for {outer} blocks, or in input.keep for blocks of {inner})",
            )
        growing, kept = f"{outer} blocks that grow with the map", f"blocks of {inner}, whose number grows"
        return self.walk.rebuilds(
            self.node, growing, kept, guess=rows, sure=part.old == part.new and inner <= outer
        )

    def _place_ones(self, parts: list[Part], groups: list[list[Part]]) -> None:
        """Parts of length 1, such as the batch, leave no trace in the target; their place in the order tells."""
        ones: dict[int, list[Part]] = {}
        for part, before in zip(parts, accumulate((part.old for part in parts), mul), strict=True):
            if part.old == 1:
                ones.setdefault(before, []).append(part)
        starts = [1, *accumulate(self.lengths, mul)]
        for before, here in ones.items():
            slots = [
                index for index, length in enumerate(self.lengths) if length == 1 and starts[index] == before
            ]
            bearers = [part for part in here if not part.plain]
            if len(slots) == len(here) and not any(
                i in self.open and p.plain for i, p in zip(slots, here, strict=True)
            ):
                for index, part in zip(slots, here, strict=True):
                    groups[index].append(part)
                continue
            if slots and bearers and bearers[0].role == "n":
                first = next((index for index in slots if index in self.computed), slots[0])
                groups[first].append(bearers.pop(0))
                slots = slots[slots.index(first) + 1 :]
            if slots and len(slots) >= len(bearers) and len(bearers) > 1:
                for index, part in zip(slots[-len(bearers) :], bearers, strict=True):
                    groups[index].append(part)
            elif slots and not (len(bearers) == 1 and self._beside_other_side(bearers[0], groups)):
                groups[next((index for index in slots if index in self.open), slots[-1])] += bearers
            elif bearers:
                self._tuck_in(bearers, before, groups, starts)

    def _beside_other_side(self, part: Part, groups: list[list[Part]]) -> bool:
        """Whether the map's other side went to an axis with a -1, which then is the flattened map."""
        return part.spatial and any(
            _sides(groups[index]) for index in self.open if index not in self.computed
        )

    def _tuck_in(self, bearers: list[Part], before: int, groups: list[list[Part]], starts: list[int]) -> None:
        """Puts them into a neighbouring axis: that of the map's other side, or with a -1, or the later one."""
        near = [
            i for i, length in enumerate(self.lengths) if length > 1 and starts[i] <= before <= starts[i + 1]
        ]
        if not near and not groups:
            raise Unexplained(self.node, "drops an axis whose length changes")
        index = max(near or [len(groups) - 1], key=lambda i: (_sides(groups[i]), i in self.open, i))
        reached = accumulate((part.old for part in groups[index]), mul, initial=starts[index])
        at = next((at for at, count in enumerate(reached) if count >= before), len(groups[index]))
        while at < len(groups[index]) and groups[index][at].old == 1:
            at += 1
        groups[index][at:at] = bearers


def _sides(group: list[Part]) -> int:
    return len({part.role for part in group if part.spatial})


def _fused(parts: list[Part]) -> list[Part]:
    """With neighbouring plain parts made one, since a Reshape may cut those anywhere."""
    result: list[Part] = []
    for part in parts:
        if result and part.plain and result[-1].plain:
            result[-1:] = fixed(result[-1].old * part.old)
        else:
            result.append(part)
    return result


def _pixel_shuffled(shape: FollowedShape) -> FollowedShape:
    """(height x r, width x r) is a finer map."""

    def finer(axis: Axis) -> bool:
        return len(axis) == 2 and axis[0].spatial and axis[1].plain

    if sum(map(finer, shape)) != 2:
        return shape
    return tuple((merged(axis),) if finer(axis) else axis for axis in shape)
