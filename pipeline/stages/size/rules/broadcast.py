"""Operators at which two tensors must agree along an axis."""

from collections.abc import Hashable, Mapping, Sequence
from fractions import Fraction
from math import prod

import numpy as np
import onnx_ir as ir

from pipeline.graph.nodes import attribute
from pipeline.stages.size.axes import Axis, FollowedShape, fixed, follows, joined, leaves, moves, new, old
from pipeline.stages.size.walk import (
    FollowedTensor,
    Held,
    SizeDoesNotFit,
    SizeWalk,
    SpanningConstant,
    Stop,
    Unexplained,
)


def elementwise(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    if len(node.inputs) == 1:
        return walk.shape(node)
    ranks = {slot: len(walk.shape(node, slot)) for slot, value in enumerate(node.inputs) if value is not None}
    shared = agree(walk, node, {slot: range(-rank, 0) for slot, rank in ranks.items()}, broadcast=True)
    return tuple(shared[index] for index in range(-max(ranks.values()), 0))


def concat(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    shapes = [walk.shape(node, slot) for slot in range(len(node.inputs))]
    rank = len(shapes[0])
    along = attribute(node, "axis") % rank
    keys = {
        slot: [(index, slot if index == along else 0) for index in range(rank)] for slot in range(len(shapes))
    }
    shared = agree(walk, node, keys, broadcast=False)
    pieces = [shape[along] for shape in shapes]
    return tuple(joined(pieces) if index == along else shared[index, 0] for index in range(rank))


def per_channel(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    batch, channels, *sides = walk.shape(node)
    require_fixed(node, channels)
    return batch, channels, *sides


def matmul(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    left, right = len(walk.shape(node, 0)), len(walk.shape(node, 1))
    keys: dict[int, list] = {
        0: [*range(2 - left, 0), "row", "sum"][-left:],
        1: [*range(2 - right, 0), "sum", "column"][:right],
    }
    _require_no_weights(walk, node, keys, "sum")
    shared = agree(walk, node, keys, broadcast=True)
    return tuple(shared[key] for key in (*range(2 - max(left, right), 0), "row", "column") if key in shared)


def gemm(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    keys = {
        0: ["row", "sum"][:: -1 if attribute(node, "transA") else 1],
        1: ["sum", "column"][:: -1 if attribute(node, "transB") else 1],
    }
    _require_no_weights(walk, node, keys, "sum")
    if walk.tensor(node, 2):
        keys[2] = ["row", "column"][2 - len(walk.shape(node, 2)) :]
    shared = agree(walk, node, keys, broadcast=True)
    return shared["row"], shared["column"]


def einsum(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    terms, arrow, result = attribute(node, "equation").replace(" ", "").partition("->")
    if not arrow or "." in terms:
        raise Unexplained(node, "has an equation that does not name every axis")
    shared = agree(walk, node, dict(enumerate(terms.split(","))), broadcast=True)
    return tuple(shared[letter] for letter in result)


def recurrent(walk: SizeWalk, node: ir.Node) -> list[FollowedShape | None]:
    if attribute(node, "layout") or walk.tensor(node, 4):
        raise Unexplained(node, "has its batch first, or stated sequence lengths")
    require_fixed(node, walk.shape(node)[2])
    shared = agree(walk, node, {0: "sbi", 5: "dbh", 6: "dbh"}, broadcast=False)
    directions, hidden = walk.shape(node, 2)[0], walk.shape(node, 2)[2]
    state = (directions, shared["b"], hidden)
    shapes: list[FollowedShape | None] = [(shared["s"], *state), state, state]
    return shapes[: len(node.outputs)]


def scatter(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    """Assignment to a slice, as exporters write it: the indices are a grid over the assigned values."""
    data, indices, updates = (len(walk.shape(node, slot)) for slot in range(3))
    depth = old(walk.shape(node, 1)[-1])
    lead, rest = list(range(indices - 1)), [("data", index) for index in range(depth, data)]
    keys: dict[int, list] = {1: [*lead, "depth"], 2: [*lead, *rest][:updates]}
    shared = agree(walk, node, keys, broadcast=False)
    target = walk.shape(node)
    _, positions, assigned = walk.inputs(node)
    untracked = assigned.old is not None and not positions.computed
    if (untracked and follows(*target[:depth])) or (follows(*shared.values()) and not follows(*target)):
        raise Unexplained(node, "writes to positions that were noted down at the old size")
    return target


def require_fixed(node: ir.Node, axis: Axis) -> None:
    if moves(axis):
        raise Unexplained(
            node, f"has learned weights for each of the {old(axis)} values along a changing axis"
        )


def _require_no_weights(walk: SizeWalk, node: ir.Node, keys: Mapping[int, Sequence], key: str) -> None:
    sides = [(walk.tensor(node, slot), walk.shape(node, slot)[keys[slot].index(key)]) for slot in (0, 1)]
    for (tensor, weights), (_, axis) in (sides, sides[::-1]):
        if tensor and tensor.baked and moves(axis):
            finding = f"has learned weights for each of the {old(weights)} values of a flattened map"
            raise Unexplained(node, finding, Fraction(old(weights), old(axis)))


def agree(walk: SizeWalk, node: ir.Node, keys: Mapping[int, Sequence[Hashable]], *, broadcast: bool) -> dict:
    """The axis behind each key, given a key for each axis of some inputs. Constants are made to follow."""
    tensors = {slot: tensor for slot in keys if (tensor := walk.tensor(node, slot))}
    shared: dict[Hashable, Axis] = {}
    for slot, tensor in tensors.items():
        if tensor.old is None:
            pairs = list(zip(keys[slot], walk.shape(node, slot), strict=True))
            try:
                shared |= {key: _common(node, shared.get(key, axis), axis, broadcast) for key, axis in pairs}
            except Stop as stop:
                met = [(old(shared.get(key, axis)), old(axis)) for key, axis in pairs]
                stop.ratio = prod((Fraction(*pair) for pair in met if min(pair) > 1), start=Fraction(1))
                raise
    for slot, tensor in tensors.items():
        if tensor.old is None:
            continue
        own = walk.shape(node, slot)
        for key, axis in zip(keys[slot], own, strict=True):
            if key not in shared or (broadcast and _single(shared[key])):
                shared[key] = axis
        wanted = tuple(
            axis if broadcast and _single(axis) else shared[key]
            for key, axis in zip(keys[slot], own, strict=True)
        )
        if broadcast:
            _require_slope(node, own, [shared[key] for key in keys[slot]])
        follow_along(walk, node, slot, tensor, wanted, broadcast=broadcast)
    return shared


def follow_along(
    walk: SizeWalk, node: ir.Node, slot: int, tensor: FollowedTensor, shape: FollowedShape, *, broadcast: bool
) -> None:
    """Sees to it that a known input has that shape at the new size."""
    assert tensor.old is not None and tensor.new is not None
    lengths = tuple(map(old, shape))
    if tensor.old.shape != lengths:
        finding = f"has a constant of shape {list(tensor.old.shape)} where {list(lengths)} is needed"
        raise SizeDoesNotFit(node, finding, Fraction(tensor.old.size, max(1, prod(lengths))))
    if tensor.computed and tensor.new.shape == tuple(map(new, shape)) and not _stale(tensor, shape):
        if follows(*shape):
            walk.keep(node, slot, Held.CONSTANT, "computed from the shape", tensor.new, shape)
    elif follows(*shape) or tensor.new.shape != lengths:
        walk.spans.append(SpanningConstant(node, slot, tensor.old, shape, broadcast))


def _stale(tensor: FollowedTensor, shape: FollowedShape) -> bool:
    """Whether it is the same along an axis whose cells were dealt anew, as from 8x8 to 4x16."""
    assert tensor.old is not None and tensor.new is not None
    dealt = any(old(axis) == new(axis) and any(p.old != p.new for p in leaves(axis)) for axis in shape)
    common = tuple(slice(min(pair)) for pair in zip(tensor.old.shape, tensor.new.shape, strict=True))
    return dealt and np.array_equal(tensor.old[common], tensor.new[common])


def _require_slope(node: ir.Node, own: FollowedShape, met: Sequence[Axis]) -> None:
    """On a map of one cell, a grid of (x, y) pairs looks like a bias."""
    grown = any(part.spatial and part.old == 1 < part.new for axis in met[:-1] for part in axis)
    if node.op_type in ("Add", "Sub") and grown and old(own[-1]) in (2, 4) and not moves(met[-1]):
        cells = [index for index, axis in enumerate(met) if any(part.spatial for part in axis)]
        if all(old(own[index]) == old(met[index]) for index in cells):
            raise Unexplained(
                node, "may add a grid to a map of one cell, which does not show the grid's step"
            )


def _single(axis: Axis) -> bool:
    return old(axis) == 1 and not moves(axis)


def _common(node: ir.Node, left: Axis, right: Axis, broadcast: bool) -> Axis:
    if left == right:
        return left
    if broadcast and (_single(left) or _single(right)):
        return right if _single(left) else left
    if old(left) != old(right) or new(left) != new(right):
        length = new if new(left) != new(right) else old
        finding = f"would join lengths of {length(left)} and {length(right)}"
        if moves(left) == moves(right):
            raise SizeDoesNotFit(node, finding)
        raise Unexplained(node, f"{finding}, of which only one follows the input's size")
    return max(left, right, key=lambda axis: sum(part.role in ("n", "h", "w") for part in leaves(axis)))


def partner(walk: SizeWalk, node: ir.Node, lengths: Sequence[int]) -> FollowedShape | None:
    """The shape of the map that a node's output is about to be joined with, if that has those old lengths.

    Axis 1 is not compared, since convolutions may lie between.
    """
    value = node.outputs[0]
    for _ in range(6):
        reader = next((use.node for use in value.uses() if use.node.op_type != "Shape"), None)
        if reader is None or reader.op_type in ("Transpose", "Reshape", "Resize", "Upsample"):
            return None
        for other in reader.inputs if reader.op_type in ("Add", "Sub", "Mul", "Div", "Concat", "Sum") else ():
            tensor = walk.tensors.get(other)  # type: ignore[arg-type]
            if tensor is None or tensor.old is not None or len(tensor.shape or ()) != len(lengths):
                continue
            assert tensor.shape is not None
            free = attribute(reader, "axis", 1) % len(lengths)
            pairs = list(enumerate(zip(tensor.shape, lengths, strict=True)))
            if all(old(axis) == length or index == free for index, (axis, length) in pairs):
                concat_axis = free if reader.op_type == "Concat" else None
                return tuple(
                    axis if old(axis) == length and index != concat_axis else fixed(length)
                    for index, (axis, length) in pairs
                )
        value = reader.outputs[0]
    return None
