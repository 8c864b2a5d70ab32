"""Convolutions, pools and padding.

Exporters write TensorFlow's SAME padding as the numbers that it came to at one size. Padding that is longer
at the end and equals SAME's is taken for it. Even padding that equals SAME's could be either; it follows the
rest of the model (`SizeWalk.assume_same`).
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import onnx_ir as ir

from pipeline.graph.nodes import attribute, constant_of, input_of
from pipeline.graph.windows import Sweep, declared_pads, declared_sweeps
from pipeline.stages.size.axes import Axis, FollowedShape, fixed, follows, lengthened, merged, moves, new, old
from pipeline.stages.size.rules.broadcast import partner, require_fixed
from pipeline.stages.size.walk import FreeForm, Held, SizeDoesNotFit, SizeWalk, Unexplained

_MOST_BINS = 8  # of an adaptive pool
_SAME = "SAME padding"


def _sweeps(walk: SizeWalk, node: ir.Node, sides: Sequence[Axis]) -> list[Sweep]:
    """At the old size, with the pads as they are written."""
    kernel = attribute(node, "kernel_shape") or [old(axis) for axis in walk.shape(node, 1)[2:]]
    return declared_sweeps(node, list(map(old, sides)), kernel)


def _same(sweep: Sweep, length: int) -> Sweep:
    """The same window on an axis of that length, with SAME padding."""
    return replace(sweep, length=length).auto_padded("SAME_UPPER")


def _pads_itself(node: ir.Node) -> bool:
    return attribute(node, "auto_pad", "").startswith("SAME")


def _is_same(walk: SizeWalk, node: ir.Node, sweeps: list[Sweep]) -> bool:
    if all(sweep.stride == 1 for sweep in sweeps):
        return False
    if any(sweep != _same(sweep, sweep.length) for sweep in sweeps):
        if any(sweep.before == sweep.after > 0 for sweep in sweeps):
            walk.padded_fixed.append(node)
        return False
    uneven = any(sweep.before != sweep.after for sweep in sweeps)
    (walk.padded_same if uneven else walk.padded_either).append(node)
    told = walk.told(node) if uneven or "Pool" not in node.op_type else None
    return walk.traced and (uneven or walk.assume_same if told is None else told)


def _slide(walk: SizeWalk, node: ir.Node, sides: FollowedShape) -> FollowedShape:
    before = _sweeps(walk, node, sides)
    if all(sweep.stride == 1 and sweep.before + sweep.after == sweep.span - 1 for sweep in before):
        return sides  # as most layers do, at any size
    after = [replace(sweep, length=new(side)) for sweep, side in zip(before, sides, strict=True)]
    if _pads_itself(node):
        before, after = ([_same(sweep, sweep.length) for sweep in sweeps] for sweeps in (before, after))
    elif follows(*sides) and not _padded_before(node) and _is_same(walk, node, before):
        after = [_same(sweep, sweep.length) for sweep in after]
        freed = None if any(sweep.dilation > 1 for sweep in before) else FreeForm.SAME_UPPER
        walk.note(node, "pads", Held.PADS, _SAME, (declared_pads(before), declared_pads(after)), sides, freed)
    elif follows(*sides) and any(sweep.stride > 1 and (sweep.before or sweep.after) for sweep in before):
        walk.keep(node, "pads", Held.PADS, "a fixed padding", declared_pads(before), sides)
    result = []
    for side, first, second in zip(sides, before, after, strict=True):
        if any(sweep.before + sweep.length + sweep.after < sweep.span for sweep in (first, second)):
            raise SizeDoesNotFit(node, f"has a window of {second.span} for a map of {new(side)}")
        counts = first.count, second.count
        unchanged = first.stride == 1 and counts == (old(side), new(side))
        result.append(side if unchanged else lengthened(merged(side), *counts, first.stride))
    return tuple(result)


def _padded_before(node: ir.Node) -> bool:
    writer = node.inputs[0] and node.inputs[0].producer()
    while writer and writer.op_type == "Transpose":
        writer = writer.inputs[0] and writer.inputs[0].producer()
    return bool(writer and writer.op_type == "Pad")


def conv(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    batch, channels, *sides = walk.shape(node)
    filters, _, *kernel = walk.shape(node, 1)
    require_fixed(node, channels)
    if follows(filters, *kernel):
        raise Unexplained(node, "has filters that depend on the input's size")
    padded = any(attribute(node, "pads", ())) or _pads_itself(node)
    for side, taps in zip(sides, kernel, strict=True):
        if moves(side) and old(side) == old(taps) > 3 and not padded and walk.traced:
            raise Unexplained(node, f"has learned weights for each of a map's {old(side)} rows or columns")
    return batch, fixed(old(filters)), *_slide(walk, node, tuple(sides))


def global_pool(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    batch, channels, *sides = walk.shape(node)
    return batch, channels, *(fixed(1) for _ in sides)


def pool(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    batch, channels, *sides = walk.shape(node)
    bins = _bins(walk, node, sides) if follows(*sides) and walk.traced else None
    if bins is None:
        return batch, channels, *_slide(walk, node, tuple(sides))
    kernel = list(attribute(node, "kernel_shape"))
    strides = list(attribute(node, "strides", [1] * len(kernel)))
    wide, steps = list(kernel), list(strides)
    for index, (side, count) in enumerate(zip(sides, bins, strict=True)):
        if count and new(side) % count:
            raise SizeDoesNotFit(node, f"cannot pool {new(side)} cells into {count} equal bins")
        if count:
            wide[index] = new(side) // count
            steps[index] = wide[index] if strides[index] == kernel[index] else strides[index]
    whole = all(count == 1 for count in bins)
    rule = "a pool over the whole side" if max(bins) == 1 else f"an adaptive pool with {max(bins)} bins"
    freed = FreeForm.GLOBAL_POOL if whole and node.op_type != "LpPool" and len(node.outputs) == 1 else None
    walk.note(node, "kernel_shape", "kernel", rule, (kernel, wide), sides, freed)
    if strides != steps or any(step > 1 for step in strides):
        walk.note(node, "strides", "strides", rule, (strides, steps), sides, freed)
    return (
        batch,
        channels,
        *(fixed(count) if count else side for side, count in zip(sides, bins, strict=True)),
    )


def _bins(walk: SizeWalk, node: ir.Node, sides: list[Axis]) -> list[int] | None:
    """How many cells a pool that was global or adaptive leaves of each side; 0 for one that it leaves alone."""
    windows = _sweeps(walk, node, sides)
    if any(declared_pads(windows)) or _pads_itself(node):
        return None
    averages = node.op_type == "AveragePool"
    spanned = [int(w.span == w.length) for w in windows]
    if any(spanned) and all(w.span == w.length or w.span == w.stride == 1 for w in windows):
        # A halving may happen to get a tiny map.
        halves = not averages and all(w.span <= 3 and w.stride == 2 for w in windows)
        sure = len(_pools_beside(node)) == 1 if halves else not all(w.span == w.stride == 2 for w in windows)
        whole, kept = "a pool over the whole map", f"a fixed window of {windows[0].span}"
        return spanned if walk.rebuilds(node, whole, kept, guess=not halves, sure=sure) else None
    if any(w.span != w.stride or w.length % w.span for w in windows):
        return None
    bins = [w.length // w.span for w in windows]
    guess, sure = _is_adaptive(node, windows, bins)
    adaptive = f"an adaptive pool with {'x'.join(map(str, bins))} bins"
    kept = f"a fixed window of {'x'.join(str(w.span) for w in windows)}"
    alike = all(old(side) == new(side) for side in sides)
    return bins if walk.rebuilds(node, adaptive, kept, guess=guess, sure=sure or alike) else None


def _pools_beside(node: ir.Node) -> list[ir.Node]:
    """The pools of the same map, with this one."""
    readers = [use.node for use in node.inputs[0].uses()]  # type: ignore[union-attr]
    return [
        other for other in readers if "Pool" in other.op_type or other.op_type in ("ReduceMean", "ReduceMax")
    ]


def _is_adaptive(node: ir.Node, windows: list[Sweep], bins: list[int]) -> tuple[bool, bool]:
    """For a pool whose windows tile the map: the likelier reading, and whether the graph settles it.

    People choose square windows or square numbers of bins, so on an oblong map the one that is square tells.
    """
    spans, lengths = [w.span for w in windows], [w.length for w in windows]
    if len(set(spans)) > 1 and len(set(bins)) == 1:
        return True, bins[0] <= _MOST_BINS or min(spans) > 2
    pools = _pools_beside(node)
    beside_global = any(list(attribute(other, "kernel_shape", lengths)) == lengths for other in pools)
    if max(bins) > _MOST_BINS:
        return False, not (beside_global and len(pools) > 2) and (max(spans) <= 4 or len(set(bins)) > 1)
    flattened = any(reader.op_type in ("Flatten", "Reshape") for reader in node.outputs[0].consumers())
    averages = node.op_type == "AveragePool"
    if averages and flattened and max(spans) == 1:
        return True, True
    if beside_global and len(pools) > 2:
        return (averages or flattened) and not (len(set(spans)) == 1 < len(set(bins))), False
    return False, not (max(spans) > 2 or flattened or beside_global or _is_spread_again(node, lengths))


def _is_spread_again(node: ir.Node, lengths: list[int]) -> bool:
    """Whether a Resize brings an average straight back to the lengths that it was made from."""
    reader = node
    for _ in range(4) if node.op_type == "AveragePool" else ():
        if not (readers := reader.outputs[0].consumers()):
            break
        if (reader := readers[0]).op_type == "Resize":
            sizes = constant_of(input_of(reader, 3))
            return sizes is not None and sizes.tolist()[2:] == lengths
    return False


def conv_transpose(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    batch, channels, *sides = walk.shape(node)
    require_fixed(node, channels)
    filters = fixed(old(walk.shape(node, 1)[1]) * attribute(node, "group", 1))
    windows, parts = _sweeps(walk, node, sides), [merged(side) for side in sides]
    extra = attribute(node, "output_padding", [0] * len(sides))
    stated = list(attribute(node, "output_shape", ()))
    lengths = stated[-len(sides) :] or [
        w.length * w.stride if _pads_itself(node) else w.transposed_length + more - w.before - w.after
        for w, more in zip(windows, extra, strict=True)
    ]
    results = [
        lengthened(part, length, length + (part.new - part.old) * w.stride, Fraction(1, w.stride))[0]
        for part, w, length in zip(parts, windows, lengths, strict=True)
    ]
    if not follows(*sides):
        return batch, filters, *((part,) for part in results)
    as_same = (
        not _pads_itself(node)
        and not any(extra)
        and all(
            declared_pads([w]) == declared_pads([_same(w, length)]) and -(-length // w.stride) == part.old
            for part, w, length in zip(parts, windows, lengths, strict=True)
        )
    )
    cropped = as_same and any(length % w.stride for w, length in zip(windows, lengths, strict=True))
    uneven = as_same and any(w.before != w.after for w in windows)
    if walk.traced and (stated or uneven or (as_same and walk.assume_same)):
        # It was told to reach the length of an earlier map.
        joins = partner(walk, node, [old(batch), old(filters), *lengths])
        for index, (part, w) in enumerate(zip(parts, windows, strict=True)):
            earlier = [merged(joins[index + 2])] if joins else walk.maps_of(part.role, lengths[index])
            results[index] = next((m for m in earlier if -(-m.new // w.stride) == part.new), results[index])
        if stated:
            after = [*stated[: -len(sides)], *(part.new for part in results)]
            after[0] = new(batch) if len(stated) > len(sides) else after[0]
            walk.note(node, "output_shape", "output shape", "the length of its map", (stated, after), sides)
        else:
            same = [_same(w, part.new) for w, part in zip(windows, results, strict=True)]
            pads = declared_pads(windows), declared_pads(same)
            walk.note(node, "pads", Held.PADS, _SAME, pads, sides, None if cropped else FreeForm.AS_IT_IS)
    return batch, filters, *((part,) for part in results)


def pad(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    shape = walk.shape(node)
    slot, written, rewritten = walk.argument(node, 1, "pads")
    where = walk.axes(node, 3, len(shape)) or list(range(len(shape)))
    before, after = (
        {axis: (pads[index], pads[index + len(where)]) for index, axis in enumerate(where)}
        for pads in (written, rewritten)
    )
    moving = [shape[axis] for axis in where if moves(shape[axis])]
    sweeps = _sweeps_behind(walk, node, before) if moving and written == rewritten else {}
    if written != rewritten:
        walk.keep(node, slot, Held.PADS, "computed from the shape", rewritten, moving)
    elif sweeps and _is_same(walk, node, list(sweeps.values())):
        same = {axis: _same(sweep, new(shape[axis])) for axis, sweep in sweeps.items()}
        after |= {axis: (sweep.before, sweep.after) for axis, sweep in same.items()}
        pads = [after[axis][end] for end in (0, 1) for axis in where]
        walk.note(node, slot, Held.PADS, _SAME, (written, pads), moving)
    elif sweeps or any(any(before[axis]) and moves(shape[axis]) for axis in where):
        walk.keep(node, slot, Held.PADS, "a fixed padding", written, moving)
    result = list(shape)
    for axis in where:
        if any(before[axis] + after[axis]):
            part = merged(shape[axis])
            result[axis] = lengthened(part, part.old + sum(before[axis]), part.new + sum(after[axis]))
    return tuple(result)


def _sweeps_behind(walk: SizeWalk, node: ir.Node, pads: dict[int, tuple[int, int]]) -> dict[int, Sweep]:
    """By axis, the windows of the convolution or pool that a Pad node pads for, with its pads as theirs."""
    shape = walk.shape(node)
    order = list(range(len(shape)))
    while len(readers := node.outputs[0].consumers()) == 1 and readers[0].op_type == "Transpose":
        node = readers[0]
        order = [order[axis] for axis in attribute(node, "perm", order[::-1])]
    if not readers or any(
        reader.op_type not in ("Conv", "AveragePool", "LpPool", "MaxPool") for reader in readers
    ):
        return {}
    if any("kernel_shape" not in reader.attributes and not walk.tensor(reader, 1) for reader in readers):
        return {}
    sides = [shape[axis] for axis in order[2:]]
    sweeps, *others = (_sweeps(walk, reader, sides) for reader in readers)
    extents = [
        [(sweep.span, sweep.stride, sweep.before, sweep.after) for sweep in one] for one in (sweeps, *others)
    ]
    if any(extent != extents[0] for extent in extents) or any(declared_pads(sweeps)):
        return {}
    pads = dict.fromkeys(order, (0, 0)) | pads
    return {
        axis: replace(sweep, before=pads[axis][0], after=pads[axis][1])
        for axis, sweep in zip(order[2:], sweeps, strict=True)
    }
