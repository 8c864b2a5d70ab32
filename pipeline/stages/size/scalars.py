"""Small constants in arithmetic that stand for a length.

No axis leads to these, so their values are looked at. The graph settles what they mean where they divide a sum
over a map or a position in one, and behind a grid (`boxes`). Any other that equals a form of a length is a doubt.
"""

from functools import cached_property

import numpy as np
import onnx_ir as ir

from pipeline.stages.size.axes import Axis, follows, leaves, moves, old
from pipeline.stages.size.boxes import Boxes
from pipeline.stages.size.lengths import (
    A_COUNT,
    COUNTS,
    HALVES,
    INVERSE,
    INVERSES,
    ITSELF,
    ROOTS,
    UNBIASED,
    Form,
    Match,
    by_component,
    lengths_in,
    matches,
    settle,
)
from pipeline.stages.size.walk import FollowedTensor, SizeWalk

_LAYERS = frozenset({"Conv", "ConvTranspose", "Gemm"})  # not MatMul, with which heads also decode boxes
_FACTORS = ("Mul", "Div", "Mod")
# Below these, an equal number is more likely something else: for a tensor's own lengths, and for any other.
_SMALLEST_OWN, _SMALLEST_OTHER = 7, 32
_PIXEL_RANGES = (255, 127.5, 1 / 255, 2 / 255)


def rebuild(graph: ir.Graph, walk: SizeWalk, order: str) -> None:
    """`order` has the sides that the first two components of a box lie along."""
    if not (walk.traced and walk.scalars):
        return
    body, reader, boxes = _before_layers(graph), _Reader(walk, order), Boxes(walk, order)
    strides = {part.stride for parts in walk.maps.values() for part in parts}
    spans = {(span.node, span.slot) for span in walk.spans}
    for node, slot in walk.scalars:
        values = walk.tensors[node.inputs[slot]].old  # type: ignore[index]
        assert values is not None
        if (node, slot) in spans or values.dtype.kind not in "fiu":
            continue
        source = next(value for value in node.inputs if value and walk.tensors[value].old is None)
        if reader.count(node, slot, values, source, is_stride=values.flat[0] in strides):
            continue
        own = {part.stride for axis in walk.tensors[source].shape or () for part in leaves(axis)}
        likely = strides if boxes.exist and node not in body else own
        if node.op_type == "Mul" and likely.issuperset(values.ravel().tolist()) and not walk.told(node):
            continue
        if node in body or not boxes.rebuild(node, slot, values, source):
            reader.elsewhere(node, slot, values, walk.tensors[source], in_head=node not in body)


def _before_layers(graph: ir.Graph) -> set[ir.Node]:
    body: set[ir.Node] = set()
    for node in reversed(graph):
        if node.op_type in _LAYERS or any(reader in body for reader in node.successors()):
            body.add(node)
    return body


class _Reader:
    def __init__(self, walk: SizeWalk, order: str) -> None:
        self.walk, self.order = walk, order
        self.along: dict[ir.Node, Axis] = {}  # what a position still runs along after a Div or a Mod
        self.row_starts: dict[ir.Node, Axis] = {}  # products of a row and the row's length, with that length

    def count(
        self, node: ir.Node, slot: int, values: np.ndarray, source: ir.Value, *, is_stride: bool
    ) -> bool:
        """Rebuilds a divisor of a sum over a map, or of a position in one."""
        data = self.walk.tensors[source]
        if node.op_type not in _FACTORS or values.min() != values.max():
            return False
        value = float(values.flat[0])
        forms = INVERSES if node.op_type == "Mul" else COUNTS
        found = self._of_position(node, value, source, forms, is_stride) if data.indexes else []
        # The division may also come first.
        after = [self.walk.tensors.get(reader.outputs[0]) for reader in node.outputs[0].consumers()]
        sums = [
            data.sums,
            *(tensor.sums for tensor in after if tensor and old(tensor.sums) >= _SMALLEST_OTHER),
        ]
        sums += [data.sums + axis for axis in data.shape or () if data.sums and not moves(axis)]
        if not (found := found or matches(value, filter(moves, sums), forms)):
            return False
        settle(
            self.walk,
            (node, slot),
            A_COUNT,
            [found[0].value] * values.size,
            [found[0].axis],
            guess=True,
            sure=True,
        )
        return True

    def _of_position(
        self, node: ir.Node, value: float, source: ir.Value, forms: list[Form], is_stride: bool
    ) -> list[Match]:
        whole, along = self.walk.tensors[source].indexes, self._runs_along(source)
        if not along:
            return []
        tails = [along[at:] for at in range(len(along))]
        if found := matches(value, tails, ITSELF + INVERSE if node.op_type == "Mod" else forms):
            tail = found[0].axis
            self.along[node] = tail if node.op_type == "Mod" else along[: len(along) - len(tail)]
            return found
        # A row times the row's length, unless that is the stride and is not set against another position.
        joins = any(
            reader.op_type in ("Add", "Sub") and all(tensor.indexes for tensor in self.walk.inputs(reader))
            for reader in node.outputs[0].consumers()
        )
        rest = whole[len(along) :] if whole[: len(along)] == along else ()
        if node.op_type == "Mul" and (joins or not is_stride) and (found := matches(value, [rest], ITSELF)):
            self.along[node], self.row_starts[node] = whole, rest
        return found

    def _runs_along(self, value: ir.Value) -> Axis:
        """Of a position in a flattened map: all its parts, or those that a Div or a Mod has left."""
        while (node := value.producer()) and node not in self.along:
            carriers = [given for given in node.inputs if given and self.walk.tensors[given].indexes]
            if (
                node.op_type == "Sub"
                and len(carriers) == 2
                and (start := _before_casts(carriers[1])) in self.row_starts
            ):
                return self.row_starts[start]
            if node.op_type == "Concat" and len({self._runs_along(given) for given in carriers}) > 1:
                return ()
            if not carriers:
                return self.walk.tensors[value].indexes
            value = carriers[0]
        return self.along[node] if node else ()

    @cached_property
    def _all_lengths(self) -> list[Axis]:
        """The input's sides, and every map's count of cells."""
        shapes = dict.fromkeys(t.shape for t in self.walk.tensors.values() if t.shape and t.old is None)
        counts = (
            tuple(part for axis in shape for part in axis if part.spatial or part.levels) for shape in shapes
        )
        sides = [(self.walk.sides[role],) for role in "hw"]
        return [axis for axis in dict.fromkeys([*sides, *counts]) if old(axis) >= _SMALLEST_OTHER]

    def elsewhere(
        self, node: ir.Node, slot: int, values: np.ndarray, data: FollowedTensor, *, in_head: bool
    ) -> None:
        """An equal number proves nothing, so it stays unless the config says otherwise."""
        distinct = set(values.ravel().tolist()) - {0, 1}
        told = self.walk.told(node)
        if not distinct or len(distinct) > 2 or (not told and np.isclose(max(distinct), _PIXEL_RANGES).any()):
            return
        scales = node.op_type in _FACTORS
        forms = COUNTS + INVERSES if scales else COUNTS
        shape = (*(data.shape or ()), data.indexes)
        own = [*lengths_in(data.shape or ()), *lengths_in((data.indexes,)), *lengths_in((data.sums,))]
        own = [axis for axis in own if told or old(axis) >= _SMALLEST_OWN]
        large = [axis for axis in own if old(axis) >= _SMALLEST_OTHER]
        # The scale of an attention is the root of a number of channels, which may equal a count of cells.
        channels = {part.old for axis in shape for part in leaves(axis) if part.plain} | _contracted(
            self.walk, node
        )
        if (
            not told
            and scales
            and np.isclose(max(distinct), [n**p for n in channels if n >= 32 for p in (0.5, -0.5)]).any()
        ):
            own = [axis for axis in own if axis in large]
        cells = [axis for axis in large if len(axis) > 1 and old(axis) not in channels]
        tiers = [
            ([data.sums] if scales and old(data.sums) >= _SMALLEST_OTHER else [], ROOTS),
            (own, forms),
            (cells if scales else [], ROOTS),
            (own if data.indexes else large if in_head else [], HALVES),
            (self._all_lengths, forms),
            (self._all_lengths if scales else [], UNBIASED),
            (self._all_lengths[:2] if in_head else [], HALVES),
        ]
        for axes, tried in tiers:
            by_value = {value: matches(abs(value), axes, tried) for value in distinct}
            if not all(by_value.values()):
                continue
            found = [by_value.get(value, []) for value in values.ravel().tolist()]
            meant = [match.axis for options in by_value.values() for match in options]
            if not follows(*meant) - {"n"}:
                return
            after = by_component(values, found, self.order)
            after = after and np.copysign(after, values.ravel()).tolist()
            shares = bool(data.indexes) and axes is own and len(distinct) == 2
            meaning = f"it may stand for the old length {old(meant[0])}"
            settle(self.walk, (node, slot), A_COUNT, after, meant, guess=shares, sure=False, meaning=meaning)
            return


def _before_casts(value: ir.Value) -> ir.Node | None:
    node = value.producer()
    return _before_casts(node.inputs[0]) if node and node.op_type == "Cast" and node.inputs[0] else node


def _contracted(walk: SizeWalk, node: ir.Node) -> set[int]:
    """The lengths of the fixed axes that go into the node before this one."""
    shapes = [tensor.shape or () for before in node.predecessors() for tensor in walk.inputs(before)]
    return {old(axis) for shape in shapes for axis in shape if not moves(axis)}
