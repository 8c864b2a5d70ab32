"""Operators that stretch a map to a stated length."""

from fractions import Fraction

import numpy as np
import onnx_ir as ir

from pipeline.graph.nodes import attribute
from pipeline.stages.size.axes import (
    Axis,
    FollowedShape,
    Part,
    fixed,
    follows,
    lengthened,
    merged,
    moves,
    new,
    old,
    scaled,
)
from pipeline.stages.size.rules.broadcast import agree, partner
from pipeline.stages.size.walk import Held, SizeDoesNotFit, SizeWalk, Unexplained

_ANOTHER_MAP = "the length of another map"


def resize(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    shape = walk.shape(node)
    where = [axis % len(shape) for axis in attribute(node, "axes", range(len(shape)))]
    cropping = attribute(node, "coordinate_transformation_mode") == "tf_crop_and_resize"
    if cropping or attribute(node, "keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Unexplained(node, "crops or keeps the aspect ratio")
    if walk.argument(node, 3)[1]:
        return _by_sizes(walk, node, shape, where)
    return _by_scales(walk, node, shape, where)


def _by_sizes(walk: SizeWalk, node: ir.Node, shape: FollowedShape, where: list[int]) -> FollowedShape:
    slot, written, rewritten = walk.argument(node, 3)
    lengths = dict(zip(where, written, strict=True))
    target = [lengths.get(index, old(axis)) for index, axis in enumerate(shape)]
    result, rules = list(shape), []
    for index, before, after in zip(where, written, rewritten, strict=True):
        if before != after:
            result[index] = _as_computed(
                walk, shape[index], before, after, last=_is_last(shape, target, index)
            )
        elif before != old(shape[index]) and not walk.traced:
            result[index] = fixed(before)
        else:
            result[index], rule = _stretched(walk, node, shape, target, index)
            rules += [rule] if rule else []
    sizes = [result[index] for index in where]
    if rewritten != list(map(new, sizes)):
        rule = rules[0] if rules else "follows its axes"
        walk.note(node, slot, "sizes", rule, (written, list(map(new, sizes))), sizes, sizes)
    elif follows(*shape, *sizes):
        rule = "computed from the shape" if written != rewritten else rules[0] if rules else "fits as it is"
        walk.keep(node, slot, "sizes", rule, rewritten, [*shape, *sizes])
    return tuple(result)


def _as_computed(walk: SizeWalk, axis: Axis, before: int, after: int, *, last: bool) -> Axis:
    """The axis whose lengths the graph works out itself. `last`: no later axis is stretched, so it is a width."""
    if (old(axis), new(axis)) == (before, after):
        return axis
    part = merged(axis)
    for role in [part.role] if part.role else "whn" if last else "hwn":
        for other in walk.maps_of(role, before):
            if other.new == after:
                return (other,)
    if part.follows:
        return lengthened(part, before, after, Fraction(part.old, before))
    return (Part(before, after, "?", follows(tuple(walk.sides.values()))),)


def _is_last(shape: FollowedShape, target: list[int], index: int) -> bool:
    stretched = [
        at for at, (axis, length) in enumerate(zip(shape, target, strict=True)) if old(axis) != length
    ]
    return index == len(shape) - 1 or (len(stretched) > 1 and index == stretched[-1])


def _stretched(
    walk: SizeWalk, node: ir.Node, shape: FollowedShape, target: list[int], index: int
) -> tuple[Axis, str]:
    """What a length that was noted down at the old size stands for, and by which rule."""
    part, length = merged(shape[index]), target[index]
    if length == part.old:
        return shape[index], ""
    if (joins := partner(walk, node, target)) and not merged(joins[index]).plain:
        return joins[index], _ANOTHER_MAP
    if not part.role:
        other = _map_by_place(walk, target, index) if part.old == 1 else None
        if other and all(merged(axis).role != other.role for axis in shape):
            return (other,), _ANOTHER_MAP
        return fixed(length), ""
    ratio = Fraction(length, part.old)
    whole = 1 in (ratio.numerator, ratio.denominator)
    if part.follows and walk.told(node) is False:
        return fixed(length), "a fixed size"
    if others := sorted(walk.maps_of(part.role, length), key=lambda other: other.stride != 1):
        return (others[0],), _ANOTHER_MAP
    if not part.follows:
        return lengthened(part, length, length, 1 / ratio), ""
    ratios = {
        Fraction(size, old(axis)) for size, axis in zip(target, shape, strict=True) if merged(axis).spatial
    }
    is_input = part == walk.sides.get(part.role)
    if is_input:
        scaling, always = f"a scaling of the input by {ratio}", f"a Resize to {length} at every size"
        if not walk.rebuilds(node, scaling, always, guess=len(ratios) == 1 and whole):
            return fixed(length), "a fixed size"
    if is_input or (len(ratios) == 1 and (whole or ratio.denominator <= 4)):
        return (scaled(part, ratio),), f"{ratio} times its input"
    if part.old > 1 and (length - 1) % (part.old - 1) == 0:
        step = (length - 1) // (part.old - 1)
        return lengthened(part, length, (part.new - 1) * step + 1, Fraction(1, step)), f"{step} steps a cell"
    raise Unexplained(
        node, f"stretches {part.old} cells to {length}, which is no multiple and no other map's length"
    )


def _map_by_place(walk: SizeWalk, target: list[int], index: int) -> Part | None:
    """For a pooled map that is spread out again: an earlier map with the target's height and width."""
    for first in (2, 1) if len(target) == 4 else ():
        rows, columns = walk.maps_of("h", target[first]), walk.maps_of("w", target[first + 1])
        if rows and columns:
            return {first: rows[0], first + 1: columns[0]}.get(index)
    return None


def _scaled_length(length: int, scale: float) -> int:
    return int(np.float32(length) * np.float32(scale))


def _by_scales(walk: SizeWalk, node: ir.Node, shape: FollowedShape, where: list[int]) -> FollowedShape:
    slot, written, rewritten = walk.argument(node, 1 if len(node.inputs) < 3 else 2, "scales")
    target = list(map(old, shape))
    for index, scale in zip(where, written, strict=True):
        target[index] = _scaled_length(target[index], scale)
    result, scales, rules = list(shape), list(rewritten), []
    for at, (index, scale) in enumerate(zip(where, written, strict=True)):
        part = merged(shape[index])
        lengths = target[index], _scaled_length(part.new, rewritten[at])
        if scale != rewritten[at]:
            result[index] = _as_computed(walk, shape[index], *lengths, last=_is_last(shape, target, index))
        elif scale != 1 and walk.traced and (not part.role or not _is_round(scale)):
            result[index], rule = _stretched(walk, node, shape, target, index)
            if moves(result[index]) or part.follows:
                scales[at] = _scale_to(part.new, new(result[index]))
                rules.append(rule)
        elif scale != 1:
            result[index] = lengthened(part, *lengths, 1 / Fraction(scale).limit_denominator(64))
        if new(result[index]) < 1:
            raise SizeDoesNotFit(node, f"leaves nothing of a map of {part.new}")
    if rules:
        stretched = [index for index, scale in zip(where, written, strict=True) if scale != 1]
        given, made = [shape[index] for index in stretched], [result[index] for index in stretched]
        exact = attribute(node, "mode", "nearest") != "nearest" or not follows(*given)
        freed = [result[index] for index in where] if exact and len(where) == len(shape) else None
        after = np.where(np.isclose(scales, written, rtol=3e-7, atol=0), written, scales).tolist()
        walk.note(node, slot, Held.SCALES, rules[0], (written, after), given + made, freed)
    elif follows(*shape):
        walk.keep(node, slot, Held.SCALES, "the same at every size", rewritten, shape)
    return tuple(result)


def _is_round(scale: float) -> bool:
    """Whether someone chose it, rather than an exporter dividing two lengths."""
    return (scale * 4).is_integer() or abs(1 / scale - round(1 / scale)) < 1e-5


def _scale_to(length: int, target: int) -> float:
    """The float32 scale that gives `target`, whichever precision the product is rounded down in."""
    scale = np.float32(target / length)
    return float(scale if float(scale) * length >= target else np.nextafter(scale, np.float32(np.inf)))


def expand(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    slot, written, rewritten = walk.argument(node, 1)
    shape = walk.shape(node)
    shape = (fixed(1),) * (len(written) - len(shape)) + shape
    lead = len(shape) - len(written)
    result = list(shape)
    target = [max(pair) for pair in zip(map(old, shape), [1] * lead + written, strict=True)]
    for index, (before, after) in enumerate(zip(written, rewritten, strict=True), lead):
        if old(shape[index]) == 1 and not moves(shape[index]):
            result[index] = _spread(walk, node, shape, target, index, after if after != before else None)
        elif before not in (1, old(shape[index])):
            raise SizeDoesNotFit(node, f"cannot stretch {old(shape[index])} cells to {before}")
    entries = [1 if entry == 1 else axis for entry, axis in zip(rewritten, result[lead:], strict=True)]
    lengths = [entry if isinstance(entry, int) else new(entry) for entry in entries]
    if lengths != rewritten:
        walk.note(node, slot, "target", "follows its axes", (written, lengths), result, entries)
    elif follows(*result):
        walk.keep(node, slot, "target", "fits as it is", rewritten, result)
    return tuple(result)


def _spread(
    walk: SizeWalk, node: ir.Node, shape: FollowedShape, target: list[int], index: int, computed: int | None
) -> Axis:
    """What an axis of length 1 is repeated to."""
    if computed is not None:
        return _as_computed(walk, shape[index], target[index], computed, last=_is_last(shape, target, index))
    return _stretched(walk, node, shape, target, index)[0] if walk.traced else fixed(target[index])


def tile(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    slot, written, rewritten = walk.argument(node, 1)
    shape = walk.shape(node)
    target = [old(axis) * count for axis, count in zip(shape, written, strict=True)]
    repeats = [
        _spread(walk, node, shape, target, index, after if after != before else None)
        if old(axis) == 1 and not moves(axis)
        else _as_computed(walk, fixed(before), before, after, last=False)
        for index, (axis, before, after) in enumerate(zip(shape, written, rewritten, strict=True))
    ]
    if rewritten != list(map(new, repeats)):
        walk.note(node, slot, "repeats", _ANOTHER_MAP, (written, list(map(new, repeats))), repeats, repeats)
    return tuple(
        tuple(part for part in (*count, *axis) if part.old > 1 or part.role) or fixed(1)
        for count, axis in zip(repeats, shape, strict=True)
    )


def grid_sample(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    grid = walk.tensor(node, 1)
    if grid and grid.baked and follows(*walk.shape(node)[2:]):
        raise Unexplained(node, "samples at positions that were noted down at the old size")
    if (
        walk.traced
        and follows(*walk.shape(node)[2:])
        and any(follows(*span.shape) - {"n"} for span in walk.spans)
    ):
        raise Unexplained(node, "samples at positions that were scaled to -1..1 for the old size")
    shared = agree(walk, node, {0: "ncab", 1: "nhwp"}, broadcast=False)
    return tuple(shared[key] for key in "nchw")
