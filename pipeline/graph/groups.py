"""The groups that Concats joined into a tensor, such as boxes and scores, which may lie far apart in size."""

from collections.abc import Mapping, Sequence

import numpy as np

from pipeline.graph.nodes import attribute, reads
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.view import View

_RESHAPES = ops_with(Trait.RESHAPES) - {"Dropout"}
_ARITHMETIC = ops_with(Trait.ARITHMETIC)
# What heads do to their parts after joining them.
_FOLLOWED = _RESHAPES | _ARITHMETIC | set("Concat Transpose Cast Sigmoid Tanh Exp Relu Clip".split())
_DEPTH = 16  # heads join their parts within a few nodes of the output


class Joins:
    def __init__(self, view: View) -> None:
        self._view = view

    def shapes_needed(self, name: str) -> set[str]:
        """The tensors whose shapes `groups` may look at."""
        found, level = {name}, {name}
        for _ in range(_DEPTH):
            level = {source for at in level for source in self._sources(at)} - found
            found |= level
        return found

    def squashed(self, name: str) -> bool:
        """Whether the tensor comes from a Sigmoid or Tanh, whose error does not shrink with its values."""
        return any(self._view.op_of(source) in ("Sigmoid", "Tanh") for source in self.shapes_needed(name))

    def groups(self, name: str, shapes: Mapping[str, Sequence[int]]) -> list[tuple[str, np.ndarray]]:
        """Each tensor that was joined, and a mask of where its values went. Empty where no Concat leads here."""
        names: list[str] = []
        traced: dict[str, np.ndarray | None] = {}

        def trace(at: str, depth: int) -> np.ndarray | None:
            """In the tensor's shape: which of `names` each value came from."""
            if at not in traced:
                traced[at] = through(at, depth + 1) if depth < _DEPTH else None
            return traced[at]

        def through(at: str, depth: int) -> np.ndarray | None:
            if (node := self._view.producer(at)) is None:
                return None
            sources = self._sources(at)
            if node.op_type == "Concat":
                return np.concatenate([part(source, depth) for source in sources], attribute(node, "axis"))
            index = next((found for source in sources if (found := trace(source, depth)) is not None), None)
            if index is None:
                return None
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

    def _sources(self, name: str) -> list[str]:
        """The inputs whose values reach the tensor. A constant that arithmetic takes, such as a grid, is none."""
        if (node := self._view.producer(name)) is None or node.op_type not in _FOLLOWED:
            return []
        if node.op_type in _ARITHMETIC:
            return self._view.live_reads(node)
        return reads(node) if node.op_type == "Concat" else reads(node)[:1]
