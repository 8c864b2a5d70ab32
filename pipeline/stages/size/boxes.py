"""Small constants with which a head scales or clips its boxes: the input's sides, a map's, and shares of them."""

import numpy as np
import onnx_ir as ir

from pipeline.stages.size.axes import Axis, leaves
from pipeline.stages.size.lengths import (
    A_COUNT,
    COUNTS,
    INVERSE,
    ITSELF,
    by_component,
    in_pairs,
    matches,
    settle,
)
from pipeline.stages.size.walk import Held, SizeWalk, Unexplained

_SMALLEST_SIDE = 32  # below it, a number equal to the input's length is more likely something else
_NO_SIZES = (0.1, 0.2, 0.5, 1)  # SSD's variances, half a box, and fillers
_FORMS = {"Mul": ITSELF + INVERSE, "Div": ITSELF, "Mod": ITSELF, "Sub": ITSELF} | dict.fromkeys(
    ("Clip", "Min", "Max"), COUNTS
)


class Boxes:
    """`order` has the sides that the first two components of a box lie along."""

    def __init__(self, walk: SizeWalk, order: str) -> None:
        self.walk, self.order = walk, order
        grids = [site for site in walk.sites if site.what is Held.CONSTANT and site.follows - {"n"}]
        self.exist = bool(grids) or any(tensor.indexes for tensor in walk.tensors.values())
        self.in_shares = any("shares" in site.rule for site in grids)
        self.in_cells = not self.in_shares and any("a grid" in site.rule for site in grids)
        self.sides: list[Axis] = [(walk.sides[role],) for role in order]

    def rebuild(self, node: ir.Node, slot: int, values: np.ndarray, source: ir.Value) -> bool:
        """Whether the constant is one of the three kinds."""
        writer = source.producer()
        # A box's size is an anchor times an exponential or a square.
        sizes = (
            node.op_type == "Mul"
            and writer is not None
            and (
                writer.op_type in ("Exp", "Pow") or (writer.op_type == "Mul" and len(set(writer.inputs)) == 1)
            )
        )
        if self.exist and (
            self._input_sides(node, slot, values, sizes) or self._map_sides(node, slot, values, source, sizes)
        ):
            return True
        return self._shares(node, slot, values, sizes)

    def _input_sides(self, node: ir.Node, slot: int, values: np.ndarray, sizes: bool) -> bool:
        if node.op_type not in _FORMS or values.size > 8:
            return False
        sides = [side for side in self.sides if side[0].old >= _SMALLEST_SIDE]
        entries = values.ravel().tolist()
        found = [matches(value, sides, _FORMS[node.op_type]) for value in entries]
        if not any(found) or any(
            value != 1 and not options for value, options in zip(entries, found, strict=True)
        ):
            return False
        # The sides come as a pair. One side twice, or a factor of a size in pixels, is rather an anchor.
        roles = {match.axis[0].role for options in found for match in options}
        enlarges = node.op_type == "Mul" and values.max() > 1
        anchor = enlarges and (
            (sum(map(bool, found)) > 1 and len(roles) == 1) or (sizes and not self.in_shares)
        )
        sure = not (anchor or (enlarges and self.in_cells))
        after = by_component(values, found, self.order)
        if (
            after is None and values.size == 1 and _only_for_nms(node)
        ):  # boxes are brought under 1, to set the classes apart
            after = [max(found[0], key=lambda match: match.axis[0].new).value]
        settle(self.walk, (node, slot), "the input's length", after, sides, guess=not anchor, sure=sure)
        return True

    def _map_sides(self, node: ir.Node, slot: int, values: np.ndarray, source: ir.Value, sizes: bool) -> bool:
        if node.op_type != "Mul" and (node.op_type, slot) != ("Div", 1):
            return False
        shape = self.walk.tensors[source].shape or ()
        sides = [(part,) for axis in shape for part in leaves(axis) if part.spatial and part.old > 2]
        forms = INVERSE if node.op_type == "Mul" else ITSELF
        found = [matches(value, sides, forms) for value in values.ravel().tolist()]
        if not all(found) or not any(side[0].follows for side in sides):
            return False
        if (
            node.op_type == "Mul"
            and _no_sizes(values)
            and any(part.levels for axis in shape for part in axis)
        ):
            return not self.walk.told(node)  # one factor for all levels is no length of a map
        usual = node.op_type == "Mul" and values.max() > 0.099
        if not (self.in_shares or usual) and self.walk.told(node) is None:
            raise Unexplained(
                node,
                "divides boxes by the length of their map, so their sizes depend on it too (name it in "
                "input.rebuild if it does, or in input.keep if the number is fixed)",
            )
        after = by_component(values, found, self.order)
        likely = self.in_shares and not (node.op_type == "Mul" and _no_sizes(values))
        guess = likely and after is not None
        if settle(self.walk, (node, slot), A_COUNT, after, sides, guess=guess, sure=guess and not sizes):
            self.in_shares, self.in_cells = True, False
        return True

    def _shares(self, node: ir.Node, slot: int, values: np.ndarray, sizes: bool) -> bool:
        """Anchors that were divided by the input's sides keep their size in pixels."""
        if node.op_type != "Mul" or values.min() <= 0 or (_no_sizes(values) and not self.walk.told(node)):
            return False
        sides = [self.sides[at % 2][0] for at in range(values.size)]
        pixels = values.ravel() * [side.old for side in sides]
        whole = bool(np.allclose(pixels, np.rint(pixels), 0, 1e-3))
        if self.in_shares:
            fits = values.min() < 1 and values.max() < 2 and (sizes or whole)
        else:
            fits = values.max() <= 1 and whole and in_pairs(values) and (sizes or self.exist)
        if not fits:
            return False
        alike = len({side[0].new / side[0].old for side in self.sides}) == 1
        after = (pixels / [side.new for side in sides]).tolist() if alike or in_pairs(values) else None
        guess = self.in_shares and sizes and after is not None
        settle(self.walk, (node, slot), "a share of the input", after, self.sides, guess=guess, sure=False)
        return True


def _only_for_nms(node: ir.Node) -> bool:
    """Whether nothing but NonMaxSuppression sees the values that it gives."""
    pending, seen = [node], {node}
    while pending:
        if (node := pending.pop()).op_type in ("NonMaxSuppression", "Shape"):
            continue
        if any(output.is_graph_output() for output in node.outputs):
            return False
        readers = set(node.successors()) - seen
        seen |= readers
        pending += readers
    return True


def _no_sizes(values: np.ndarray) -> bool:
    return bool(np.isclose(values.reshape(-1, 1), _NO_SIZES, 1e-3).any(axis=1).all())
