"""Small constants in a head's arithmetic that stand for a length.

No axis leads to these, so their values are looked at, but only where the arithmetic says what they could mean:
dividing a position in a flattened map, or a sum over a map; and scaling or clipping boxes behind a grid.
"""

from math import prod

import numpy as np
import onnx_ir as ir

from pipeline.stages.size.axes import Axis, follows, leaves, moves, old
from pipeline.stages.size.walk import FollowedTensor, Held, SizeWalk, Unexplained

_SMALLEST_SIDE = 32  # below it, a number equal to the input's length is more likely something else
_LAYERS = frozenset({"Conv", "ConvTranspose", "Gemm"})  # not MatMul, with which heads also decode boxes


def rebuild(graph: ir.Graph, walk: SizeWalk, order: str) -> None:
    """`order` has the sides that the first two components of a box lie along."""
    grids = [site for site in walk.sites if site.what is Held.CONSTANT and site.follows - {"n"}]
    has_boxes = bool(grids) or any(tensor.indexes for tensor in walk.tensors.values())
    body = _before_layers(graph) if walk.scalars else set()
    strides = {part.stride for parts in walk.maps.values() for part in parts}
    for node, slot in walk.scalars:
        values = walk.tensors[node.inputs[slot]].old  # type: ignore[index]
        data = next(tensor for tensor in walk.inputs(node) if tensor.old is None)
        assert values is not None
        if not walk.traced or (
            node.op_type in ("Mul", "Div", "Mod") and _counts(walk, node, slot, values, data)
        ):
            continue
        if node.op_type == "Mul" and strides.issuperset(values.ravel().tolist()):
            continue
        if has_boxes and node not in body:
            _input_lengths(walk, node, slot, values, order)
            _require_no_map_length(node, slot, values, data)
        elif node.op_type in ("Mul", "Div"):
            _doubt_lengths(walk, node, values, data, in_head=node not in body)


def _before_layers(graph: ir.Graph) -> set[ir.Node]:
    body: set[ir.Node] = set()
    for node in reversed(graph):
        if node.op_type in _LAYERS or any(reader in body for reader in node.successors()):
            body.add(node)
    return body


def _stand_in(node: ir.Node, value: float, before: int, after: int) -> float | None:
    """The new value, if the old one is that length, or the form of it that the operator would use."""
    forms = [(before, after)]
    if node.op_type == "Mul":
        forms.append((1 / before, 1 / after))  # type: ignore[arg-type]
    if node.op_type in ("Clip", "Min", "Max"):
        forms.append((before - 1, after - 1))
    close = 6e-4 if value < 1 and value == np.float16(value) else 1e-6
    return next((second for first, second in forms if abs(value - first) <= close * first), None)


def _counts(walk: SizeWalk, node: ir.Node, slot: int, values: np.ndarray, data: FollowedTensor) -> bool:
    tails: list[Axis] = [data.indexes[at:] for at in range(len(data.indexes))] + [data.sums]
    for tail in filter(moves, tails) if values.size == 1 else ():
        before, after = prod(part.old for part in tail), prod(part.new for part in tail)
        if before > 1 and (value := _stand_in(node, values.item(), before, after)) is not None:
            walk.note(
                node, slot, Held.CONSTANT, "a count of cells", (values, np.full_like(values, value)), [tail]
            )
            return True
    return False


def _input_lengths(walk: SizeWalk, node: ir.Node, slot: int, values: np.ndarray, order: str) -> None:
    sides = [
        walk.sides[role] for role in order if role in walk.sides and walk.sides[role].old >= _SMALLEST_SIDE
    ]
    result = []
    for at, value in enumerate(values.ravel().tolist()):
        found = [new for side in sides if (new := _stand_in(node, value, side.old, side.new)) is not None]
        if value != 1 and not found:
            return
        if len(set(found)) > 1 and values.size == 1:
            raise Unexplained(
                node, f"has the constant {value:g}, which may stand for the height or the width"
            )
        result.append(found[at % len(found)] if found else value)
    if (values != 1).any():
        after = np.array(result, values.dtype).reshape(values.shape)
        walk.note(node, slot, Held.CONSTANT, "the input's length", (values, after), [tuple(sides)])


def _require_no_map_length(node: ir.Node, slot: int, values: np.ndarray, data: FollowedTensor) -> None:
    lengths = {
        part.old for axis in data.shape or () for part in leaves(axis) if part.spatial and part.follows
    }
    if node.op_type == "Mul" and 0 < values.max() < 0.099:  # SSD's variances are 0.1 and 0.2
        values = np.round(1 / np.maximum(values, 1e-9), 1)
    elif node.op_type != "Div" or slot != 1:
        return
    if values.min() > 2 and lengths.issuperset(values.ravel().tolist()):
        raise Unexplained(node, "divides boxes by the length of their map, so their sizes depend on it too")


def _doubt_lengths(
    walk: SizeWalk, node: ir.Node, values: np.ndarray, data: FollowedTensor, *, in_head: bool
) -> None:
    """Elsewhere an equal number proves nothing, so it stays."""
    axes = [axis for axis in data.shape or () if len(axis) > 1]
    axes += [(walk.sides[role],) for role in "hw" if in_head]
    for axis in axes:
        if (
            old(axis) >= _SMALLEST_SIDE
            and follows(axis) - {"n"}
            and _stand_in(node, values.max(), old(axis), 1)
        ):
            walk.doubt(node, f"kept {values.max():g}, though it may stand for the old length {old(axis)}")
            return
