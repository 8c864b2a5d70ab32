"""The groups that were joined into a tensor, such as boxes and scores, which may lie far apart in size."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from pipeline.graph.nodes import attribute, input_names, reads
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.ports import opset_of
from pipeline.graph.runtime import Tensors, run_nodes
from pipeline.graph.view import View

_RESHAPES = ops_with(Trait.RESHAPES) - {"Dropout"}
_ARITHMETIC = ops_with(Trait.ARITHMETIC)
# What heads do to their parts after joining them.
_FOLLOWED = _RESHAPES | _ARITHMETIC | set("Concat Transpose Cast Sigmoid Tanh Exp Relu Clip".split())
# Where these put each value depends on their other inputs, so they are run to see it.
_PLACING = ops_with(Trait.PARTS | Trait.GATHERS) | {"Expand", "ScatterElements", "ScatterND", "Tile"}
_DEPTH = 16  # heads join their parts within a few nodes of the output


class Joins:
    """With `through_parts`, groups are also followed through Slices, Gathers and assignments in place."""

    def __init__(self, view: View, *, through_parts: bool = False) -> None:
        self._view = view
        self._followed = _FOLLOWED | _PLACING if through_parts else _FOLLOWED

    def shapes_needed(self, name: str) -> set[str]:
        """The tensors whose shapes `groups` may look at."""
        found, level = {name}, {name}
        for _ in range(_DEPTH):
            level = {source for at in level for source in self._sources(at)} - found
            found |= level
        return found

    def values_needed(self, name: str) -> set[str]:
        """The computed bounds and indices whose values `groups` may look at."""
        nodes = filter(None, map(self._view.producer, self.shapes_needed(name)))
        placing = (node for node in nodes if node.op_type in _PLACING & self._followed)
        return {at for node in placing for at in _settings(node) if self._view.constant(at) is None}

    def squashed(self, name: str) -> bool:
        """Whether the tensor comes from a Sigmoid or Tanh, whose error does not shrink with its values."""
        for source in self.shapes_needed(name):
            node = self._view.producer(source)
            if node and node.op_type in ops_with(Trait.REDUCES):  # as in a sum of scores
                source = reads(node)[0]
            if self._view.op_of(source) in ("Sigmoid", "Tanh"):
                return True
        return False

    def groups(
        self, name: str, shapes: Mapping[str, Sequence[int]], values: Tensors
    ) -> list[tuple[str, np.ndarray]]:
        """Each tensor that was joined, and a mask of where its values went. Empty where no join leads here."""
        names: list[str] = []
        traced: dict[str, np.ndarray | None] = {}

        def trace(at: str, depth: int) -> np.ndarray | None:
            """In the tensor's shape: which of `names` each value came from."""
            if at not in traced:
                traced[at] = through(at, depth + 1) if depth < _DEPTH else None
            return traced[at]

        def through(at: str, depth: int) -> np.ndarray | None:
            if (node := self._view.producer(at)) is None or not (sources := self._sources(at)):
                return None
            if node.op_type == "Concat":
                return np.concatenate([part(source, depth) for source in sources], attribute(node, "axis"))
            if node.op_type.startswith("Scatter"):
                if attribute(node, "reduction", "none") != "none":
                    return None
                return self._placed(node, at, {source: part(source, depth) for source in sources}, values)
            index = next((found for source in sources if (found := trace(source, depth)) is not None), None)
            if index is None:
                return None
            if node.op_type in _PLACING:
                return self._placed(node, at, {sources[0]: index}, values)
            if node.op_type == "Transpose":
                return index.transpose(attribute(node, "perm"))
            return (
                index.reshape(shapes[at]) if node.op_type in _RESHAPES else np.broadcast_to(index, shapes[at])
            )

        def part(source: str, depth: int) -> np.ndarray:
            if (index := trace(source, depth)) is not None:
                return index
            names.append(source)
            return np.full(shapes[source], len(names) - 1, np.int32)

        index = trace(name, 0)
        return [] if index is None else [(source, index == number) for number, source in enumerate(names)]

    def _placed(self, node: ir.Node, output: str, indices: Tensors, values: Tensors) -> np.ndarray:
        """What the node makes of the groups' numbers."""
        constants = {at: value for at in _settings(node) if (value := self._view.constant(at)) is not None}
        given = {at: values[at] for at in _settings(node) if at not in constants} | constants | indices
        return run_nodes([self._view.nodes[node]], opset_of(self._view.model), given, [output])[output]

    def _sources(self, name: str) -> list[str]:
        """The inputs whose values reach the tensor. A constant that arithmetic takes, such as a grid, is none."""
        if (node := self._view.producer(name)) is None or node.op_type not in self._followed:
            return []
        if node.op_type in _ARITHMETIC:
            return self._view.live_reads(node)
        if node.op_type.startswith("Scatter"):
            return reads(node)[::2]
        return reads(node) if node.op_type == "Concat" else reads(node)[:1]


def _settings(node: ir.Node) -> list[str]:
    """The inputs that say where values go."""
    names = input_names(node)[1:2] if node.op_type.startswith("Scatter") else input_names(node)[1:]
    return [name for name in names if name]
