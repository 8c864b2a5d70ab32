"""Who writes and reads each tensor. A node is known by its place in the running order."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import onnx

from pipeline.graph.ports import reads, shapes

MEASURES = frozenset({"Shape", "Size"})


class Wiring:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.nodes = list(model.graph.node)
        self.inputs = [port.name for port in model.graph.input]
        self.outputs = [port.name for port in model.graph.output]
        self.shapes = shapes(model)
        self.weights = {weight.name: weight for weight in model.graph.initializer}
        self.writer = {name: at for at, node in enumerate(self.nodes) for name in node.output if name}
        self.reads = [reads(node) for node in self.nodes]
        self.readers: dict[str, list[int]] = defaultdict(list)
        # What changes with the inputs' values: neither constants, nor what is computed from shapes alone.
        self.live = set(self.inputs)
        for at, node in enumerate(self.nodes):
            for name in dict.fromkeys(self.reads[at]):
                self.readers[name].append(at)
            if node.op_type not in MEASURES and self.live_reads(at):
                self.live.update(filter(None, node.output))

    def is_live(self, at: int) -> bool:
        return not self.live.isdisjoint(self.nodes[at].output)

    def live_reads(self, at: int) -> list[str]:
        return [name for name in self.reads[at] if name in self.live]

    def op_of(self, name: str) -> str:
        """The operator that writes a tensor; empty for an input or a weight."""
        return self.nodes[self.writer[name]].op_type if name in self.writer else ""

    def constant(self, name: str) -> np.ndarray | None:
        if name in self.weights:
            return onnx.numpy_helper.to_array(self.weights[name])
        if self.op_of(name) != "Constant":
            return None
        value = onnx.helper.get_attribute_value(self.nodes[self.writer[name]].attribute[0])
        return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.array(value)

    def after(self, at: int) -> list[int]:
        return [reader for name in self.nodes[at].output for reader in self.readers[name]]

    def downstream(self, nodes: Iterable[int]) -> set[int]:
        """The nodes, and all that depend on them."""
        found = set(nodes)
        for at in range(len(self.nodes)):
            if at in found:
                found.update(self.after(at))
        return found

    def upstream(self, nodes: Iterable[int]) -> set[int]:
        """The nodes, and all that they depend on."""
        found = set(nodes)
        for at in reversed(range(len(self.nodes))):
            if at in found:
                found.update(self.writer[name] for name in self.reads[at] if name in self.writer)
        return found

    def border(self, tail: set[int]) -> list[str]:
        """The live tensors that `tail` and the outputs take from outside it, in the order of use."""
        found, seen, waiting = [], set(), self.outputs[::-1]
        while waiting:
            if (name := waiting.pop()) in seen:
                continue
            seen.add(name)
            if (at := self.writer.get(name, -1)) not in tail:
                found.append(name)
            elif self.op_of(name) not in MEASURES or self.writer.get(self.reads[at][0]) in tail:
                waiting += self.reads[at][::-1]
        return [name for name in found if name in self.live]
