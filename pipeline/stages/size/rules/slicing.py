"""Operators that take part of an axis."""

from fractions import Fraction
from itertools import accumulate

import numpy as np
import onnx_ir as ir

from pipeline.graph.nodes import attribute
from pipeline.stages.size.axes import (
    Axis,
    FollowedShape,
    Part,
    fixed,
    follows,
    joined,
    lengthened,
    levels_of,
    merged,
    moves,
    new,
    old,
    plain,
    scaled,
)
from pipeline.stages.size.rules.broadcast import follow_along, partner
from pipeline.stages.size.walk import FreeForm, SizeDoesNotFit, SizeWalk, Unexplained

_OPEN_END = 2**31 - 1
_STARTS, _ENDS = 1, 2  # among the inputs of a Slice


def _pieces(axis: Axis) -> tuple[Axis, ...]:
    """The stretches that an axis falls into by its make: joined levels, or the steps of a plain outer part."""
    if len(axis) > 1 and axis[0].plain:
        return (axis[1:],) * axis[0].old
    return levels_of(axis)


def _between_pieces(axis: Axis, start: int, end: int) -> tuple[int, Axis] | None:
    """The new start of a stretch of whole pieces, and the stretch."""
    pieces = _pieces(axis)
    edges = list(accumulate(map(old, pieces), initial=0))
    if start not in edges or end not in edges:
        return None
    first, last = edges.index(start), edges.index(end)
    return sum(map(new, pieces[:first])), joined(pieces[first:last])


def _position(walk: SizeWalk, node: ir.Node, axis: Axis, at: int) -> int:
    """Where a position that was noted down at the old size lies at the new."""
    part = merged(axis)
    margin = min(at, part.old - at)
    if margin and len(axis) > 1 and axis[-1].spatial and margin % axis[-1].old == 0 and axis[-1].old > 1:
        raise Unexplained(node, f"cuts a flattened map between its rows, at {at}")
    if margin and walk.told(node) is False and at <= part.new:
        return at
    if margin == 0 or (part.role != "n" and (4 * margin < part.old or margin == 1 < part.old - 1)):
        return at if at == margin else part.new - margin
    if part.spatial and 2 * at == part.old:
        if walk.rebuilds(node, f"a cut at the middle of {part.old} cells", f"a cut at {at}", guess=True):
            return part.new // 2
        raise SizeDoesNotFit(node, f"cannot cut {part.new} cells at {at}")
    raise Unexplained(node, f"cuts an axis of {part.old} at {at}, which is neither a margin nor the middle")


def slice_(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    shape = list(walk.shape(node))
    bounds = [walk.argument(node, _STARTS, "starts"), walk.argument(node, _ENDS, "ends")]
    where = walk.axes(node, 3, len(shape)) or list(range(len(bounds[0][1])))
    steps = walk.argument(node, 4)[1] or [1] * len(where)
    computed = [bool((tensor := walk.tensor(node, slot)) and tensor.computed) for slot in (_STARTS, _ENDS)]
    target = list(map(old, shape))
    for at, index in enumerate(where):
        target[index] = len(range(target[index])[bounds[0][1][at] : bounds[1][1][at] : steps[at]])
    starts, ends = (list(rewritten) for _, _, rewritten in bounds)
    rule = "the same margins"
    for at, (index, step) in enumerate(zip(where, steps, strict=True)):
        axis, written = shape[index], [bounds[0][1][at], bounds[1][1][at]]
        span = range(old(axis))[written[0] : written[1] : step]
        whole = _between_pieces(axis, span.start, span.stop) if step == 1 and not plain(axis) else None
        if whole and not any(computed):
            shape[index] = whole[1]
            wanted = range(whole[0], whole[0] + new(whole[1]))
            if range(new(axis))[starts[at] : ends[at]] != wanted:
                starts[at], ends[at], rule = wanted.start, wanted.stop, "follows its axes"
            continue
        if moves(axis) and walk.traced and not any(computed):
            other = _cropped_to(walk, node, axis, target, index, span)
            if other and (start := _crop_start(walk, node, axis, other, written, span)) is not None:
                starts[at], rule = start, "the length of another map"
                ends[at] = start + other.new
                if starts[at] < 0 or ends[at] > new(axis):
                    raise SizeDoesNotFit(node, f"cannot take {other.new} cells of {new(axis)}")
                if written[0] < 0:
                    starts[at], ends[at] = -other.new, max(written[1], new(axis))
                shape[index] = (other,)
                continue
        if moves(axis) and walk.traced:
            for values, is_computed in zip((starts, ends), computed, strict=True):
                if not is_computed:
                    values[at] = _bound(walk, node, axis, values[at], step, is_end=values is ends)
        count = len(range(new(axis))[starts[at] : ends[at] : step])
        if count == 0 < len(span):
            raise SizeDoesNotFit(node, f"leaves nothing of an axis of {new(axis)}")
        if whole and new(whole[1]) == count:
            shape[index] = whole[1]
        elif count == len(span) and (not moves(axis) or _has_fixed_length(axis, span)):
            shape[index] = (
                fixed(count) if merged(axis).follows else lengthened(merged(axis), count, count, abs(step))
            )
        elif not moves(axis):
            shape[index] = (Part(len(span), count, "?", follows(tuple(walk.sides.values()))),)
        else:
            shape[index] = lengthened(merged(axis), len(span), count, abs(step))
    _note_bounds(walk, node, _STARTS, "starts", starts, where, rule)
    _note_bounds(walk, node, _ENDS, "ends", ends, where, rule)
    return tuple(shape)


def _crop_start(
    walk: SizeWalk, node: ir.Node, axis: Axis, other: Part, written: list[int], span: range
) -> int | None:
    """Where a crop to the length of another map starts at the new size; None if it is no such crop."""
    spare = new(axis) - other.new
    if written[0] < 0 and span.stop == old(axis):
        as_map, kept = "a crop to the length of another map", f"the last {len(span)} cells"
        return spare if walk.rebuilds(node, as_map, kept, guess=True, sure=other.new == other.old) else None
    if min(written) < 0 or written[1] > old(axis):
        return None
    if span.start == 0 or abs(old(axis) - span.stop - span.start) > 1:
        return span.start
    # A margin that is odd shows which way the middle was rounded.
    middle = (spare + (2 * span.start > old(axis) - len(span))) // 2
    offset = f"a crop at a fixed offset of {span.start}"
    centred = walk.rebuilds(node, "a crop of the middle", offset, guess=True, sure=middle == span.start)
    return middle if centred else span.start


def _note_bounds(
    walk: SizeWalk, node: ir.Node, position: int, what: str, values: list[int], where: list[int], rule: str
) -> None:
    """Notes a Slice's new starts or ends. Only ends that reach the end of their axes have a free form."""
    slot, written, rewritten = walk.argument(node, position, what)
    axes = [walk.shape(node)[index] for index in where]
    moving = list(filter(moves, axes))
    if values != rewritten:
        to_the_end = position == _ENDS and all(
            before == after or (before >= old(axis) and after >= new(axis))
            for before, after, axis in zip(written, values, axes, strict=True)
        )
        freed = [
            before if before == after else _OPEN_END for before, after in zip(written, values, strict=True)
        ]
        walk.note(node, slot, what, rule, (written, values), moving, freed if to_the_end else None)
    elif moving:
        walk.keep(node, slot, what, "fits as it is", rewritten, moving)


def _has_fixed_length(axis: Axis, span: range) -> bool:
    """Whether a stretch that is as long at both sizes would be so at any: a few rows at one end."""
    return old(axis) != new(axis) and abs(span.step) == 1 if len(span) > 1 else old(axis) > abs(span.step)


def _bound(walk: SizeWalk, node: ir.Node, axis: Axis, bound: int, step: int, *, is_end: bool) -> int:
    length = old(axis)
    far = -bound > 2 and (-2 * bound == length or 0 < 4 * (length + bound) < length)
    if far and step > 0 and merged(axis).spatial:
        after = bound * new(axis) // length if -2 * bound == length else bound + length - new(axis)
        moved, kept = f"a bound that follows the length, {after}", f"{-bound} cells from the end"
        return after if walk.rebuilds(node, moved, kept, guess=False, sure=after == bound) else bound
    if bound < 0 or (not is_end and bound < step):
        return bound
    if bound > length:  # "to the end", which some write as 9999
        return max(bound, new(axis))
    if step > 1 and is_end and length - bound < step:
        return new(axis) - (length - bound)
    return _position(walk, node, axis, bound)


def _cropped_to(
    walk: SizeWalk, node: ir.Node, axis: Axis, target: list[int], index: int, span: range
) -> Part | None:
    """The map that a crop brings this one to the length of."""
    part = merged(axis)
    if span.step != 1 or not part.spatial or 2 * len(span) <= part.old:
        return None
    if (joins := partner(walk, node, target)) and moves(joins[index]):
        return merged(joins[index])
    return next((other for other in walk.maps_of(part.role, len(span)) if other.stride == part.stride), None)


def split(walk: SizeWalk, node: ir.Node) -> list[FollowedShape | None]:
    shape = walk.shape(node)
    index = attribute(node, "axis", 0) % len(shape)
    axis, count = shape[index], len(node.outputs)
    slot, written, rewritten = walk.argument(node, 1, "split")
    before, after = written or _even(old(axis), count), rewritten or _even(new(axis), count)
    if sum(before) != old(axis):
        raise SizeDoesNotFit(
            node, f"cannot cut {old(axis)} cells into {before}", Fraction(sum(before), old(axis))
        )
    edges = list(accumulate(before, initial=0))
    wholes = [None if plain(axis) else _between_pieces(axis, *edges[at : at + 2]) for at in range(count)]
    part = merged(axis)
    if all(wholes):
        pieces = [whole[1] for whole in wholes if whole]
    elif not moves(axis):
        pieces = [lengthened(part, length, length) for length in before]
    elif written and written == rewritten and len(set(before)) > 1:
        moved = [_position(walk, node, axis, edge) for edge in edges]
        pieces = [
            fixed(a) if a == b and part.old != part.new else lengthened(part, a, b)
            for a, b in zip(before, np.diff(moved).tolist(), strict=True)
        ]
    elif written != rewritten or (not written and "num_outputs" in node.attributes):
        pieces = [lengthened(part, a, b) for a, b in zip(before, after, strict=True)]
    elif written and not walk.rebuilds(
        node, f"{count} equal parts", f"parts of {before[0]} and a rest", guess=True
    ):
        rest = lengthened(part, before[-1], part.new - sum(before[:-1]))
        pieces = [*map(fixed, before[:-1]), rest]
    elif part.new % count:
        raise SizeDoesNotFit(node, f"cannot cut {part.new} cells into {count} equal parts")
    else:
        share = scaled(part, Fraction(1, count))
        pieces = [lengthened(part, share.old, share.new)] * count
    if min(map(new, pieces)) < min(1, *before):
        raise SizeDoesNotFit(node, f"leaves nothing for one of its parts of {new(axis)} cells")
    if written and list(map(new, pieces)) != rewritten:
        freed = pieces if all(wholes) and isinstance(slot, int) else None
        walk.note(node, slot, "sizes", "follows its axes", (written, list(map(new, pieces))), [axis], freed)
    return [(*shape[:index], piece, *shape[index + 1 :]) for piece in pieces]


def _even(length: int, count: int) -> list[int]:
    each = -(-length // count)
    return [each] * (count - 1) + [length - each * (count - 1)]


def gather(walk: SizeWalk, node: ir.Node) -> FollowedShape | None:
    data, indices = walk.inputs(node)
    if data.shape is None:
        return None
    index = attribute(node, "axis", 0) % len(data.shape)
    axis, picked = data.shape[index], indices.shape
    _look_up(walk, node, index)
    if moves(axis) and indices.old is not None and not indices.computed and walk.traced:
        picked = _picked(walk, node, axis, indices.old)
    return None if picked is None else (*data.shape[:index], *picked, *data.shape[index + 1 :])


def _picked(walk: SizeWalk, node: ir.Node, axis: Axis, indices: np.ndarray) -> FollowedShape:
    """Constant indices into a moving axis: one row near an end, or every n-th row."""
    part = merged(axis)
    if part.role == "n":
        raise Unexplained(node, "takes one picture out of the batch")
    if indices.size == 1:
        at = indices.item()
        after = np.full_like(indices, at if at < 0 else _position(walk, node, axis, at))
        walk.note(
            node,
            1,
            "index",
            "the same margins",
            (indices, after),
            [axis],
            FreeForm.AS_IT_IS if after == at else None,
        )
        return tuple(map(fixed, indices.shape))
    start, second = indices.ravel()[:2].tolist()
    step = second - start
    if not (0 <= start < step and np.array_equal(indices, np.arange(start, part.old, step))):
        raise Unexplained(node, f"picks {indices.size} positions that were noted down at the old size")
    after = np.arange(start, part.new, step)
    walk.note(node, 1, "indices", f"steps of {step}", (indices, after), [axis])
    return (lengthened(part, len(indices), len(after), step),)


def _look_up(walk: SizeWalk, node: ir.Node, *candidates: int) -> None:
    """A constant table, such as priors, that is read at the positions of the best cells lies along their axis."""
    data, indices = walk.inputs(node)
    if data.shape and data.old is not None and indices.indexes:
        for index in candidates:
            if old(data.shape[index]) == old(indices.indexes):
                shape = (*data.shape[:index], indices.indexes, *data.shape[index + 1 :])
                follow_along(walk, node, 0, data, shape, broadcast=False)
                return


def gather_elements(walk: SizeWalk, node: ir.Node) -> FollowedShape | None:
    data, indices = walk.inputs(node)
    if data.shape and indices.baked and follows(*data.shape):
        raise Unexplained(node, "picks positions that were noted down at the old size")
    _look_up(walk, node, attribute(node, "axis", 0) % len(data.shape or [0]))
    return indices.shape


def top_k(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    shape = list(walk.shape(node))
    index = attribute(node, "axis", -1) % len(shape)
    axis = shape[index]
    slot, written, rewritten = walk.argument(node, 1, "k")
    if written != rewritten:
        shape[index] = (Part(written[0], rewritten[0], "?", follows(tuple(walk.sides.values()))),)
    elif moves(axis) and written[0] == old(axis):
        shape[index] = (Part(old(axis), new(axis), "?", follows(axis)),)
        walk.note(node, slot, "k", "all of its axis", (written, [new(axis)]), [axis])
    elif written[0] > new(axis):
        raise SizeDoesNotFit(node, f"cannot take the best {written[0]} of {new(axis)}")
    else:
        shape[index] = fixed(written[0])
    return tuple(shape)


def by_content(walk: SizeWalk, node: ir.Node) -> None:
    """Operators that pick by the picture's content. No length behind them comes from the input's size."""
    data, indices = walk.tensor(node, 0), walk.tensor(node, 1)
    if node.op_type in ("GatherND", "Compress") and data and data.shape and indices:
        if indices.baked and follows(*data.shape):
            raise Unexplained(node, "picks positions that were noted down at the old size")
        _look_up(walk, node, *range(len(data.shape)))
