"""The groups that Concats joined into a tensor, such as boxes and scores, which may lie far apart in size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

_RESHAPES = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze"})
_ELEMENTWISE = frozenset("Identity Cast Sigmoid Tanh Exp Relu Clip Add Sub Mul Div".split())
_DEPTH = 16  # heads join their parts within a few nodes of the output


@dataclass(frozen=True)
class Groups:
    names: tuple[str, ...]  # the tensors that were joined
    index: np.ndarray  # in the tensor's shape: which of them each value came from


class Joins:
    def __init__(self, model: onnx.ModelProto) -> None:
        passes = _RESHAPES | _ELEMENTWISE | {"Concat", "Transpose"}
        self._writers = {
            name: node for node in model.graph.node if node.op_type in passes for name in node.output
        }
        self._data = {info.name for info in model.graph.input}  # what depends on the picture, unlike a grid
        for node in model.graph.node:
            if node.op_type != "Shape" and self._data.intersection(node.input):
                self._data.update(node.output)

    def shapes_needed(self, name: str) -> set[str]:
        """The tensors whose shapes `groups` may look at."""
        found, level = {name}, {name}
        for _ in range(_DEPTH):
            level = {source for at in level if at in self._writers for source in self._sources(at)} - found
            found |= level
        return found

    def squashed(self, name: str) -> bool:
        """Whether the tensor comes from a Sigmoid or Tanh, whose error does not shrink with its values."""
        sources = self.shapes_needed(name) & self._writers.keys()
        return any(self._writers[source].op_type in ("Sigmoid", "Tanh") for source in sources)

    def groups(self, name: str, shapes: Mapping[str, Sequence[int]]) -> Groups | None:
        """None where no Concat leads to the tensor."""
        names: list[str] = []
        traced: dict[str, np.ndarray | None] = {}

        def trace(at: str, depth: int) -> np.ndarray | None:
            if at not in traced:
                traced[at] = (
                    through(self._writers[at], depth + 1) if at in self._writers and depth < _DEPTH else None
                )
            return traced[at]

        def through(node: onnx.NodeProto, depth: int) -> np.ndarray | None:
            settings = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            shape, sources = tuple(shapes[node.output[0]]), self._sources(node.output[0])
            if node.op_type == "Concat":
                return np.concatenate([part(source, depth) for source in sources], settings["axis"])
            index = next((found for source in sources if (found := trace(source, depth)) is not None), None)
            if index is None:
                return None
            if node.op_type == "Transpose":
                return index.transpose(settings.get("perm"))
            return index.reshape(shape) if node.op_type in _RESHAPES else np.broadcast_to(index, shape)

        def part(source: str, depth: int) -> np.ndarray:
            if (index := trace(source, depth)) is not None:
                return index
            names.append(source)
            return np.full(shapes[source], len(names) - 1, np.int32)

        index = trace(name, 0)
        return None if index is None else Groups(tuple(names), index)

    def _sources(self, name: str) -> list[str]:
        node = self._writers[name]
        if node.op_type in ("Add", "Sub", "Mul", "Div"):
            return [source for source in node.input if source in self._data]
        return list(node.input if node.op_type == "Concat" else node.input[:1])
