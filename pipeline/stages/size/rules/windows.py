"""Convolutions, pools and padding.

Exporters write TensorFlow's SAME padding as the numbers that it came to at one size. Padding that is longer
at the end and equals SAME's is taken for it. Even padding that equals SAME's could be either; it follows the
rest of the model (`Walk.assume_same`).
"""

from dataclasses import dataclass, replace
from fractions import Fraction

import onnx_ir as ir

from pipeline.graph.nodes import attribute
from pipeline.stages.size.axes import Axis, Part, Shape, fixed, follows, lengthened, merged, moves, new, old
from pipeline.stages.size.rules.broadcast import partner, require_fixed
from pipeline.stages.size.walk import Misfit, Unexplained, Walk

_POOLS = ("AveragePool", "LpPool", "MaxPool")
_MOST_BINS = 8  # of an adaptive pool
_SAME = "SAME padding"


@dataclass(frozen=True)
class Window:
    """Along one axis."""

    reach: int  # the kernel's length, dilated
    stride: int
    pads: tuple[int, int]

    def same(self, length: int) -> tuple[int, int]:
        total = max(0, (-(-length // self.stride) - 1) * self.stride + self.reach - length)
        return total // 2, total - total // 2

    def count(self, length: int, ceil: bool) -> int:
        room = length + sum(self.pads) - self.reach
        if not ceil or room < 0:
            return room // self.stride + 1
        steps = -(-room // self.stride)
        return steps + (steps * self.stride < length + self.pads[0])


def _windows(walk: Walk, node: ir.Node) -> list[Window]:
    kernel = attribute(node, "kernel_shape") or [old(axis) for axis in walk.shape(node, 1)[2:]]
    rank = len(kernel)
    strides, dilations = (attribute(node, name, [1] * rank) for name in ("strides", "dilations"))
    pads = attribute(node, "pads", [0] * 2 * rank)
    return [
        Window((kernel[i] - 1) * dilations[i] + 1, strides[i], (pads[i], pads[rank + i])) for i in range(rank)
    ]


def _flat(pads: list[tuple[int, int]]) -> list[int]:
    return [pair[end] for end in (0, 1) for pair in pads]


def _is_same(walk: Walk, node: ir.Node, windows: list[Window], lengths: list[int]) -> bool:
    if all(window.stride == 1 for window in windows):
        return False
    if any(window.pads != window.same(length) for window, length in zip(windows, lengths, strict=True)):
        if any(window.pads[0] == window.pads[1] > 0 for window in windows):
            walk.paddings["fixed"].append(node)
        return False
    uneven = any(window.pads[0] != window.pads[1] for window in windows)
    walk.paddings["same" if uneven else "either"].append(node)
    return walk.traced and (uneven or walk.assume_same)


def _slide(walk: Walk, node: ir.Node, sides: Shape) -> Shape:
    before = after = _windows(walk, node)
    if attribute(node, "auto_pad", "").startswith("SAME"):
        before = [replace(w, pads=w.same(old(side))) for w, side in zip(after, sides, strict=True)]
        after = [replace(w, pads=w.same(new(side))) for w, side in zip(after, sides, strict=True)]
    elif follows(*sides) and not _padded_before(node) and _is_same(walk, node, before, list(map(old, sides))):
        after = [replace(w, pads=w.same(new(side))) for w, side in zip(before, sides, strict=True)]
        pads = _flat([w.pads for w in before]), _flat([w.pads for w in after])
        dilated = max(attribute(node, "dilations", [1])) > 1
        walk.note(node, "pads", "pads", _SAME, pads, sides, None if dilated else "SAME_UPPER")
    elif follows(*sides) and any(w.stride > 1 and any(w.pads) for w in before):
        walk.keep(node, "pads", "pads", "a fixed padding", _flat([w.pads for w in before]), sides)
    ceil = bool(attribute(node, "ceil_mode"))
    result = []
    for side, first, second in zip(sides, before, after, strict=True):
        counts = first.count(old(side), ceil), second.count(new(side), ceil)
        if min(counts) < 1:
            raise Misfit(node, f"has a window of {second.reach} for a map of {new(side)}")
        unchanged = first.stride == 1 and counts == (old(side), new(side))
        result.append(side if unchanged else lengthened(merged(side), *counts, first.stride))
    return tuple(result)


def _padded_before(node: ir.Node) -> bool:
    writer = node.inputs[0] and node.inputs[0].producer()
    while writer and writer.op_type == "Transpose":
        writer = writer.inputs[0] and writer.inputs[0].producer()
    return bool(writer and writer.op_type == "Pad")


def conv(walk: Walk, node: ir.Node) -> Shape:
    batch, channels, *sides = walk.shape(node)
    filters, _, *kernel = walk.shape(node, 1)
    require_fixed(node, channels)
    if follows(filters, *kernel):
        raise Unexplained(node, "has filters that depend on the input's size")
    padded = any(attribute(node, "pads", ())) or attribute(node, "auto_pad", "").startswith("SAME")
    for side, taps in zip(sides, kernel, strict=True):
        if moves(side) and old(side) == old(taps) > 3 and not padded and walk.traced:
            raise Unexplained(node, f"has learned weights for each of a map's {old(side)} rows or columns")
    return batch, fixed(old(filters)), *_slide(walk, node, tuple(sides))


def global_pool(walk: Walk, node: ir.Node) -> Shape:
    batch, channels, *sides = walk.shape(node)
    return batch, channels, *(fixed(1) for _ in sides)


def pool(walk: Walk, node: ir.Node) -> Shape:
    batch, channels, *sides = walk.shape(node)
    bins = _bins(walk, node, sides) if follows(*sides) and walk.traced else None
    if bins is None:
        return batch, channels, *_slide(walk, node, tuple(sides))
    kernel = list(attribute(node, "kernel_shape"))
    strides = list(attribute(node, "strides", [1] * len(kernel)))
    wide, steps = list(kernel), list(strides)
    for index, (side, count) in enumerate(zip(sides, bins, strict=True)):
        if count and new(side) % count:
            raise Misfit(node, f"cannot pool {new(side)} cells into {count} equal bins")
        if count:
            wide[index] = new(side) // count
            steps[index] = wide[index] if strides[index] == kernel[index] else strides[index]
    whole = all(count == 1 for count in bins)
    rule = "a pool over the whole side" if max(bins) == 1 else f"an adaptive pool with {max(bins)} bins"
    freed = "global" if whole and node.op_type != "LpPool" and len(node.outputs) == 1 else None
    walk.note(node, "kernel_shape", "kernel", rule, (kernel, wide), sides, freed)
    if strides != steps or any(step > 1 for step in strides):
        walk.note(node, "strides", "strides", rule, (strides, steps), sides, freed)
    return (
        batch,
        channels,
        *(fixed(count) if count else side for side, count in zip(sides, bins, strict=True)),
    )


def _bins(walk: Walk, node: ir.Node, sides: list[Axis]) -> list[int] | None:
    """How many cells a pool that was global or adaptive leaves of each side; 0 for one that it leaves alone."""
    windows = _windows(walk, node)
    if any(any(w.pads) for w in windows) or attribute(node, "auto_pad", "").startswith("SAME"):
        return None
    pairs = [(w, old(side)) for w, side in zip(windows, sides, strict=True)]
    averages = node.op_type == "AveragePool"
    if all(w.reach == length or w.reach == w.stride == 1 for w, length in pairs):
        if not averages and all(w.reach <= 3 and w.stride == 2 for w in windows):
            return None  # an ordinary halving that happened to get a tiny map
        if all(w.reach == w.stride == 2 for w in windows):
            walk.doubt(node, "taken for a pool over the whole 2x2 map; it may be a plain halving")
        if any(w.reach == length for w, length in pairs):
            return [int(w.reach == length) for w, length in pairs]
    if any(w.reach != w.stride or length % w.reach or length > _MOST_BINS * w.reach for w, length in pairs):
        return None
    bins = [length // w.reach for w, length in pairs]
    readers = [use.node for use in node.inputs[0].uses()]  # type: ignore[union-attr]
    beside_global = any(
        other.op_type in (f"Global{node.op_type}", "ReduceMean")
        or (other.op_type == node.op_type and list(attribute(other, "kernel_shape")) == list(map(old, sides)))
        for other in readers
    )
    pyramid = (
        beside_global
        and sum(node.op_type in other.op_type or other.op_type == "ReduceMean" for other in readers) > 2
    )
    uneven = len({w.reach for w in windows}) > 1 and len(set(bins)) == 1
    flattened = any(reader.op_type in ("Flatten", "Reshape") for reader in node.outputs[0].consumers())
    if averages and (pyramid or uneven or (flattened and all(w.reach == 1 for w in windows))):
        return bins
    if averages and min(w.reach for w in windows) > 2:
        walk.doubt(
            node, f"kept as a window of {windows[0].reach}; it may be an adaptive pool with {bins[0]} bins"
        )
    return None


def conv_transpose(walk: Walk, node: ir.Node) -> Shape:
    batch, channels, *sides = walk.shape(node)
    require_fixed(node, channels)
    filters = fixed(old(walk.shape(node, 1)[1]) * attribute(node, "group", 1))
    windows, parts = _windows(walk, node), [merged(side) for side in sides]
    extra = attribute(node, "output_padding", [0] * len(sides))
    stated = list(attribute(node, "output_shape", ()))
    automatic = attribute(node, "auto_pad", "").startswith("SAME")

    def full(index: int, length: int) -> int:
        return (length - 1) * windows[index].stride + windows[index].reach + extra[index]

    lengths = stated[-len(sides) :] or [
        part.old * w.stride if automatic else full(index, part.old) - sum(w.pads)
        for index, (part, w) in enumerate(zip(parts, windows, strict=True))
    ]
    results = [
        lengthened(part, length, length + (part.new - part.old) * w.stride, Fraction(1, w.stride))[0]
        for part, w, length in zip(parts, windows, lengths, strict=True)
    ]
    if not follows(*sides):
        return batch, filters, *((part,) for part in results)
    as_same = (
        not automatic
        and not any(extra)
        and all(
            w.pads == w.same(length) and -(-length // w.stride) == part.old
            for part, w, length in zip(parts, windows, lengths, strict=True)
        )
    )
    cropped = as_same and any(length % w.stride for w, length in zip(windows, lengths, strict=True))
    uneven = as_same and any(w.pads[0] != w.pads[1] for w in windows)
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
            pads = (
                _flat([w.pads for w in windows]),
                _flat([w.same(p.new) for w, p in zip(windows, results, strict=True)]),
            )
            walk.note(node, "pads", "pads", _SAME, pads, sides, None if cropped else "as is")
    return batch, filters, *((part,) for part in results)


def pad(walk: Walk, node: ir.Node) -> Shape:
    shape = walk.shape(node)
    slot, written, rewritten = walk.argument(node, 1, "pads")
    where = walk.axes(node, 3, len(shape)) or list(range(len(shape)))
    before, after = (
        {axis: (pads[index], pads[index + len(where)]) for index, axis in enumerate(where)}
        for pads in (written, rewritten)
    )
    moving = [shape[axis] for axis in where if moves(shape[axis])]
    if written != rewritten:
        walk.keep(node, slot, "pads", "computed from the shape", rewritten, moving)
    elif moving and (windows := _windows_behind(walk, node, before)):
        if _is_same(walk, node, list(windows.values()), [old(shape[axis]) for axis in windows]):
            after |= {axis: window.same(new(shape[axis])) for axis, window in windows.items()}
            walk.note(node, slot, "pads", _SAME, (written, _flat([after[axis] for axis in where])), moving)
        else:
            walk.keep(node, slot, "pads", "a fixed padding", written, moving)
    elif any(any(before[axis]) and moves(shape[axis]) for axis in where):
        walk.keep(node, slot, "pads", "a fixed padding", written, moving)
    result = list(shape)
    for axis in where:
        if any(before[axis] + after[axis]):
            part: Part = merged(shape[axis])
            result[axis] = lengthened(part, part.old + sum(before[axis]), part.new + sum(after[axis]))
    return tuple(result)


def _windows_behind(walk: Walk, node: ir.Node, pads: dict[int, tuple[int, int]]) -> dict[int, Window]:
    """By axis, the windows of the convolution or pool that a Pad node pads for, with its pads as theirs."""
    order = list(range(len(walk.shape(node))))
    while len(readers := node.outputs[0].consumers()) == 1 and readers[0].op_type == "Transpose":
        node = readers[0]
        order = [order[axis] for axis in attribute(node, "perm", order[::-1])]
    if not readers or any(reader.op_type not in ("Conv", *_POOLS) for reader in readers):
        return {}
    if any("kernel_shape" not in reader.attributes and not walk.tensor(reader, 1) for reader in readers):
        return {}
    windows, *others = (_windows(walk, reader) for reader in readers)
    if any(other != windows for other in others) or any(any(window.pads) for window in windows):
        return {}
    return {axis: replace(w, pads=pads.get(axis, (0, 0))) for axis, w in zip(order[2:], windows, strict=True)}
