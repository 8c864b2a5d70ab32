"""Operators that move, add or remove whole axes."""

from fractions import Fraction

import onnx_ir as ir

from pipeline.graph.nodes import attribute
from pipeline.stages.size.axes import FollowedShape, fixed, merged, moves, new, old, scaled
from pipeline.stages.size.walk import SizeDoesNotFit, SizeWalk, Unexplained


def transpose(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    shape = walk.shape(node)
    return tuple(shape[axis] for axis in attribute(node, "perm", reversed(range(len(shape)))))


def flatten(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    shape, at = walk.shape(node), attribute(node, "axis", 1)
    return tuple(sum(half, ()) or fixed(1) for half in (shape[:at], shape[at:]))


def squeeze(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    shape = walk.shape(node)
    gone = walk.axes(node, 1, len(shape)) or [index for index, axis in enumerate(shape) if old(axis) == 1]
    for index in gone:
        if new(shape[index]) != 1:
            raise Unexplained(node, f"drops axis {index}, whose length becomes {new(shape[index])}")
    return tuple(axis for index, axis in enumerate(shape) if index not in gone)


def unsqueeze(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    shape = list(walk.shape(node))
    rank = len(shape) + len(walk.argument(node, 1, "axes")[1])
    for index in sorted(walk.axes(node, 1, rank)):
        shape.insert(index, fixed(1))
    return tuple(shape)


def blocks(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    batch, channels, *sides = walk.shape(node)
    block = attribute(node, "blocksize")
    ratio = Fraction(block) if node.op_type == "DepthToSpace" else Fraction(1, block)
    if moves(channels):
        raise Unexplained(node, "has a changing axis where its channels should be")
    for side in sides:
        if (new(side) * ratio).denominator != 1:
            raise SizeDoesNotFit(node, f"cannot cut {new(side)} cells into blocks of {block}")
    return batch, fixed(int(old(channels) / ratio**2)), *((scaled(merged(side), ratio),) for side in sides)


def reduced_axes(walk: SizeWalk, node: ir.Node) -> list[int]:
    rank = len(walk.shape(node))
    if node.op_type.startswith("Arg"):
        return [attribute(node, "axis", 0) % rank]
    return walk.axes(node, 1, rank) or ([] if attribute(node, "noop_with_empty_axes") else list(range(rank)))


def reduce(walk: SizeWalk, node: ir.Node) -> FollowedShape:
    gone, keep = reduced_axes(walk, node), attribute(node, "keepdims", 1)
    shape = enumerate(walk.shape(node))
    return tuple(fixed(1) if index in gone else axis for index, axis in shape if keep or index not in gone)
